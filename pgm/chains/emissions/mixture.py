"""Emissions from a mixture of Gaussians in each state."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, Self

import numpy as np

from pgm.chains.emissions.gaussian import Gaussian
from pgm.chains.emissions.kind import Emissions, Rules, pooled
from pgm.chains.emissions.numeric import Numeric
from pgm.chains.emissions.observed import Tally, pieces_of
from pgm.engine.choosing import drawn_side_by_side
from pgm.engine.semirings import PLAIN_SUM
from pgm.errors import InvalidModel
from pgm.factors.checks import checked_table
from pgm.factors.coding import Marks
from pgm.factors.factor import Entries
from pgm.factors.variable import Name, Variable
from pgm.models.conditional import from_counts, rescaled_rows
from pgm.runtime.ragged import Floats, Ints
from pgm.runtime.threads import map_in_threads

_USUAL_COMPONENTS = 2


class GaussianMixture(Numeric):
    """`weights` is K x M, for M components a state.

    `means` and `variances` are as in `Gaussian`, with an axis for the component after the state's.
    """

    kind, options = "mixture", Gaussian.options | {"weights", "n_components"}

    is_fitted_by_counting = False

    def __init__(
        self,
        weights: Entries,
        means: Entries,
        variances: Entries,
        coordinates: Iterable[Name] | None = None,
        covariance: str | None = None,
    ) -> None:
        shares, centres, spreads = self._tables(
            coordinates, 2, weights=weights, means=means, variances=variances
        )
        if (
            shares.ndim != 2
            or centres.shape[:2] != shares.shape
            or spreads.shape[:2] != shares.shape
        ):
            raise InvalidModel(
                "weights, means and variances each need an axis for the state and then one for the "
                f"component, but have the shapes {shares.shape}, "
                f"{centres.shape} and {spreads.shape}"
            )
        self._take_shape(centres, "means", 2)
        axes = [
            Variable("state", self.states or len(shares)),
            Variable("component", shares.shape[1]),
        ]
        self._weights = rescaled_rows(
            axes[:1], checked_table(axes, shares, False, "weights"), "weights"
        )
        centres, spreads = (
            each.reshape(shares.size, *each.shape[2:]) for each in (centres, spreads)
        )
        self._all = Gaussian(centres, spreads, covariance=covariance)

    @property
    def weights(self) -> Floats:
        """A copy."""
        return self._weights.copy()

    @property
    def means(self) -> Floats:
        """A copy, shaped as given."""
        return self._by_state(self._all.means)

    @property
    def variances(self) -> Floats:
        """A copy, shaped as given."""
        return self._by_state(self._all.variances)

    @property
    def covariance(self) -> str | None:
        """As given."""
        return self._all.covariance

    def _by_state(self, table: Floats) -> Floats:
        return table.reshape(*self._weights.shape, *table.shape[1:])

    def _with(self, weights: Floats, components: Any) -> Self:
        tables = self._by_state(components.means), self._by_state(components.variances)
        return type(self)(weights, *tables, self.coordinates, components.covariance)

    def _shares(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """M x T x K weights, with one for the greatest; their totals; and the logs of that one."""
        k, n_components = self._weights.shape
        logs = np.empty((len(points), k * n_components))
        self._all.fill(points, logs)
        with np.errstate(all="ignore"):
            by_component = logs.reshape(-1, n_components).T.reshape(n_components, -1, k)
            shares = np.ascontiguousarray(by_component)
            shares += np.tile(np.log(self._weights.T), len(points)).reshape(shares.shape)
            tops = np.maximum(reduce(np.maximum, shares), -np.finfo(float).max)
            shares -= tops
            return np.exp(shares, out=shares), reduce(np.add, shares), tops

    def _fill(self, points: Floats, out: Floats) -> None:
        _, totals, tops = self._shares(points)
        with np.errstate(divide="ignore"):
            np.add(np.log(totals), tops, out=out)

    def _better(self, tally: Tally, rules: Rules) -> Emissions:
        points, weights = tally.observed.values, pooled(tally.weights, rules)
        by_component = np.empty((len(points), self._weights.size))

        def share_out(own: slice) -> Floats:
            shares, totals, _ = self._shares(points[own])
            shares *= weights[own] / np.maximum(totals, 1.0)
            for component, each in enumerate(shares):
                by_component[own].reshape(-1, len(shares))[:, component] = each.ravel()
            return np.einsum("mtk->km", shares)  # type: ignore[no-any-return]

        counts = sum(
            map_in_threads(share_out, pieces_of(*by_component.shape), rules.n_jobs),
            0.0 * self._weights,
        )
        inner = Tally(tally.observed, self._weights.size)
        inner.add(0, by_component)
        is_fixed = "weights" in rules.fixed
        better = (
            self._weights if is_fixed else from_counts(counts, rules.pseudocount, self._weights)
        )
        return self._with(better, self._all.refitted(inner, rules._replace(tied=())))

    def obeying(self, rules: Rules, n_states: int) -> Emissions:
        if rules.n_components not in (None, self._weights.shape[1]):
            raise InvalidModel(
                f"n_components is {rules.n_components}, "
                f"but the mixture has {self._weights.shape[1]}"
            )
        shaped = self._with(self._weights, self._all.obeying(rules._replace(tied=()), 0))
        return Emissions.obeying(shaped, rules, n_states)

    def n_free(self, n_states: int, fixed: frozenset[str]) -> int:
        n_components = self._weights.shape[1]
        of_weights = n_states * (n_components - 1) * ("weights" not in fixed)
        return int(of_weights + self._all.n_free(n_states * n_components, fixed))

    def log_prior(self, pseudocount: float) -> float:
        with np.errstate(divide="ignore"):
            return pseudocount * float(np.log(self._weights).sum())

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        components = drawn_side_by_side(
            self._weights[states], PLAIN_SUM, random.random(len(states))
        )
        return self._all.sample(states * self._weights.shape[1] + components, random)

    @classmethod
    def guesses(
        cls, x: Any, marks: Marks, hidden: Variable, random: np.random.Generator, rules: Rules
    ) -> Iterator[Self]:
        shape = hidden.size, rules.n_components or _USUAL_COMPONENTS
        every = Variable("component", shape[0] * shape[1])
        for turn, each in enumerate(Gaussian.guesses(x, marks, every, random, rules)):
            # In half of them a state's components are neighbours.
            firsts = each.means.reshape(every.size, -1)[:, 0]
            order = (firsts.argsort() if turn // 2 % 2 else np.arange(every.size)).reshape(shape)
            yield cls(
                np.full(shape, 1 / shape[1]),
                each.means[order],
                each.variances[order],
                each.coordinates,
            )
