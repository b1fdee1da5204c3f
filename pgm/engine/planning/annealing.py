"""Improving a forward sweep by simulated annealing.

The steps form a binary tree. A *rotation* turns (A B) C into (A C) B; it changes one table and two
steps, so it is priced in the time that it takes to read four scopes. Such moves reach trees that no
elimination order gives, in which one step drops many variables as a matrix product does.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.engine.planning.steps import ENTRY_COST, Steps, n_inputs
from pgm.engine.task import KEPT
from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, filled, no_ints, row, to_array

_OVERSIZE_COST = 8.0  # times as much for an entry of a table that would have to be sliced
# A variable's mark, above the stamp of the rotation on trial, so that marks need no clearing.
_IN_TOP, _IN_B, _IS_DONE, _N_MARKS = range(4)


class Cooling(NamedTuple):
    n_sweeps: int  # each tries a rotation at every step
    # A rotation that multiplies its steps' cost by e^temperature is taken once in e times.
    hottest: float
    coolest: float
    most_entries: float
    seed: int


class _Tree(NamedTuple):
    children: Ints  # of each table; an input has none
    scopes: NDArray[np.int32]  # a row a table, with its length first
    entries: Floats
    work: Floats
    stages: Ints  # of each step: the earliest of its variables'. No rotation mixes two.
    is_free: Bools  # whether a table may be taken apart


@kernel(2.6, allocates=True)
def anneal(
    steps: Steps, entries: Floats, work: Floats, sizes: Ints, stages: Ints, cooling: Cooling
) -> Steps:
    tree = _tree_of(steps, entries, work, stages)
    nodes = to_array([table for table in range(len(entries)) if tree.is_free[table]])
    _cool(tree, nodes, sizes.astype(np.float64), filled(len(sizes), 0), cooling)
    return _steps_of(tree, steps)


@helper(allocates=True)
def _tree_of(steps: Steps, entries: Floats, work: Floats, stages: Ints) -> _Tree:
    first, n_tables, longest = n_inputs(steps), len(entries), 0
    for table in range(n_tables):
        longest = max(longest, len(row(steps.scopes, table)))
    children, all_work = np.full((n_tables, 2), -1), np.zeros(n_tables)
    # The last row is for a table on trial.
    scopes = np.zeros((n_tables + 1, longest + 12), np.int32)
    step_stages, is_free = filled(n_tables, KEPT), np.zeros(n_tables, np.bool_)
    for table in range(n_tables):
        for variable in row(steps.scopes, table):
            scopes[table, 0] += 1
            scopes[table, scopes[table, 0]] = variable
        if table >= first:
            left, right = steps.left[table - first], steps.right[table - first]
            children[table, 0], children[table, 1] = left, right
            all_work[table] = work[table - first]
            for operand in (left, right):
                for variable in row(steps.scopes, operand):
                    step_stages[table] = min(step_stages[table], stages[variable])
            # A small table that is absorbed into another, adding no axis, stays with it.
            adds_an_axis = all_work[table] > max(entries[left], entries[right])
            is_free[table] = is_free[left] or is_free[right] or adds_an_axis
    return _Tree(children, scopes, entries.copy(), all_work, step_stages, is_free)


@helper()
def _cool(tree: _Tree, nodes: Ints, sizes: Floats, marks: Ints, cooling: Cooling) -> None:
    children, scopes, entries, work = tree.children, tree.scopes, tree.entries, tree.work
    random = np.uint64(cooling.seed) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    stamp = 0
    for sweep in range(cooling.n_sweeps):
        progress = sweep / max(cooling.n_sweeps - 1, 1)
        temperature = cooling.hottest * (cooling.coolest / cooling.hottest) ** progress
        for top in nodes:
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            side, inner_side, uniform = _coins_and_uniform(random)
            if not tree.is_free[children[top, side]]:
                side = 1 - side
            inner, c = children[top, side], children[top, 1 - side]
            if not tree.is_free[inner] or tree.stages[inner] != tree.stages[top]:
                continue
            a, b = children[inner, inner_side], children[inner, 1 - inner_side]

            stamp += _N_MARKS
            _mark(scopes, top, marks, stamp + _IN_TOP)
            _mark(scopes, b, marks, stamp + _IN_B)
            new_entries, inner_work, beyond_b = _try_pair(scopes, a, c, sizes, marks, stamp)
            top_work = beyond_b * entries[b]
            old = work[inner] + work[top] + _holding(entries[inner], cooling.most_entries)
            new = inner_work + top_work + _holding(new_entries, cooling.most_entries)
            if new_entries and _is_accepted(old, new, temperature, uniform):
                children[inner, 1 - inner_side], children[top, 1 - side] = c, b
                entries[inner], work[inner], work[top] = new_entries, inner_work, top_work
                for place in range(scopes[-1, 0] + 1):
                    scopes[inner, place] = scopes[-1, place]


@helper(inline=True)
def _coins_and_uniform(random: np.uint64) -> tuple[np.int64, np.int64, np.float64]:
    bits = np.int64(random >> np.uint64(32))
    return bits & 1, (bits >> 1) & 1, ((bits >> 2) + 1) / 2.0**30


@helper(inline=True)
def _is_accepted(old: float, new: float, temperature: float, uniform: float) -> bool:
    """Metropolis's rule, on the log of the cost."""
    return new <= old or math.log(new / old) < -temperature * math.log(uniform)


