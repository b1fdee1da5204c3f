"""The best decisions, from the last to the first, each by ordinary questions of a DGM.

A utility becomes a variable whose chances are its gains and losses. Since nothing is forgotten,
what a decision can expect does not depend on the earlier policies, which are left uniform. Only
those of its observations matter that the graph does not separate from the utilities below it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgm.errors import InvalidQuestion, listing
from pgm.factors.factor import Factor, adopt
from pgm.factors.variable import Name, Variable
from pgm.inference.lowering.findings import Given, Likelihood, sets_as_likelihoods
from pgm.models.dgm import DGM
from pgm.models.influence import InfluenceDiagram, Utility
from pgm.models.model import Model
from pgm.models.policies import Policy, Strategy
from pgm.models.separation import Separation
from pgm.models.structure import Claim
from pgm.runtime.ragged import Floats

EngineFor = Callable[[DGM], Any]


def as_diagram(model: Model) -> InfluenceDiagram:
    if not isinstance(model, InfluenceDiagram):
        raise InvalidQuestion(
            f"only an InfluenceDiagram has decisions, and not a {type(model).__name__}"
        )
    return model


class Decider:
    """A decision that is `given` has been taken."""

    def __init__(
        self, diagram: InfluenceDiagram, engine_for: EngineFor, given: Given, likelihood: Likelihood
    ) -> None:
        diagram.check_order()
        self._diagram, self._engine_for = diagram, engine_for
        given, self._likelihood = sets_as_likelihoods(diagram, given, likelihood)
        diagram.check_known(self._likelihood)
        self._given = diagram.observed(given)
        self._gauges = {name: _gauge(name, each) for name, each in diagram.utilities.items()}
        variables = [diagram.variables[name] for name in diagram.decisions]
        self._tables = {
            each.name: adopt((each,), np.full(each.size, 1 / each.size)) for each in variables
        }

    def strategy(self) -> Strategy:
        free = [name for name in self._diagram.decisions if name not in self._given]
        self._check_evidence(free)
        policies = {}
        for name in reversed(free):
            policies[name] = self._policy(name)
            self._tables[name] = policies[name].table
        total = self._expected(self._net(), list(self._gauges), ())
        return Strategy(float(total), {name: policies[name] for name in free})

    def _net(self) -> DGM:
        return self._diagram.with_tables(self._tables, (each for each, _ in self._gauges.values()))

    def _check_evidence(self, free: list[Name]) -> None:
        structure = self._net().structure
        for name in [*self._given, *self._likelihood]:
            if causes := [each for each in free if each in structure.ancestors([name])]:
                raise InvalidQuestion(
                    f"evidence on {name!r} depends on {listing(causes)}, "
                    "which is still to be decided; give that decision's state too"
                )

    def _policy(self, decision: Name) -> Policy:
        net = self._net()
        structure = net.structure
        below = [name for name in self._gauges if decision in structure.ancestors([name])]
        known = [name for name in self._diagram.known_at(decision) if name not in self._given]

        def matters(name: Name) -> bool:
            others = [*(each for each in known if each != name), decision, *self._given]
            return not Separation(structure, Claim([name], below, others), list(self._likelihood))

        names = [*filter(matters, known if below else []), decision]
        scope = tuple(self._diagram.variables[name] for name in names)
        return Policy(scope, self._expected(net, below, scope))

    def _expected(self, net: DGM, utilities: list[Name], scope: tuple[Variable, ...]) -> Floats:
        """Their sum, for each joint state of the scope."""
        engine, names = self._engine_for(net), [each.name for each in scope]
        if not utilities:
            engine.marginal(names, self._given, self._likelihood)  # which refuses the impossible
            return np.zeros([each.size for each in scope])
        parts = []
        for name in utilities:
            joint = engine.marginal([*names, name], self._given, self._likelihood)
            chances = (joint / joint.sum_out(name)).values
            part = self._gauges[name][1] * (chances[..., 0] - chances[..., 1])
            parts.append(np.where(chances.any(axis=-1), part, np.nan))
        return np.asarray(np.sum(parts, axis=0))


def _gauge(name: Name, utility: Utility) -> tuple[Factor, float]:
    """A table whose first two chances are the gain and the loss, as shares of a scale."""
    scale = 2.0 ** min(int(np.frexp(abs(utility.values).max())[1]), 1023)
    shares = utility.values / scale
    table = np.stack([shares.clip(0.0), (-shares).clip(0.0), (1.0 - abs(shares)).clip(0.0)], -1)
    return adopt((*utility.variables, Variable(name, ["gain", "loss", "neither"])), table), scale
