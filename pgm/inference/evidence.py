"""Hard and soft evidence, checked and numbered."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from pgm.engine.ragged import Floats, ints
from pgm.errors import InvalidModel
from pgm.factors.checks import checked_table
from pgm.factors.coding import IN_CASES, position_of
from pgm.factors.factor import Factor, adopt, relabelled
from pgm.factors.variable import Name, State, Variable, as_mapping
from pgm.inference.network import Network

Given = Mapping[Name, State] | None
Likelihood = Mapping[Name, Any] | None

_NO_WEIGHTS = np.empty(0)


class Evidence:
    """The observed state of some variables, and the log likelihood of each state of others."""

    __slots__ = ("hard", "log_constant", "log_weights", "observed", "soft", "states", "weighted")

    def __init__(self, hard: dict[int, int], soft: dict[int, Floats]) -> None:
        self.hard, self.soft = hard, soft
        self.observed = tuple(sorted(hard))
        self.states = ints([hard[variable] for variable in self.observed])
        self.weighted: tuple[int, ...] = ()
        self.log_weights, self.log_constant = _NO_WEIGHTS, 0.0
        if soft:
            self.weighted = tuple(sorted(soft.keys() - hard.keys()))
            self.log_weights = np.concatenate([_NO_WEIGHTS, *(soft[variable] for variable in self.weighted)])
            # The likelihood of a variable that is also observed comes down to one number.
            self.log_constant = sum(float(soft[each][hard[each]]) for each in self.observed if each in soft)

    def only(self, variables: Collection[int]) -> "Evidence":
        """The part of the evidence that is about these variables."""
        return Evidence(
            {variable: self.hard[variable] for variable in variables if variable in self.hard},
            {variable: self.soft[variable] for variable in variables if variable in self.soft},
        )


def read_evidence(network: Network, given: Given, likelihood: Likelihood) -> Evidence:
    hard, soft = {}, {}
    for name, state in (given if type(given) is dict else as_mapping(given, "given")).items():
        number = network.number(name)
        variable = network.variables[number]
        if (position := position_of(variable, state, IN_CASES)) < variable.size:
            hard[number] = position
    if likelihood is not None:
        for name, weights in as_mapping(likelihood, "likelihood").items():
            number = network.number(name)
            soft[number] = _log_likelihoods(network.variables[number], weights)
    return Evidence(hard, soft)


def _log_likelihoods(variable: Variable, weights: Any) -> Floats:
    """From a weight for each state: in the states' order, keyed by state, or as a Factor."""
    what = f"the likelihood of {variable.name!r}"
    if not isinstance(weights, Factor):
        weights = adopt((variable,), checked_table([variable], weights, False, what))
    if weights.names != [variable.name]:
        raise InvalidModel(f"{what} must be a factor over that variable alone, not over {weights.names}")
    return relabelled(weights, {variable.name: variable}).log_values
