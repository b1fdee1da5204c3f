"""Depth-first branch and bound, which can stop after any effort and go on later.

A node fixes a variable at its best state, and its sibling strikes that state out. Tables are then
updated for as long as their variables' beliefs move. A *trail* has every record of the dual as it
was before the node changed it.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import part
from pgm.runtime.ragged import Floats, Ints, row
from pgm.runtime.vectors import greatest
from pgm.wide.distances import FAR
from pgm.wide.search.allowance import CALL_EFFORT, Allowance
from pgm.wide.search.dual import Dual, contents, n_live, update
from pgm.wide.search.problem import STEP_SECONDS, Problem
from pgm.wide.search.sweeping import Relaxation

PAUSED, FOUND, EXHAUSTED, OUT_OF_ROOM = range(4)
_DEPTH, _TRAIL_LENGTH, _NODE, _QUEUE_HEAD, _QUEUE_LENGTH, _EFFORT = range(6)
_NONE = -1
_LEAST_DRIFT = 0.3  # that tables are told of, as a share of the gap
_FIRST_BLAME = 0.01
_REGRET_WEIGHT = 30.0


class _Tree(NamedTuple):
    counts: Ints
    # Of the node at each depth:
    bounds: Floats
    variables: Ints
    states: Ints
    trail_lengths: Ints

    trail: Floats
    saved_in: Ints  # the node that last put each record on the trail
    queue: Ints  # a ring of tables
    is_queued: Ints
    blame: Floats  # how much of a gap each table has closed


class Branching:
    """A search below a relaxation. It starts again at `restart`, and keeps what it has learnt."""

    def __init__(self, relaxation: Relaxation) -> None:
        self._root, problem, dual = relaxation, relaxation.problem, relaxation.dual
        self._dual = dual._replace(values=np.empty_like(dual.values))
        n_variables, n_tables = len(problem.sizes), len(problem.places)
        self._tree = _Tree(
            counts=np.zeros(_EFFORT + 1, np.int64),
            bounds=np.empty(n_variables + 1),
            variables=np.empty(n_variables, np.int64),
            states=np.empty(n_variables, np.int64),
            trail_lengths=np.empty(n_variables, np.int64),
            trail=np.empty(4 * (len(dual.values) + len(dual.records))),
            saved_in=np.zeros(n_variables + n_tables, np.int64),
            queue=np.empty(n_tables, np.int64),
            is_queued=np.empty(n_tables, np.int64),
            blame=np.full(n_tables, _FIRST_BLAME),
        )
        self.found = np.zeros(n_variables, np.int64)
        self.restart()

    def restart(self) -> None:
        tree = self._tree
        self._dual.values[:], tree.bounds[0] = self._root.dual.values, self._root.bound
        tree.queue[:], tree.is_queued[:] = np.arange(len(tree.queue)), True
        tree.counts[[_DEPTH, _TRAIL_LENGTH, _QUEUE_HEAD]] = 0
        tree.counts[_QUEUE_LENGTH] = len(tree.queue)

    def advance(self, floor: float, allowance: Allowance, memory: float) -> int:
        """Look for the next assignment above the floor, which may only rise between restarts."""
        while allowance.lasts():
            tree, effort = self._tree, allowance.piece
            tree.counts[_EFFORT] = 0
            run = _branch.compiled_if_slower_than(STEP_SECONDS * effort)
            outcome = run(self._root.problem, self._dual, tree, floor, int(effort), self.found)
            allowance.spend(tree.counts[_EFFORT] + CALL_EFFORT)
            if outcome == OUT_OF_ROOM and 3 * tree.trail.nbytes <= memory:
                self._tree = tree._replace(trail=np.tile(tree.trail, 2))
            elif outcome != PAUSED:
                return outcome
        return PAUSED


@kernel(3.0)
def _branch(
    problem: Problem, dual: Dual, tree: _Tree, floor: float, until: int, found: Ints
) -> int:
    counts = tree.counts
    while counts[_EFFORT] < until:
        if counts[_TRAIL_LENGTH] + len(dual.values) + len(dual.records) > len(tree.trail):
            return OUT_OF_ROOM
        depth = counts[_DEPTH]
        if tree.bounds[depth] <= floor:
            if not depth:
                return EXHAUSTED
            _backtrack(dual, tree)
            variable, state, is_fixed = tree.variables[depth - 1], tree.states[depth - 1], False
        elif counts[_QUEUE_LENGTH]:
            _propagate(problem, dual, tree, floor, until)
            continue
        else:
            variable = _choose(problem, dual, tree, tree.bounds[depth] - floor)
            if variable == _NONE:
                for each in range(len(found)):
                    found[each] = greatest(contents(dual, each))
                tree.bounds[depth] = -math.inf
                return FOUND
            state, is_fixed = greatest(contents(dual, variable)), True
            tree.variables[depth], tree.states[depth] = variable, state
            tree.trail_lengths[depth] = counts[_TRAIL_LENGTH]
            tree.bounds[depth + 1], counts[_DEPTH] = tree.bounds[depth], depth + 1
        counts[_NODE] += 1
        _restrict(dual, tree, variable, state, is_fixed)
        _wake(problem, dual, tree, variable, _NONE, tree.bounds[counts[_DEPTH]] - floor)
    return PAUSED


@helper(inline=True)
def _propagate(problem: Problem, dual: Dual, tree: _Tree, floor: float, until: int) -> None:
    counts, n_variables = tree.counts, len(problem.sizes)
    bound = tree.bounds[counts[_DEPTH]]
    while counts[_QUEUE_LENGTH] and bound > floor and counts[_EFFORT] < until:
        table, gap = _dequeue(tree), bound - floor
        scope = row(problem.scopes, table)
        for axis in range(len(scope) + 1):
            _save(dual, tree, scope[axis] if axis < len(scope) else n_variables + table)
        change, effort = update(problem, dual, table, gap)
        bound += change
        counts[_EFFORT] += effort + 110
        tree.blame[table] += 1.0 if bound <= floor else -change / gap
        for variable in scope:
            if dual.drift[variable] >= _LEAST_DRIFT * gap:
                _wake(problem, dual, tree, variable, table, gap)
    tree.bounds[counts[_DEPTH]] = bound


@helper(inline=True)
def _dequeue(tree: _Tree) -> int:
    head = tree.counts[_QUEUE_HEAD]
    tree.counts[_QUEUE_HEAD] = head + 1 if head + 1 < len(tree.queue) else 0
    tree.counts[_QUEUE_LENGTH] -= 1
    tree.is_queued[tree.queue[head]] = False
    return int(tree.queue[head])


@helper(inline=True)
def _wake(problem: Problem, dual: Dual, tree: _Tree, variable: int, but: int, gap: float) -> None:
    """Queue the variable's tables."""
    dual.drift[variable] = 0.0
    # Without a gap only zeros matter, and "these differ" strikes nothing until one is fixed.
    spares_distances = gap == math.inf and n_live(dual, variable) > 1.0
    for edge in row(problem.holders, variable):
        table = problem.owners[edge]
        is_settled = dual.values[dual.records[len(problem.sizes) + table]]
        is_spared = table == but or (spares_distances and dual.profiles[table, FAR] > -math.inf)
        if not (is_settled or is_spared or tree.is_queued[table]):
            tail = tree.counts[_QUEUE_HEAD] + tree.counts[_QUEUE_LENGTH]
            tree.queue[tail if tail < len(tree.queue) else tail - len(tree.queue)] = table
            tree.is_queued[table] = True
            tree.counts[_QUEUE_LENGTH] += 1


