"""Tracing a forward sweep back, for the best path, the next best, or samples.

`sweep` has the tables with the label to be chosen on their fastest axis, and `ahead` has the log
forward messages. A sequence decides its last state, and then an older label at each step.
"""

import math

import numpy as np

from pgm.engine.chain.layout import for_each_unrolling, row_at, stop_row, table_at
from pgm.engine.chain.recursion import Sweep, unrolled_sweep
from pgm.engine.choosing import decide, draw, running_totals
from pgm.engine.semirings import LOG_SUM
from pgm.runtime.jit import helper, kernel, variants
from pgm.runtime.lanes import part, rest
from pgm.runtime.ragged import FloatRows, Floats, IntRows, Ints, filled
from pgm.runtime.vectors import greatest


@variants(for_each_unrolling(1.3, 1.2), allocates=True)
def trace_paths(
    n_unrolled: int,
    sweep: Sweep,
    ahead: Floats,
    first: int,
    last: int,
    choices: Ints,
    regrets: Floats,
    path: Ints,
) -> None:
    """Write the best labels of the sequences from `first` up to `last`.

    With `choices`, for one sequence, they are followed as in `trace_best`.
    """
    sweep = unrolled_sweep(sweep, n_unrolled)
    scores = np.empty(sweep.layout.n_labels * sweep.layout.n_middles)
    for sequence in range(first, last):
        if sweep.layout.starts[sequence] < sweep.layout.starts[sequence + 1]:
            _trace(sweep, ahead, sequence, choices, regrets, path, scores)


@helper(inline=True)
def _trace(
    sweep: Sweep,
    ahead: Floats,
    sequence: int,
    choices: Ints,
    regrets: Floats,
    path: Ints,
    scores: Floats,
) -> None:
    n_labels, n_states = sweep.layout.n_labels, len(scores)
    begin, end = sweep.layout.starts[sequence], sweep.layout.starts[sequence + 1]
    _last_options(sweep, ahead, sequence, scores)
    state = _choose(scores, 0, choices, part(regrets, 0, n_states))
    for position in range(end - 1, begin, -1):
        path[position] = _newest(sweep, state)
        options = part(scores, 0, _span(sweep, state)[1])
        _options(sweep, ahead, sequence, position, state, options)
        decision = end - position
        own = part(regrets, n_states + (decision - 1) * n_labels, n_labels)
        state = _earlier(sweep, state, _choose(options, decision, choices, own))
    path[begin] = _newest(sweep, state)


@helper(inline=True)
def _choose(scores: Floats, decision: int, choices: Ints, regrets: Floats) -> int:
    if not len(choices):
        return greatest(scores) if len(scores) else 0
    for choice in range(len(scores), len(regrets)):
        regrets[choice] = math.inf
    return decide(scores, choices, decision, part(regrets, 0, len(scores)))


@kernel(1.2, allocates=True)
def draw_paths(
    sweep: Sweep, ahead: Floats, first: int, last: int, uniforms: FloatRows, paths: IntRows
) -> None:
    """A row of `paths` for each row of `uniforms`. Paths in one state share its running totals."""
    layout, n_states = sweep.layout, sweep.layout.n_labels * sweep.layout.n_middles
    totals = np.empty(n_states + (len(sweep.edges.items) or n_states * layout.n_labels))
    states, weighed_at = filled(len(paths), 0), filled(n_states, -1)
    for sequence in range(first, last):
        begin, end = layout.starts[sequence], layout.starts[sequence + 1]
        if begin == end:
            continue
        options = part(totals, 0, n_states)
        _last_options(sweep, ahead, sequence, options)
        running_totals(options, LOG_SUM)
        for row in range(len(paths)):
            states[row] = draw(options, uniforms[row, end - 1])
            paths[row, end - 1] = _newest(sweep, states[row])
        for position in range(end - 1, begin, -1):
            for row in range(len(paths)):
                state = states[row]
                start, n_options = _span(sweep, state)
                options = part(totals, start, n_options)
                if n_options and weighed_at[state] != position:
                    _options(sweep, ahead, sequence, position, state, options)
                    running_totals(options, LOG_SUM)
                    weighed_at[state] = position
                chosen = draw(options, uniforms[row, position - 1]) if n_options else 0
                states[row] = _earlier(sweep, state, chosen)
                paths[row, position - 1] = _newest(sweep, states[row])


@helper(inline=True)
def _last_options(sweep: Sweep, ahead: Floats, sequence: int, scores: Floats) -> None:
    n_labels, last = sweep.layout.n_labels, sweep.layout.starts[sequence + 1] - 1
    forward = rest(ahead, last * len(scores))
    stops = rest(sweep.ends.logs, stop_row(sweep.layout, sequence) * len(scores))
    own = rest(sweep.unary.rows.logs, row_at(sweep.unary, last) * n_labels)
    for state in range(len(scores)):
        scores[state] = forward[state] + own[state % n_labels] + stops[state]


@helper(inline=True)
def _options(
    sweep: Sweep, ahead: Floats, sequence: int, position: int, state: int, options: Floats
) -> None:
    """The score of each way into a state at a position."""
    layout, n_labels, n_middles = sweep.layout, sweep.layout.n_labels, sweep.layout.n_middles
    n_states, middle = n_labels * n_middles, 0 if n_middles == 1 else state // n_labels
    forward = part(ahead, (position - 1) * n_states + middle, n_states)
    own = part(sweep.unary.rows.logs, row_at(sweep.unary, position - 1) * n_labels, n_labels)
    start = _span(sweep, state)[0]
    for choice in range(len(options)):
        older = np.uint64(sweep.edges.items[start + choice] if layout.is_sparse else choice)
        # In a longer state, the unary score is the same for all of these.
        options[choice] = forward[older * np.uint64(n_middles)] + (
            own[older] if n_middles == 1 else 0.0
        )
    if layout.order:
        table = table_at(layout, sequence, position - layout.starts[sequence])
        into_state = part(sweep.tables.logs, table * n_states * n_labels + start, len(options))
        for choice in range(len(options)):
            options[choice] += into_state[choice]


@helper(inline=True)
def _span(sweep: Sweep, state: int) -> tuple[int, int]:
    """Where the ways into a state start in a table, and their number."""
    if sweep.layout.is_sparse:
        return sweep.edges.starts[state], sweep.edges.starts[state + 1] - sweep.edges.starts[state]
    return state * sweep.layout.n_labels, sweep.layout.n_labels


@helper(inline=True)
def _earlier(sweep: Sweep, state: int, choice: int) -> int:
    """Only an impossible sequence meets a state with no way into it."""
    layout = sweep.layout
    if layout.is_sparse:
        start, n_options = _span(sweep, state)
        return int(sweep.edges.items[start + choice]) if n_options else 0
    return choice if layout.n_middles == 1 else choice * layout.n_middles + state // layout.n_labels


@helper(inline=True)
def _newest(sweep: Sweep, state: int) -> int:
    return state if sweep.layout.n_middles == 1 else state % sweep.layout.n_labels
