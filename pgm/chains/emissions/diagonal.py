"""The loops of Gaussians whose coordinates are independent. NaN is a missing coordinate.

Tables are [coordinate, state], with the states padded to whole lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.chains.emissions.observed import pieces_of
from pgm.runtime.jit import kernel
from pgm.runtime.lanes import WIDTH, lane, load, splat, store
from pgm.runtime.ragged import FloatRows, Floats, whole_lanes
from pgm.runtime.threads import map_in_threads
from pgm.runtime.vectors import reduce_in_order


class Diagonal(NamedTuple):
    centres: Floats
    precisions: Floats
    log_volumes: Floats

    @classmethod
    def of(cls, centres: Floats, spreads: Floats) -> "Diagonal":
        return cls(*map(_in_lanes, (centres, spreads**-0.5, np.log(2 * math.pi * spreads))))

    def fill(self, points: Floats, out: Floats) -> None:
        run = _log_densities.compiled_if_slower_than(2e-5 + 8e-9 * out.size * points.shape[1])
        run(self, np.ascontiguousarray(points), out.shape[1], out.reshape(-1))


def _in_lanes(table: Floats) -> Floats:
    turned = np.zeros((table.shape[1], whole_lanes(len(table))))
    turned[:, : len(table)] = table.T
    return turned.ravel()


def _all_log_densities(gaussians: Diagonal, points: Floats, k: int, out: Floats) -> None:
    centres, precisions, log_volumes = (
        each.reshape(points.shape[1], -1)[:, :k] for each in gaussians
    )
    totals = np.zeros((len(points), k))
    for axis, values in enumerate(points.T[:, :, None]):
        distances = (values - centres[axis]) * precisions[axis]
        np.add(
            totals, distances * distances + log_volumes[axis], out=totals, where=~np.isnan(values)
        )
    out[:] = -0.5 * totals.ravel()


@kernel(0.2, uncompiled=_all_log_densities)
def _log_densities(gaussians: Diagonal, points: FloatRows, k: int, out: Floats) -> None:
    """A row's last lanes spill into the next, which is written after them."""
    width = whole_lanes(k)
    for position in range(len(points)):
        for column in range(0, width, WIDTH):
            total = splat(0.0)
            for axis in range(points.shape[1]):
                value, place = points[position, axis], axis * width + column
                if not math.isnan(value):
                    distance = (value - load(gaussians.centres, place)) * load(
                        gaussians.precisions, place
                    )
                    total = total + (distance * distance + load(gaussians.log_volumes, place))
            start = position * k + column
            if start + WIDTH <= len(out):
                store(out, start, -0.5 * total)
            else:
                for state in range(len(out) - start):
                    out[start + state] = -0.5 * lane(total, state)


def moments(
    points: Floats, weights: Floats, centres: Floats, moves: bool, n_jobs: int | None
) -> tuple[Floats, Floats, Floats]:
    """For each state and coordinate: the weight, the mean, and the weighted squares about that.

    The mean stays at its centre unless it `moves`.
    """
    (k, n_axes), lanes = centres.shape, _in_lanes(centres)
    add = _add_moments.compiled_if_slower_than(1e-4 + 4e-8 * weights.size * n_axes)

    def of_piece(own: slice) -> Floats:
        totals = np.zeros(3 * len(lanes))
        add(
            np.ascontiguousarray(points[own]),
            np.append(weights[own], np.zeros(WIDTH)),
            k,
            lanes,
            totals,
        )
        return totals

    totals = sum(
        map_in_threads(of_piece, pieces_of(*weights.shape), n_jobs), np.zeros(3 * len(lanes))
    )
    counts, sums, squares = totals.reshape(3, n_axes, -1)[..., :k].mT
    shifts = np.divide(sums, counts, out=np.zeros(sums.shape), where=(counts > 0.0) & moves)
    if (shifts * sums > 0.999 * squares).any():  # they would cancel, and so are taken again
        return moments(points, weights, centres + shifts, False, n_jobs)
    return counts, centres + shifts, squares - shifts * sums


def _add_all_moments(
    points: Floats, weights: Floats, k: int, centres: Floats, totals: Floats
) -> None:
    rows, centres = weights[:-WIDTH].reshape(-1, k), centres.reshape(points.shape[1], -1)
    for axis, values in enumerate(points.T):
        if (is_known := ~np.isnan(values)).any():
            own, distances = rows[is_known], values[is_known, None] - centres[axis, :k]
            for moment, terms in enumerate([own, own * distances, own * distances * distances]):
                totals.reshape(3, *centres.shape)[moment, axis, :k] = reduce_in_order(np.add, terms)


@kernel(0.2, uncompiled=_add_all_moments)
def _add_moments(
    points: FloatRows, weights: Floats, k: int, centres: Floats, totals: Floats
) -> None:
    width = whole_lanes(k)
    for axis in range(points.shape[1]):
        for column in range(0, width, WIDTH):
            count = first = second = splat(0.0)
            place = axis * width + column
            centre = load(centres, place)
            for position in range(len(points)):
                if not math.isnan(points[position, axis]):
                    weight, distance = (
                        load(weights, position * k + column),
                        points[position, axis] - centre,
                    )
                    count, first = count + weight, first + weight * distance
                    second = second + weight * distance * distance
            store(totals, place, count)
            store(totals, len(centres) + place, first)
            store(totals, 2 * len(centres) + place, second)
