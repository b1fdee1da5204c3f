"""A population of assignments, and the two ways in which their variables are drawn.

*From a bound*, variables go from the last eliminated to the first, each by the product of its
bucket's parts. Had no bucket been split, that would be exact. So a draw's weight is the product of

    sum over the variable of the product of the parts  /  the product of the parts' messages

and the bound times the mean weight is Z on average. When weights grow uneven, heavy draws take the
places of light ones, which is sequential Monte Carlo.

*In a Gibbs sweep*, each variable is drawn again, by the product of its own tables.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.engine.numerics import LOG_UNDERFLOW
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import at, part, put
from pgm.runtime.ragged import Floats, Ints, Ragged, row

States = Annotated[NDArray[np.int32], 2]  # variables x draws

EFFORT_SECONDS = 4e-7  # uncompiled, for a unit of effort, which is about a nanosecond compiled
_LEAST_EVENNESS = 0.5  # the effective share of the draws, under which they are resampled


class Tables(NamedTuple):
    """An *edge* is an axis of a table: an item of `scopes`."""

    scopes: Ragged
    strides: Ints  # of each edge
    owners: Ints  # the table of each edge
    starts: Ints  # of each table in `logs`
    logs: Floats


class Turns(NamedTuple):
    """Variables in the order in which they are drawn, and the edges that each is drawn by."""

    variables: Ints
    sizes: Ints
    edges: Ragged
    tables: Tables

    @property
    def effort(self) -> float:
        """For one draw."""
        n_axes = self.tables.scopes.lengths()[self.tables.owners[self.edges.items]]
        by_state = self.sizes @ (6.0 + 1.2 * self.edges.lengths())
        return float(by_state + 0.3 * n_axes.sum() + 4.0 * len(self.sizes) + 1.0)

    def first(self, n: int) -> "Turns":
        edges = self.edges.of_rows(np.arange(n))
        return Turns(self.variables[:n], self.sizes[:n], edges, self.tables)


class Population(NamedTuple):
    states: States
    log_weights: Floats
    scores: Floats  # the sum of each draw's logs, as far as a sweep has been told to keep it
    logs: Floats  # scratch, as are the rest: draws x states
    totals: Floats
    entries: Ints
    copies: NDArray[np.int32]

    @classmethod
    def of(cls, states: States, most_states: int) -> "Population":
        n = states.shape[1]
        scratch = np.empty(n * most_states), np.empty(max(n, most_states))
        entries, copies = np.empty(n, np.int64), np.empty(n, np.int32)
        return cls(states, np.zeros(n), np.zeros(n), *scratch, entries, copies)


@kernel(1.3)
def draw_from_bound(turns: Turns, population: Population, uniforms: Floats) -> None:
    """Each turn takes a uniform for each draw, and one more."""
    n = len(population.log_weights)
    for turn in range(len(turns.variables)):
        size, states = turns.sizes[turn], population.states[turns.variables[turn]]
        own, is_split = part(uniforms, turn * (n + 1), n + 1), len(row(turns.edges, turn)) > 1
        _gather(turns, population, turn)
        for each in range(n):
            totals = part(population.totals, 0, size)
            top, total = _running_totals(part(population.logs, each * size, size), 1.0, totals)
            states[each] = _chosen(totals, at(own, each) * total)
            if is_split or top == -math.inf:
                population.log_weights[each] += top + math.log(total)
        if is_split and turn + 1 < len(turns.variables):
            _resample_if_uneven(population, part(turns.variables, 0, turn + 1), own[n])


@kernel(1.2)
def sweep(
    turns: Turns, population: Population, uniforms: Floats, power: float, chances: Floats
) -> None:
    """With the tables raised to a power. Conditionals are added to `chances`, if it has room."""
    n, first = len(population.log_weights), 0
    for turn in range(len(turns.variables)):
        size, states = turns.sizes[turn], population.states[turns.variables[turn]]
        _gather(turns, population, turn)
        for each in range(n):
            logs, totals = (
                part(population.logs, each * size, size),
                part(population.totals, 0, size),
            )
            _, total = _running_totals(logs, power, totals)
            state = _chosen(totals, at(uniforms, turn * n + each) * total)
            if at(logs, states[each]) > -math.inf:
                population.scores[each] += at(logs, state) - at(logs, states[each])
            states[each] = state
            if len(chances):
                _add_conditional(logs, totals, part(chances, first, size))
        first += size


@kernel(0.4)
def score(tables: Tables, population: Population) -> None:
    for table in range(len(tables.starts)):
        _locate(tables, population, table, -1)
        for each in range(len(population.scores)):
            population.scores[each] += at(tables.logs, population.entries[each])


@kernel(0.4)
def count(tables: Tables, population: Population) -> None:
    """Add one to each table's entry, in `logs`, for each draw."""
    for table in range(len(tables.starts)):
        _locate(tables, population, table, -1)
        for entry in population.entries:
            put(tables.logs, entry, at(tables.logs, entry) + 1.0)