@helper(inline=True)
def _holding(entries: float, most_entries: float) -> float:
    return ENTRY_COST * (entries + _OVERSIZE_COST * max(entries - most_entries, 0.0))


@helper(inline=True)
def _mark(scopes: NDArray[np.int32], table: int, marks: Ints, mark: int) -> None:
    for place in range(1, scopes[table, 0] + 1):
        marks[np.uint32(scopes[table, place])] = mark


@helper(inline=True)
def _try_pair(
    scopes: NDArray[np.int32], a: int, c: int, sizes: Floats, marks: Ints, stamp: int
) -> tuple[float, float, float]:
    """Write the scope of (A C) to the last row: those of their variables that are marked.

    Return its entries, or zero if it has too many axes; the work of making it; and its entries
    along the axes that B lacks.
    """
    trial, room = len(scopes) - 1, scopes.shape[1] - 1
    length, entries, work, beyond_b = 0, 1.0, 1.0, 1.0
    for table in (a, c):
        for place in range(1, scopes[table, 0] + 1):
            variable = np.uint32(scopes[table, place])
            mark, size = marks[variable] - stamp, sizes[variable]
            marks[variable] = stamp + _IS_DONE
            is_kept = (mark == _IN_TOP) | (mark == _IN_B)
            scopes[trial, np.uint32(min(length + 1, room))] = variable
            length += is_kept
            work *= 1.0 if mark == _IS_DONE else size
            entries *= size if is_kept else 1.0
            beyond_b *= size if mark == _IN_TOP else 1.0
    scopes[trial, 0] = length
    return entries if length < room else 0.0, work, beyond_b


@helper(allocates=True)
def _steps_of(tree: _Tree, before: Steps) -> Steps:
    """Children before parents, the larger child first, so that few large tables wait at once."""
    first, children = n_inputs(before), tree.children
    downward = [len(children) - 1]
    for table in downward:
        for side in range(2):
            if children[table, side] >= first:
                downward.append(children[table, side])  # noqa: PERF401
    largest = tree.entries.copy()
    for table in downward[::-1]:
        largest[table] = max(
            largest[table], largest[children[table, 0]], largest[children[table, 1]]
        )

    last_first, waiting = no_ints(), [len(children) - 1]
    while waiting:
        table = waiting.pop()
        if table >= first:
            last_first.append(table)
            larger = int(largest[children[table, 1]] > largest[children[table, 0]])
            waiting.append(children[table, larger])
            waiting.append(children[table, 1 - larger])
    number = np.arange(len(children))
    starts, items = before.scopes.starts.copy(), no_ints()
    for item in range(starts[first]):
        items.append(before.scopes.items[item])
    lefts, rights = before.left.copy(), before.right.copy()
    for step, table in enumerate(last_first[::-1]):
        number[table] = first + step
        lefts[step], rights[step] = number[children[table, 0]], number[children[table, 1]]
        for place in range(1, tree.scopes[table, 0] + 1):
            items.append(tree.scopes[table, place])
        starts[first + step + 1] = len(items)
    return Steps(Ragged(starts, to_array(items)), lefts, rights)
