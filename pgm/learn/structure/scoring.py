"""The score of a variable and its parents, for many sets of parents that differ by one.

The rows are first sorted into the *cells* of a family. A further parent's counts are then the
overlaps of those cells with its states, which for rows of one weight are counts of bits.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.runtime.jit import helper
from pgm.runtime.lanes import at, count_ones, part, put
from pgm.runtime.ragged import Floats, Ints, starts_of

BIC = 0.0  # in place of BDeu's weight of the prior
MOST_CELLS = 2**15  # of a family's table
_MOST_BIT_SETS, _MOST_OVERLAPS = 256, 400  # past these, a pass over the rows is quicker
_DIGITS = 2.0**20  # that a score keeps after its point, so that equal scores compare equal

Row = NDArray[Any]
Words = Annotated[NDArray[np.uint64], 2]


class Data(NamedTuple):
    """Complete rows. A last variable of one state stands for no further parent."""

    sizes: Ints
    codes: Annotated[NDArray[np.uint16], 2]  # variables x rows
    weights: Floats  # empty if all are one
    bits: Words  # for each state, the rows that have it; empty if the rows have weights
    state_starts: Ints
    prior_weight: float
    penalty: float  # of a parameter


def data_of(
    sizes: Ints, codes: NDArray[np.uint16], weights: Floats | None, prior_weight: float
) -> Data:
    n_rows, sizes = codes.shape[1], np.append(sizes, 1)
    codes = np.concatenate([codes, np.zeros((1, n_rows), np.uint16)])
    starts = starts_of(sizes)
    has_bits = weights is None and starts[-1] * n_rows < 2**32
    bits = np.zeros((starts[-1] * has_bits, -(-n_rows // 512) * 64), np.uint8)
    for variable, column in enumerate(codes if has_bits else ()):
        has = column == np.arange(sizes[variable], dtype=np.uint16)[:, None]
        bits[starts[variable] : starts[variable + 1], : -(-n_rows // 8)] = np.packbits(has, axis=1)
    total = n_rows if weights is None else float(weights.sum())
    weights = np.empty(0) if weights is None else np.array(weights, np.float64)
    penalty = math.log(max(total, 1.0)) / 2 if prior_weight == BIC else 0.0
    return Data(sizes, codes, weights, bits.view(np.uint64), starts, prior_weight, penalty)


class Family(NamedTuple):
    """One thread's working space, for the parents and then the child in `members`."""

    members: Ints
    status: Ints
    bits: Words  # of the cells that have any row, in two halves that take turns
    cells: Ints  # the number of each of those
    totals: Floats
    codes: NDArray[np.int32]  # each row's cell
    counts: Floats

    @classmethod
    def for_data(cls, data: Data) -> "Family":
        n = 2 * _MOST_BIT_SETS
        bits = np.empty((n * bool(len(data.bits)), data.bits.shape[1]), np.uint64)
        codes, cells = np.empty(data.codes.shape[1], np.int32), np.empty(n, np.int64)
        status, counts = np.zeros(5, np.int64), np.empty(MOST_CELLS)
        return cls(np.empty(66, np.int64), status, bits, cells, np.empty(n), codes, counts)


_N_MEMBERS, _N_CELLS, _FIRST_SET, _N_SETS, _HAS_CODES = range(5)
_UNMADE, _TOO_MANY = -1, -2


@helper(inline=True)
def begin(data: Data, family: Family, n_members: int) -> None:
    """After `members` has changed. The cells are made when they are first needed."""
    n_cells = 1
    for place in range(n_members):
        n_cells = min(n_cells * data.sizes[family.members[place]], MOST_CELLS + 1)
    family.status[_N_MEMBERS], family.status[_N_CELLS] = n_members, n_cells
    family.status[_N_SETS] = _UNMADE if len(data.bits) else _TOO_MANY
    family.status[_HAS_CODES] = False


