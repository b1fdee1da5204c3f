"""The engine's numbers, given back their names."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.factors.factor import Factor, adopt, wrap
from pgm.factors.variable import Name, State
from pgm.inference.lowering.network import Network
from pgm.results import Marginals
from pgm.runtime.ragged import Floats, Ints


def named_joint(network: Network, asked: Sequence[int], evidence: Evidence, run: Outcome) -> Factor:
    """The run's one result, with an axis for each asked variable even if that is observed."""
    scope = tuple(map(network.variables.__getitem__, asked))
    shape = [variable.size for variable in scope]
    if evidence.hard.keys().isdisjoint(asked):
        return adopt(scope, run.results.reshape(shape), run.in_logs)
    table = np.full(shape, -np.inf if run.in_logs else 0.0)
    seen = table[(*(evidence.hard.get(number, slice(None)) for number in asked), ...)]
    seen[...] = run.results.reshape(seen.shape)
    return adopt(scope, table, run.in_logs)


def named_marginals(
    network: Network,
    asked: Iterable[int],
    evidence: Evidence,
    results: Floats,
    in_logs: bool,
    log_total: float | None = None,
) -> Marginals:
    """From results for the unobserved. An observed variable has one, or `log_total`, where seen."""
    hard, singles = evidence.hard, network.singles
    results.setflags(write=False)
    marginals, start = Marginals(), 0
    for number in asked:
        name, scope, size = singles[number]
        if number not in hard:
            marginals[name] = wrap(scope, results[start : start + size], in_logs)
            start += size
        elif log_total is None:
            marginals[name] = wrap(scope, _certainties(size)[size - hard[number] :][:size], False)
        else:
            logs = np.where(np.arange(size) == hard[number], log_total, -np.inf)
            marginals[name] = adopt(scope, logs, True)
    return marginals


@lru_cache(maxsize=64)
def _certainties(size: int) -> Floats:
    """A one amid zeros. Each window on it is a point mass, which saves making an array."""
    line = np.zeros(2 * size)
    line[size] = 1.0
    line.setflags(write=False)
    return line


def named_states(
    network: Network, asked: Iterable[int], evidence: Evidence, states: Ints
) -> dict[Name, State]:
    chosen, variables = states.tolist(), network.variables
    unobserved = (each for each in asked if each not in evidence.hard)
    return {variables[each].name: variables[each].states[chosen[each]] for each in unobserved}
