"""Gaussian emissions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgm.chains.emissions import Emissions
from pgm.engine.chain.run import RowSource
from pgm.engine.jit import kernel
from pgm.engine.ragged import Bools, Floats, Ints
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.checks import as_floats

_LEAST_VARIANCE = 1e-9  # of a fitted state, as a share of the data's; one point alone would shrink it to zero


class Gaussian(Emissions):
    """A normal distribution for each of K states.

    `means` is K, or K x D for vectors. `variances` has the same shape, or is K x D x D for full
    covariances. A NaN in an observation is a missing coordinate.
    """

    def __init__(self, means: ArrayLike, variances: ArrayLike) -> None:
        self._means, self._variances = as_floats(means, "means"), as_floats(variances, "variances")
        shape = self._means.shape
        if len(shape) not in (1, 2) or 0 in shape or not np.isfinite(self._means).all():
            raise InvalidModel("means must be finite, with a number or a vector for each state")
        self._is_full = len(shape) == 2 and self._variances.shape == (*shape, shape[1])
        if self._variances.shape != shape and not self._is_full:
            raise InvalidModel(
                f"variances has the shape {self._variances.shape} but needs {shape}, or a matrix a state"
            )
        self._centres = self._means.reshape(shape[0], -1)
        self._spreads = self._variances if self._is_full else self._variances.reshape(shape[0], -1)
        for state, spread in enumerate(self._spreads):
            if not (np.isfinite(spread).all() and (_is_covariance(spread) if self._is_full else spread.min() > 0.0)):
                rule = "symmetric and positive definite" if self._is_full else "finite and positive"
                raise InvalidModel(f"the variance of state {state} must be {rule}")

    @property
    def means(self) -> Floats:
        """A copy, shaped as given."""
        return self._means.copy()

    @property
    def variances(self) -> Floats:
        """A copy, shaped as given."""
        return self._variances.copy()

    def __repr__(self) -> str:
        return f"Gaussian(means={self._means.tolist()}, variances={self._variances.tolist()})"

    def read(self, x: Any) -> Floats:
        n_dimensions = self._centres.shape[1]
        points = read_points(x)
        if len(points) and points.shape[1] != n_dimensions:
            raise InvalidQuestion(
                f"an observation has {points.shape[1]} coordinates, but the means have {n_dimensions}"
            )
        return points.reshape(-1, n_dimensions)

    def log_likelihoods(self, observed: Floats) -> tuple[RowSource, None]:
        return _Densities(self, observed), None

    def log_densities(self, points: Floats) -> Floats:
        """T x K log densities of each point's known coordinates."""
        out = np.zeros((len(points), len(self._centres)))
        if not self._is_full:
            add_densities = _add_log_densities.costing(1e-6 * out.size * points.shape[1])
            spreads = self._spreads.T.copy()
            add_densities(points, self._centres.T.copy(), spreads**-0.5, np.log(2 * math.pi * spreads), out)
            return out
        for rows, known in _patterns(points):
            seen = points[np.ix_(rows, known)]
            for state, (centre, spread) in enumerate(zip(self._centres, self._spreads, strict=True)):
                root = np.linalg.cholesky(spread[np.ix_(known, known)])
                whitened = (seen - centre[known]) @ np.linalg.inv(root).T
                log_volume = np.log(2 * math.pi * root.diagonal() ** 2).sum()
                out[rows, state] = -0.5 * (np.einsum("ij,ij->i", whitened, whitened) + log_volume)
        return out

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        """An observation for each of these state numbers."""
        noise = random.standard_normal((len(states), self._centres.shape[1]))
        for state, spread in enumerate(self._spreads):
            noise[states == state] @= np.linalg.cholesky(spread).T if self._is_full else np.diag(np.sqrt(spread))
        return (self._centres[states] + noise).reshape(len(states), *self._means.shape[1:])

    def refit(self, observed: Floats, weights: Floats, pseudocount: float) -> "Gaussian":
        floors = _LEAST_VARIANCE * spread_of(observed)
        centres, spreads = (self._refit_full if self._is_full else self._refit_diagonal)(observed, weights, floors)
        return Gaussian(centres.reshape(self._means.shape), spreads.reshape(self._variances.shape))

    def _refit_diagonal(self, points: Floats, weights: Floats, floors: Floats) -> tuple[Floats, Floats]:
        add_moments, centres = _add_moments.costing(4e-6 * weights.size * points.shape[1]), self._centres.T.copy()
        # The second pass takes squares about the new means, so that nothing cancels.
        for _ in range(2):
            counts, sums, squares = moments = np.zeros((3, *centres.shape))
            add_moments(points, weights, centres, moments)
            centres += np.divide(sums, counts, out=np.zeros_like(sums), where=counts > 0.0)
        spreads = np.divide(squares, counts, out=self._spreads.T.copy(), where=counts > 0.0)
        return centres.T, np.maximum(spreads.T, floors)

    def _refit_full(self, points: Floats, weights: Floats, floors: Floats) -> tuple[Floats, Floats]:
        centres, spreads, patterns = self._centres.copy(), self._spreads.copy(), list(_patterns(points))
        for state, weight in enumerate(weights.T * ~np.isnan(points).all(axis=1)):
            if weight.sum() == 0.0:
                continue
            # A missing coordinate counts as its expectation given the known ones, with its uncertainty.
            filled, spread, uncertainty = (
                np.nan_to_num(points - centres[state]),
                spreads[state],
                np.zeros(spreads.shape[1:]),
            )
            for rows, known in patterns:
                if not known.all():
                    gain = np.linalg.solve(spread[np.ix_(known, known)], spread[known])
                    filled[rows] = filled[np.ix_(rows, known)] @ gain
                    uncertainty += weight[rows].sum() * (spread - spread[:, known] @ gain)
            shift = weight @ filled / weight.sum()
            filled -= shift
            centres[state] += shift
            unit = np.sqrt(np.outer(floors, floors))
            values, vectors = np.linalg.eigh(((filled.T * weight) @ filled + uncertainty) / weight.sum() / unit)
            spreads[state] = (vectors * np.maximum(values, 1.0)) @ vectors.T * unit
        return centres, spreads


