"""Loops over many short axes, unrolled into lists of offsets."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.engine.planning.loops import LEFT, RIGHT, SIZE
from pgm.engine.planning.methods import LIST_LENGTH, PANEL, TILE
from pgm.runtime.jit import helper
from pgm.runtime.lanes import WIDTH
from pgm.runtime.ragged import Floats, IntRows, Ints

Offsets = NDArray[np.uint64]  # unsigned, which spares Numba its test for negative indices


class Contraction(NamedTuple):
    """One share of a step. Shares write to different cells."""

    kept: IntRows  # loops
    dropped: IntRows
    left: Floats
    right: Floats
    out: Floats
    share: int
    n_shares: int


class Scratch(NamedTuple):
    """One thread's working space."""

    lists: Annotated[Offsets, 2]
    loops: IntRows
    tiles: Floats

    @classmethod
    def for_axes_up_to(cls, longest: int) -> "Scratch":
        lists = np.empty((6, max(LIST_LENGTH, longest)), np.uint64)
        tiles = np.empty(TILE * (TILE + PANEL) + 4 * PANEL + WIDTH)
        # A vector that straddles two cache lines takes twice as long to load.
        start = -tiles.ctypes.data % (WIDTH * tiles.itemsize) // tiles.itemsize
        return cls(lists, np.empty((64, 4), np.int64), tiles[start:])


@helper(inline=True)
def extend(
    first: Offsets, second: Offsets, length: int, size: int, first_stride: int, second_stride: int
) -> int:
    """Put one more loop around two lists of offsets, and return their new length."""
    previous = np.uint64(0)
    for turn in range(length, length * size):
        first[np.uint64(turn)] = first[previous] + np.uint64(first_stride)
        second[np.uint64(turn)] = second[previous] + np.uint64(second_stride)
        previous += np.uint64(1)
    return length * size


@helper()
def unroll(loops: Ints, left: Offsets, right: Offsets, most: int) -> tuple[int, int]:
    """List the offsets of the innermost loops.

    Return how many loops are left, and the lists' length.
    """
    left[0] = right[0] = 0
    length, n_outer = 1, len(loops)
    while n_outer and (length == 1 or length * loops[n_outer - 1, SIZE] <= most):
        n_outer -= 1
        length = extend(
            left, right, length, loops[n_outer, SIZE], loops[n_outer, LEFT], loops[n_outer, RIGHT]
        )
    return n_outer, length


@helper(inline=True)
def share_of(n: int, step: Contraction) -> tuple[int, int]:
    which, n_shares = step.share, step.n_shares
    return (0, n) if n_shares == 1 else (n * which // n_shares, n * (which + 1) // n_shares)