@kernel(0.6)
def resample_if_uneven(population: Population, variables: Ints, uniform: float) -> None:
    _resample_if_uneven(population, variables, uniform)


@kernel(0.4)
def choose_survivors(population: Population, uniform: float, sources: Ints) -> None:
    _, total = _running_totals(population.log_weights, 1.0, population.totals)
    _at_even_levels(population.totals, total, uniform, sources)


@helper(inline=True)
def _locate(tables: Tables, population: Population, table: int, but: int) -> None:
    """Each draw's entry, with the variable of the edge `but` in its first state."""
    entries, start = population.entries, tables.starts[table]
    for each in range(len(entries)):
        entries[each] = start
    for edge in range(tables.scopes.starts[table], tables.scopes.starts[table + 1]):
        if edge != but:
            states, stride = population.states[tables.scopes.items[edge]], tables.strides[edge]
            for each in range(len(entries)):
                entries[each] += stride * states[each]


@helper(inline=True)
def _gather(turns: Turns, population: Population, turn: int) -> None:
    """For each draw and each state of the turn's variable, the sum of the logs along its edges."""
    tables, logs, size = turns.tables, population.logs, turns.sizes[turn]
    for entry in range(len(population.entries) * size):
        put(logs, entry, 0.0)
    for edge in row(turns.edges, turn):
        _locate(tables, population, tables.owners[edge], edge)
        if size == 2:  # with this known, the loop is unrolled
            _add_entries(tables.logs, population.entries, tables.strides[edge], 2, logs)
        else:
            _add_entries(tables.logs, population.entries, tables.strides[edge], size, logs)


@helper(inline=True)
def _add_entries(source: Floats, entries: Ints, stride: int, size: int, logs: Floats) -> None:
    for each in range(len(entries)):
        for state in range(size):
            log = at(source, entries[each] + state * stride)
            put(logs, each * size + state, at(logs, each * size + state) + log)


@helper(inline=True)
def _running_totals(logs: Floats, power: float, totals: Floats) -> tuple[float, float]:
    """Of weights whose greatest is one. Return the greatest log, and the last total."""
    top, total = -math.inf, 0.0
    if len(logs) == 2:  # one exponential, and no branch to guess
        top, low = max(logs[0], logs[1]), min(logs[0], logs[1])
        other = math.exp(max(power * (low - top), LOG_UNDERFLOW)) if low > -math.inf else 0.0
        totals[0], totals[1] = 1.0 if logs[0] == top else other, 1.0 + other
        return top, 1.0 + other
    for state in range(len(logs)):
        top = max(top, logs[state])
    for state in range(len(logs)):
        log = power * (logs[state] - top)
        total += 1.0 if logs[state] == top else math.exp(log) if log > LOG_UNDERFLOW else 0.0
        totals[state] = total
    return top, total


@helper(inline=True)
def _add_conditional(logs: Floats, totals: Floats, chances: Floats) -> None:
    """A difference of totals loses a small weight, which is then worked out again."""
    top, before, scale = -math.inf, 0.0, 1.0 / totals[len(totals) - 1]
    for state in range(len(logs)):
        top = max(top, logs[state])
    for state in range(len(logs)):
        weight, before = totals[state] - before, totals[state]
        if weight < 1e-9 and logs[state] - top > LOG_UNDERFLOW:
            weight = math.exp(logs[state] - top)
        chances[state] += weight * scale


@helper(inline=True)
def _chosen(totals: Floats, level: float) -> int:
    state = 0
    for each in range(len(totals) - 1):
        state += totals[each] <= level
    return state


@helper(inline=True)
def _at_even_levels(totals: Floats, total: float, uniform: float, sources: Ints) -> None:
    source = 0
    for each in range(len(sources)):
        level = (each + uniform) / len(sources) * total
        while totals[source] <= level and totals[source] < total:
            source += 1
        sources[each] = source


@helper(inline=True)
def _resample_if_uneven(population: Population, variables: Ints, uniform: float) -> None:
    totals, sources, n = population.totals, population.entries, len(population.entries)
    top, total = _running_totals(population.log_weights, 1.0, totals)
    squares = totals[0] * totals[0]
    for each in range(1, n):
        squares += (totals[each] - totals[each - 1]) * (totals[each] - totals[each - 1])
    if top == -math.inf or total * total >= _LEAST_EVENNESS * n * squares:
        return
    _at_even_levels(totals, total, uniform, sources)
    for each in range(n):
        totals[each] = population.scores[sources[each]]
    for each in range(n):
        population.scores[each] = totals[each]
        population.log_weights[each] = top + math.log(total / n)
    for variable in variables:
        states = population.states[variable]
        for each in range(n):
            population.copies[each] = states[np.uint64(sources[each])]
        for each in range(n):
            states[each] = population.copies[each]
