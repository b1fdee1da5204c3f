"""Gaussian emissions."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from pgm.chains.emissions.diagonal import Diagonal, moments
from pgm.chains.emissions.kind import Emissions, Rules, pooled
from pgm.chains.emissions.numeric import Numeric
from pgm.chains.emissions.observed import Tally
from pgm.chains.emissions.points import coordinates_in, point_shape, read_points, spread_out
from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.coding import Marks
from pgm.factors.factor import Entries
from pgm.factors.variable import Name, Variable
from pgm.runtime.ragged import Bools, Floats, Ints

# One point alone would shrink a fitted variance to zero. The floor is the lesser of these shares:
# of the data's variance, and of the squared gap between neighbouring values, which outliers leave
# alone.
_SHARE_OF_VARIANCE, _SHARE_OF_GAP = 1e-9, 1e-3
_COVARIANCES = {"diag": "diagonal", "spherical": "spherical", "full": "full", "tied": "tied"}
_LEAST_CORRELATION_GAP = 1e-12  # so that a covariance matrix stays invertible in floats


class Gaussian(Numeric):
    """A normal distribution for each of K states.

    `means` is K, or K x D for vectors. `variances` has the same shape, or is K x D x D for full
    covariances. A NaN in an observation is a missing coordinate. If the coordinates have names, as
    the columns of `means` or in `coordinates`, a frame of observations is read by those.

    A fit keeps the `covariance` "spherical", with one variance a state, or "tied", with the same
    for all states, if it is given as one of those.
    """

    kind = "gaussian"
    options = frozenset(["means", "variances", "covariance", "variance_floor"])
    covariance: str | None = None

    def __init__(
        self,
        means: Entries,
        variances: Entries,
        coordinates: Iterable[Name] | None = None,
        covariance: str | None = None,
    ) -> None:
        self._means, self._variances = self._tables(
            coordinates, 1, means=means, variances=variances
        )
        self._take_shape(self._means, "means")
        shape = self._means.shape
        self._is_full = len(shape) == 2 and self._variances.shape == (*shape, shape[1])
        if self._variances.shape != shape and not self._is_full:
            raise InvalidModel(
                f"variances has the shape {self._variances.shape} but needs {shape}, "
                "or a matrix a state"
            )
        self._centres = self._means.reshape(shape[0], -1)
        self._spreads = self._variances if self._is_full else self._variances.reshape(shape[0], -1)
        is_fine: Any = np.isfinite(self._spreads).reshape(shape[0], -1).all(axis=1)
        is_fine &= (
            list(map(_is_covariance, self._spreads))
            if self._is_full
            else (self._spreads > 0.0).all(axis=1)
        )
        if not is_fine.all():
            rule = "symmetric and positive definite" if self._is_full else "finite and positive"
            raise InvalidModel(f"the variance of state {is_fine.argmin()} must be {rule}")
        if (kind := checked_covariance(covariance)) is not None:
            shaped = self._variances_as(kind)
            if shaped.shape != self._variances.shape or not np.allclose(
                shaped, self._variances, 1e-12, 0.0
            ):
                raise InvalidModel(f"the variances are not {kind}, as covariance= says")
            self.covariance = kind if kind in ("spherical", "tied") else None

    def _variances_as(self, kind: str) -> Floats:
        """The nearest of a kind."""
        spreads, shape = self._spreads, self._means.shape
        if kind == "tied":
            return np.broadcast_to(self._variances.mean(axis=0), self._variances.shape)
        if kind == "full":
            return (
                self._variances
                if self._is_full or len(shape) == 1
                else spreads[..., None] * np.eye(self.width)
            )
        spreads = spreads.diagonal(0, 1, 2) if self._is_full else spreads
        if kind == "spherical":
            spreads = spreads.mean(axis=1, keepdims=True).repeat(self.width, axis=1)
        return spreads.reshape(shape)

    def obeying(self, rules: Rules, n_states: int) -> Emissions:
        shaped = self
        if (kind := rules.covariance) is not None:
            if kind == "tied":  # which, as in other tools, is a whole matrix
                shaped = type(self)(self._means, self._variances_as("full"), self.coordinates)
            shaped = type(self)(self._means, shaped._variances_as(kind), self.coordinates, kind)
        if rules.variance_floor is not None and "variances" not in rules.fixed:
            floors = shaped._floors_given(rules)
            raised = (
                [_floored(each, floors) for each in shaped._spreads]
                if shaped._is_full
                else np.maximum(shaped._spreads, floors)
            )
            shaped = shaped._with(shaped._centres, np.array(raised))
        return Emissions.obeying(shaped, rules, n_states)

    def _floors_given(self, rules: Rules) -> Floats:
        if np.shape(rules.variance_floor) not in ((), (self.width,)):
            raise InvalidQuestion(
                f"variance_floor is one number, or one for each of {self.width} coordinates"
            )
        floors = np.full(self.width, rules.variance_floor)
        return np.full(self.width, floors.max()) if self.covariance == "spherical" else floors

    def _with(self, centres: Floats, spreads: Floats) -> Self:
        tables = centres.reshape(self._means.shape), spreads.reshape(self._variances.shape)
        return type(self)(*tables, self.coordinates, self.covariance)

    def n_free(self, n_states: int, fixed: frozenset[str]) -> int:
        in_one = self.width * (self.width + 1) // 2 if self._is_full else self.width
        spreads = {"spherical": n_states, "tied": in_one}.get(
            self.covariance or "", n_states * in_one
        )
        return n_states * self.width * ("means" not in fixed) + spreads * ("variances" not in fixed)

    @classmethod
    def guesses(
        cls, x: Any, marks: Marks, hidden: Variable, random: np.random.Generator, rules: Rules
    ) -> Iterator[Self]:
        points = read_points(x, marks)
        while True:
            means, variances = spread_out(points, hidden.size, random)
            shape = (hidden.size, *point_shape(x, points))
            yield cls(means.reshape(shape), variances.reshape(shape), coordinates_in(x))

    @property
    def means(self) -> Floats:
        """A copy, shaped as given."""
        return self._means.copy()

    @property
    def variances(self) -> Floats:
        """A copy, shaped as given."""
        return self._variances.copy()

    @cached_property
    def _diagonal(self) -> Diagonal:
        return Diagonal.of(self._centres, self._spreads)

    def _fill(self, points: Floats, out: Floats) -> None:
        if not self._is_full:
            self._diagonal.fill(points, out)
            return
        out[:] = 0.0
        for rows, known in _patterns(points):
            seen = points[np.ix_(rows, known)]
            roots = np.linalg.cholesky(self._spreads[:, known][:, :, known])
            log_volumes = np.log(2 * math.pi * roots.diagonal(0, 1, 2) ** 2).sum(axis=1)
            whitened = (seen - self._centres[:, None, known]) @ np.linalg.inv(roots).mT
            out[rows] = -0.5 * (np.einsum("ktd,ktd->tk", whitened, whitened) + log_volumes)

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        """An observation for each of these state numbers."""
        noise = random.standard_normal((len(states), self._centres.shape[1]))
        if self._is_full:
            for state, root in enumerate(np.linalg.cholesky(self._spreads)):
                noise[states == state] @= root.T
        else:
            noise *= np.sqrt(self._spreads)[states]
        return (self._centres[states] + noise).reshape(len(states), *self._means.shape[1:])

    def _better(self, tally: Tally, rules: Rules) -> Emissions:
        points, weights = tally.observed.values, pooled(tally.weights, rules)
        moves = "means" not in rules.fixed
        if self._is_full:
            counts, centres, scatters = self._full_moments(points, weights, moves)
        else:
            counts, centres, scatters = moments(points, weights, self._centres, moves, rules.n_jobs)
        if "variances" in rules.fixed:
            return self._with(centres, self._spreads)
        if self.covariance is not None:
            axis = int(self.covariance == "spherical")
            counts, scatters = (each.sum(axis, keepdims=True) for each in (counts, scatters))
        spreads = np.divide(scatters, counts, out=self._spreads.copy(), where=counts > 0.0)
        floors: Any = tally.observed.notes.setdefault("floors", _Floors(points))
        if rules.variance_floor is not None:
            floors = SimpleNamespace(upper_bounds=(given := self._floors_given(rules)), exact=given)
        return self._with(centres, self._above(floors, spreads))

    def _above(self, floors: "_Floors", spreads: Floats) -> Floats:
        """One that starts below the floor is not raised to it, which could lower the likelihood."""
        if not self._is_full:
            if (floors.upper_bounds <= spreads).all():
                return spreads
            least = floors.exact.max() if self.covariance == "spherical" else floors.exact
            return np.maximum(spreads, np.minimum(least, self._spreads))
        for state, scatter in enumerate(spreads):
            is_wide = _floored(scatter, floors.upper_bounds) is scatter
            floored = scatter if is_wide else _floored(scatter, floors.exact)
            spreads[state] = min(floored, self._spreads[state], key=partial(_misfit, scatter))
        return spreads

    def _full_moments(
        self, points: Floats, weights: Floats, moves: bool
    ) -> tuple[Floats, Floats, Floats]:
        """Each state's weight, its mean, and its weighted scatter about that."""
        weights = weights.T * ~np.isnan(points).all(axis=1)
        counts, patterns = weights.sum(axis=1), list(_patterns(points))
        centres, scatters = self._centres.copy(), np.zeros(self._spreads.shape)
        for state in counts.nonzero()[0]:
            # A missing coordinate counts as its expectation given the known ones, with its
            # uncertainty.
            weight, spread = weights[state], self._spreads[state]
            filled = np.nan_to_num(points - centres[state])
            for rows, known in patterns:
                if not known.all():
                    gain = np.linalg.solve(spread[np.ix_(known, known)], spread[known])
                    filled[rows] = filled[np.ix_(rows, known)] @ gain
                    scatters[state] += weight[rows].sum() * (spread - spread[:, known] @ gain)
            shift = weight @ filled / counts[state] * moves
            filled -= shift
            centres[state] += shift
            scatters[state] += (filled.T * weight) @ filled
        return counts[:, None, None], centres, scatters


def checked_covariance(kind: str | None) -> str | None:
    if kind is not None and str(kind).lower().replace("diagonal", "diag") not in _COVARIANCES:
        raise InvalidQuestion(
            f"covariance is one of {listing(_COVARIANCES.values())}, not {kind!r}"
        )
    return kind and _COVARIANCES[kind.lower().replace("diagonal", "diag")]


class _Floors:
    """The least variance of each coordinate. That takes a sort, and a bound mostly serves."""

    def __init__(self, points: Floats) -> None:
        self._points = points

    @cached_property
    def upper_bounds(self) -> Floats:
        top, bottom = (
            each.reduce(self._points, None, initial=np.nan) for each in (np.fmax, np.fmin)
        )
        return np.full(
            self._points.shape[1], _SHARE_OF_VARIANCE * np.fmax((top - bottom) ** 2, 1.0)
        )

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
