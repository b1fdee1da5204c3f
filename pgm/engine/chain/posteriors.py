"""Where the two sweeps meet: marginals, which are the gradient of log Z.

    P(state at t)  is proportional to  forward(t) * unary(t) * backward(t)
    P(window at t) is proportional to  forward(t-1) * unary(t-1) * table * unary(t) * backward(t)

A *window* is the n+1 labels that one step's table sees.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.engine.chain.layout import (
    Layout,
    Messages,
    for_each_unrolling,
    row_at,
    sequence_at,
    table_at,
)
from pgm.engine.chain.recursion import Sweep, unrolled_sweep
from pgm.engine.numerics import LOG_UNDERFLOW, SAFE_TOTAL
from pgm.engine.semirings import log_of
from pgm.runtime.jit import helper, variants
from pgm.runtime.lanes import WIDTH, load, part, plus_product, rest, splat, store
from pgm.runtime.ragged import Floats, whole_lanes
from pgm.runtime.vectors import lower_by

# Which windows are added together: none are wanted, none are added, those of each step's own
# table, those of each shared table, or those of each sequence.
NO_WINDOWS, EACH_WINDOW, OWN_TABLES, SHARED_TABLES, BY_SEQUENCE = range(5)
_PENDING = 32  # windows that are added at once, so that their totals stay in registers


class Meeting(NamedTuple):
    sweep: Sweep  # the forward one
    ahead: Messages
    behind: Messages
    weights: Floats  # that multiply each sequence's results, unless empty
    mode: int


@variants(for_each_unrolling(2.7, 2.5), allocates=True, rolled=[0])
def meet(
    n_unrolled: int, meeting: Meeting, first: int, last: int, marginals: Floats, windows: Floats
) -> None:
    """Fill `marginals` with a row for each position from `first` up to `last`.

    The rows of an impossible sequence are NaN. `windows` starts as zeros, laid out as the forward
    tables are, and gets each group of windows that the mode adds together.
    """
    sweep, ahead, behind, weights, mode = meeting
    meeting = Meeting(unrolled_sweep(sweep, n_unrolled), ahead, behind, weights, mode)
    layout = meeting.sweep.layout
    n_labels, width = layout.n_labels, whole_lanes(layout.n_labels)
    scratch = np.zeros((3 + 2 * _PENDING) * (n_labels * layout.n_middles + WIDTH))
    # Windows that share a table are summed without it, and it is multiplied in once at the end.
    is_summed = mode >= SHARED_TABLES and not layout.is_sparse
    products = np.zeros(len(windows) // n_labels * width if is_summed else 0)
    _each_position(meeting, first, last, marginals, windows, products, scratch)
    for row in range(len(products) // width):
        table_row = row % n_labels if mode == BY_SEQUENCE else row
        scores = rest(meeting.sweep.tables.plain, table_row * n_labels)
        totals, own = rest(windows, row * n_labels), rest(products, row * width)
        for label in range(n_labels):
            totals[label] += own[label] * scores[label]


@helper(inline=True)
def _each_position(
    meeting: Meeting,
    first: int,
    last: int,
    marginals: Floats,
    windows: Floats,
    products: Floats,
    scratch: Floats,
) -> None:
    layout, mode = meeting.sweep.layout, meeting.mode
    n_labels, n_middles = layout.n_labels, layout.n_middles
    n_states = n_labels * n_middles
    by_state, pending = part(scratch, 0, n_states), rest(scratch, n_states)
    room, n_pending, pending_slot = 2 * n_states + WIDTH, 0, 0
    sequence = first_sequence = sequence_at(layout, first)
    for position in range(first, last):
        while layout.starts[sequence + 1] <= position:
            sequence += 1
        out = part(marginals, (position - first) * n_labels, n_labels)
        before = part(pending, n_pending * room, n_states)
        after = part(pending, n_pending * room + n_states, n_states + WIDTH)
        share = meeting.weights[sequence] if len(meeting.weights) else 1.0
        if share == 0.0:
            out[:] = 0.0
            continue
        total = _labels(meeting, position, share, out, after)
        if total == 0.0 and not _labels_beside_logs(meeting, position, share, out, by_state):
            _labels_on_logs(meeting, position, share, out, by_state)
        if mode == NO_WINDOWS or position == layout.starts[sequence]:
            continue

        slot = table = table_at(layout, sequence, position - layout.starts[sequence])
        if mode == EACH_WINDOW:
            slot = position - first
        elif mode == BY_SEQUENCE:
            slot = sequence - first_sequence
        size = len(meeting.sweep.edges.items) if layout.is_sparse else n_states * n_labels
        window = part(windows, slot * size, size)
        if not _weigh_before(meeting, position, share, total, before):
            if total:
                _labels_on_logs(meeting, position, share, part(after, 0, n_labels), by_state)
            _window_on_logs(meeting, position, table, by_state, window, before)
        elif layout.is_sparse:
            _add_along_edges(meeting.sweep, before, after, window)
        elif mode >= SHARED_TABLES and n_labels <= 4:
            _add_outer_products(layout, pending, 1, products, slot)
        elif mode >= SHARED_TABLES:
            if n_pending == _PENDING or (n_pending and slot != pending_slot):
                _add_outer_products(layout, pending, n_pending, products, pending_slot)
                lower_by(part(pending, n_pending * room, room), 0.0, part(pending, 0, room))
                n_pending = 0
            n_pending, pending_slot = n_pending + 1, slot
        else:
            scores = part(meeting.sweep.tables.plain, table * size, size)
            _set_window(layout, before, after, scores, window)
    if n_pending:
        _add_outer_products(layout, pending, n_pending, products, pending_slot)


@helper(inline=True)
def _labels(meeting: Meeting, position: int, share: float, out: Floats, after: Floats) -> float:
    """One position's marginals, and in `after` its unary scores times its backward message.

    Return the total that they were divided by, or zero if plain numbers will not do.
    """
    sweep, ahead, behind = meeting.sweep, meeting.ahead, meeting.behind
    n_labels, n_middles = sweep.layout.n_labels, sweep.layout.n_middles
    n_states = n_labels * n_middles
    forward = part(ahead.values, position * n_states, n_states)
    backward = part(behind.values, position * n_states, n_states)
    unary = part(sweep.unary.rows.plain, row_at(sweep.unary, position) * n_labels, n_labels)
    if ahead.in_logs[position] or behind.in_logs[position]:
        return 0.0
    for label in range(n_labels):
        after[label] = unary[label] * backward[label]
        out[label] = forward[label] * after[label]
    for older in range(1, n_middles):
        for label in range(n_labels):
            state = np.uint64(older * n_labels + label)
            after[state] = unary[label] * backward[state]
            out[label] += forward[state] * after[state]
    total = 0.0
    for label in range(n_labels):
        total += out[label]
    if total < SAFE_TOTAL:
        return 0.0
    factor = share / total
    for label in range(n_labels):
        out[label] *= factor
    return total


@helper(inline=True)
def _weigh_before(
    meeting: Meeting, position: int, share: float, total: float, before: Floats
) -> bool:
    """before = forward(t-1) * unary(t-1) * share / the window's total, if plain numbers will do."""
    sweep, ahead = meeting.sweep, meeting.ahead
    if total and ahead.shifts[position]:
        total *= math.exp(ahead.shifts[position])
    if ahead.in_logs[position - 1] or total < SAFE_TOTAL:
        return False
    n_labels, n_middles = sweep.layout.n_labels, sweep.layout.n_middles
    forward = part(ahead.values, (position - 1) * len(before), len(before))
    unary = part(sweep.unary.rows.plain, row_at(sweep.unary, position - 1) * n_labels, n_labels)
    factor = share / total
    for older in range(n_middles):
        for label in range(n_labels):
            state = np.uint64(older * n_labels + label)
            before[state] = forward[state] * factor * unary[label]
    return True


