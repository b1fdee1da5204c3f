"""Gaussian emissions."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from pgm.chains.emissions.diagonal import add_log_densities, add_moments
from pgm.chains.emissions.kind import Parametric, Refit
from pgm.chains.emissions.points import coordinates_in, read_points, spread_out
from pgm.documents import Document, Reader, Spelling, labels_in
from pgm.engine.chain.chain_run import RowSource
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.aligning import aligned, carries_labels, labels_along, n_axes
from pgm.factors.checks import as_floats
from pgm.factors.coding import Marks
from pgm.factors.factor import Entries
from pgm.factors.variable import Name, State, Variable
from pgm.runtime.ragged import Bools, Floats, Ints

# One point alone would shrink a fitted variance to zero. The floor is the lesser of these shares:
# of the data's variance, and of the squared gap between neighbouring values, which outliers leave
# alone.
_SHARE_OF_VARIANCE, _SHARE_OF_GAP = 1e-9, 1e-3
_LEAST_CORRELATION_GAP = 1e-12  # so that a covariance matrix stays invertible in floats


class Gaussian(Parametric):
    """A normal distribution for each of K states.

    `means` is K, or K x D for vectors. `variances` has the same shape, or is K x D x D for full
    covariances. A NaN in an observation is a missing coordinate. If the coordinates have names, as
    the columns of `means` or in `coordinates`, a frame of observations is read by those.
    """

    document_keys = ("means", "variances", "coordinates")
    states: tuple[State, ...] | None = None  # if the parameters were labelled
    coordinates: tuple[Name, ...] | None = None

    def __init__(
        self, means: Entries, variances: Entries, coordinates: Iterable[Name] | None = None
    ) -> None:
        if coordinates is not None:
            self.coordinates = Variable("coordinate", coordinates).states
        if carries_labels(means) or carries_labels(variances):
            means, variances = self._by_label(means, variances)
        self._means = as_floats(means, "means")
        self._variances = as_floats(variances, "variances")
        shape = self._means.shape
        if len(shape) not in (1, 2) or 0 in shape or not np.isfinite(self._means).all():
            raise InvalidModel("means must be finite, with a number or a vector for each state")
        self._is_full = len(shape) == 2 and self._variances.shape == (*shape, shape[1])
        if self._variances.shape != shape and not self._is_full:
            raise InvalidModel(
                f"variances has the shape {self._variances.shape} but needs {shape}, "
                "or a matrix a state"
            )
        self._centres = self._means.reshape(shape[0], -1)
        if self.coordinates is not None and len(self.coordinates) != self._centres.shape[1]:
            raise InvalidModel(
                f"{len(self.coordinates)} coordinates are named, "
                f"but the means have {self._centres.shape[1]}"
            )
        self._spreads = self._variances if self._is_full else self._variances.reshape(shape[0], -1)
        for state, spread in enumerate(self._spreads):
            is_positive = _is_covariance if self._is_full else lambda each: each.min() > 0.0
            if not (np.isfinite(spread).all() and is_positive(spread)):
                rule = "symmetric and positive definite" if self._is_full else "finite and positive"
                raise InvalidModel(f"the variance of state {state} must be {rule}")

    def _by_label(self, means: Any, variances: Any) -> tuple[Any, Any]:
        labelled = means if carries_labels(means) else variances
        states, *others = labels_along(range(n_axes(labelled)), labelled, "means", by_name=False)
        self.states = None if isinstance(states, int) else tuple(states)
        if others and not isinstance(others[0], int):
            self.coordinates = self.coordinates or tuple(others[0])
        axes = [
            Variable("state", states),
            *(Variable(axis, self.coordinates or others[0]) for axis in "xy" if others),
        ]
        return (
            aligned(axes[: n_axes(means)], means, "means", by_name=False),
            aligned(axes[: n_axes(variances)], variances, "variances", by_name=False),
        )

    def in_order_of(self, hidden: Variable) -> "Gaussian":
        """With a row for each of an HMM's states."""
        if len(self._means) != hidden.size:
            raise InvalidModel(f"there are {hidden.size} states but {len(self._means)} means")
        if self.states is None:
            return self
        order = aligned([hidden], dict(zip(self.states, range(hidden.size), strict=True)), "means")
        return Gaussian(self._means[order], self._variances[order], self.coordinates)

    @classmethod
    def guesses(
        cls, x: Any, marks: Marks, hidden: Variable, random: np.random.Generator
    ) -> Iterator[Self]:
        points = read_points(x, marks)
        is_listed = isinstance(x, list | tuple)
        is_scalar = all(np.ndim(each) == 0 for each in x[:99]) if is_listed else np.ndim(x) == 1
        while True:
            means, variances = spread_out(points, hidden.size, random)
            shape = (hidden.size,) if is_scalar and points.shape[1] == 1 else means.shape
            yield cls(means.reshape(shape), variances.reshape(shape), coordinates_in(x))

    def as_document(self, spell: Spelling) -> Document:
        named = {} if self.coordinates is None else {"coordinates": spell(self.coordinates)}
        return {**named, "means": self.means, "variances": self.variances}

    @classmethod
    def from_document(cls, document: Document, reader: Reader, hidden: Variable) -> Self:
        named = labels_in(document["coordinates"]) if "coordinates" in document else None
        return cls(reader.array(document["means"]), reader.array(document["variances"]), named)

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

    def read(self, x: Any, marks: Marks) -> Floats:
        n_dimensions = self._centres.shape[1]
        if self.coordinates is not None and (columns := coordinates_in(x)) is not None:
            x = x[[columns[Variable("column", columns).index(name)] for name in self.coordinates]]
        points = read_points(x, marks)
        if len(points) and points.shape[1] != n_dimensions:
            raise InvalidQuestion(
                f"an observation has {points.shape[1]} coordinates, "
                f"but the means have {n_dimensions}"
            )
        return points.reshape(-1, n_dimensions)

    def log_likelihoods(self, observed: Floats) -> tuple[RowSource, None]:
        return _Densities(self, observed), None

    def log_densities(self, points: Floats) -> Floats:
        """T x K log densities of each point's known coordinates."""
        out = np.zeros((len(points), len(self._centres)))
        if not self._is_full:
            add_densities = add_log_densities.compiled_if_slower_than(
                2e-5 + 8e-9 * out.size * points.shape[1]
            )
            spreads = self._spreads.T.copy()
            add_densities(
                points, self._centres.T.copy(), spreads**-0.5, np.log(2 * math.pi * spreads), out
            )
            return out
        for rows, known in _patterns(points):
            seen = points[np.ix_(rows, known)]
            for state, centre in enumerate(self._centres):
                spread = self._spreads[state]
                root = np.linalg.cholesky(spread[np.ix_(known, known)])
                whitened = (seen - centre[known]) @ np.linalg.inv(root).T
                log_volume = np.log(2 * math.pi * root.diagonal() ** 2).sum()
                out[rows, state] = -0.5 * (np.einsum("ij,ij->i", whitened, whitened) + log_volume)
        return out

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        """An observation for each of these state numbers."""
        noise = random.standard_normal((len(states), self._centres.shape[1]))
        for state, spread in enumerate(self._spreads):
            noise[states == state] @= (
                np.linalg.cholesky(spread).T if self._is_full else np.diag(np.sqrt(spread))
            )
        return (self._centres[states] + noise).reshape(len(states), *self._means.shape[1:])

    def refitter(self, observed: Floats, pseudocount: float) -> Refit:
        floors = _Floors(observed)
        return lambda emissions, weights: emissions._refitted(observed, weights, floors)

    def _refitted(self, observed: Floats, weights: Floats, floors: "_Floors") -> "Gaussian":
        refit = self._refit_full if self._is_full else self._refit_diagonal
        centres, spreads = refit(observed, weights, floors)
        return Gaussian(
            centres.reshape(self._means.shape),
            spreads.reshape(self._variances.shape),
            self.coordinates,
        )

    def _refit_diagonal(
        self, points: Floats, weights: Floats, floors: "_Floors"
    ) -> tuple[Floats, Floats]:
        add = add_moments.compiled_if_slower_than(1e-4 + 4e-8 * weights.size * points.shape[1])
        centres = self._centres.T.copy()
        # The second pass takes squares about the new means, so that nothing cancels.
        for _ in range(2):
            counts, sums, squares = moments = np.zeros((3, *centres.shape))
            add(points, weights, centres, moments)
            centres += np.divide(sums, counts, out=np.zeros_like(sums), where=counts > 0.0)
        spreads = np.divide(squares, counts, out=self._spreads.T.copy(), where=counts > 0.0)
        if (floors.upper_bounds <= spreads.T).all():
            return centres.T, spreads.T
        # One that starts below the floor is not raised to it, which could lower the likelihood.
        return centres.T, np.maximum(spreads.T, np.minimum(floors.exact, self._spreads))

    def _refit_full(
        self, points: Floats, weights: Floats, floors: "_Floors"
    ) -> tuple[Floats, Floats]:
        centres = self._centres.copy()
        spreads = self._spreads.copy()
        patterns = list(_patterns(points))
        for state, weight in enumerate(weights.T * ~np.isnan(points).all(axis=1)):
            if weight.sum() == 0.0:
                continue
            # A missing coordinate counts as its expectation given the known ones, with its
            # uncertainty.
            filled = np.nan_to_num(points - centres[state])
            spread = spreads[state]
            uncertainty = np.zeros(spreads.shape[1:])
            for rows, known in patterns:
                if not known.all():
                    gain = np.linalg.solve(spread[np.ix_(known, known)], spread[known])
                    filled[rows] = filled[np.ix_(rows, known)] @ gain
                    uncertainty += weight[rows].sum() * (spread - spread[:, known] @ gain)
            shift = weight @ filled / weight.sum()
            filled -= shift
            centres[state] += shift
            scatter = ((filled.T * weight) @ filled + uncertainty) / weight.sum()
            is_wide = _floored(scatter, floors.upper_bounds) is scatter
            floored = scatter if is_wide else _floored(scatter, floors.exact)
            spreads[state] = min(floored, spread, key=partial(_misfit, scatter))
        return centres, spreads


