"""Emissions of counts, whose one parameter is their mean: Poisson and Bernoulli."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pgm.chains.emissions.kind import Emissions, Rules, pooled
from pgm.chains.emissions.numeric import Numeric
from pgm.chains.emissions.observed import Observed, Tally, numbers_in
from pgm.chains.emissions.points import coordinates_in, point_shape, read_points, spread_out
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.coding import Marks
from pgm.factors.factor import Entries
from pgm.factors.variable import Name, Variable
from pgm.runtime.ragged import Floats, Ints
from pgm.runtime.vectors import exactly

_FEW_VALUES = 256


class _Counts(Numeric):
    greatest: ClassVar[float]
    rule: ClassVar[str]

    def _take(self, what: str, means: Entries, coordinates: Iterable[Name] | None) -> None:
        (table,) = self._tables(coordinates, 1, **{what: means})
        self._take_shape(table, what)
        if not 0.0 <= table.min() <= table.max() <= self.greatest:
            raise InvalidModel(f"{what} must be from 0 to {self.greatest:g}")
        self._means = table.reshape(len(table), -1)

    def _as_given(self, means: Floats) -> Floats:
        return means.reshape(-1, *self._point_shape).copy()

    def read(self, x: Any, marks: Marks) -> Observed:
        """Single counts that repeat are scored once."""
        is_plain = (
            type(x) is np.ndarray and x.dtype.kind in "biu" and x.ndim and x.size == len(x) > 0
        )
        if is_plain and self.width == 1 and not marks.named and x.min() >= 0:
            top = int(x.max())
            if top <= min(max(len(x) // 2, _FEW_VALUES), self.greatest):
                return Observed(np.arange(top + 1.0)[:, None], numbers_in(x.ravel(), top + 1))
        points = super().read(x, marks).values
        self._check(points)
        n_values = np.fmax.reduce(points, axis=None, initial=0.0) + 1
        if self.width > 1 or n_values > max(len(points) // 2, _FEW_VALUES):
            return Observed(points)
        numbers = np.nan_to_num(points[:, 0], nan=n_values).astype(np.int64)
        return Observed(np.arange(n_values)[:, None], numbers)

    @classmethod
    def _check(cls, points: Floats) -> None:
        if (is_bad := (points < 0.0) | (points > cls.greatest) | (np.floor(points) < points)).any():
            raise InvalidQuestion(
                f"the observation at position {is_bad.any(axis=1).argmax()} holds "
                f"{points[is_bad][0]:g}, "
                f"but {cls.__name__} needs {cls.rule}"
            )

    def _fill(self, points: Floats, out: Floats) -> None:
        is_known = ~np.isnan(points)
        out[:] = self._log_likelihoods(np.where(is_known, points, 0.0), 1.0 * is_known)

    @abstractmethod
    def _log_likelihoods(self, counts: Floats, known: Floats) -> Floats: ...

    def _better(self, tally: Tally, rules: Rules) -> Emissions:
        if self._what in rules.fixed:
            return self
        points, weights = tally.observed.values, pooled(tally.weights, rules)
        is_known, pseudocount = ~np.isnan(points), rules.pseudocount * (self.greatest == 1.0)
        sums = np.einsum("tk,td->kd", weights, np.where(is_known, points, 0.0)) + pseudocount
        totals = np.einsum("tk,td->kd", weights, 1.0 * is_known) + 2 * pseudocount
        means = np.divide(sums, totals, out=self._means.copy(), where=totals > 0.0)
        return self._like(self._as_given(means.clip(0.0, self.greatest)), self.coordinates)

    @classmethod
    def _like(cls, means: Floats, coordinates: Any) -> Self:
        make: Any = cls
        return make(means, coordinates)  # type: ignore[no-any-return]

    @classmethod
    def guesses(
        cls, x: Any, marks: Marks, hidden: Variable, random: np.random.Generator, rules: Rules
    ) -> Iterator[Self]:
        """Between spread-out observations and their mean, since a mean of zero never moves."""
        cls._check(points := read_points(x, marks))
        overall = (np.nansum(points, axis=0) + 0.5) / ((~np.isnan(points)).sum(axis=0) + 1)
        while True:
            centres = spread_out(points, hidden.size, random)[0]
            shares = random.uniform(0.1, 0.5, centres.shape)
            means = centres + shares * (overall - centres)
            yield cls._like(means.reshape(-1, *point_shape(x, points)), coordinates_in(x))


class Poisson(_Counts):
    """`rates` has each state's mean count, or is K x D for vectors of independent counts."""

    kind, options = "poisson", frozenset(["rates"])
    greatest, rule = 1e15, "whole numbers from 0 to 1e15"

    def __init__(self, rates: Entries, coordinates: Iterable[Name] | None = None) -> None:
        self._take("rates", rates, coordinates)

    @property
    def rates(self) -> Floats:
        """A copy, shaped as given."""
        return self._as_given(self._means)

    def _log_likelihoods(self, counts: Floats, known: Floats) -> Floats:
        distinct, same_as = np.unique(counts, return_inverse=True)
        log_factorials = exactly(math.lgamma, distinct + 1.0)[same_as].reshape(counts.shape)
        logs: Floats = _times_logs(counts, self._means) - known @ self._means.T
        return logs - log_factorials.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        return np.asarray(random.poisson(self.rates[states]))


class Bernoulli(_Counts):
    """`p` has each state's probability of a 1, or is K x D for vectors of independent bits."""

    kind, options = "bernoulli", frozenset(["p"])
    greatest, rule = 1.0, "0 or 1"

    def __init__(self, p: Entries, coordinates: Iterable[Name] | None = None) -> None:
        self._take("p", p, coordinates)

    @property
    def p(self) -> Floats:
        """A copy, shaped as given."""
        return self._as_given(self._means)

    def _log_likelihoods(self, counts: Floats, known: Floats) -> Floats:
        return _times_logs(counts, self._means) + _times_logs(known - counts, 1.0 - self._means)

    def log_prior(self, pseudocount: float) -> float:
        with np.errstate(divide="ignore"):
            return pseudocount * float(np.log([self._means, 1.0 - self._means]).sum())

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        return np.asarray(random.binomial(1, self.p[states]))


def _times_logs(counts: Floats, means: Floats) -> Floats:
    """The sum over coordinates of count * log(mean), in which 0 * log(0) is 0."""
    is_zero = means == 0.0
    logs: Floats = counts @ np.log(np.where(is_zero, 1.0, means)).T
    return np.where(counts @ is_zero.T > 0.0, -np.inf, logs) if is_zero.any() else logs