@helper(inline=True)
def _add_outer_products(
    layout: Layout, pairs: Floats, count: int, totals: Floats, table: int
) -> None:
    """Of pairs of `before` and `after`. Rows of `totals` are padded to whole lanes."""
    n_labels, n_middles = layout.n_labels, layout.n_middles
    n_states, width = n_labels * n_middles, whole_lanes(n_labels)
    room = 2 * n_states + WIDTH
    for middle in range(n_middles):
        after = rest(pairs, n_states + middle * n_labels)
        rows = rest(totals, (table * n_middles + middle) * n_labels * width)
        if n_labels <= 4:
            for dropped in range(n_labels):
                for label in range(n_labels):
                    rows[dropped * width + label] += (
                        pairs[dropped * n_middles + middle] * after[label]
                    )
            continue
        before, last = rest(pairs, middle), n_labels - 1
        for w in range(0, n_labels, 4):
            # Four rows at a time. Past the end, the last row stands in and gets the same totals.
            x, y, z = min(w + 1, last), min(w + 2, last), min(w + 3, last)
            for label in range(0, n_labels, WIDTH):
                a, b = load(rows, w * width + label), load(rows, x * width + label)
                c, d = load(rows, y * width + label), load(rows, z * width + label)
                for start in range(0, count * room, room):
                    earlier, later = rest(before, start), load(after, start + label)
                    a = plus_product(a, splat(earlier[np.uint64(w * n_middles)]), later)
                    b = plus_product(b, splat(earlier[np.uint64(x * n_middles)]), later)
                    c = plus_product(c, splat(earlier[np.uint64(y * n_middles)]), later)
                    d = plus_product(d, splat(earlier[np.uint64(z * n_middles)]), later)
                store(rows, w * width + label, a)
                store(rows, x * width + label, b)
                store(rows, y * width + label, c)
                store(rows, z * width + label, d)