@dataclass(frozen=True)
class _Densities:
    """Computes rows when asked, so that a long sequence need not hold them all."""

    emissions: Gaussian
    points: Floats

    def __getitem__(self, rows: slice, /) -> Floats:
        return self.emissions.log_densities(self.points[rows])


class _Floors:
    """The least variance of each coordinate. That takes a sort, and a bound mostly serves."""

    def __init__(self, points: Floats) -> None:
        self._points = points

    @cached_property
    def upper_bounds(self) -> Floats:
        spans = np.array([np.fmax.reduce(each) - np.fmin.reduce(each) for each in self._points.T])
        return _SHARE_OF_VARIANCE * np.where(spans > 1e-100, spans**2, 1.0)

    @cached_property
    def exact(self) -> Floats:
        return np.array([_least_variance(column) for column in self._points.T])


def _least_variance(column: Floats) -> float:
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) < 2:
        return _SHARE_OF_VARIANCE
    usual_gap = np.quantile(np.diff(distinct), 0.5, method="lower")
    floor = min(_SHARE_OF_VARIANCE * np.nanvar(column), _SHARE_OF_GAP * usual_gap**2)
    return max(float(floor), np.finfo(float).tiny)


def _floored(scatter: Floats, floors: Floats) -> Floats:
    """The nearest covariance that is no narrower than the floors in any direction."""
    widths = np.sqrt(np.maximum(floors, _LEAST_CORRELATION_GAP * scatter.diagonal()))
    unit = np.outer(widths, widths)
    values, vectors = np.linalg.eigh(scatter / unit)
    floored: Floats = (
        scatter if values[0] >= 1.0 else (vectors * np.maximum(values, 1.0)) @ vectors.T * unit
    )
    return floored


def _misfit(scatter: Floats, covariance: Floats) -> float:
    """Minus twice the log-likelihood of points with this scatter, up to a constant."""
    return float(np.linalg.slogdet(covariance)[1] + np.linalg.solve(covariance, scatter).trace())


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
    yield from (
        ((which == number).nonzero()[0], pattern)
        for number, pattern in enumerate(patterns)
        if pattern.any()
    )
