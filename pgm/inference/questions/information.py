"""What would be most worth observing: each variable's mutual information with a target."""

from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm.factors.factor import Factor
from pgm.factors.variable import Name, State
from pgm.runtime.ragged import Floats

if TYPE_CHECKING:
    from pgm.inference.variable_elimination import VariableElimination


def information(
    engine: "VariableElimination",
    target: list[Name],
    names: list[Name],
    given: Mapping[Name, State],
    likelihood: Any,
) -> dict[Name, float]:
    """From one pair of sweeps for each state of the target."""
    prior = engine.marginal(target, given, likelihood)
    before = engine.marginals(names, given, likelihood)

    def end_to_end(marginals: dict[Name, Factor]) -> Floats:
        return np.concatenate([np.empty(0), *(each.log_values for each in marginals.values())])

    log_before = end_to_end(before)
    terms = np.zeros(len(log_before))
    joint_states = product(*(each.states for each in prior.variables))
    for states, chance in zip(joint_states, prior.values.flat, strict=True):
        if chance > 0.0:
            log_after = end_to_end(
                engine.marginals(
                    names, {**given, **dict(zip(target, states, strict=True))}, likelihood
                )
            )
            ratios = np.subtract(
                log_after, log_before, out=np.zeros(len(terms)), where=log_after > -np.inf
            )
            terms += chance * np.exp(log_after) * ratios
    owners = np.arange(len(names)).repeat([each.values.size for each in before.values()])
    gains = np.maximum(np.bincount(owners, terms, len(names)), 0.0).tolist()
    return dict(sorted(zip(names, gains, strict=True), key=lambda pair: -round(pair[1], 14)))
