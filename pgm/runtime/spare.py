"""Large arrays that are used again, since fresh memory costs page faults."""

import weakref
from contextlib import suppress

import numpy as np

from pgm.runtime.lanes import WIDTH
from pgm.runtime.ragged import Floats
from pgm.tuning import TUNING

_WORTH_KEEPING, _MOST_KEPT = range(2**15, 2**22), 2**24  # entries
# Each block, with the array that was last made of it. There is no callback for when that array
# goes, since Python discards a Ctrl-C that lands in one.
_lent: list[tuple[Floats, "weakref.ref[Floats]"]] = []


def empty_floats(n: int) -> Floats:
    """As `np.empty`. Its memory is used again once nothing refers to it."""
    if n not in _WORTH_KEEPING or not TUNING.spare_workspaces:
        return np.empty(n)
    block = _taken(n)
    array = np.frombuffer(block.data, count=n)  # which every view of it refers to
    _lent.append((block, weakref.ref(array)))
    with suppress(IndexError):  # another thread has the rest
        while len(_lent) > 4 * TUNING.spare_workspaces or _n_kept() > _MOST_KEPT:
            _lent.pop(0)
    return array


def _taken(n: int) -> Floats:
    with suppress(IndexError):
        for _ in range(len(_lent)):
            block, array = loan = _lent.pop(0)
            if array() is None and n <= len(block) <= 1.25 * n:
                return block
            _lent.append(loan)
    return np.empty(n)


def _n_kept() -> int:
    return sum([len(block) for block, _ in _lent])


def aligned_floats(n: int) -> Floats:
    """As `np.empty`, but starting on a cache line, so that no whole vector lies across two."""
    block = np.empty(n + WIDTH)
    first = -block.ctypes.data // block.itemsize % WIDTH
    return block[first : first + n]
