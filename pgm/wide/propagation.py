"""Loopy belief propagation: its schedule, the Bethe estimate, and decoding.

Tables take turns in breadth-first order, inwards and then outwards. On a tree those are the two
sweeps of an elimination, and exact. On loops they are repeated, skipping any table whose variables
have not moved.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.evidence import NO_EVIDENCE
from pgm.engine.inputs import sum_over_axes
from pgm.engine.numerics import normalised
from pgm.engine.tables import PackedTables, logs_by_entry, logs_of, over_each_table
from pgm.engine.task import Skeleton
from pgm.runtime.jit import helper, kernel
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, offsets_in, row, starts_of
from pgm.wide.damping import RESIDUAL, damping_of, new_courses, note_iteration
from pgm.wide.distances import distance_profiles
from pgm.wide.messages import Beliefs, MessageGraph, update

_LEAST_DRIFT = 0.1  # that a table answers, as a share of the tolerance


class Stopping(NamedTuple):
    damping: float  # or RISING
    tolerance: float
    max_iterations: int
    until_satisfied: bool


class Turns(NamedTuple):
    tables: Ints
    variables: Ints
    holders: Ragged  # each variable's tables


class Loopy:
    """All that propagation needs of a model, whatever the evidence."""

    def __init__(self, skeleton: Skeleton, stored: PackedTables) -> None:
        sizes, scopes = skeleton
        profiles = distance_profiles(sizes, scopes, stored.places[:-1], logs_of(stored))
        self.graph = MessageGraph(
            stored, sizes, scopes, starts_of(sizes[scopes.items]), starts_of(sizes), profiles
        )
        owners, n_tables = scopes.owners(), len(scopes.starts) - 1
        edges = Ragged.grouping(scopes.items, len(sizes))
        self.degrees, holders = edges.lengths(), Ragged(edges.starts, owners[edges.items])
        self.schedule = Turns(np.empty(n_tables, np.int64), np.empty(len(sizes), np.int64), holders)
        # Of a sweep, uncompiled.
        self.seconds = 1.6e-6 * (stored.starts[-1] + 8 * self.graph.edge_starts[-1])
        search = _breadth_first.compiled_if_slower_than(self.seconds / 10)
        is_constant = scopes.lengths() == 0
        n_parts = search(scopes, self.schedule, np.zeros(n_tables + len(sizes), np.bool_))
        self.is_forest = len(scopes.items) == len(sizes) + np.count_nonzero(~is_constant) - n_parts
        self.has_zero_constant = bool(
            (logs_of(stored)[stored.places[:-1][is_constant]] == -np.inf).any()
        )
        n_copies = 3 + np.bincount(owners, sizes[scopes.items] == 1, n_tables)
        n_states = np.diff(self.graph.edge_starts[scopes.starts])
        self.room = int((n_copies * np.diff(stored.starts[:-1]) + 2 * n_states).max(initial=0))
        # No message on a tree spans more than all the tables do together.
        self.span = _span_of(stored) + float(np.log(sizes).sum())


def _span_of(stored: PackedTables) -> float:
    """The sum over the tables of their greatest log less their least finite one."""
    logs = logs_of(stored)
    lows = over_each_table(stored, np.minimum, np.where(logs > -np.inf, logs, np.inf))
    return float(np.maximum(over_each_table(stored, np.maximum, logs) - lows, 0.0).sum())


class Propagation:
    """Beliefs that start from `priors`, a log weight for each state of each variable."""

    def __init__(self, loopy: Loopy, priors: Floats, maximise: bool) -> None:
        graph, is_zero = loopy.graph, priors == -np.inf
        totals = np.where(is_zero, 0.0, priors)
        self._loopy = loopy
        self._state = Beliefs(
            messages=np.zeros(graph.edge_starts[-1]),
            totals=totals,
            n_zeros=is_zero.astype(np.int64),
            drift=np.zeros(len(graph.sizes)),
            seen=np.full(len(graph.scopes.items), -np.inf),
            scratch=np.empty(loopy.room),
            maximise=maximise,
            lowest=-(loopy.span + 2 * float(abs(totals).sum()) + 50.0),
        )
        self.beliefs = np.zeros(len(priors))
        self.iterations, self.residual, self.converged = 0, math.inf, False
        self.satisfied = False

    def iterate(self, stopping: Stopping) -> Iterator[None]:
        """Pause after each iteration, which is a sweep each way."""
        loopy, (course,) = self._loopy, new_courses(1)
        cycles, least_drift = 1e7 * loopy.seconds, _LEAST_DRIFT * stopping.tolerance
        with Progress(cycles * stopping.max_iterations) as progress:
            while self.iterations < stopping.max_iterations:
                run = _iterate.compiled_if_slower_than(2 * loopy.seconds)
                order, damping = loopy.schedule.tables, damping_of(course, stopping.damping)
                moved = run(loopy.graph, self._state, order, damping, least_drift, self.beliefs)
                note_iteration(course, 0.0 if loopy.is_forest else moved, stopping.damping)
                self.iterations, self.residual = self.iterations + 1, float(course[RESIDUAL])
                self.converged = self.residual <= stopping.tolerance
                self.satisfied = stopping.until_satisfied and self._satisfies_all()
                progress.advance(cycles)
                yield
                if self.converged or self.satisfied:
                    return

    def _satisfies_all(self) -> bool:
        """Whether no table is zero at each variable's likeliest state."""
        graph = self._loopy.graph
        tops = (self.beliefs == 1.0).nonzero()[0]
        if not len(tops) or self.has_contradiction():
            return False
        states = tops[tops.searchsorted(graph.state_starts[:-1])] - graph.state_starts[:-1]
        model = ConditionedModel(Skeleton(graph.sizes, graph.scopes), graph.stored, NO_EVIDENCE)
        return model.log_score(states) > -math.inf

    def table_marginals(self) -> Floats:
        """Each table times its cavities, laid out as the stored tables are."""
        graph, state = self._loopy.graph, self._state
        sizes = graph.sizes[graph.scopes.items]
        owners = graph.state_starts[graph.scopes.items].repeat(sizes) + offsets_in(
            graph.edge_starts
        )
        is_zero = state.messages == -np.inf
        rest = state.totals[owners] - np.where(is_zero, 0.0, state.messages)
        cavities = np.where(state.n_zeros[owners] == is_zero, rest, -np.inf)
        logs = logs_by_entry(graph.stored) + sum_over_axes(
            Ragged(graph.scopes.starts, sizes),
            lambda edges, states: cavities[graph.edge_starts[edges] + states],
            0.0,
        )
        return normalised(logs, np.diff(graph.stored.starts[:-1]), in_logs=True)

    def log_messages(self, edges: list[int]) -> Floats:
        """A row for each of these edges of one variable."""
        starts = self._loopy.graph.edge_starts
        return np.array([self._state.messages[starts[each] : starts[each + 1]] for each in edges])

    def log_belief(self, variable: int, but: list[int]) -> Floats:
        """Without the messages along some of its edges."""
        states = slice(*self._loopy.graph.state_starts[variable : variable + 2])
        totals, messages = self._state.totals[states], self.log_messages(but)
        is_zero = messages == -np.inf
        rest = totals - np.where(is_zero, 0.0, messages).sum(axis=0)
        return np.where(self._state.n_zeros[states] > is_zero.sum(axis=0), -np.inf, rest)

    def probabilities(self) -> Floats:
        graph = self._loopy.graph
        totals = np.maximum(np.add.reduceat(self.beliefs, graph.state_starts[:-1]), 1.0)
        return self.beliefs / totals.repeat(graph.sizes)

    def log_partition(self) -> float:
        """Bethe's estimate: the tables' log totals, less (degree - 1) times each variable's."""
        loopy = self._loopy
        logs = np.where(self._state.n_zeros > 0, -np.inf, self._state.totals)
        of_variables = np.logaddexp.reduceat(logs, loopy.graph.state_starts[:-1])
        of_tables = _log_totals.compiled_if_slower_than(loopy.seconds)(loopy.graph, self._state)
        return float(of_tables - ((loopy.degrees - 1) * of_variables).sum())

    def has_contradiction(self) -> bool:
        """Zeros have struck out every state of a variable, or a table without variables is zero."""
        fewest_zeros = np.minimum.reduceat(self._state.n_zeros, self._loopy.graph.state_starts[:-1])
        return self._loopy.has_zero_constant or bool(np.count_nonzero(fewest_zeros))

    def decoded(self) -> Ints:
        """Each variable's best state in turn, given those before it."""
        loopy, state = self._loopy, deepcopy(self._state)
        states = np.zeros(len(loopy.graph.sizes), np.int64)
        n_tables = len(loopy.schedule.tables)
        waiting = np.empty(n_tables, np.int64)
        is_waiting = np.zeros(n_tables, np.bool_)
        _decode.compiled_if_slower_than(5 * loopy.seconds)(
            loopy.graph, state, loopy.schedule, waiting, is_waiting, states.copy(), states
        )
        return states