@helper()
def score_with(data: Data, family: Family, parent: int, floor: float) -> float:
    """With one more parent. It is -inf if it is too large, or could not be above the floor."""
    n_cells, size = family.status[_N_CELLS], data.sizes[parent]
    n_states = data.sizes[family.members[family.status[_N_MEMBERS] - 1]]
    n_rows = n_cells // n_states * size
    score = -data.penalty * n_rows * (n_states - 1)
    if n_cells * size > MOST_CELLS or score < floor:
        return -math.inf
    if family.status[_N_SETS] == _UNMADE:
        _sort_into_bit_sets(data, family)
    for entry in range(n_cells * size):
        put(family.counts, entry, 0.0)
    if 0 <= family.status[_N_SETS] <= _MOST_OVERLAPS / max(size - 1, 1):
        _count_by_bits(data, family, parent)
    else:
        _count_by_rows(data, family, parent)
    of_cell = data.prior_weight / (n_rows * n_states)
    for first in range(0, n_cells * size, n_states * size):
        for state in range(size):
            total = 0.0
            for entry in range(first + state, first + n_states * size, size):
                score += _log_weight(at(family.counts, entry), of_cell)
                total += at(family.counts, entry)
            score -= _log_weight(total, of_cell * n_states)
    return float(math.floor(score * _DIGITS + 0.5) / _DIGITS if abs(score) < 1e12 else score)


@helper(inline=True)
def _log_weight(count: float, prior: float) -> float:
    if count == 0.0:
        return 0.0
    return (
        count * math.log(count) if prior == BIC else math.lgamma(count + prior) - math.lgamma(prior)
    )


@helper(inline=True)
def _sort_into_bit_sets(data: Data, family: Family) -> None:
    first, n_sets = 0, 1
    _intersect(data.bits[len(data.bits) - 1], data.bits[len(data.bits) - 1], family.bits[0])
    family.cells[0] = 0
    for member in part(family.members, 0, family.status[_N_MEMBERS]):
        other, n_made = _MOST_BIT_SETS - first, 0
        for old in range(first, first + n_sets):
            for state in range(data.sizes[member]):
                if n_made == _MOST_BIT_SETS:
                    family.status[_N_SETS] = _TOO_MANY
                    return
                new, rows = other + n_made, data.bits[data.state_starts[member] + state]
                family.totals[new] = _intersect(family.bits[old], rows, family.bits[new])
                family.cells[new] = family.cells[old] * data.sizes[member] + state
                n_made += family.totals[new] > 0.0
        first, n_sets = other, n_made
    family.status[_FIRST_SET], family.status[_N_SETS] = first, n_sets


@helper(inline=True)
def _count_by_bits(data: Data, family: Family, parent: int) -> None:
    size, first = data.sizes[parent], family.status[_FIRST_SET]
    for own in range(first, first + family.status[_N_SETS]):
        left = family.totals[own]
        for state in range(size - 1):
            count = _overlap(family.bits[own], data.bits[data.state_starts[parent] + state])
            put(family.counts, family.cells[own] * size + state, count)
            left -= count
        put(family.counts, family.cells[own] * size + size - 1, left)


@helper(inline=True)
def _count_by_rows(data: Data, family: Family, parent: int) -> None:
    if not family.status[_HAS_CODES]:
        for place in range(family.status[_N_MEMBERS]):
            member = family.members[place]
            _extend_codes(family.codes, data.sizes[member] * (place > 0), data.codes[member])
        family.status[_HAS_CODES] = True
    _tally(family.codes, data.sizes[parent], data.codes[parent], data.weights, family.counts)


@helper(inline=True, uncompiled=lambda a, b: float(np.bitwise_count(a & b).sum()))
def _overlap(one: Row, other: Row) -> float:
    count = 0
    for word in range(len(one)):
        count += count_ones(one[word] & other[word])
    return float(count)


@helper(
    inline=True,
    uncompiled=lambda a, b, out: float(np.bitwise_count(np.bitwise_and(a, b, out)).sum()),
)
def _intersect(one: Row, other: Row, out: Row) -> float:
    count = 0
    for word in range(len(one)):
        out[word] = one[word] & other[word]
        count += count_ones(one[word] & other[word])
    return float(count)


@helper(
    inline=True, uncompiled=lambda codes, size, column: np.add(codes * int(size), column, out=codes)
)
def _extend_codes(codes: Row, size: int, column: Row) -> None:
    for each in range(len(codes)):
        codes[each] = codes[each] * size + column[each]


def _tally_in_numpy(codes: Row, size: int, column: Row, weights: Floats, counts: Floats) -> None:
    found = np.bincount(codes * size + column, weights if len(weights) else None)
    counts[: len(found)] = found


@helper(inline=True, uncompiled=_tally_in_numpy)
def _tally(codes: Row, size: int, column: Row, weights: Floats, counts: Floats) -> None:
    for each in range(len(codes)):
        entry = codes[each] * size + column[each]
        put(counts, entry, at(counts, entry) + (weights[each] if len(weights) else 1.0))
