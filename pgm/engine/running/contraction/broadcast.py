"""A contraction in NumPy, for a process that has not compiled the others.

It adds the same terms in the same order as the method that it stands for, so no bit differs.
"""

import math
from collections.abc import Iterator
from itertools import product
from operator import mul
from typing import NamedTuple

import numpy as np

from pgm.engine.planning.loops import LEFT, RIGHT, SIZE, count
from pgm.engine.planning.methods import TILE, TILED
from pgm.engine.running.contraction.offsets import Contraction, Scratch
from pgm.engine.semirings import PLAIN_SUM, UFUNCS
from pgm.runtime.ragged import Floats, Ints
from pgm.runtime.vectors import reduce_in_order

_TERMS_AT_ONCE = 2**16


class _Window(NamedTuple):
    """Some consecutive turns of a nest of loops."""

    shape: list[int]
    starts: tuple[int, int]  # in the left operand and the right
    strides: tuple[list[int], list[int]]  # in bytes


def broadcast(method: int, semiring: int, step: Contraction, _: Scratch) -> None:
    add, multiply = UFUNCS[semiring]
    n_terms, n_cells = int(count(step.dropped)), len(step.out)
    # A tile's terms are summed from zero, and then added to the rest.
    by_tiles = method == TILED and semiring == PLAIN_SUM
    most_terms = TILE if by_tiles else max(TILE, _TERMS_AT_ONCE // n_cells)
    term_windows = list(_windows(step.dropped, most_terms, cuts_any_axis=not by_tiles))
    cell_windows = _windows(step.kept, _TERMS_AT_ONCE // min(n_terms, most_terms), True)
    first = 0
    for number, cells in enumerate(cell_windows):
        out = step.out[first : first + math.prod(cells.shape)]
        first += len(out)
        if number % step.n_shares != step.share:
            continue
        for turn, terms in enumerate(term_windows):
            left, right = _view(step.left, 0, terms, cells), _view(step.right, 1, terms, cells)
            products = multiply(left, right, order="C").reshape(-1, len(out))
            if turn and not by_tiles:
                add(out, products[0], out=products[0])
            total = reduce_in_order(add, products)
            out[:] = out + total if turn and by_tiles else total


def _view(entries: Floats, side: int, terms: _Window, cells: _Window) -> Floats:
    start = entries.itemsize * (terms.starts[side] + cells.starts[side])
    strides = [0, *terms.strides[side], *cells.strides[side]]
    return np.ndarray([1, *terms.shape, *cells.shape], np.float64, entries, start, strides)


def _windows(loops: Ints, most_turns: int, cuts_any_axis: bool) -> Iterator[_Window]:
    """In order, each with as many of the fastest loops as fit, and maybe a part of the next."""
    sizes, lefts, rights = (loops[:, column].tolist() for column in (SIZE, LEFT, RIGHT))
    n_outer, length = len(sizes), 1
    while n_outer and length * sizes[n_outer - 1] <= most_turns:
        n_outer -= 1
        length *= sizes[n_outer]
    cut = max(n_outer - 1, 0)
    strides = [8 * each for each in lefts[cut:]], [8 * each for each in rights[cut:]]
    if not n_outer:
        yield _Window(sizes, (0, 0), strides)
        return
    span = most_turns // length if cuts_any_axis or length == 1 else 1
    for states in product(*map(range, sizes[:cut]), range(0, sizes[cut], span)):
        starts = sum(map(mul, states, lefts)), sum(map(mul, states, rights))
        yield _Window([min(span, sizes[cut] - states[-1]), *sizes[n_outer:]], starts, strides)