@helper(inline=True)
def _set_window(
    layout: Layout, before: Floats, after: Floats, table: Floats, window: Floats
) -> None:
    n_labels, n_middles = layout.n_labels, layout.n_middles
    for middle in range(n_middles):
        added = part(after, middle * n_labels, n_labels)
        for dropped in range(n_labels):
            start = (middle * n_labels + dropped) * n_labels
            weight = before[dropped * n_middles + middle]
            scores = part(table, start, n_labels)
            row = part(window, start, n_labels)
            for label in range(n_labels):
                row[label] = weight * added[label] * scores[label]


@helper()
def _add_along_edges(sweep: Sweep, before: Floats, after: Floats, window: Floats) -> None:
    starts, dropped = sweep.edges
    for label in range(len(before)):
        for edge in range(starts[label], starts[label + 1]):
            place = np.uint64(edge)
            weight = before[np.uint64(dropped[place])] * sweep.tables.plain[place]
            window[place] += weight * after[label]


@helper(inline=True)
def _log_message(messages: Messages, position: int, state: int, n_states: int) -> float:
    value: float = messages.values[np.uint64(position * n_states + state)]
    return value if messages.in_logs[position] else log_of(value)


@helper(inline=True)
def _as_weights(logs: Floats) -> float:
    """Replace logs by their exponentials, with one for the greatest, and return the total."""
    top, total = -math.inf, 0.0
    for position in range(len(logs)):
        top = max(top, logs[position])
    for position in range(len(logs)):
        gap = logs[position] - top
        logs[position] = 0.0 if gap < LOG_UNDERFLOW else 1.0 if gap == 0.0 else math.exp(gap)
        total += logs[position]
    return total


@helper(inline=True)
def _labels_beside_logs(
    meeting: Meeting, position: int, share: float, out: Floats, by_state: Floats
) -> bool:
    """Mostly, a message that is plain can stay so. Say whether that lost nothing."""
    ahead, behind, n = meeting.ahead, meeting.behind, meeting.sweep.layout.n_labels
    if meeting.sweep.layout.n_middles > 1:
        return False
    forward, backward = part(ahead.values, position * n, n), part(behind.values, position * n, n)
    unary = part(meeting.sweep.unary.rows.logs, row_at(meeting.sweep.unary, position) * n, n)
    is_ahead, is_behind = ahead.in_logs[position], behind.in_logs[position]
    for label in range(n):
        out[label] = (forward[label] if is_ahead else 0.0) + unary[label]
        out[label] += backward[label] if is_behind else 0.0
    _as_weights(part(out, 0, n))
    total = 0.0
    for label in range(n):
        out[label] *= (1.0 if is_ahead else forward[label]) * (
            1.0 if is_behind else backward[label]
        )
        total += out[label]
    if not total >= SAFE_TOTAL:
        return False
    for label in range(n):
        by_state[label] = out[label] = out[label] * (share / total)
    return True


@helper()
def _labels_on_logs(
    meeting: Meeting, position: int, share: float, out: Floats, by_state: Floats
) -> None:
    n_labels, n_states = len(out), len(by_state)
    unary = rest(meeting.sweep.unary.rows.logs, row_at(meeting.sweep.unary, position) * n_labels)
    for older in range(0, n_states, n_labels):
        for label in range(n_labels):
            log = _log_message(meeting.ahead, position, older + label, n_states) + unary[label]
            if log > -math.inf:
                log += _log_message(meeting.behind, position, older + label, n_states)
            by_state[older + label] = log
    factor = share / _as_weights(by_state)
    for older in range(0, n_states, n_labels):
        for label in range(n_labels):
            by_state[older + label] *= factor
            out[label] = by_state[older + label] + (out[label] if older else 0.0)


@helper(inline=True)
def _window_on_logs(
    meeting: Meeting, position: int, table: int, by_state: Floats, window: Floats, terms: Floats
) -> None:
    """Share each state's posterior among the ways into it. Most states have none to share."""
    sweep, layout, n_states = meeting.sweep, meeting.sweep.layout, len(by_state)
    n_labels, n_middles = layout.n_labels, layout.n_middles
    scores = rest(sweep.tables.logs, table * len(window))
    unary = rest(sweep.unary.rows.logs, row_at(sweep.unary, position - 1) * n_labels)
    for state in range(n_states):
        if by_state[state] == 0.0:
            continue
        middle, label = (0, state) if n_middles == 1 else divmod(state, n_labels)
        first, stride, n_ways = middle * n_labels * n_labels + label, n_labels, n_labels
        if layout.is_sparse:
            first, stride = sweep.edges.starts[state], 1
            n_ways = sweep.edges.starts[state + 1] - first
        for way in range(n_ways):
            dropped = sweep.edges.items[first + way] if layout.is_sparse else way
            terms[way] = scores[first + way * stride]
            if terms[way] > -math.inf:
                earlier = dropped * n_middles + middle
                own = unary[dropped] if n_middles == 1 else 0.0  # or else it is the same for all
                terms[way] += _log_message(meeting.ahead, position - 1, earlier, n_states) + own
        factor = by_state[state] / _as_weights(part(terms, 0, n_ways)) if n_ways else 0.0
        for way in range(n_ways):
            window[first + way * stride] += terms[way] * factor
