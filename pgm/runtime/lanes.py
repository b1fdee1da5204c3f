"""Eight numbers handled as one, so that a kernel can say how it is vectorised.

Numba's own vectoriser leaves short loops scalar. These functions say what the operations mean;
`vector_instructions.py` compiles each to vector instructions that round in exactly the same way.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

WIDTH = 8
BIAS_IN_LOW_BITS = 2.0**52 + 1023
Lanes = NDArray[np.float64]
A = TypeVar("A", bound=NDArray[Any])


def part(array: A, start: int, length: int) -> A:
    """Some items or rows, whose bounds go unchecked when compiled.

    Checking them costs as much as a small step.
    """
    return array[start : start + length]  # type: ignore[return-value]


def rest(array: A, start: int) -> A:
    """As `part`, up to the end."""
    return array[start:]  # type: ignore[return-value]


def load(array: NDArray[np.float64], start: int) -> Lanes:
    return array[start : start + WIDTH].copy()


def store(array: NDArray[np.float64], start: int, lanes: Lanes) -> None:
    array[start : start + WIDTH] = lanes


def splat(value: float) -> Lanes:
    return np.full(WIDTH, value)


def plus_product(total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return total + a * b


def max_with_sum(total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(total, a + b)


def min_above(least: Lanes, a: Lanes, level: Lanes) -> Lanes:
    return np.where((a > level) & (a < least), a, least)


def power_of_two(exponents: Lanes) -> Lanes:
    """For whole numbers from -1022 to 1023."""
    return ((exponents + BIAS_IN_LOW_BITS).view(np.int64) << 52).view(np.float64)


def exponent_of(values: Lanes) -> Lanes:
    """The floor of the binary logarithm, for normal numbers above zero."""
    return (values.view(np.int64) >> 52) - 1023.0


def lane(lanes: Lanes, position: int) -> float:
    return float(lanes[position])


def count_ones(word: Any) -> int:
    """Of a 64-bit word."""
    return int(word).bit_count()


# What follows takes floats or lanes alike, as + - * and / do. So one function serves an array with
# one axis, and one that has a second for the lanes.


def at(array: NDArray[np.float64], position: int) -> Any:
    return array[position].copy()


def put(array: NDArray[np.float64], position: int, values: Any) -> None:
    array[position] = values


def same_in_all(array: NDArray[np.float64], value: float) -> Any:
    """The number, in each lane that the array has."""
    return np.full(array.shape[1:], value)[()]


def if_above(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    if type(a) is np.ndarray or type(b) is np.ndarray:
        return np.where(a > b, then, otherwise)
    return np.float64(then if a > b else otherwise)
