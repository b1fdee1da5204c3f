"""The `given` and `likelihood` arguments, checked and numbered."""

from collections.abc import Mapping
from typing import Any

from pgm.engine.evidence import Evidence
from pgm.errors import InvalidModel
from pgm.factors.checks import checked_table
from pgm.factors.coding import IN_CASES, position_of
from pgm.factors.factor import Factor, adopt, relabelled
from pgm.factors.variable import Name, State, Variable, as_mapping
from pgm.inference.lowering.network import Network
from pgm.runtime.ragged import Floats

Given = Mapping[Name, State] | None
Likelihood = Mapping[Name, Any] | None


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
        raise InvalidModel(
            f"{what} must be a factor over that variable alone, not over {weights.names}"
        )
    return relabelled(weights, {variable.name: variable}).log_values
