"""Minimising a smooth function by L-BFGS, or with an L1 penalty by OWL-QN."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pgm.runtime.ragged import Floats
from pgm.runtime.threads import map_in_threads

_MOST_SHORTENINGS = 40
_MOST_GROWTH = 10.0  # of a step, beside the longest so far
_PIECE = 2**15  # entries of a vector that a thread takes at once


class Iterate(NamedTuple):
    point: Floats
    value: float
    slope: Floats  # the gradient; with a penalty, the shortest subgradient


def descend(
    function: Callable[[Floats], tuple[float, Floats]],
    point: Floats,
    l1: Floats | None = None,
    memory: int = 20,
    n_jobs: int | None = 1,
) -> Iterator[Iterate]:
    """The start, and then ever lower points of `function(point) + sum(l1 * abs(point))`.

    `function` gives a value and its gradient. The points end when what is left to gain is lost in
    rounding.
    """

    def evaluated(point: Floats) -> tuple[float, Floats]:
        value, gradient = function(point)
        return (value if l1 is None else value + dot(l1, abs(point))), gradient

    curvature = _Curvature(len(point), memory, n_jobs)
    (value, gradient), longest = evaluated(point), 1.0
    while True:
        slope = gradient if l1 is None else _shortest_subgradient(point, gradient, l1)
        yield Iterate(point, value, slope)
        direction = curvature.direction(slope)
        if l1 is not None:  # a weight leaves zero only downhill
            direction *= (point != 0.0) | (direction * slope < 0.0)
        # Where the function is nearly linear, as at the start, the curvature asks for far too much.
        length = dot(direction, direction) ** 0.5
        if length > _MOST_GROWTH * longest:
            direction *= _MOST_GROWTH * longest / length
        longest = max(longest, min(length, _MOST_GROWTH * longest))
        for _ in range(_MOST_SHORTENINGS):
            trial = point + direction
            if l1 is not None:  # and stops at zero on its way across
                trial *= trial * point >= 0.0
            step = direction if l1 is None else trial - point
            if not step.any():
                return
            hope = min(dot(slope, step), 0.0)
            new_value, new_gradient = evaluated(trial)
            if new_value < value + 1e-4 * hope:
                break
            excess = new_value - value - hope  # shorten to the least of the parabola that fits
            direction *= min(max(-hope / (2 * excess), 0.1), 0.5) if excess > 0.0 else 0.1
        else:
            return
        curvature.learn(step, new_gradient - gradient)
        point, value, gradient = trial, new_value, new_gradient


def dot(a: Floats, b: Floats) -> float:
    """Not BLAS, whose threads would change the rounding, and spin on the cores ours need."""
    return float(np.einsum("i,i", a, b))


def _shortest_subgradient(point: Floats, gradient: Floats, l1: Floats) -> Floats:
    slope = gradient - np.minimum(np.maximum(gradient, -l1), l1)
    moved = point.nonzero()[0]
    slope[moved] = gradient[moved] + np.copysign(l1[moved], point[moved])
    return slope


class _Curvature:
    """The last steps and the gradient's changes over them.

    The two-loop recursion runs on their inner products, so the long vectors are read just twice for
    a direction. They only steer, so they have unit length and single precision.
    """

    def __init__(self, size: int, memory: int, n_jobs: int | None) -> None:
        self._vectors = np.zeros((memory, 2, size), np.float32)  # a step, and its change
        # Of each vector with each change that is no older.
        self._with_changes = np.zeros((memory, 2, memory))
        self._ratios = np.zeros(memory)  # a step's length over its change's
        self._slots: list[int] = []  # the oldest first
        self._pieces = [slice(first, first + _PIECE) for first in range(0, size, _PIECE)]
        self._n_jobs = n_jobs

    def learn(self, step: Floats, change: Floats) -> None:
        lengths = np.sqrt([dot(step, step), dot(change, change)])
        if not dot(step, change) > 1e-6 * lengths.prod():
            return
        slot = self._slots.pop(0) if len(self._slots) == len(self._ratios) else len(self._slots)
        self._slots.append(slot)
        self._ratios[slot] = lengths[0] / lengths[1]
        for side, vector in enumerate((step, change)):
            np.multiply(
                vector, 1.0 / lengths[side], out=self._vectors[slot, side], casting="same_kind"
            )

    def direction(self, slope: Floats) -> Floats:
        length, slots = dot(slope, slope) ** 0.5, self._slots
        if not slots or not length:
            return -slope / max(1.0, length)
        vectors = self._vectors[: len(slots)]
        newest = slots[-1]
        products = self._with_changes
        unit = (slope * (1.0 / length)).astype(np.float32)

        def project(piece: slice) -> list[Floats]:
            return [
                np.einsum("ijk,k", vectors[..., piece], each[piece])
                for each in (unit, vectors[newest, 1])
            ]

        by_piece = map_in_threads(project, self._pieces, self._n_jobs)
        along, with_newest = np.array(by_piece, float).sum(axis=0)
        products[: len(slots), :, newest] = with_newest
        products[newest, 1, : len(slots)] = with_newest[:, 1]
        # The result is scale * (unit + the changes times their shares) + the steps times theirs.
        shares = np.zeros(self._with_changes.shape[:2])
        scale = self._ratios[newest] * products[newest, 0, newest]
        for slot in reversed(slots):
            shares[slot, 1] = (
                -(along[slot, 0] + products[slot, 0] @ shares[:, 1]) / products[slot, 0, slot]
            )
        for slot in slots:
            seen = (
                scale * (along[slot, 1] + products[slot, 1] @ shares[:, 1])
                + products[:, 0, slot] @ shares[:, 0]
            )
            shares[slot, 0] = -shares[slot, 1] * self._ratios[slot] - seen / products[slot, 0, slot]
        mixture = (shares[: len(slots)] / (scale, 1.0)).astype(np.float32)
        direction = np.empty(len(slope))

        def combine(piece: slice) -> None:
            direction[piece] = np.einsum("ij,ijk", mixture, vectors[..., piece]) + unit[piece]
            direction[piece] *= -scale * length

        map_in_threads(combine, self._pieces, self._n_jobs)
        return direction
