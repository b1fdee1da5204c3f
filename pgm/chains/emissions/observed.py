"""Observations as emissions hold them, and the weights that a fit gives them."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm.factors.coding import Marks
from pgm.runtime.jit import kernel
from pgm.runtime.ragged import Bools, FloatRows, Floats, Ints
from pgm.runtime.spare import empty_floats
from pgm.runtime.threads import map_in_threads

LONGEST_WIDE = 2**22  # a longer sequence is held in narrow integers
_ENTRIES_PER_PIECE = 2**16


class Observed:
    """Position t shows `values[numbers[t]]`, or without numbers `values[t]`.

    The number after the last value's is for a missing one.
    """

    def __init__(self, values: Any, numbers: NDArray[Any] | None = None) -> None:
        self.values, self.numbers = values, numbers
        self.notes: dict[str, Any] = {}  # what a fit works out only once

    def __len__(self) -> int:
        return len(self.values if self.numbers is None else self.numbers)

    def __getitem__(self, positions: slice) -> "Observed":
        if self.numbers is None:
            return Observed(self.values[positions])
        return Observed(self.values, self.numbers[positions])

    def tally(self, n_states: int) -> "Tally":
        return Tally(self, n_states)

    @property
    def n_tallied(self) -> int:
        return len(self.values)


class Tally:
    """Each value's total weight in each state."""

    def __init__(self, observed: Observed, n_states: int) -> None:
        self.observed = observed
        self._totals = np.zeros((len(observed.values) + 1, n_states))

    @property
    def weights(self) -> Floats:
        return self._totals[: len(self.observed.values)]

    def add(self, first: int, weights: Floats) -> None:
        """Those of some positions, each of which comes once."""
        own, numbers = slice(first, first + len(weights)), self.observed.numbers
        if numbers is not None:
            add = _add_rows.compiled_if_slower_than(1e-5 + 2e-8 * weights.size)
            add(numbers[own].astype(np.int64, copy=False), weights, self._totals)
        elif len(weights) == len(self.observed):
            self._totals = weights
        else:
            self._totals[own] = weights


@kernel(0.1, uncompiled=lambda numbers, rows, totals: np.add.at(totals, numbers, rows))
def _add_rows(row_numbers: Ints, rows: FloatRows, totals: FloatRows) -> None:
    for position in range(len(row_numbers)):
        for column in range(rows.shape[1]):
            totals[np.uint64(row_numbers[position]), column] += rows[position, column]


class Computed:
    """Rows that are computed when asked for, so that a long sequence need not hold them all."""

    def __init__(
        self, fill: Callable[[Any, Floats], None], values: Any, width: int, n_jobs: int | None
    ) -> None:
        self._fill, self._values, self._width, self._n_jobs = fill, values, width, n_jobs

    def __getitem__(self, rows: slice, /) -> Floats:
        values = self._values[rows]
        out = empty_floats(len(values) * self._width).reshape(-1, self._width)
        map_in_threads(
            lambda own: self._fill(values[own], out[own]), pieces_of(*out.shape), self._n_jobs
        )
        return out


def pieces_of(n_rows: int, width: int) -> list[slice]:
    """That stay in a core's cache."""
    length = _ENTRIES_PER_PIECE // width + 1
    return [slice(first, first + length) for first in range(0, n_rows, length)]


def without_gaps(x: Any, marks: Marks) -> tuple[Any, Bools]:
    """The observations of which anything was seen, in their own form; and which those are."""
    is_plain = isinstance(x, np.ndarray) and x.dtype != object
    if hasattr(x, "columns") or (is_plain and not marks.named):
        cells = np.asanyarray(x)
        is_gap = np.isnan(cells) if cells.dtype.kind == "f" else np.zeros(cells.shape, np.bool_)
        is_gap = np.ma.filled(is_gap | np.ma.getmaskarray(cells), True)
        present: Any = ~is_gap.all(axis=tuple(range(1, cells.ndim)))
    else:
        present = np.array(
            [not marks.cover(each) for each in (x.tolist() if is_plain else x)], bool
        )
    is_indexed = is_plain or hasattr(x, "loc")
    seen = x if present.all() else x[present] if is_indexed else list(compress(x, present))
    return seen, present


def numbers_in(codes: NDArray[Any], n_values: int) -> NDArray[Any]:
    """A private copy."""
    return codes.astype(number_type(len(codes), n_values))


def number_type(n_positions: int, n_values: int) -> Any:
    return np.min_scalar_type(n_values) if n_positions > LONGEST_WIDE else np.int64
