"""The reverse sweep that chooses states instead of adding them up: the argmax, and samples.

Going backwards, the variables that a step kept have their states already. Its operands then weigh
the joint states of the variables that it dropped, and one of those is chosen: the step is a
*decision*.
"""

import numpy as np

from pgm.engine.choosing import decide, draw, greatest, running_totals
from pgm.engine.planning.loops import (
    LEFT,
    RIGHT,
    SIZE,
    VARIABLE,
    count,
    dropped_by,
    kept_by,
    locate,
)
from pgm.engine.planning.methods import LIST_LENGTH
from pgm.engine.planning.program import Program
from pgm.engine.running.contraction.offsets import unroll
from pgm.engine.running.scaling import Workspace, operand
from pgm.engine.semirings import LOG_MAX, multiply
from pgm.engine.tables import PackedTables
from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import Floats, Ints

_WORTH_SORTING = 64  # with this many choices, samples that share a context should share its weights


@kernel(has_fixed_types=True)
def trace_best(
    program: Program,
    stored: PackedTables,
    space: Workspace,
    decisions: Ints,
    choices: Ints,
    regrets: Floats,
    states: Ints,
) -> None:
    """Follow `choices`, or the best where one is negative, and write the outcome into `states`.

    `regrets` gets, for each decision in turn, the log score that each choice would lose.
    """
    used = 0
    for position, step in enumerate(decisions):
        dropped = dropped_by(program.loops, step)
        scores = regrets[used : used + count(dropped)]
        used += len(scores)
        _weigh(
            program,
            stored,
            space,
            step,
            LOG_MAX,
            _context(kept_by(program.loops, step), states),
            scores,
        )
        _assign(dropped, decide(scores, choices, position, scores), states)


@kernel(allocates=True)
def trace_samples(
    program: Program,
    stored: PackedTables,
    space: Workspace,
    decisions: Ints,
    uniforms: Floats,
    states: Ints,
) -> None:
    """Fill each row of `states` with a sample.

    `uniforms` has a row a decision and a column a sample.

    With no uniforms each choice is the best, which for a batch gives each row's argmax.
    """
    in_turn = np.arange(len(states))
    for position, step in enumerate(decisions):
        kept = kept_by(program.loops, step)
        dropped = dropped_by(program.loops, step)
        totals = np.empty(count(dropped))
        semiring = space.semirings[step]
        weighed = (-1, -1)
        for sample in _by_context(kept, states) if len(totals) >= _WORTH_SORTING else in_turn:
            context = _context(kept, states[sample])
            if context != weighed:
                weighed = context
                _weigh(program, stored, space, step, semiring, context, totals)
                if len(uniforms):
                    running_totals(totals, semiring)
            _assign(
                dropped,
                draw(totals, uniforms[position, sample]) if len(uniforms) else greatest(totals),
                states[sample],
            )


@helper(inline=True)
def _context(kept: Ints, states: Ints) -> tuple[int, int]:
    """Where both operands start, given the states chosen so far."""
    left = right = 0
    for loop in range(len(kept)):
        left += states[kept[loop, VARIABLE]] * kept[loop, LEFT]
        right += states[kept[loop, VARIABLE]] * kept[loop, RIGHT]
    return left, right


@helper(allocates=True)
def _by_context(kept: Ints, states: Ints) -> Ints:
    keys = np.zeros(len(states), np.int64)
    for sample in range(len(states)):
        for loop in range(len(kept)):
            keys[sample] = keys[sample] * kept[loop, SIZE] + states[sample, kept[loop, VARIABLE]]
    return np.argsort(keys)


@helper(inline=True)
def _weigh(
    program: Program,
    stored: PackedTables,
    space: Workspace,
    step: int,
    semiring: int,
    context: tuple[int, int],
    out: Floats,
) -> None:
    left = operand(stored, space, program.left[step], semiring)
    right = operand(stored, space, program.right[step], semiring)
    inner_left, inner_right = space.scratch.lists[0], space.scratch.lists[1]
    dropped = dropped_by(program.loops, step)
    n_outer, length = unroll(dropped, inner_left, inner_right, LIST_LENGTH)
    outer = dropped[:n_outer]
    for block in range(count(outer)):
        i, j = locate(outer, block)
        a, b = left[context[0] + i :], right[context[1] + j :]
        for turn in range(length):
            out[block * length + turn] = multiply(
                semiring, a[inner_left[turn]], b[inner_right[turn]]
            )


@helper(inline=True)
def _assign(dropped: Ints, choice: int, states: Ints) -> None:
    for loop in range(len(dropped) - 1, 0, -1):
        choice, states[dropped[loop, VARIABLE]] = divmod(choice, dropped[loop, SIZE])
    states[dropped[0, VARIABLE]] = choice
