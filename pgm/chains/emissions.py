"""What an HMM's states emit. Each kind turns observations into unary scores, and learns from counts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm.chains.scores import checked_logs
from pgm.engine.chain.run import RowSource
from pgm.engine.jit import kernel
from pgm.engine.ragged import Floats, Ints
from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.coding import Marks, decode, encode_sequence
from pgm.factors.factor import Factor
from pgm.factors.variable import Variable
from pgm.models.conditional import from_counts


class Emissions(ABC):
    @abstractmethod
    def read(self, x: Any, marks: Marks) -> NDArray[Any]:
        """The observations, checked, in the form that the other methods take."""

    @abstractmethod
    def log_likelihoods(self, observed: Any) -> tuple[RowSource, Ints | None]:
        """Rows of scores, and each position's row unless every position has its own."""

    @abstractmethod
    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]: ...

    @abstractmethod
    def refitter(self, observed: Any, pseudocount: float) -> "Refit":
        """A function from emissions, and each position's weight on each state, to better emissions."""

    def log_prior(self, pseudocount: float) -> float:
        return 0.0


Refit = Callable[[Any, Floats], Emissions]


class Categorical(Emissions):
    def __init__(self, table: Factor) -> None:
        self.table = table
        self.symbols = table.variables[1]
        self._rows = np.zeros((self.symbols.size + 1, len(table.values)))  # the last is for a missing symbol
        self._rows[:-1] = table.log_values.T

    def read(self, x: Any, marks: Marks) -> Ints:
        if both := list(filter(marks.names, self.symbols.states if marks.named else ())):
            raise InvalidQuestion(f"{listing(both)} cannot be both a symbol and a mark for a missing one")
        return encode_sequence(self.symbols, x, "the observations", marks)

    def log_likelihoods(self, observed: Ints) -> tuple[RowSource, Ints | None]:
        return (self._rows[observed], None) if len(observed) < len(self._rows) else (self._rows, observed)

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        drawn = np.empty(len(states), np.int64)
        for state in np.unique(states):
            here = states == state
            drawn[here] = random.choice(self.symbols.size, np.count_nonzero(here), p=self.table.values[state])
        return decode(self.symbols, drawn)

    def refitter(self, observed: Ints, pseudocount: float) -> Refit:
        return lambda emissions, weights: emissions._refitted(observed, weights, pseudocount)

    def _refitted(self, observed: Ints, weights: Floats, pseudocount: float) -> "Categorical":
        counts = np.zeros(self._rows.shape)
        _add_rows.costing(1e-6 * weights.size)(observed, weights, counts)
        return Categorical(Factor(self.table.variables, from_counts(counts[:-1].T, pseudocount, self.table.values)))

    def log_prior(self, pseudocount: float) -> float:
        return pseudocount * float(self.table.log_values.sum())


@kernel()
def _add_rows(picks: Ints, rows: Floats, totals: Floats) -> None:
    for position in range(len(picks)):
        for column in range(rows.shape[1]):
            totals[np.uint64(picks[position]), column] += rows[position, column]


class FromFunction(Emissions):
    """A user's function from observations to their T x K log-likelihoods. It is never shown a missing one."""

    def __init__(self, function: Callable[[Any], ArrayLike], states: Variable) -> None:
        self.function, self._n_states = function, states.size

    def read(self, x: Any, marks: Marks) -> Floats:
        is_plain = isinstance(x, np.ndarray) and x.dtype != object
        if hasattr(x, "columns") or (is_plain and not marks.named):
            cells = np.asanyarray(x)
            is_gap = np.isnan(cells) if cells.dtype.kind == "f" else np.zeros(cells.shape, np.bool_)
            present: Any = ~np.ma.filled(is_gap | np.ma.getmaskarray(cells), True).all(axis=tuple(range(1, cells.ndim)))
        else:
            present = np.array([not marks.cover(each) for each in (x.tolist() if is_plain else x)], bool)
        rows = np.zeros((len(present), self._n_states))
        if present.any():
            is_indexed = is_plain or hasattr(x, "loc")
            seen = x if present.all() else x[present] if is_indexed else list(compress(x, present))
            scores = checked_logs(self.function(seen), "the emission function's result")
            if scores.shape != (shape := (len(seen), self._n_states)):
                raise InvalidModel(f"the emission function returned the shape {scores.shape} in place of {shape}")
            rows[present] = scores
        return rows

    def log_likelihoods(self, observed: Floats) -> tuple[RowSource, None]:
        return observed, None

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        raise InvalidQuestion("a function of log-likelihoods cannot be sampled from; chain([None] * n) samples states")

    def refitter(self, observed: Floats, pseudocount: float) -> Refit:
        return lambda emissions, _: emissions