@dataclass(frozen=True)
class _Densities:
    """Computes rows when asked, so that a long sequence need not hold them all."""

    emissions: Gaussian
    points: Floats

    def __getitem__(self, rows: slice, /) -> Floats:
        return self.emissions.log_densities(self.points[rows])


def read_points(x: Any) -> Floats:
    """A row an observation, with NaN for whatever is missing."""
    if isinstance(x, list | tuple) and any(each is None for each in x):
        blank = np.full(np.shape(next((each for each in x if each is not None), 0.0)), np.nan)
        x = [blank if each is None else each for each in x]
    points = as_floats(np.ma.filled(x.astype(float), np.nan) if np.ma.isMaskedArray(x) else x, "the observations")
    if points.ndim not in (1, 2):
        raise InvalidQuestion(f"observations are numbers or vectors in one sequence, not of the shape {points.shape}")
    if np.isinf(points).any():
        raise InvalidQuestion(f"the observation at position {np.argwhere(np.isinf(points))[0, 0]} is infinite")
    return points[:, None] if points.ndim == 1 else points


def spread_of(points: Floats) -> Floats:
    """Each coordinate's variance, or one where the data show none."""
    known = (column[~np.isnan(column)] for column in points.T)
    return np.array([(column.var() if len(column) else 0.0) or 1.0 for column in known])


def _is_covariance(matrix: Floats) -> bool:
    try:
        scale = np.linalg.norm(np.linalg.cholesky(matrix), axis=1)
    except np.linalg.LinAlgError:
        return False
    return bool((abs(matrix - matrix.T) <= 1e-8 * np.outer(scale, scale)).all())


def _patterns(points: Floats) -> Iterator[tuple[Ints, Bools]]:
    """The rows that have each pattern of known coordinates, if any are known."""
    known = ~np.isnan(points)
    if known.all():
        yield np.arange(len(points)), np.ones(points.shape[1], np.bool_)
        return
    patterns, which = np.unique(known, axis=0, return_inverse=True)
    yield from (((which == number).nonzero()[0], pattern) for number, pattern in enumerate(patterns) if pattern.any())


@kernel()
def _add_log_densities(points: Floats, centres: Floats, precisions: Floats, log_volumes: Floats, out: Floats) -> None:
    for position in range(len(points)):
        for axis in range(points.shape[1]):
            value = points[position, axis]
            if not math.isnan(value):
                for state in range(out.shape[1]):
                    distance = (value - centres[axis, state]) * precisions[axis, state]
                    out[position, state] -= 0.5 * (distance * distance + log_volumes[axis, state])


@kernel()
def _add_moments(points: Floats, weights: Floats, centres: Floats, moments: Floats) -> None:
    for position in range(len(points)):
        for axis in range(points.shape[1]):
            value = points[position, axis]
            if not math.isnan(value):
                for state in range(weights.shape[1]):
                    weight, distance = weights[position, state], value - centres[axis, state]
                    moments[0, axis, state] += weight
                    moments[1, axis, state] += weight * distance
                    moments[2, axis, state] += weight * distance * distance
