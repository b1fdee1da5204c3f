"""Large arrays that are used again, since fresh memory costs page faults."""

import weakref
from contextlib import suppress

import numpy as np

from pgm.runtime.lanes import WIDTH
from pgm.runtime.ragged import Floats
from pgm.tuning import TUNING

_WORTH_KEEPING, _MOST_KEPT = range(2**15, 2**22), 2**24  # entries
_spare: list[Floats] = []


def empty_floats(n: int) -> Floats:
    """As `np.empty`. Its memory is kept once nothing refers to it."""
    if n not in _WORTH_KEEPING or not TUNING.spare_workspaces:
        return np.empty(n)
    block = _taken(n)
    array = np.frombuffer(block.data, count=n)  # which every view of it refers to
    weakref.finalize(array, _keep, block).atexit = False
    return array


def _taken(n: int) -> Floats:
    with suppress(IndexError):  # another thread has the rest
        for _ in range(len(_spare)):
            if n <= len(block := _spare.pop(0)) <= 1.25 * n:
                return block
            _spare.append(block)
    return np.empty(n)


def _keep(block: Floats) -> None:
    _spare.append(block)
    with suppress(IndexError):
        while len(_spare) > 2 * TUNING.spare_workspaces or sum(map(len, _spare)) > _MOST_KEPT:
            _spare.pop(0)


def aligned_floats(n: int) -> Floats:
    """As `np.empty`, but starting on a cache line, so that no whole vector lies across two."""
    block = np.empty(n + WIDTH)
    first = -block.ctypes.data // block.itemsize % WIDTH
    return block[first : first + n]
