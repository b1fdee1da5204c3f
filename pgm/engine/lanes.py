"""Eight numbers handled as one, so that a kernel can say how it is vectorised.

Numba's own vectoriser leaves short loops scalar. These functions say what the operations mean;
`lanes_llvm.py` compiles each to vector instructions that round in exactly the same way.
"""

import numpy as np

from pgm.engine.jit import helper
from pgm.engine.ragged import Floats
from pgm.engine.semirings import PLAIN_SUM

WIDTH = 8
Lanes = Floats


def part(array: Floats, start: int, length: int) -> Floats:
    """A slice whose bounds go unchecked when compiled. Checking them costs as much as a small step."""
    return array[start : start + length]


def load(array: Floats, start: int) -> Lanes:
    return array[start : start + WIDTH].copy()


def store(array: Floats, start: int, lanes: Lanes) -> None:
    array[start : start + WIDTH] = lanes


def splat(value: float) -> Lanes:
    return np.full(WIDTH, value)


def plus_product(total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return total + a * b


def max_with_sum(total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(total, a + b)


def min_above(least: Lanes, a: Lanes, level: Lanes) -> Lanes:
    return np.where((a > level) & (a < least), a, least)


def lane(lanes: Lanes, position: int) -> float:
    return float(lanes[position])


@helper(inline=True)
def whole_lanes(n: int) -> int:
    return (n + WIDTH - 1) // WIDTH * WIDTH


@helper(inline=True)
def accumulate(semiring: int, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """total + a * b, in PLAIN_SUM or LOG_MAX."""
    return plus_product(total, a, b) if semiring == PLAIN_SUM else max_with_sum(total, a, b)
