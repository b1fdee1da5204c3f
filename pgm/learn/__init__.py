"""Fitting models to data, and testing them against it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgm.cases.rows import Reading
from pgm.engine.workers import checked_executor
from pgm.errors import InvalidQuestion, warn_caller
from pgm.inference.settings import checked_amount, checked_count, seeded
from pgm.learn.em import Settings
from pgm.learn.hmm import fit_hmm
from pgm.learn.significance import g_test, g_tests
from pgm.learn.tables import fit_tables
from pgm.models.model import Model

__all__ = ["fit", "g_test", "g_tests"]


def fit(
    model: Any,
    data: Any,
    lengths: ArrayLike | None = None,
    *,
    pseudocount: float = 0.0,
    max_iterations: int = 1000,
    tolerance: float | None = 1e-7,
    seed: int | np.random.Generator | None = 0,
    labels: Any = None,
    missing: str | list[str] | tuple[str, ...] = (),
    encoding: str = "utf-8",
    executor: Any = None,
) -> Any:
    """A new model fitted to data, with a `report` of how that went. `pseudocount` joins each count.

    For a DGM, an MRF or a factor graph, `data` is a CSV file, a data frame, columns or dicts, in which
    `missing` may name marks for a gap besides an empty cell.

    For an HMM it is observations, and `labels` may give positions their state or a list of possible ones.
    In place of the HMM, the number or names of its states will do: then floats get Gaussian emissions and
    anything else a table, and the best of several seeded starts is kept.

    Iteration ends when the objective gains no more than `tolerance` for each row or observation; with None,
    it runs `max_iterations` times. An `executor` shares EM's rows or sequences among its workers.
    """
    tolerance = None if tolerance is None else checked_amount(tolerance, "tolerance")
    counts = checked_amount(pseudocount, "pseudocount"), checked_count(max_iterations, "max_iterations")
    settings = Settings(*counts, tolerance, seeded(seed), checked_executor(executor))
    fitted: Any
    if not isinstance(model, Model):
        if missing:
            raise InvalidQuestion("missing is for tables of cases; an HMM's missing observations are None or NaN")
        fitted = fit_hmm(model, data, lengths, labels, settings)
    elif lengths is None and labels is None:
        fitted = fit_tables(model, data, Reading(encoding, missing), settings)
    else:
        raise InvalidQuestion("lengths and labels are for fitting an HMM")
    if tolerance is not None and not fitted.report.converged:
        warn_caller(f"the fit stopped at max_iterations={max_iterations} before it converged")
    return fitted
