"""Loops over whole arrays: compiled as written, and uncompiled as NumPy, with the same bits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pgm.runtime.jit import helper
from pgm.runtime.lanes import (
    WIDTH,
    Lanes,
    exponent_of,
    if_above,
    lane,
    load,
    max_with_sum,
    min_above,
    power_of_two,
    splat,
)
from pgm.runtime.ragged import Floats

_ROUNDER = 1.5 * 2.0**52  # adding it leaves no bit for a fraction
_LOG_TWO, _REST_OF_LOG_TWO = 0.693145751953125, 1.4286068203094173e-06
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))
_OF_ARTANH = tuple(2 / power for power in range(21, 0, -2))
_ROOT_TWO = math.sqrt(2.0)
_LEAST_NORMAL_LOG = -708.0


def _on_arrays(operation: np.ufunc) -> Callable[[Floats, float, Floats], None]:
    return lambda values, number, out: operation(values, number, out=out)


@helper(inline=True, uncompiled=_on_arrays(np.multiply))
def multiply_by(values: Floats, factor: float, out: Floats) -> None:
    for position in range(len(out)):
        out[position] = values[position] * factor


@helper(inline=True, uncompiled=_on_arrays(np.divide))
def divide_by(values: Floats, divisor: float, out: Floats) -> None:
    for position in range(len(out)):
        out[position] = values[position] / divisor


@helper(inline=True, uncompiled=_on_arrays(np.subtract))
def lower_by(values: Floats, amount: float, out: Floats) -> None:
    for position in range(len(out)):
        out[position] = values[position] - amount


@helper(inline=True, uncompiled=_on_arrays(np.equal))
def mark_equal(values: Floats, value: float, out: Floats) -> None:
    for position in range(len(out)):
        out[position] = values[position] == value


def exactly(function: Callable[[float], float], values: Floats) -> Floats:
    """NumPy's own exp and log round differently from those that compiled code calls."""
    return np.fromiter(map(function, values.tolist()), np.float64, len(values))


def _exponentiate(values: Floats) -> None:
    values[:] = exactly(math.exp, values)


@helper(uncompiled=_exponentiate)
def exponentiate(values: Floats) -> None:
    for position in range(len(values)):
        values[position] = math.exp(values[position])


@helper(inline=True)
def exponential(logs: Lanes) -> Lanes:
    """Of numbers up to zero, within two roundings. Below 1e-307, and for NaN, it is zero."""
    twos = logs * (1.0 / (_LOG_TWO + _REST_OF_LOG_TWO)) + _ROUNDER - _ROUNDER
    r, c = logs - twos * _LOG_TWO - twos * _REST_OF_LOG_TWO, _TAYLOR
    # In groups, which a processor works on side by side.
    r2 = r * r
    r4 = r2 * r2
    low = (c[1] * r + c[2] * r2) + r2 * (c[3] * r + c[4] * r2)
    middle = (c[5] * r + c[6] * r2) + r2 * (c[7] * r + c[8] * r2)
    high = (c[9] * r + c[10] * r2) + r2 * (c[11] * r + c[12] * r2)
    total = 1.0 + (low + r4 * (middle + r4 * high))
    weights: Lanes = if_above(logs, _LEAST_NORMAL_LOG, total * power_of_two(twos), 0.0)
    return weights


@helper(inline=True)
def logarithm(values: Lanes) -> Lanes:
    """Of numbers from 1e-300 to 1e300, within a few roundings."""
    twos = exponent_of(values * _ROOT_TWO)
    near_one = values * power_of_two(0.0 - twos)
    ratio, total = (near_one - 1.0) / (near_one + 1.0), splat(_OF_ARTANH[0])
    for power in range(1, len(_OF_ARTANH)):
        total = total * (ratio * ratio) + _OF_ARTANH[power]
    return twos * _LOG_TWO + (total * ratio + twos * _REST_OF_LOG_TWO)


def _take_logs(values: Floats) -> None:
    is_hard = (values != 0.0) & (values != 1.0)
    hard = exactly(math.log, values[is_hard])
    np.log(values, out=values)
    values[is_hard] = hard


@helper(uncompiled=_take_logs)
def take_logs(values: Floats) -> None:
    for position in range(len(values)):
        values[position] = math.log(values[position]) if values[position] > 0.0 else -math.inf


def reduce_in_order(add: np.ufunc, terms: Floats) -> Floats:
    """Along the first axis, term after term as a loop would. NumPy may take them in pairs."""
    terms = np.ascontiguousarray(terms)
    totals: Floats = add.reduce(terms) if terms.size > len(terms) else add.accumulate(terms)[-1]
    return totals


@helper(uncompiled=lambda values: float(reduce_in_order(np.add, values)))
def sum_of(values: Floats) -> float:
    total = 0.0
    for position in range(len(values)):
        total += values[position]
    return total


def _extremes(values: Floats, nothing: float) -> tuple[float, float]:
    return float(values.min(initial=math.inf, where=values > nothing)), float(values.max())


@helper(uncompiled=_extremes)
def extremes(values: Floats, nothing: float) -> tuple[float, float]:
    """The least value above `nothing`, and the greatest."""
    lows, highs = splat(math.inf), splat(nothing)
    n_vectorised = len(values) - len(values) % WIDTH
    for position in range(0, n_vectorised, WIDTH):
        lanes = load(values, position)
        lows = min_above(lows, lanes, splat(nothing))
        highs = max_with_sum(highs, lanes, splat(0.0))
    low, high = math.inf, nothing
    for position in range(WIDTH if n_vectorised else 0):
        low, high = min(low, lane(lows, position)), max(high, lane(highs, position))
    for position in range(n_vectorised, len(values)):
        value = values[position]
        low, high = min(low, value if value > nothing else math.inf), max(high, value)
    return low, high


@helper(inline=True, uncompiled=lambda values: max(values.tolist()))
def maximum(values: Floats) -> float:
    top, n_vectorised = -math.inf, 0
    if len(values) >= 2 * WIDTH:
        tops, n_vectorised = splat(top), len(values) - len(values) % WIDTH
        for position in range(0, n_vectorised, WIDTH):
            tops = max_with_sum(tops, load(values, position), splat(0.0))
        for position in range(WIDTH):
            top = max(top, lane(tops, position))
    for position in range(n_vectorised, len(values)):
        top = max(top, values[np.uint64(position)])
    return top


@helper(inline=True, uncompiled=lambda values: int(values.argmax()))
def greatest(values: Floats) -> int:
    """The position of the first greatest value."""
    best, top = 0, values[0]
    for position in range(1, len(values)):
        best, top = (position, values[position]) if values[position] > top else (best, top)
    return best


@helper(inline=True)
def larger(a: Any, b: Any) -> Any:
    """The second, if the first is NaN."""
    return if_above(a, b, a, b)


@helper(inline=True)
def smaller(a: Any, b: Any) -> Any:
    """The second, if the first is NaN."""
    return if_above(b, a, a, b)
