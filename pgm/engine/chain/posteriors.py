"""Where the two sweeps meet: marginals, which are the gradient of log Z.

    P(state at t)  is proportional to  forward(t) * unary(t) * backward(t)
    P(window at t) is proportional to  forward(t-1) * unary(t-1) * table * unary(t) * backward(t)

A *window* is the n+1 labels that one step's table sees.
"""

import math

import numpy as np

from pgm.engine.chain.recursion import Sweep
from pgm.engine.chain.trellis import Layout, Messages, row_at, sequence_at, sizes, table_at
from pgm.engine.jit import helper, kernel
from pgm.engine.lanes import WIDTH, load, part, plus_product, splat, store, whole_lanes
from pgm.engine.ragged import Floats
from pgm.engine.semirings import log_of

NO_WINDOWS, EACH_WINDOW, OWN_TABLES, SHARED_TABLES, BY_SEQUENCE = range(5)

# Above this total, whatever underflowed had a probability too small for a float anyway.
_SAFE_TOTAL = 2.0**-80


@kernel(allocates=True)
def meet(
    sweep: Sweep,
    ahead: Messages,
    behind: Messages,
    weights: Floats,
    first: int,
    last: int,
    marginals: Floats,
    mode: int,
    windows: Floats,
) -> None:
    """Fill `marginals` with a row for each position from `first` up to `last`; NaN if its sequence is impossible.

    `windows` starts as zeros, laid out as the forward tables are. It gets the window that ends at each
    position, or the total of the windows of each table, or with one table, of each sequence from the first.
    `weights`, unless empty, multiply each sequence's results.
    """
    layout = sweep.layout
    scratch = np.zeros(2 * (layout.n_labels * layout.n_middles + WIDTH))
    # Most windows are summed without their table, which is multiplied in once at the end.
    width = whole_lanes(layout.n_labels)
    bare = np.zeros(len(windows) // layout.n_labels * width if mode >= SHARED_TABLES else 0)
    _meet(sweep, ahead, behind, weights, first, last, marginals, mode, windows, bare, scratch)
    for row in range(len(bare) // width):
        scores = sweep.tables.plain[(row % layout.n_labels if mode == BY_SEQUENCE else row) * layout.n_labels :]
        totals, own = windows[row * layout.n_labels :], bare[row * width :]
        for label in range(layout.n_labels):
            totals[label] += own[label] * scores[label]


@helper(inline=True)
def _meet(
    sweep: Sweep,
    ahead: Messages,
    behind: Messages,
    weights: Floats,
    first: int,
    last: int,
    marginals: Floats,
    mode: int,
    windows: Floats,
    bare: Floats,
    scratch: Floats,
) -> None:
    layout, unary = sweep.layout, sweep.unary.rows.plain
    n_labels, n_middles = sizes(layout)
    n_states, sequence = n_labels * n_middles, sequence_at(layout, first)
    first_sequence = sequence
    before, after = part(scratch, 0, n_states), part(scratch, n_states, n_states + WIDTH)
    for position in range(first, last):
        while layout.starts[sequence + 1] <= position:
            sequence += 1
        out = part(marginals, (position - first) * n_labels, n_labels)
        share = weights[sequence] if len(weights) else 1.0
        if share == 0.0:
            out[:] = 0.0
            continue
        forward = part(ahead.values, position * n_states, n_states)
        backward = part(behind.values, position * n_states, n_states)
        scores = part(unary, row_at(sweep.unary, position) * n_labels, n_labels)
        total = 0.0
        for label in range(n_labels):
            weight = 0.0
            for older in range(n_middles):
                state = np.uint64(older * n_labels + label)
                after[state] = scores[label] * backward[state]
                weight += forward[state] * after[state]
            out[label] = weight
            total += weight
        if ahead.in_logs[position] or behind.in_logs[position] or total < _SAFE_TOTAL:
            total = 0.0
            _labels_on_logs(sweep, ahead, behind, position, share, out, before)
        else:
            factor = share / total
            for label in range(n_labels):
                out[label] *= factor
        if mode == NO_WINDOWS or position == layout.starts[sequence]:
            continue

        table = table_at(layout, sequence, position - layout.starts[sequence])
        slot = position - first if mode == EACH_WINDOW else sequence - first_sequence if mode == BY_SEQUENCE else table
        start = slot * n_states * n_labels
        if ahead.shifts[position]:
            total *= math.exp(ahead.shifts[position])
        if ahead.in_logs[position - 1] or total < _SAFE_TOTAL:
            _window_on_logs(sweep, ahead, behind, position, table, share, windows[start:], before, after)
            continue
        forward = part(ahead.values, (position - 1) * n_states, n_states)
        scores, factor = part(unary, row_at(sweep.unary, position - 1) * n_labels, n_labels), share / total
        for older in range(n_middles):
            for label in range(n_labels):
                state = np.uint64(older * n_labels + label)
                before[state] = forward[state] * factor * scores[label]
        if mode >= SHARED_TABLES:
            _add_outer_product(layout, before, after, bare, slot)
        else:
            _set_window(
                n_labels, n_middles, before, after, sweep.tables.plain[table * n_states * n_labels :], windows[start:]
            )


@helper(inline=True)
def _add_outer_product(layout: Layout, before: Floats, after: Floats, totals: Floats, table: int) -> None:
    """Rows of `totals` are padded to whole lanes, and the padding is never read."""
    n_labels, n_middles = sizes(layout)
    width = whole_lanes(n_labels)
    for middle in range(n_middles):
        for dropped in range(n_labels):
            weight = before[np.uint64(dropped * n_middles + middle)]
            row = part(totals, ((table * n_middles + middle) * n_labels + dropped) * width, width)
            if n_labels <= 4:
                for label in range(n_labels):
                    row[label] += weight * after[np.uint64(middle * n_labels + label)]
                continue
            for label in range(0, n_labels, WIDTH):
                store(row, label, plus_product(load(row, label), splat(weight), load(after, middle * n_labels + label)))


@helper(inline=True)
def _set_window(n_labels: int, n_middles: int, before: Floats, after: Floats, table: Floats, window: Floats) -> None:
    for middle in range(n_middles):
        for dropped in range(n_labels):
            start = (middle * n_labels + dropped) * n_labels
            weight, added, scores, row = (
                before[dropped * n_middles + middle],
                after[middle * n_labels :],
                table[start:],
                window[start:],
            )
            for label in range(n_labels):
                row[label] = weight * added[label] * scores[label]


@helper(inline=True)
def _log_with_unary(sweep: Sweep, messages: Messages, position: int, out: Floats) -> None:
    n_labels = sweep.layout.n_labels
    scores = sweep.unary.rows.logs[row_at(sweep.unary, position) * n_labels :]
    for state in range(n_labels * sweep.layout.n_middles):
        out[state] = (
            _log_message(messages, position, state, n_labels * sweep.layout.n_middles) + scores[state % n_labels]
        )


@helper(inline=True)
def _log_message(messages: Messages, position: int, state: int, n_states: int) -> float:
    value: float = messages.values[position * n_states + state]
    return value if messages.in_logs[position] else log_of(value)


@helper()
def _labels_on_logs(
    sweep: Sweep, ahead: Messages, behind: Messages, position: int, share: float, out: Floats, logs: Floats
) -> None:
    _log_with_unary(sweep, ahead, position, logs)
    top = -math.inf
    for state in range(len(logs)):
        logs[state] += _log_message(behind, position, state, len(logs))
        top = max(top, logs[state])
    out[:] = total = 0.0
    for state in range(len(logs)):
        weight = math.exp(logs[state] - top)
        out[state % len(out)] += weight
        total += weight
    for label in range(len(out)):
        out[label] = out[label] / total * share


@helper()
def _window_on_logs(
    sweep: Sweep,
    ahead: Messages,
    behind: Messages,
    position: int,
    table: int,
    share: float,
    window: Floats,
    before: Floats,
    after: Floats,
) -> None:
    """Add one window's probabilities: a pass for the greatest term, one for the total, one to write."""
    n_labels, n_middles = sweep.layout.n_labels, sweep.layout.n_middles
    _log_with_unary(sweep, ahead, position - 1, before)
    _log_with_unary(sweep, behind, position, after)
    scores = sweep.tables.logs[table * n_middles * n_labels * n_labels :]
    top, total = -math.inf, 0.0
    for stage in range(3):
        for middle in range(n_middles):
            for dropped in range(n_labels):
                for label in range(n_labels):
                    entry = (middle * n_labels + dropped) * n_labels + label
                    term = before[dropped * n_middles + middle] + scores[entry] + after[middle * n_labels + label]
                    if stage == 0:
                        top = max(top, term)
                    elif stage == 1:
                        total += math.exp(term - top) if term - top > -50.0 else 0.0
                    elif term - top > -750.0:
                        window[entry] += math.exp(term - top) / total * share
