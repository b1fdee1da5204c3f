"""Each step as a nest of loops: one loop a variable, with its stride in both operands."""

from typing import NamedTuple

import numpy as np

from pgm.engine.planning.steps import Steps, n_inputs
from pgm.engine.task import KEPT
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import part
from pgm.runtime.ragged import IntRows, Ints, filled, row

VARIABLE, SIZE, LEFT, RIGHT = range(4)


class Loops(NamedTuple):
    """Step s has the result's axes in `rows[starts[s] : splits[s]]`, then those that it drops."""

    rows: IntRows  # columns VARIABLE, SIZE, LEFT, RIGHT; the slowest loop comes first
    starts: Ints
    splits: Ints
    stages: Ints  # of each step: the earliest of its variables'


@kernel(1.0, allocates=True)
def loops_of(steps: Steps, input_strides: Ints, sizes: Ints, stages: Ints, rank: Ints) -> Loops:
    """Lay out every result with its axes sorted by `rank`, so that all tables agree."""
    first, n_steps, scopes = n_inputs(steps), len(steps.left), steps.scopes
    strides = filled(len(scopes.items), 0)
    for item in range(len(scopes.items)):
        strides[item] = input_strides[item] if item < len(input_strides) else 1
    n_rows = len(scopes.items)
    for step in range(n_steps):
        n_rows += len(row(scopes, steps.left[step])) + len(row(scopes, steps.right[step]))
        for item in range(scopes.starts[first + step], scopes.starts[first + step + 1]):
            for variable in row(scopes, first + step):
                if rank[variable] > rank[scopes.items[item]]:
                    strides[item] *= sizes[variable]

    rows = np.zeros((n_rows, 4), np.int64)
    starts, splits = filled(n_steps + 1, 0), filled(n_steps, 0)
    step_stages = filled(n_steps, KEPT)
    for step in range(n_steps):
        start = split = starts[step]
        for variable in row(scopes, first + step):
            split = _insert(rows, start, split, variable, rank)
        stop = split
        for operand in (steps.left[step], steps.right[step]):
            for variable in row(scopes, operand):
                if _find(rows, start, stop, variable) == stop:
                    stop = _insert(rows, split, stop, variable, rank)
        for column, operand in ((LEFT, steps.left[step]), (RIGHT, steps.right[step])):
            for item in range(scopes.starts[operand], scopes.starts[operand + 1]):
                rows[_find(rows, start, stop, scopes.items[item]), column] = strides[item]
        for loop in range(start, stop):
            rows[loop, SIZE] = sizes[rows[loop, VARIABLE]]
            step_stages[step] = min(step_stages[step], stages[rows[loop, VARIABLE]])
        splits[step], starts[step + 1] = split, stop
    return Loops(part(rows, 0, starts[-1]), starts, splits, step_stages)


@helper(inline=True)
def _find(rows: Ints, start: int, stop: int, variable: int) -> int:
    while start < stop and rows[start, VARIABLE] != variable:
        start += 1
    return start


@helper(inline=True)
def _insert(rows: Ints, start: int, stop: int, variable: int, rank: Ints) -> int:
    position = stop
    while position > start and rank[rows[position - 1, VARIABLE]] > rank[variable]:
        rows[position, VARIABLE] = rows[position - 1, VARIABLE]
        position -= 1
    rows[position, VARIABLE] = variable
    return stop + 1


@helper(inline=True)
def kept_by(loops: Loops, step: int) -> Ints:
    return part(loops.rows, loops.starts[step], loops.splits[step] - loops.starts[step])


@helper(inline=True)
def dropped_by(loops: Loops, step: int) -> Ints:
    return part(loops.rows, loops.splits[step], loops.starts[step + 1] - loops.splits[step])


@helper(inline=True)
def count(loops: Ints) -> int:
    """How many times the innermost body of these loops runs."""
    total = 1
    for loop in range(len(loops)):
        total *= loops[loop, SIZE]
    return total


@helper(inline=True)
def locate(loops: Ints, turn: int) -> tuple[int, int]:
    """The offsets in both operands on a given turn of the loops."""
    left = right = 0
    for loop in range(len(loops) - 1, -1, -1):
        turn, state = divmod(turn, loops[loop, SIZE])
        left += state * loops[loop, LEFT]
        right += state * loops[loop, RIGHT]
    return left, right
