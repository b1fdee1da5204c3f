"""Array types, and rows of unequal length in a form that kernels can take."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.runtime.jit import helper
from pgm.runtime.lanes import WIDTH, part

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
# A kernel's arrays have one axis, unless they are annotated with another number.
IntRows = Annotated[Ints, 2]
FloatRows = Annotated[Floats, 2]


class Ragged(NamedTuple):
    """Row i is `items[starts[i] : starts[i + 1]]`."""

    starts: Ints
    items: Ints

    @classmethod
    def of(cls, rows: Sequence[Sequence[int] | Ints]) -> "Ragged":
        return cls(
            starts_of(ints(list(map(len, rows)))), np.fromiter(chain.from_iterable(rows), np.int64)
        )

    @classmethod
    def grouping(cls, keys: Ints, n_rows: int) -> "Ragged":
        """Row i has the positions whose key is i."""
        return cls(starts_of(np.bincount(keys, minlength=n_rows)), keys.argsort(kind="stable"))

    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    def owners(self) -> Ints:
        """The row of each item."""
        return np.arange(len(self.starts) - 1).repeat(self.lengths())

    def positions(self, rows: Ints) -> "Ragged":
        """Where in `items` the given rows lie."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = starts_of(lengths)
        return Ragged(
            starts, np.arange(starts[-1]) + (self.starts[rows] - starts[:-1]).repeat(lengths)
        )

    def of_rows(self, rows: Ints) -> "Ragged":
        starts, positions = self.positions(rows)
        return Ragged(starts, self.items[positions])

    def where(self, wanted: Bools) -> "Ragged":
        """The same rows with only the wanted items."""
        return Ragged(starts_of(wanted)[self.starts], self.items[wanted])

    def tolist(self) -> list[list[int]]:
        items = self.items.tolist()
        return [items[start:stop] for start, stop in pairwise(self.starts.tolist())]


def ints(values: Sequence[Any] | Ints) -> Ints:
    return np.array(values, dtype=np.int64)


def starts_of(lengths: Ints | Bools) -> Ints:
    """Where each piece starts when laid end to end, and then the total length."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def offsets_in(starts: Ints) -> Ints:
    """How far each item lies into its piece."""
    return np.arange(starts[-1]) - starts[:-1].repeat(starts[1:] - starts[:-1])


@helper(inline=True)
def row(ragged: Ragged, index: int) -> Ints:
    start = ragged.starts[index]
    return part(ragged.items, start, ragged.starts[index + 1] - start)


@helper(allocates=True)
def no_ints() -> list[int]:
    """An empty list whose type Numba can tell."""
    return [0 for _ in range(0)]


@helper(allocates=True)
def to_array(values: list[int]) -> Ints:
    array = np.empty(len(values), np.int64)
    for position, value in enumerate(values):
        array[position] = value
    return array


@helper(allocates=True)
def to_list(array: Ints) -> list[int]:
    items = no_ints()
    for item in array:
        items.append(item)
    return items


@helper(allocates=True)
def to_lists(ragged: Ragged) -> list[list[int]]:
    return [to_list(row(ragged, index)) for index in range(len(ragged.starts) - 1)]


@helper(allocates=True)
def from_lists(rows: list[list[int]]) -> Ragged:
    starts, items = [0], no_ints()
    for each in rows:
        for item in each:
            items.append(item)
        starts.append(len(items))
    return Ragged(to_array(starts), to_array(items))


@helper(inline=True)
def first_above(ascending: Ints | Floats, level: float) -> int:
    """The first position whose value is above the level, or else the last."""
    low, high = 0, len(ascending) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if ascending[middle] > level else (middle + 1, high)
    return low


def floor_power_of_two(limit: float) -> int:
    """The greatest that is no more than the limit, or zero if there is none."""
    return 1 << int(limit).bit_length() >> 1


@helper(inline=True)
def whole_lanes(n: int) -> int:
    """The length of a row that is padded for vector instructions."""
    return (n + WIDTH - 1) // WIDTH * WIDTH


@helper(allocates=True, uncompiled=lambda n, value: np.full(n, value))
def filled(n: int, value: int) -> Ints:
    """As `np.full`, which takes far longer to compile."""
    array = np.empty(n, np.int64)
    for position in range(n):
        array[position] = value
    return array
