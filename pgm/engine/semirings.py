"""Semirings: what it means to combine tables, and to eliminate a variable from one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm.engine.numerics import LEAST_STEADY_LOG, LOG_NEGLIGIBLE
from pgm.runtime.jit import helper
from pgm.runtime.lanes import Lanes, max_with_sum, plus_product


@dataclass(frozen=True)
class Semiring:
    """A commutative semiring, as two NumPy ufuncs and a way in and out of its values.

    `multiply` combines tables and `add` eliminates a variable; `multiply` must distribute over
    `add`. `from_log` turns an array of a Factor's log values into the semiring's values, and
    `to_log` turns them back. The semiring's one is `from_log(0)`.
    """

    add: np.ufunc
    multiply: np.ufunc
    from_log: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
    to_log: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray


SUM_PRODUCT = Semiring(np.logaddexp, np.add)
MAX_PRODUCT = Semiring(np.maximum, np.add)

# The same two semirings as kernels name them. Sums run on plain numbers where that is safe.
PLAIN_SUM, LOG_SUM, LOG_MAX = range(3)
# How each adds and multiplies in NumPy.
UFUNCS: list[tuple[np.ufunc, np.ufunc]] = [
    (np.add, np.multiply),
    (np.logaddexp, np.add),
    (np.maximum, np.add),
]


@helper(inline=True)
def zero(semiring: int) -> float:
    return 0.0 if semiring == PLAIN_SUM else -math.inf


@helper(inline=True)
def multiply(semiring: int, a: float, b: float) -> float:
    return a * b if semiring == PLAIN_SUM else a + b


@helper(inline=True)
def add(semiring: int, a: float, b: float) -> float:
    if semiring == PLAIN_SUM:
        return a + b
    high = a if a > b else b
    if semiring == LOG_MAX:
        return high
    low = b if a > b else a
    # The smaller term often changes no bit. These tests also pass over -inf.
    counts = low - high > LOG_NEGLIGIBLE or (abs(high) < LEAST_STEADY_LOG and low > -math.inf)
    return high + math.log1p(math.exp(low - high)) if counts else high


@helper(inline=True)
def log_of(value: float) -> float:
    return math.log(value) if value > 0.0 else -math.inf


@helper(inline=True)
def accumulate(semiring: int, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """total + a * b, in PLAIN_SUM or LOG_MAX."""
    return plus_product(total, a, b) if semiring == PLAIN_SUM else max_with_sum(total, a, b)
