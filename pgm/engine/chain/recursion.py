"""The one chain recursion. In either semiring and from either end, a step is

    next message(j) = add over i of  message(i) * unary(i) * table(i, j).

Forward under sum-product this is the forward algorithm, under max-product Viterbi, and with the
tables transposed the backward algorithm.

Sums run on plain numbers. A step stands if no product could have underflowed, or if every entry of
its result is too large to have felt that; otherwise it is done again on logs. A message that
stays in logs takes its plain steps under a gauge. A table that is sparse, or mostly one number,
changes only which terms a step visits.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.engine.chain.edges import (
    LEAST_WITH_BACKGROUND,
    Step,
    log_sum,
    times_background,
    times_edges,
)
from pgm.engine.chain.gauge import GREATEST_ENTRY, LEAST_ENTRY, gauge_table, to_logs
from pgm.engine.chain.layout import (
    FORWARD,
    Layout,
    Messages,
    ScoreRows,
    Unary,
    for_each_unrolling,
    row_at,
    sequence_at,
    stop_row,
    table_at,
    unrolled,
)
from pgm.engine.numerics import (
    GREATEST_TOP,
    LEAST_TOP,
    LOG_PLAIN_SPREAD,
    LOG_SAFE_PRODUCT,
    SAFE_PRODUCT,
)
from pgm.engine.running.scaling import settle_logs
from pgm.engine.semirings import (
    LOG_MAX,
    LOG_SUM,
    PLAIN_SUM,
    accumulate,
    add,
    log_of,
    multiply,
    zero,
)
from pgm.runtime.jit import helper, variants
from pgm.runtime.lanes import WIDTH, load, part, rest, splat, store
from pgm.runtime.ragged import Floats, Ragged
from pgm.runtime.vectors import extremes

_MOST_IN_REGISTERS = 100
_WORTH_A_GAUGE, _LONGEST_WAIT = 4, 64  # steps


class Sweep(NamedTuple):
    """All that a sweep in one direction reads."""

    layout: Layout
    direction: int
    tables: ScoreRows  # each as [middle labels, the label dropped, the label added]
    ends: ScoreRows  # over states: the start, and then the stops
    unary: Unary
    edges: Ragged  # of a sparse table: for each label added, those dropped
    excess: Floats  # of a table with a background, as `over_background` gives it; else empty


@helper(inline=True)
def unrolled_sweep(sweep: Sweep, n_labels: int) -> Sweep:
    layout = unrolled(sweep.layout, n_labels)
    _, direction, tables, ends, unary, edges, excess = sweep
    return Sweep(layout, direction, tables, ends, unary, edges, excess)


class Stretch(NamedTuple):
    """The positions from `first` up to `last`.

    A forward sweep may start inside a sequence, from the `carried` log message, and may end inside
    one, with only its scale added to the total.
    """

    first: int
    last: int
    carried: Floats


class _Vectors(NamedTuple):
    message: Floats
    weighted: Floats  # the message times its unary scores
    result: Floats
    terms: Floats  # of one sum of logs; or a gauge


@variants(for_each_unrolling(4.4, 3.8), allocates=True, rolled=[0])
def sum_sweep(n_labels: int, sweep: Sweep, stretch: Stretch, out: Messages, totals: Floats) -> None:
    """Pass messages over a stretch, adding each sequence's log Z to `totals`.

    `out` has a row a position, or one row for the last message alone.
    """
    _sweep(PLAIN_SUM, unrolled_sweep(sweep, n_labels), stretch, out, totals)


@variants(for_each_unrolling(4.0, 3.5), allocates=True)
def max_sweep(n_labels: int, sweep: Sweep, stretch: Stretch, out: Messages, totals: Floats) -> None:
    """As `sum_sweep`, with each sequence's best log score for a total."""
    _sweep(LOG_MAX, unrolled_sweep(sweep, n_labels), stretch, out, totals)


@helper(inline=True, allocates=True)
def _sweep(semiring: int, sweep: Sweep, stretch: Stretch, out: Messages, totals: Floats) -> None:
    layout = sweep.layout
    may_gauge = semiring == PLAIN_SUM and layout.order == 1 and not len(layout.own_tables)
    room = 4 * (layout.n_labels * layout.n_middles + WIDTH) + len(sweep.edges.items)
    scratch = np.empty(room + may_gauge * len(sweep.tables.logs))
    starts = sweep.layout.starts
    sequence = sequence_at(sweep.layout, stretch.first)
    while starts[sequence] < stretch.last:
        if starts[sequence] < starts[sequence + 1]:
            totals[sequence] += _one_sequence(semiring, sweep, sequence, stretch, out, scratch)
        sequence += 1


