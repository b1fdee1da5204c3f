"""The loops of Gaussians whose coordinates are independent. NaN is a missing coordinate."""

import math
from typing import Annotated

import numpy as np

from pgm.runtime.jit import kernel
from pgm.runtime.ragged import FloatRows, Floats
from pgm.runtime.vectors import reduce_in_order


def _add_log_densities(
    points: Floats, centres: Floats, precisions: Floats, log_volumes: Floats, out: Floats
) -> None:
    for axis, values in enumerate(points.T[:, :, None]):
        distances = (values - centres[axis]) * precisions[axis]
        terms = 0.5 * (distances * distances + log_volumes[axis])
        np.subtract(out, terms, out=out, where=~np.isnan(values))


@kernel(0.1, uncompiled=_add_log_densities)
def add_log_densities(
    points: FloatRows,
    centres: FloatRows,
    precisions: FloatRows,
    log_volumes: FloatRows,
    out: FloatRows,
) -> None:
    for position in range(len(points)):
        for axis in range(points.shape[1]):
            value = points[position, axis]
            if not math.isnan(value):
                for state in range(out.shape[1]):
                    distance = (value - centres[axis, state]) * precisions[axis, state]
                    out[position, state] -= 0.5 * (distance * distance + log_volumes[axis, state])


def _add_moments(points: Floats, weights: Floats, centres: Floats, moments: Floats) -> None:
    for axis, values in enumerate(points.T):
        if (is_known := ~np.isnan(values)).any():
            own, distances = weights[is_known], values[is_known, None] - centres[axis]
            for moment, terms in enumerate([own, own * distances, own * distances * distances]):
                moments[moment, axis] += reduce_in_order(np.add, terms)


@kernel(0.2, uncompiled=_add_moments)
def add_moments(
    points: FloatRows, weights: FloatRows, centres: FloatRows, moments: Annotated[Floats, 3]
) -> None:
    for position in range(len(points)):
        for axis in range(points.shape[1]):
            value = points[position, axis]
            if not math.isnan(value):
                for state in range(weights.shape[1]):
                    weight = weights[position, state]
                    distance = value - centres[axis, state]
                    moments[0, axis, state] += weight
                    moments[1, axis, state] += weight * distance
                    moments[2, axis, state] += weight * distance * distance
