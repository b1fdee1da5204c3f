"""The engine's numbers, given back their names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.errors import listing, warn_caller
from pgm.factors.coding import decode
from pgm.factors.factor import Factor, adopt, wrap, wrap_many, wrap_parts
from pgm.factors.variable import Name, State
from pgm.inference.lowering.network import Network
from pgm.results import BatchExplanation, BatchMarginals, Explanation, Marginals
from pgm.runtime.ragged import Bools, Floats, Ints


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
    hard = evidence.hard
    results.setflags(write=False)
    if not hard and asked == range(network.n_visible) and (size := network.common_size):
        table = results.reshape(-1, size)  # many variables spend their time here
        factors = wrap_many(network.lone_scopes, table, in_logs)
        marginals = Marginals(zip(network.numbers, factors, strict=True))
        marginals._whole = None if in_logs else (table, factors)
        return marginals
    names, free, seen = network.places_of_marginals(asked, evidence.observed)
    marginals = Marginals(names)
    wrap_parts(free, results, in_logs, marginals)
    for number in seen:
        name, scope, size = network.singles[number]
        if log_total is None:
            marginals[name] = wrap(scope, _point_mass(size, hard[number]), False)
        else:
            logs = np.where(np.arange(size) == hard[number], log_total, -np.inf)
            marginals[name] = adopt(scope, logs, True)
    return marginals


@lru_cache(maxsize=1024)
def _point_mass(size: int, state: int) -> Floats:
    return _certainties(size)[size - state :][:size]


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


def named_rows(
    network: Network,
    asked: Sequence[int],
    hard: Mapping[int, int],
    table: Floats,
    is_possible: Bools,
) -> BatchMarginals:
    """From rows x the states of those of the asked that are not observed in every row."""
    result = BatchMarginals()
    result.variables = network.visible
    result.impossible = (~is_possible).nonzero()[0].tolist()
    table[result.impossible] = np.nan
    _warn_of(result.impossible)
    if not hard and (size := network.common_size):  # many variables spend their time here
        by_variable = table.reshape(len(table), len(asked), size).swapaxes(0, 1)
        result._whole = by_variable, list(by_variable)
        result.update(zip(_names_of(network, asked), result._whole[1], strict=True))
        return result
    start = 0
    for number in asked:
        name, _, size = network.singles[number]
        if number in hard:
            result[name] = np.where(is_possible[:, None], np.arange(size) == hard[number], np.nan)
        else:
            result[name] = table[:, start : start + size]
            start += size
    return result


def _names_of(network: Network, asked: Sequence[int]) -> Iterable[Name]:
    return network.numbers if asked == range(network.n_visible) else network.named(asked)


def named_best_rows(
    network: Network,
    asked: Sequence[int],
    states: Ints,
    scores: Floats,
    log_partitions: Callable[[], Floats],
) -> BatchExplanation:
    """From variables x rows of states."""
    variables = [network.variables[each] for each in asked]
    assignment = {
        variable.name: decode(variable, column, scores == -np.inf)
        for variable, column in zip(variables, states, strict=True)
    }
    best = Explanation(assignment, scores, log_partitions)
    _warn_of(best.impossible)
    return best


def _warn_of(impossible: list[int]) -> None:
    if impossible:
        warn_caller(f"these rows are impossible, and have no answer: {listing(impossible)}")