@helper(inline=True)
def _one_sequence(
    semiring: int, sweep: Sweep, sequence: int, stretch: Stretch, out: Messages, scratch: Floats
) -> float:
    layout, is_forward = sweep.layout, sweep.direction == FORWARD
    vectors = _vectors_in(scratch, layout, len(sweep.edges.items))
    message = vectors.message
    begin, end = layout.starts[sequence], layout.starts[sequence + 1]
    low, high = max(begin, stretch.first), min(end, stretch.last)
    near, far = (0, stop_row(layout, sequence)) if is_forward else (stop_row(layout, sequence), 0)

    carried = stretch.carried if low > begin else part(stretch.carried, 0, 0)
    shift, in_logs = _open(semiring, sweep.ends, near, carried, message)
    gauged, log_scale = rest(scratch, 3 * len(vectors.result) + len(vectors.terms)), 0.0
    count, next_gauge, wait = 0, 1, 1
    while True:
        position = low + count if is_forward else high - 1 - count
        slot = position - sweep.unary.first if len(out.values) > len(message) else 0
        log_scale += shift
        _record(semiring, message, in_logs, shift, log_scale, out, slot)
        if semiring == PLAIN_SUM and in_logs and len(gauged) and count >= next_gauge:
            n_steps, log_scale = _gauged_steps(
                sweep, position, high - low - 1 - count, vectors, gauged, out, log_scale
            )
            wait = 1 if n_steps >= _WORTH_A_GAUGE else min(2 * wait, _LONGEST_WAIT)
            count += n_steps
            position, next_gauge = position + (n_steps if is_forward else -n_steps), count + wait
            slot = position - sweep.unary.first if len(out.values) > len(message) else 0
        row = row_at(sweep.unary, position)
        if count == high - low - 1:
            if high == end:
                log_scale += _close(semiring, sweep, message, in_logs, row, far)
            break
        table = table_at(layout, sequence, position - begin + is_forward) if layout.order else -1
        if semiring == LOG_MAX:
            _step(LOG_MAX, sweep, row, table, vectors)
        else:
            tops = sweep.unary.rows.tops[row] + (sweep.tables.tops[table] if table >= 0 else 0.0)
            log_scale += tops
            recorded = part(out.values, slot * len(message), len(message))
            shift, in_logs = _safe_sum_step(sweep, row, table, vectors, in_logs, recorded, tops)
        count += 1
    return log_scale


@helper(inline=True)
def _gauged_steps(
    sweep: Sweep,
    position: int,
    most: int,
    vectors: _Vectors,
    table: Floats,
    out: Messages,
    log_scale: float,
) -> tuple[int, float]:
    """From one recorded log message to another. Return the number of steps, and the log scale."""
    message, n = vectors.message, len(vectors.message)
    gauge, keeps_all = part(vectors.terms, 0, n), len(out.values) > n
    layout, direction, (logs, _, tops, floors), ends, unary, edges, excess = sweep
    if most < _WORTH_A_GAUGE or not gauge_table(logs, layout.is_sparse, edges, message, table):
        return 0, log_scale
    tables = ScoreRows(logs, table, tops, floors)
    gauged = Sweep(layout, direction, tables, ends, unary, edges, part(excess, 0, 0))
    for state in range(n):
        gauge[state], message[state] = message[state], 1.0
    step, n_steps = 1 if sweep.direction == FORWARD else -1, 0
    first = position - sweep.unary.first if keeps_all else 0
    while n_steps < most:
        row = row_at(sweep.unary, position + step * n_steps)
        _step(PLAIN_SUM, gauged, row, 0, vectors)
        least = greatest = 1.0
        for state in range(n):
            # A state without weight has none to pass on, whatever its entry.
            message[state] = message[state] if gauge[state] > -math.inf else 1.0
            least, greatest = min(least, message[state]), max(greatest, message[state])
        if least < LEAST_ENTRY or greatest > GREATEST_ENTRY:
            break
        n_steps, log_scale = n_steps + 1, log_scale + sweep.unary.rows.tops[row]
        _record(PLAIN_SUM, message, True, 0.0, log_scale, out, first + step * n_steps * keeps_all)
    last, n_recorded = first + step * n_steps * keeps_all, n_steps if keeps_all else min(n_steps, 1)
    to_logs(part(out.values, (last - (n_recorded - 1) * (step > 0)) * n, n_recorded * n), gauge)
    for state in range(n):
        message[state] = out.values[last * n + state]
    return n_steps, log_scale


