"""What running a plan gives."""

from __future__ import annotations  # or naming np.random would import it

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

import numpy as np

from pgm.engine.numerics import normalised
from pgm.engine.planning.plan import Plan
from pgm.runtime.ragged import Floats, Ints


class Outcome(ABC):
    """Inside `with`, the run's tables are still there to be traced back.

    `results` holds the plan's results end to end, as logs if `in_logs`. `log_total` is the log of
    the forward sweep's total: log Z, or the best log score. If that is -inf, normalised results
    are undefined.
    """

    plan: Plan
    results: Floats
    in_logs: bool
    log_total: float

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:  # noqa: B027
        """Give back the run's memory, if it holds any."""

    @abstractmethod
    def best(self, k: int) -> Iterator[tuple[float, Ints]]:
        """The k best assignments of the outermost variables, with their log scores."""

    @abstractmethod
    def samples(self, n: int, random: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        """n samples in batches: their places among the n, and a row of all states for each."""

    def log_totals_by_row(self) -> Floats:
        """Each row's log total. A task that is no batch has one row."""
        return np.array([self.log_total])

    def table_marginals(self, row_weights: Floats) -> Floats:
        """For a task that wants them, their weighted sum over the first rows."""
        lengths = self.plan.unsliced.table_entries.lengths
        by_row = self.results.reshape(lengths.sum(), -1)[:, : len(row_weights)]
        return normalised(by_row, lengths, self.in_logs) @ row_weights