@kernel(0.3)
def _breadth_first(scopes: Ragged, schedule: Turns, is_met: Bools) -> int:
    """Fill in the schedule's orders, and count the graph's connected parts."""
    tables, variables, holders = schedule
    n_tables = n_variables = n_done = n_parts = 0
    for root in range(len(variables)):
        if not is_met[root]:
            is_met[root], variables[n_variables] = True, root
            n_variables, n_parts = n_variables + 1, n_parts + 1
        while n_done < n_variables:
            for table in row(holders, variables[n_done]):
                if not is_met[len(variables) + table]:
                    is_met[len(variables) + table], tables[n_tables] = True, table
                    n_tables += 1
                    for variable in row(scopes, table):
                        if not is_met[variable]:
                            is_met[variable], variables[n_variables] = True, variable
                            n_variables += 1
            n_done += 1
    for table in range(len(tables)):
        if not is_met[len(variables) + table]:
            tables[n_tables] = table
            n_tables += 1
    return n_parts


@kernel(2.8, has_fixed_types=True)
def _iterate(
    graph: MessageGraph,
    state: Beliefs,
    order: Ints,
    damping: float,
    least_drift: float,
    beliefs: Floats,
) -> float:
    """Sweep both ways, and return the most that one of the `beliefs` moved in a sweep."""
    residual = 0.0
    for is_outward in range(2):
        for turn in range(len(order)):
            table = order[turn if is_outward else len(order) - 1 - turn]
            unanswered = 0.0
            for edge in range(graph.scopes.starts[table], graph.scopes.starts[table + 1]):
                unanswered = max(
                    unanswered, state.drift[graph.scopes.items[edge]] - state.seen[edge]
                )
            if unanswered > least_drift:
                update(graph, state, table, damping)
        for variable in range(len(graph.sizes)):
            residual = max(residual, _refresh(graph, state, variable, beliefs))
    return residual