@helper(inline=True)
def _vectors_in(scratch: Floats, layout: Layout, n_edges: int) -> _Vectors:
    n_labels, n_middles = layout.n_labels, layout.n_middles
    n_states = n_labels * n_middles
    room = n_states + WIDTH
    weighted, result = part(scratch, room, room), part(scratch, 2 * room, room)
    return _Vectors(
        part(scratch, 0, n_states), weighted, result, part(scratch, 3 * room, room + n_edges)
    )


@helper(inline=True)
def _record(
    semiring: int,
    message: Floats,
    in_logs: bool,
    shift: float,
    log_scale: float,
    out: Messages,
    slot: int,
) -> None:
    values = part(out.values, slot * len(message), len(message))
    for state in range(len(message)):
        values[state] = message[state]
    if semiring == PLAIN_SUM:
        out.in_logs[slot], out.shifts[slot] = in_logs, shift
        if len(out.scales):
            out.scales[slot] = log_scale


@helper(inline=True)
def _safe_sum_step(
    sweep: Sweep,
    row: int,
    table: int,
    vectors: _Vectors,
    in_logs: bool,
    before: Floats,
    tops: float,
) -> tuple[float, bool]:
    """On plain numbers if that loses nothing. Return the shift, and whether it ends in logs."""
    message = vectors.message
    if not in_logs:
        _step(PLAIN_SUM, sweep, row, table, vectors)
        least = greatest = message[0]
        for state in range(1, len(message)):
            least = min(least, message[state])
            greatest = max(greatest, message[state])
        if least >= SAFE_PRODUCT or _was_safe(sweep, before, row, table):
            has_drifted = greatest > GREATEST_TOP or 0.0 < greatest < LEAST_TOP
            return _rescale(message, greatest) if has_drifted else 0.0, False
        for state in range(len(message)):
            message[state] = log_of(before[state])
    shift, in_logs = _step_on_logs(sweep, row, table, vectors)
    return shift - tops, in_logs


@helper(inline=True)
def _step(semiring: int, sweep: Sweep, row: int, table: int, vectors: _Vectors) -> None:
    """Replace the message by the next. Without a table (order 0), only its total passes on."""
    layout, (message, weighted, result, terms) = sweep.layout, vectors
    n_labels, n_middles = layout.n_labels, layout.n_middles
    size, is_forward = n_labels * n_labels, sweep.direction == FORWARD
    unary = sweep.unary.rows.plain if semiring == PLAIN_SUM else sweep.unary.rows.logs
    tables = sweep.tables.plain if semiring == PLAIN_SUM else sweep.tables.logs
    scores = part(unary, row * n_labels, n_labels)
    if n_middles == 1:
        for label in range(n_labels):
            weighted[label] = multiply(semiring, message[label], scores[label])
        if layout.is_sparse:
            times_edges(semiring, sweep.edges, Step(weighted, tables, result, terms))
        elif semiring == PLAIN_SUM and n_labels >= LEAST_WITH_BACKGROUND and len(sweep.excess):
            times_background(sweep.edges, Step(weighted, sweep.excess, result, terms))
        elif table >= 0:
            block = part(tables, table * size, size + WIDTH)
            _times_table(semiring, n_labels, weighted, block, result, terms)
        else:
            total = _total(semiring, part(weighted, 0, n_labels))
            for label in range(n_labels):
                result[label] = total
        for label in range(n_labels):
            message[label] = result[label]
        return
    # The label that a step drops is a state's oldest going forward, and its newest going back.
    for older in range(n_middles):
        for newest in range(n_labels):
            state = older * n_labels + newest
            place = state % n_middles * n_labels + state // n_middles if is_forward else state
            weighted[place] = multiply(semiring, message[state], scores[newest])
    for middle in range(n_middles):
        block = part(tables, (table * n_middles + middle) * size, size + WIDTH)
        _times_table(semiring, n_labels, rest(weighted, middle * n_labels), block, result, terms)
        for label in range(n_labels):
            state = middle * n_labels + label if is_forward else label * n_middles + middle
            message[state] = result[label]


