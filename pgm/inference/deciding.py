"""The best decisions, from the last to the first, each by ordinary questions of one DGM.

Since nothing is forgotten, what a decision can expect does not depend on the earlier policies,
which are left uniform. Only those of its observations matter that the graph does not separate from
the utilities below it. Eliminating the decision replaces those utilities by one: the best that can
be expected, over those observations.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pgm.engine.arrays import Labelled, spread
from pgm.errors import InvalidQuestion, listing
from pgm.factors.factor import stored_form
from pgm.factors.variable import Name, Variable
from pgm.inference.lowering.findings import Given, Likelihood, sets_as_likelihoods
from pgm.models.dgm import DGM
from pgm.models.influence import InfluenceDiagram, Utility
from pgm.models.model import Model
from pgm.models.policies import Policy, Strategy
from pgm.models.separation import Search
from pgm.runtime.ragged import Floats

_ENTRIES_PER_QUESTION = 2**13  # with fewer, planning costs more than the table does


def as_diagram(model: Model) -> InfluenceDiagram:
    if not isinstance(model, InfluenceDiagram):
        raise InvalidQuestion(
            f"only an InfluenceDiagram has decisions, and not a {type(model).__name__}"
        )
    return model


class Decider:
    """A decision that is `given` has been taken."""

    def __init__(
        self,
        diagram: InfluenceDiagram,
        engine_for: Callable[[DGM], Any],
        given: Given,
        likelihood: Likelihood,
    ) -> None:
        diagram.check_order()
        self._diagram = diagram
        given, self._likelihood = sets_as_likelihoods(diagram, given, likelihood)
        diagram.check_known(self._likelihood)
        self._given = diagram.observed(given)
        self._engine, self._structure = engine_for(diagram.at_random), diagram.at_random.structure

    def strategy(self) -> Strategy:
        free = [name for name in self._diagram.decisions if name not in self._given]
        self._check_evidence(free)
        utilities, policies = list(self._diagram.utilities.values()), {}
        for name in reversed(free):
            affected = self._structure.descendants([name])
            below = [each for each in utilities if not affected.isdisjoint(each.names)]
            utilities = [each for each in utilities if affected.isdisjoint(each.names)]
            scope = self._scope_of(name, below)
            expected = self._expected(below, scope)
            policies[name] = Policy(scope, expected)
            best = expected.max(axis=-1)
            utilities.append(Utility(scope[:-1], np.where(np.isnan(best), 0.0, best)))
        total = float(self._expected(utilities, ()))
        return Strategy(total, {name: policies[name] for name in free})

    def _check_evidence(self, free: list[Name]) -> None:
        for name in [*self._given, *self._likelihood]:
            if causes := [each for each in free if each in self._structure.ancestors([name])]:
                raise InvalidQuestion(
                    f"evidence on {name!r} depends on {listing(causes)}, "
                    "which is still to be decided; give that decision's state too"
                )

    def _scope_of(self, decision: Name, below: list[Utility]) -> tuple[Variable, ...]:
        """The observations that matter, and then the decision."""
        known = [name for name in self._diagram.known_at(decision) if name not in self._given]
        sources = [name for each in below for name in each.names]
        observed = [*known, decision, *self._given]
        reached = Search(self._structure, sources, observed, self._likelihood, ()).reached()
        names = [*(name for name in known if name in reached), decision]
        return tuple(map(self._diagram.variables.__getitem__, names))

    def _expected(self, utilities: list[Utility], scope: tuple[Variable, ...]) -> Floats:
        """Their sum for each joint state of the scope, or NaN where that cannot arise."""
        total = np.zeros([each.size for each in scope])
        for names, group in _in_groups(utilities, scope):
            table, in_logs = stored_form(
                self._engine.marginal(names, self._given, self._likelihood)
            )
            others = tuple(range(len(scope), len(names)))
            with np.errstate(invalid="ignore", under="ignore"):
                weights = np.exp(table - table.max(others, keepdims=True)) if in_logs else table
                chances = weights / weights.sum(others, keepdims=True)
            gains = sum(spread(Labelled(each.values, each.names), names) for each in group)
            total += (chances * gains).sum(others)
        return total


def _in_groups(
    utilities: list[Utility], scope: tuple[Variable, ...]
) -> Iterator[tuple[list[Name], list[Utility]]]:
    """Those that share a question, with its names: the scope's, and then their other parents."""
    first = {each.name: each.size for each in scope}
    sizes, group = first, list[Utility]()
    for utility in utilities:
        own = {each.name: each.size for each in utility.variables}
        if group and math.prod((sizes | own).values()) > _ENTRIES_PER_QUESTION:
            yield list(sizes), group
            sizes, group = first, []
        sizes, group = sizes | own, [*group, utility]
    yield list(sizes), group