@helper(inline=True)
def _save(dual: Dual, tree: _Tree, record: int) -> None:
    if tree.saved_in[record] != tree.counts[_NODE] and tree.counts[_DEPTH]:
        tree.saved_in[record] = tree.counts[_NODE]
        values = part(dual.values, dual.records[record], len(contents(dual, record)) + 1)
        saved = part(tree.trail, tree.counts[_TRAIL_LENGTH], len(values) + 1)
        for each in range(len(values)):
            saved[each] = values[each]
        saved[len(values)] = record
        tree.counts[_TRAIL_LENGTH] += len(saved)


@helper(inline=True)
def _backtrack(dual: Dual, tree: _Tree) -> None:
    while tree.counts[_QUEUE_LENGTH]:
        _dequeue(tree)
    tree.counts[_DEPTH] -= 1
    end = tree.counts[_TRAIL_LENGTH]
    while end > tree.trail_lengths[tree.counts[_DEPTH]]:
        record = int(tree.trail[end - 1])
        values = part(dual.values, dual.records[record], len(contents(dual, record)) + 1)
        end -= len(values) + 1
        saved = part(tree.trail, end, len(values))
        for each in range(len(values)):
            values[each] = saved[each]
    tree.counts[_TRAIL_LENGTH] = end


@helper(inline=True)
def _restrict(dual: Dual, tree: _Tree, variable: int, state: int, is_fixed: bool) -> None:
    """To the state, or else to all but it."""
    _save(dual, tree, variable)
    beliefs, top, count = contents(dual, variable), -math.inf, 0
    for each in range(len(beliefs)):
        if (each == state) != is_fixed:
            beliefs[each] = -math.inf
        top = max(top, beliefs[each])
        count += beliefs[each] > -math.inf
    for each in range(len(beliefs)):
        beliefs[each] -= top
    dual.values[dual.records[variable]] = count
    tree.bounds[tree.counts[_DEPTH]] += top


@helper(inline=True)
def _choose(problem: Problem, dual: Dual, tree: _Tree, gap: float) -> int:
    """The one whose open tables have most blame for each live state, and whose choice matters."""
    best, top, n_variables = _NONE, -math.inf, len(problem.sizes)
    for variable in range(n_variables):
        if n_live(dual, variable) > 1.0:
            blame = regret = 0.0
            for edge in row(problem.holders, variable):
                table = problem.owners[edge]
                blame += (
                    0.0 if dual.values[dual.records[n_variables + table]] else tree.blame[table]
                )
            for belief in contents(dual, variable):
                regret = max(regret, -belief if belief > -math.inf else 0.0)
            merit = blame * (1.0 + _REGRET_WEIGHT * regret / gap) / n_live(dual, variable)
            best, top = (variable, merit) if merit > top else (best, top)
            tree.counts[_EFFORT] += 5 + 2 * len(row(problem.holders, variable))
    tree.counts[_EFFORT] += n_variables
    return best