@helper(inline=True)
def _times_table(
    semiring: int, n: int, vector: Floats, table: Floats, out: Floats, terms: Floats
) -> None:
    """out(j) = add over i of vector(i) * table(i, j).

    Lanes past n hold rubbish that is never read.
    """
    if semiring == LOG_SUM:
        for j in range(n):
            for i in range(n):
                terms[i] = vector[i] + table[np.uint64(i * n + j)]
            out[j] = log_sum(part(terms, 0, n))
        return
    if n <= 4:
        for j in range(n):
            total = multiply(semiring, vector[0], table[j])
            for i in range(1, n):
                total = add(
                    semiring, total, multiply(semiring, vector[i], table[np.uint64(i * n + j)])
                )
            out[j] = total
        return
    nothing, j = splat(zero(semiring)), 0
    if n <= _MOST_IN_REGISTERS:
        while j + 2 * WIDTH < n:
            a = b = c = nothing
            for i in range(n):
                weight = splat(vector[i])
                a = accumulate(semiring, a, weight, load(table, i * n + j))
                b = accumulate(semiring, b, weight, load(table, i * n + j + WIDTH))
                c = accumulate(semiring, c, weight, load(table, i * n + j + 2 * WIDTH))
            store(out, j, a)
            store(out, j + WIDTH, b)
            store(out, j + 2 * WIDTH, c)
            j += 3 * WIDTH
        while j < n:
            a = nothing
            for i in range(n):
                a = accumulate(semiring, a, splat(vector[i]), load(table, i * n + j))
            store(out, j, a)
            j += WIDTH
        return
    # A table too large for the nearest cache is read in order instead, four rows at a time.
    for j in range(0, n, WIDTH):
        store(out, j, nothing)
    for i in range(n % 4):
        for j in range(0, n, WIDTH):
            a = accumulate(semiring, load(out, j), splat(vector[i]), load(table, i * n + j))
            store(out, j, a)
    for i in range(n % 4, n, 4):
        w, x, y, z = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        for j in range(0, n, WIDTH):
            a = accumulate(semiring, load(out, j), splat(w), load(table, i * n + j))
            a = accumulate(semiring, a, splat(x), load(table, (i + 1) * n + j))
            a = accumulate(semiring, a, splat(y), load(table, (i + 2) * n + j))
            store(out, j, accumulate(semiring, a, splat(z), load(table, (i + 3) * n + j)))


@helper()
def _step_on_logs(sweep: Sweep, row: int, table: int, vectors: _Vectors) -> tuple[float, bool]:
    _step(LOG_SUM, sweep, row, table, vectors)
    shift, floor = settle_logs(vectors.message)
    return shift, floor == 0.0


@helper(inline=True)
def _was_safe(sweep: Sweep, message: Floats, row: int, table: int) -> bool:
    """Whether no product of the step could have underflowed."""
    floor = math.log(extremes(message, 0.0)[0]) + sweep.unary.rows.floors[row]
    return bool(floor + (sweep.tables.floors[table] if table >= 0 else 0.0) >= LOG_SAFE_PRODUCT)


@helper(inline=True)
def _rescale(message: Floats, greatest: float) -> float:
    factor = 1.0 / greatest
    for state in range(len(message)):
        message[state] *= factor
    return -math.log(factor)


@helper()
def _open(
    semiring: int, ends: ScoreRows, row: int, carried: Floats, message: Floats
) -> tuple[float, bool]:
    """Set the first message, and return its shift and whether it is in logs."""
    start = row * len(message)
    is_plain = semiring == PLAIN_SUM and len(carried) == 0 and ends.floors[row] >= LOG_PLAIN_SPREAD
    source = (
        carried if len(carried) else rest(ends.plain, start) if is_plain else rest(ends.logs, start)
    )
    for state in range(len(message)):
        message[state] = source[state]
    if is_plain:
        return ends.tops[row], False
    if semiring == LOG_MAX:
        return 0.0, True
    shift, floor = settle_logs(message)
    return shift, floor == 0.0


@helper()
def _close(
    semiring: int, sweep: Sweep, message: Floats, in_logs: bool, row: int, end: int
) -> float:
    """The log total of the last message, times its unary scores and the far end's."""
    unary, ends, n_labels = sweep.unary.rows, sweep.ends, sweep.layout.n_labels
    scores, far = row * n_labels, end * len(message)
    if not in_logs:
        total = 0.0
        for older in range(0, len(message), n_labels):
            for label in range(n_labels):
                total += (
                    message[older + label]
                    * unary.plain[scores + label]
                    * ends.plain[far + older + label]
                )
        if total >= SAFE_PRODUCT:
            return float(math.log(total) + unary.tops[row] + ends.tops[end])
    total = -math.inf
    for older in range(0, len(message), n_labels):
        for label in range(n_labels):
            weight = message[older + label] if in_logs else log_of(message[older + label])
            weight += unary.logs[scores + label] + ends.logs[far + older + label]
            total = add(LOG_MAX if semiring == LOG_MAX else LOG_SUM, total, weight)
    return total


@helper(inline=True)
def _total(semiring: int, values: Floats) -> float:
    total = zero(semiring)
    for position in range(len(values)):
        total = add(semiring, total, values[position])
    return total
