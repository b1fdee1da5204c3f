"""Emissions that a user's function scores."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm.chains.emissions.kind import Emissions, Refit
from pgm.chains.scores import checked_logs
from pgm.engine.chain.chain_run import RowSource
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.coding import Marks
from pgm.factors.variable import Variable
from pgm.runtime.ragged import Floats, Ints


class FromFunction(Emissions):
    """A user's function from observations to their T x K log-likelihoods.

    It is never shown a missing one.
    """

    def __init__(self, function: Callable[[Any], ArrayLike], states: Variable) -> None:
        self.function, self._n_states = function, states.size

    def read(self, x: Any, marks: Marks) -> Floats:
        is_plain = isinstance(x, np.ndarray) and x.dtype != object
        if hasattr(x, "columns") or (is_plain and not marks.named):
            cells = np.asanyarray(x)
            is_gap = np.isnan(cells) if cells.dtype.kind == "f" else np.zeros(cells.shape, np.bool_)
            present: Any = ~np.ma.filled(is_gap | np.ma.getmaskarray(cells), True).all(
                axis=tuple(range(1, cells.ndim))
            )
        else:
            present = np.array(
                [not marks.cover(each) for each in (x.tolist() if is_plain else x)], bool
            )
        rows = np.zeros((len(present), self._n_states))
        if present.any():
            is_indexed = is_plain or hasattr(x, "loc")
            seen = x if present.all() else x[present] if is_indexed else list(compress(x, present))
            scores = checked_logs(self.function(seen), "the emission function's result")
            if scores.shape != (shape := (len(seen), self._n_states)):
                raise InvalidModel(
                    f"the emission function returned the shape {scores.shape} in place of {shape}"
                )
            rows[present] = scores
        return rows

    def log_likelihoods(self, observed: Floats) -> tuple[RowSource, None]:
        return observed, None

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        raise InvalidQuestion(
            "a function of log-likelihoods cannot be sampled from; chain([None] * n) samples states"
        )

    def refitter(self, observed: Floats, pseudocount: float) -> Refit:
        return lambda emissions, _: emissions