@helper(inline=True)
def _best_state(graph: MessageGraph, state: Beliefs, variable: int) -> int:
    """Its place among all states. If every one is struck out, the one with the fewest zeros."""
    best = graph.state_starts[variable]
    for each in range(best + 1, graph.state_starts[variable + 1]):
        if (-state.n_zeros[each], state.totals[each]) > (-state.n_zeros[best], state.totals[best]):
            best = each
    return int(best)


@helper(inline=True)
def _refresh(graph: MessageGraph, state: Beliefs, variable: int, beliefs: Floats) -> float:
    """Beliefs are scaled to a greatest of one."""
    top, change = state.totals[_best_state(graph, state, variable)], 0.0
    for each in range(graph.state_starts[variable], graph.state_starts[variable + 1]):
        belief = 0.0 if state.n_zeros[each] else math.exp(state.totals[each] - top)
        change, beliefs[each] = max(change, abs(belief - beliefs[each])), belief
    return change


@kernel(2.4)
def _log_totals(graph: MessageGraph, state: Beliefs) -> float:
    total = 0.0
    for table in range(len(graph.scopes.starts) - 1):
        total += update(graph, state, table, 1.0)
    return total


@kernel(2.9)
def _decode(
    graph: MessageGraph,
    state: Beliefs,
    schedule: Turns,
    waiting: Ints,
    is_waiting: Bools,
    n_struck: Ints,
    states: Ints,
) -> None:
    """Around each choice, update the tables of its variable and of any that loses a state."""
    holders, n_waiting = schedule.holders, 0
    for variable in schedule.variables:
        for is_chosen in range(2):
            n_waiting = _enlist(holders, variable, waiting, is_waiting, 0)
            while n_waiting:
                n_waiting -= 1
                table = waiting[n_waiting]
                update(graph, state, table, 0.0)
                for other in row(graph.scopes, table):
                    count = _n_struck(graph, state, other)
                    if n_struck[other] < count < graph.sizes[other]:
                        n_struck[other] = count
                        n_waiting = _enlist(holders, other, waiting, is_waiting, n_waiting)
                is_waiting[table] = False
            if not is_chosen:
                best = _best_state(graph, state, variable)
                for each in range(graph.state_starts[variable], graph.state_starts[variable + 1]):
                    state.n_zeros[each] += each != best
                states[variable] = best - graph.state_starts[variable]
                n_struck[variable] = graph.sizes[variable]


@helper(inline=True)
def _enlist(
    holders: Ragged, variable: int, waiting: Ints, is_waiting: Bools, n_waiting: int
) -> int:
    for table in row(holders, variable):
        if not is_waiting[table]:
            is_waiting[table], waiting[n_waiting] = True, table
            n_waiting += 1
    return n_waiting


@helper(inline=True)
def _n_struck(graph: MessageGraph, state: Beliefs, variable: int) -> int:
    count = 0
    for each in range(graph.state_starts[variable], graph.state_starts[variable + 1]):
        count += int(state.n_zeros[each] > 0)
    return count
