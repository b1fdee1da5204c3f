"""Which observations make the evidence impossible."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.errors import ImpossibleEvidence, listing
from pgm.inference.lowering.network import Network

_MOST_PROBED_TABLES = (
    200_000  # the search stops shrinking a conflict after about this much planning
)
_MOST_SHOWN = 12


def explain_conflict(
    network: Network, evidence: Evidence, is_impossible: Callable[[Evidence], bool]
) -> ImpossibleEvidence:
    """The error for impossible evidence, naming a part of it that is impossible by itself."""
    probes_left = max(4, min(400, _MOST_PROBED_TABLES // (network.n_tables + 1)))

    def conflicts(variables: list[int]) -> bool:
        nonlocal probes_left
        probes_left -= 1
        return probes_left >= 0 and is_impossible(evidence.only(variables))

    suspects = _in_a_zero_table(network, evidence) or sorted({*evidence.hard, *evidence.soft})
    culprits = [] if not suspects or conflicts([]) else _needed(conflicts, [], suspects)
    if not culprits:
        return ImpossibleEvidence(
            "the model gives every assignment zero weight, whatever is observed"
        )
    shown = [describe_finding(network, evidence, variable) for variable in culprits[:_MOST_SHOWN]]
    if len(culprits) > _MOST_SHOWN:
        shown.append(f"{len(culprits) - _MOST_SHOWN:,} more")
    claim = (
        f"{', '.join(shown[:-1])} and {shown[-1]} cannot hold together"
        if shown[1:]
        else f"{shown[0]} cannot hold"
    )
    return ImpossibleEvidence(f"the evidence is impossible: {claim}", network.named(culprits))


def _in_a_zero_table(network: Network, evidence: Evidence) -> list[int]:
    """The observed variables of a table that they leave all zero.

    Most conflicts are of this kind.
    """
    model = network.conditioned_on(evidence)
    for table in network.tables_with_zeros:
        seen = sorted(variable for variable in network.scopes[table] if variable in evidence.hard)
        if seen and model.clamped(table).logs.max() == -np.inf:
            return seen
    return []


def _needed(
    conflicts: Callable[[list[int]], bool], given: list[int], suspects: list[int]
) -> list[int]:
    """A minimal part of the suspects that conflicts with `given`, by halving (QuickXplain)."""
    if len(suspects) == 1:
        return suspects
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    if conflicts(given + first):
        return _needed(conflicts, given, first)
    second = _needed(conflicts, given + first, second)
    return (
        second if conflicts(given + second) else _needed(conflicts, given + second, first) + second
    )


def describe_finding(network: Network, evidence: Evidence, number: int) -> str:
    variable = network.variables[number]
    if number not in evidence.hard:
        logs = evidence.soft[number]
        if logs.max() == 0.0 and np.isin(logs, [0.0, -np.inf]).all():
            return f"{variable.name} in {{{listing(compress(variable.states, logs == 0.0))}}}"
        return f"the likelihood of {variable.name}"
    observation = f"{variable.name}={variable.states[evidence.hard[number]]}"
    return f"{observation} with its likelihood" if number in evidence.soft else observation
