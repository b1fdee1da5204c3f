"""Potts and truncated-linear tables, whose max-product messages cost K and not K².

    table(a, b) = table(0, 0) - min(slope * |a - b|, cap)

A Potts table has a slope that equals its cap. It may also repel, up to forbidding equal states.
"""

import math

import numpy as np

from pgm.runtime.jit import helper
from pgm.runtime.lanes import part
from pgm.runtime.ragged import Bools, FloatRows, Floats, Ints, Ragged
from pgm.runtime.vectors import maximum

SAME, NEXT, FAR = range(3)  # a table's values at distances of 0, 1 and K - 1; or NaN
_LEAST_SIZE = 4
_ROUNDING = 1e-13  # of a table that was given as plain numbers


def distance_profiles(sizes: Ints, scopes: Ragged, places: Ints, logs: Floats) -> FloatRows:
    """A row for each table."""
    profiles = np.full((len(places), 3), np.nan)
    if sizes.max(initial=0) < _LEAST_SIZE:
        return profiles
    pairs = (scopes.lengths() == 2).nonzero()[0]
    rows, columns = (sizes[scopes.items[scopes.starts[pairs] + axis]] for axis in range(2))
    is_square = (rows == columns) & (rows >= _LEAST_SIZE)
    pairs, rows = pairs[is_square], rows[is_square]
    firsts = places[pairs]
    is_likely = _is_close(logs[firsts], logs[firsts + rows + 1])
    is_likely &= _is_close(logs[firsts + 1], logs[firsts + 2 * rows + 1])
    for size in np.unique(rows[is_likely]).tolist():
        tables = pairs[is_likely & (rows == size)]
        distinct, same_as = np.unique(places[tables], return_inverse=True)
        batches = np.array_split(distinct, math.ceil(len(distinct) * size**2 / 2**18))
        found = [_profiles(logs, batch, size) for batch in batches if len(batch)]
        profiles[tables] = np.concatenate(found)[same_as]
    return profiles


def _profiles(logs: Floats, places: Ints, size: int) -> Floats:
    tables = np.lib.stride_tricks.sliding_window_view(logs, size * size)[places]
    profiles = tables[:, [0, 1, size - 1]]
    same, next_to, far = profiles.T[:, :, None]
    distances = abs(np.subtract.outer(np.arange(size), np.arange(size))).ravel()
    with np.errstate(invalid="ignore"):
        linear = np.maximum(same - (same - next_to) * distances, far)
        is_potts = _is_close(next_to, far)
        expected = np.where(distances == 0, same, np.where(is_potts, far, linear))
        is_attractive = (same > next_to) & (next_to > -np.inf)
    fits = _is_close(tables, expected).all(axis=1) & (is_potts | is_attractive)[:, 0]
    profiles[:, NEXT] = np.where(is_potts, far, next_to)[:, 0]
    return np.where(fits[:, None], profiles, np.nan)


def _is_close(one: Floats, other: Floats) -> Bools:
    with np.errstate(invalid="ignore"):
        room = _ROUNDING * (1.0 + np.minimum(abs(one), abs(other)))
        return np.asarray((one == other) | (abs(one - other) < room))


@helper()
def distance_message(profile: Floats, weights: Floats, out: Floats) -> None:
    """out(a) = max over b of table(a, b) + weights(b)"""
    same, far, top = profile[SAME], profile[FAR], maximum(weights)
    if same < far:
        second, n_tops = -math.inf, 0
        for state in range(len(out)):
            second = max(second, weights[state] if weights[state] < top else -math.inf)
            n_tops += weights[state] == top
        at_top = max(top + same, (top if n_tops > 1 else second) + far)
        for state in range(len(out)):
            out[state] = at_top if weights[state] == top else top + far
        return
    for state in range(len(out)):
        out[state] = max(weights[state] + same, top + far)
    if profile[NEXT] == far or top == -math.inf:
        return
    # Only states within the cap of the top matter, and they spread as far as the cap reaches.
    slope, least = same - profile[NEXT], top - (same - far)
    first, last = 0, len(out) - 1
    while weights[np.uint64(first)] < least:
        first += 1
    while weights[np.uint64(last)] < least:
        last -= 1
    reach = int(min((same - far) / slope, len(out)))
    first = max(first - reach, 0)
    near = part(out, first, min(last + reach + 1, len(out)) - first)
    from_left = from_right = -math.inf
    for left in range(len(near)):
        right = np.uint64(len(near) - 1 - left)
        near[left] = from_left = max(from_left - slope, near[left])
        near[right] = from_right = max(from_right - slope, near[right])
