"""The reverse sweep that chooses states instead of adding them up: the argmax, and samples.

Going backwards, the variables that a step kept have their states already. Its operands then weigh
the joint states of the variables that it dropped, and one of those is chosen: the step is a
*decision*.
"""

from typing import Any

import numpy as np

from pgm.engine.choosing import decide, draw, drawn_side_by_side, running_totals
from pgm.engine.planning.loops import LEFT, RIGHT, SIZE, VARIABLE, count, locate
from pgm.engine.planning.methods import LIST_LENGTH
from pgm.engine.planning.program import Program
from pgm.engine.running.contraction.offsets import Contraction, Scratch, unroll
from pgm.engine.running.scaling import Workspace
from pgm.engine.running.sweep import contraction_of
from pgm.engine.semirings import LOG_MAX, UFUNCS, multiply
from pgm.engine.tables import PackedTables
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import part, rest
from pgm.runtime.ragged import FloatRows, Floats, IntRows, Ints
from pgm.runtime.vectors import greatest

_WORTH_GROUPING = 64  # with this many choices, samples that share a context share its weights
_WEIGHTS_AT_ONCE = 2**16


@kernel(1.1, has_fixed_types=True)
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
    for position in range(len(decisions)):
        step = contraction_of(program, stored, space, decisions[position])
        scores = part(regrets, used, count(step.dropped))
        used += len(scores)
        _weigh(step, LOG_MAX, _context(step.kept, states), space.scratch, scores)
        _assign(step.dropped, decide(scores, choices, position, scores), states)


def _trace_side_by_side(
    program: Program,
    stored: PackedTables,
    space: Workspace,
    decisions: Ints,
    uniforms: FloatRows,
    states: IntRows,
) -> None:
    """`trace_samples` in NumPy, for many rows at once."""
    for position, number in enumerate(decisions.tolist()):
        step, semiring = contraction_of(program, stored, space, number), space.semirings[number]
        n_at_once = max(1, _WEIGHTS_AT_ONCE // count(step.dropped))
        for first in range(0, len(states), n_at_once):
            rows = slice(first, first + n_at_once)
            seen = states[rows, step.kept[:, VARIABLE]]
            weights = _weights(step, semiring, (seen @ step.kept[:, [LEFT, RIGHT]]).T[..., None])
            if len(uniforms):
                choices = drawn_side_by_side(weights, semiring, uniforms[position, rows])
            else:
                choices = weights.argmax(axis=1)
            chosen = np.unravel_index(choices, step.dropped[:, SIZE].tolist())
            states[rows, step.dropped[:, VARIABLE]] = np.transpose(chosen)


@kernel(1.6, allocates=True, uncompiled=_trace_side_by_side)
def trace_samples(
    program: Program,
    stored: PackedTables,
    space: Workspace,
    decisions: Ints,
    uniforms: FloatRows,
    states: IntRows,
) -> None:
    """Fill each row of `states` with a sample.

    `uniforms` has a row a decision and a column a sample. With no uniforms each choice is the best,
    which for a batch gives each row's argmax.
    """
    order, scratch = np.empty(len(states), np.int64), np.empty(2 * len(states) + 1, np.int64)
    for position in range(len(decisions)):
        step = contraction_of(program, stored, space, decisions[position])
        totals, semiring = np.empty(count(step.dropped)), space.semirings[decisions[position]]
        is_grouped = len(totals) >= _WORTH_GROUPING
        if is_grouped:
            _group_by_context(step.kept, states, scratch, order)
        weighed = (-1, -1)
        for turn in range(len(states)):
            sample = order[turn] if is_grouped else turn
            own = states[sample]
            context = _context(step.kept, own)
            if context != weighed:
                weighed = context
                _weigh(step, semiring, context, space.scratch, totals)
                if len(uniforms):
                    running_totals(totals, semiring)
            choice = draw(totals, uniforms[position, sample]) if len(uniforms) else greatest(totals)
            _assign(step.dropped, choice, own)


@helper(inline=True)
def _context(kept: Ints, states: Ints) -> tuple[int, int]:
    """Where both operands start, given the states chosen so far."""
    left = right = 0
    for loop in range(len(kept)):
        left += states[kept[loop, VARIABLE]] * kept[loop, LEFT]
        right += states[kept[loop, VARIABLE]] * kept[loop, RIGHT]
    return left, right


@helper()
def _group_by_context(kept: Ints, states: Ints, scratch: Ints, order: Ints) -> None:
    """A counting sort by the context's remainder, which few different contexts share."""
    n = len(states)
    keys, starts = part(scratch, 0, n), part(scratch, n, n + 1)
    for key in range(n + 1):
        starts[key] = 0
    for sample in range(n):
        key = 0
        for loop in range(len(kept)):
            key = key * kept[loop, SIZE] + states[sample, kept[loop, VARIABLE]]
        keys[sample] = key % (n - 1 | 1)  # odd, so that every digit of a binary key counts
        starts[keys[sample] + 1] += 1
    for key in range(n):
        starts[key + 1] += starts[key]
    for sample in range(n):
        order[starts[keys[sample]]] = sample
        starts[keys[sample]] += 1


def _weights(step: Contraction, semiring: int, contexts: Any) -> Floats:
    """Of every choice, from where the two operands start."""
    offsets = np.zeros((2, 1), np.int64)
    for loop in step.dropped:
        own = np.outer(loop[[LEFT, RIGHT]], np.arange(loop[SIZE]))
        offsets = (offsets[:, :, None] + own[:, None, :]).reshape(2, -1)
    left, right = step.left[contexts[0] + offsets[0]], step.right[contexts[1] + offsets[1]]
    weights: Floats = UFUNCS[semiring][1](left, right)
    return weights


def _weigh_at_once(
    step: Contraction, semiring: int, context: tuple[int, int], _: Scratch, out: Floats
) -> None:
    out[:] = _weights(step, semiring, context)


@helper(inline=True, uncompiled=_weigh_at_once)
def _weigh(
    step: Contraction, semiring: int, context: tuple[int, int], scratch: Scratch, out: Floats
) -> None:
    inner_left, inner_right = scratch.lists[0], scratch.lists[1]
    n_outer, length = unroll(step.dropped, inner_left, inner_right, LIST_LENGTH)
    outer = part(step.dropped, 0, n_outer)
    for block in range(count(outer)):
        i, j = locate(outer, block)
        left, right = rest(step.left, context[0] + i), rest(step.right, context[1] + j)
        for turn in range(length):
            weight = multiply(semiring, left[inner_left[turn]], right[inner_right[turn]])
            out[block * length + turn] = weight


@helper(inline=True)
def _assign(dropped: Ints, choice: int, states: Ints) -> None:
    for loop in range(len(dropped) - 1, 0, -1):
        choice, states[dropped[loop, VARIABLE]] = divmod(choice, dropped[loop, SIZE])
    states[dropped[0, VARIABLE]] = choice
