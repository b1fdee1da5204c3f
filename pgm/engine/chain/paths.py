"""Tracing a forward sweep back, for the best path, the next best, or a sample."""

import numpy as np

from pgm.engine.chain.layout import for_each_unrolling, row_at, stop_row, table_at
from pgm.engine.chain.recursion import Sweep, unrolled_sweep
from pgm.engine.choosing import decide, draw, running_totals
from pgm.engine.semirings import LOG_SUM
from pgm.runtime.jit import helper, variants
from pgm.runtime.lanes import part, rest
from pgm.runtime.ragged import Floats, Ints
from pgm.runtime.vectors import greatest


@variants(for_each_unrolling(1.3, 1.2), allocates=True)
def trace_paths(
    n_labels: int,
    sweep: Sweep,
    ahead: Floats,
    first: int,
    last: int,
    uniforms: Floats,
    choices: Ints,
    regrets: Floats,
    path: Ints,
) -> None:
    """Write the labels of the sequences from `first` up to `last`, from log forward messages.

    `sweep` is the backward one, whose tables have the label to be chosen on their fastest axis. A
    sequence decides its last state, and then an older label at each step. With `uniforms`, one a
    position, these are drawn. With `choices`, for one sequence, they are followed as in
    `trace_best`. Otherwise they are the best.
    """
    sweep = unrolled_sweep(sweep, n_labels)
    layout = sweep.layout
    scores = np.empty(layout.n_labels * layout.n_middles)
    for sequence in range(first, last):
        if layout.starts[sequence] < layout.starts[sequence + 1]:
            _trace(sweep, ahead, sequence, uniforms, choices, regrets, path, scores)


@helper(inline=True)
def _trace(
    sweep: Sweep,
    ahead: Floats,
    sequence: int,
    uniforms: Floats,
    choices: Ints,
    regrets: Floats,
    path: Ints,
    scores: Floats,
) -> None:
    layout, unary = sweep.layout, sweep.unary.rows.logs
    n_labels, n_middles = layout.n_labels, layout.n_middles
    n_states = n_labels * n_middles
    begin = layout.starts[sequence]
    end = layout.starts[sequence + 1]
    forward = rest(ahead, (end - 1) * n_states)
    stops = rest(sweep.ends.logs, stop_row(layout, sequence) * n_states)
    own = rest(unary, row_at(sweep.unary, end - 1) * n_labels)
    for state in range(n_states):
        scores[state] = forward[state] + own[state % n_labels] + stops[state]
    state = _choose(scores, end - 1, 0, uniforms, choices, part(regrets, 0, n_states))
    options = part(scores, 0, n_labels)
    for position in range(end - 1, begin, -1):
        middle, label = (0, state) if n_middles == 1 else divmod(state, n_labels)
        path[position] = label
        forward = part(ahead, (position - 1) * n_states + middle, n_states)
        own = part(unary, row_at(sweep.unary, position - 1) * n_labels, n_labels)
        for older in range(n_labels):
            # In a longer state, the unary score is the same for all of these.
            options[older] = forward[np.uint64(older * n_middles)] + (
                own[older] if n_middles == 1 else 0.0
            )
        if layout.order:
            table = table_at(layout, sequence, position - begin)
            into_state = part(sweep.tables.logs, (table * n_states + state) * n_labels, n_labels)
            for older in range(n_labels):
                options[older] += into_state[older]
        decision = end - position
        chosen = _choose(
            options,
            position - 1,
            decision,
            uniforms,
            choices,
            part(regrets, n_states + (decision - 1) * n_labels, n_labels),
        )
        state = chosen * n_middles + middle
    path[begin] = state % n_labels


@helper(inline=True)
def _choose(
    scores: Floats, position: int, decision: int, uniforms: Floats, choices: Ints, regrets: Floats
) -> int:
    if len(uniforms):
        running_totals(scores, LOG_SUM)
        return draw(scores, uniforms[position])
    return decide(scores, choices, decision, regrets) if len(choices) else greatest(scores)
