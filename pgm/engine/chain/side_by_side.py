"""The chain's kernels in NumPy, for a process that has not compiled them.

Sequences take their steps side by side. Each number comes from the same operations in the same
order as in the kernels, so no bit differs. These functions know only the usual case: each says
whether it did the job, and leaves to the kernel any that needs logs.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pgm.engine.chain.layout import FORWARD, Layout, Messages, ScoreRows, Unary, sequence_at
from pgm.engine.chain.posteriors import BY_SEQUENCE, EACH_WINDOW, NO_WINDOWS, OWN_TABLES, Meeting
from pgm.engine.chain.recursion import Stretch, Sweep
from pgm.engine.choosing import drawn_side_by_side
from pgm.engine.numerics import (
    GREATEST_TOP,
    LEAST_TOP,
    LOG_PLAIN_SPREAD,
    LOG_SAFE_PRODUCT,
    SAFE_PRODUCT,
    SAFE_TOTAL,
)
from pgm.engine.running.scaling import settle_logs
from pgm.engine.semirings import LOG_SUM, PLAIN_SUM, UFUNCS
from pgm.runtime.ragged import Floats, Ints, offsets_in, starts_of
from pgm.runtime.vectors import exactly, reduce_in_order

_TERMS_AT_ONCE = 2**18


class _Abreast(NamedTuple):
    """Some sequences' positions in the order of their turns, the longest sequence first."""

    sequences: Ints  # of each position
    positions: Ints
    turns: list[tuple[int, int]]  # the span of each
    lasts: Ints  # where each sequence's last turn lies

    @classmethod
    def of(cls, sequences: Ints, lows: Ints, highs: Ints, is_forward: bool) -> "_Abreast":
        lengths = highs - lows
        starts = starts_of(np.bincount(lengths - 1)[::-1].cumsum()[::-1])
        ranks = offsets_in(starts)
        turns = np.arange(len(starts) - 1).repeat(np.diff(starts))
        positions = lows[ranks] + turns if is_forward else highs[ranks] - 1 - turns
        lasts = starts[lengths - 1] + np.arange(len(lengths))
        return cls(sequences[ranks], positions, list(pairwise(starts.tolist())), lasts)


def _in_groups(layout: Layout, first: int, last: int, is_forward: bool) -> Iterator[_Abreast]:
    """The sequences that have any of these positions, as many at once as stay in the cache."""
    begin = sequence_at(layout, first)
    bounds = layout.starts[begin : layout.starts.searchsorted(last) + 1].clip(first, last)
    lengths = np.diff(bounds)
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    n_at_once = max(1, _TERMS_AT_ONCE // (layout.n_middles * layout.n_labels**2))
    for start in range(0, len(order), n_at_once):
        own = order[start : start + n_at_once]
        yield _Abreast.of(begin + own, bounds[own], bounds[own + 1], is_forward)


def _rows_at(unary: Unary, positions: Ints) -> Ints:
    offsets = positions - unary.first
    return unary.row_numbers[offsets] if len(unary.row_numbers) else offsets


def _tables_at(layout: Layout, sequences: Ints, offsets: Ints) -> Ints:
    if len(layout.own_tables):
        return layout.own_tables[sequences] + offsets - 1
    return np.minimum(offsets, layout.order) - 1


def _stop_rows(layout: Layout, sequences: Ints) -> Ints:
    lengths = layout.starts[sequences + 1] - layout.starts[sequences]
    rows: Ints = np.minimum(lengths, max(layout.order, 1))
    return rows


def _shaped(flat: Floats, *shape: int) -> Floats:
    """Rows of this shape, without any padding after them."""
    size = math.prod(shape)
    return flat[: len(flat) // size * size].reshape(-1, *shape)


def sweep_side_by_side(
    semiring: int, sweep: Sweep, stretch: Stretch, out: Messages, totals: Floats
) -> bool:
    gains = []
    for group in _in_groups(sweep.layout, stretch.first, stretch.last, sweep.direction == FORWARD):
        passing = _Passing(semiring, sweep, group)
        if not (passing.open(stretch) and passing.step_to_the_end() and passing.close(stretch)):
            return False
        passing.record(out)
        gains.append((group.sequences[group.lasts], passing.log_totals))
    for sequences, log_totals in gains:
        totals[sequences] += log_totals
    return True


class _Passing:
    """The messages of one group, with a row for each of its positions."""

    def __init__(self, semiring: int, sweep: Sweep, group: _Abreast) -> None:
        self._sweep, self._group, self._sums = sweep, group, semiring == PLAIN_SUM
        self._add, self._multiply = UFUNCS[semiring]
        layout, n = sweep.layout, len(group.positions)
        k, n_middles = layout.n_labels, layout.n_middles
        self._is_forward, self._own = sweep.direction == FORWARD, group.sequences[group.lasts]
        self._rows = _rows_at(sweep.unary, group.positions)
        self._unary = _shaped(self._values(sweep.unary.rows), 1, k)[self._rows]
        self._ends = _shaped(self._values(sweep.ends), n_middles, k)
        self._tables = _shaped(self._values(sweep.tables), n_middles, k, k)
        offsets = group.positions - layout.starts[group.sequences] + self._is_forward
        self._table_numbers = _tables_at(layout, group.sequences, offsets)
        self._table_numbers[group.lasts] = 0  # which take no step
        self._messages = np.empty((n, n_middles, k))
        self._shifts, self._log_scales = np.zeros(n), np.zeros(n)

    def _values(self, rows: ScoreRows) -> Floats:
        return rows.plain if self._sums else rows.logs

    def _end_rows(self, at_start: bool) -> Ints:
        return np.zeros_like(self._own) if at_start else _stop_rows(self._sweep.layout, self._own)

    def open(self, stretch: Stretch) -> bool:
        ends, rows = self._sweep.ends, self._end_rows(at_start=self._is_forward)
        self._messages[: len(rows)] = self._ends[rows]
        if not self._sums:
            return True
        self._shifts[: len(rows)] = ends.tops[rows]
        for rank in (self._sweep.layout.starts[self._own] < stretch.first).nonzero()[0]:
            carried = self._messages[rank].reshape(-1)
            carried[:] = stretch.carried
            self._shifts[rank], floor = settle_logs(carried)
            if floor == 0.0:
                return False
        self._log_scales[:] = self._shifts
        return bool(ends.floors[rows].min() >= LOG_PLAIN_SPREAD)

    def step_to_the_end(self) -> bool:
        tops = self._by_step(lambda rows: rows.tops, 0.0) if self._sums else None
        for (start, _), (first, last) in pairwise(self._group.turns):
            before, after = slice(start, start + last - first), slice(first, last)
            self._messages[after] = result = self._step(before)
            if tops is None:
                continue
            if result.min() < SAFE_PRODUCT and not self._was_safe(before, result):
                return False
            self._rescale(after, result)
            self._log_scales[after] = self._log_scales[before] + tops[before] + self._shifts[after]
        return True

    def _by_step(self, of: Callable[[ScoreRows], Floats], start: Any, steps: Any = ...) -> Floats:
        """A number for each step: one of its unary scores' plus one of its table's."""
        sweep = self._sweep
        totals: Floats = start + of(sweep.unary.rows)[self._rows[steps]]
        has_tables = len(of(sweep.tables)) > 0
        return totals + of(sweep.tables)[self._table_numbers[steps]] if has_tables else totals

    def _step(self, before: slice) -> Floats:
        layout = self._sweep.layout
        weighted = self._multiply(self._messages[before], self._unary[before])
        if len(self._sweep.excess):
            return self._times_background(weighted[:, 0])[:, None]
        if not layout.order:
            return reduce_in_order(self._add, weighted.T).reshape(-1, 1, 1)
        if layout.order == 1 and not len(layout.own_tables):
            tables = self._tables[:1]
        else:
            tables = self._tables[self._table_numbers[before]]
        if self._is_forward:  # where the label that is dropped is a state's oldest
            weighted = weighted.reshape(len(weighted), layout.n_labels, -1).transpose(0, 2, 1)
        by_dropped = weighted.transpose(2, 0, 1)[..., None], tables.transpose(2, 0, 1, 3)
        result = reduce_in_order(self._add, self._multiply(*by_dropped, order="C"))
        return result if self._is_forward else result.transpose(0, 2, 1).reshape(result.shape)

    def _times_background(self, weighted: Floats) -> Floats:
        edges, excess = self._sweep.edges, self._sweep.excess
        totals = np.zeros(weighted.shape)
        np.add.at(totals.T, edges.owners(), (weighted[:, edges.items] * excess[:-1]).T)
        totals += excess[-1] * reduce_in_order(np.add, weighted.T)[:, None]
        return totals

    def _was_safe(self, before: slice, result: Floats) -> bool:
        messages = self._messages[before]
        least = messages.min(axis=(1, 2), initial=math.inf, where=messages > 0.0)
        floors = self._by_step(lambda rows: rows.floors, exactly(math.log, least), before)
        is_large = result.min(axis=(1, 2)) >= SAFE_PRODUCT
        return bool((is_large | (floors >= LOG_SAFE_PRODUCT)).all())

    def _rescale(self, after: slice, result: Floats) -> None:
        greatest = result.max(axis=(1, 2))
        if greatest.min() < LEAST_TOP or greatest.max() > GREATEST_TOP:
            has_drifted = (greatest > GREATEST_TOP) | ((greatest > 0.0) & (greatest < LEAST_TOP))
            factors = 1.0 / greatest[has_drifted]
            self._messages[after][has_drifted] *= factors[:, None, None]
            self._shifts[after][has_drifted] = -exactly(math.log, factors)

    def close(self, stretch: Stretch) -> bool:
        sweep, lasts = self._sweep, self._group.lasts
        ends_here = sweep.layout.starts[self._own + 1] <= stretch.last
        rows, closing = self._end_rows(at_start=not self._is_forward)[ends_here], lasts[ends_here]
        messages, unary, ends = self._messages[closing], self._unary[closing], self._ends[rows]
        self.log_totals = self._log_scales[lasts]
        if not self._sums:
            self.log_totals[ends_here] += (messages + (unary + ends)).max(axis=(1, 2))
        elif len(closing):
            totals = reduce_in_order(np.add, (messages * unary * ends).reshape(len(closing), -1).T)
            if totals.min() < SAFE_PRODUCT:
                return False
            logs = exactly(math.log, totals) + sweep.unary.rows.tops[self._rows[closing]]
            self.log_totals[ends_here] += logs + sweep.ends.tops[rows]
        return True

    def record(self, out: Messages) -> None:
        positions, n_states = self._group.positions, self._messages[0].size
        kept: Any = slice(None)
        slots = positions - self._sweep.unary.first
        if len(out.values) == n_states:  # only the last message is wanted
            kept, slots = [positions.argmax()], np.zeros(1, np.int64)
        out.values.reshape(-1, n_states)[slots] = self._messages[kept].reshape(-1, n_states)
        if self._sums:
            out.in_logs[slots], out.shifts[slots] = False, self._shifts[kept]
            if len(out.scales):
                out.scales[slots] = self._log_scales[kept]


def meet_side_by_side(
    meeting: Meeting, first: int, last: int, marginals: Floats, windows: Floats
) -> bool:
    sweep, ahead, behind, weights, mode = meeting
    layout, positions = sweep.layout, np.arange(first, last)
    k, n_middles = layout.n_labels, layout.n_middles
    if first == last or ahead.in_logs[max(first - 1, 0) : last].any():
        return first == last
    sequences = layout.starts.searchsorted(positions, "right") - 1
    shares = weights[sequences] if len(weights) else np.ones(len(positions))
    forward, unary = _shaped(ahead.values, n_middles, k), _shaped(sweep.unary.rows.plain, 1, k)
    after = (
        unary[_rows_at(sweep.unary, positions)] * _shaped(behind.values, n_middles, k)[positions]
    )
    by_label = reduce_in_order(np.add, (forward[first:last] * after).transpose(1, 0, 2))
    totals = reduce_in_order(np.add, by_label.T)
    window_totals = totals * exactly(math.exp, ahead.shifts[first:last])
    offsets = positions - layout.starts[sequences]
    (steps,) = ((offsets > 0) & (shares != 0.0) & (mode != NO_WINDOWS)).nonzero()
    least_total = min(totals.min(), window_totals[steps].min(initial=1.0))
    if behind.in_logs[first:last].any() or least_total < SAFE_TOTAL:
        return False
    marginals[: by_label.size] = (by_label * (shares / totals)[:, None]).ravel()
    if len(steps):
        earlier, factors = positions[steps] - 1, shares[steps] / window_totals[steps]
        before = forward[earlier] * factors[:, None, None] * unary[_rows_at(sweep.unary, earlier)]
        tables = _tables_at(layout, sequences[steps], offsets[steps])
        slots = {EACH_WINDOW: steps, BY_SEQUENCE: sequences[steps] - sequences[0]}.get(mode, tables)
        _add_windows(meeting, before, after[steps], tables, slots, windows)
    return True


def _add_windows(
    meeting: Meeting, before: Floats, after: Floats, tables: Ints, slots: Ints, out: Floats
) -> None:
    k, n_middles = meeting.sweep.layout.n_labels, meeting.sweep.layout.n_middles
    scores = _shaped(meeting.sweep.tables.plain, n_middles, k, k)
    windows, n_at_once = _shaped(out, n_middles, k, k), max(1, _TERMS_AT_ONCE // scores[0].size)
    before = before.reshape(-1, k, n_middles).transpose(0, 2, 1)

    def products(steps: Ints) -> Iterator[tuple[Ints, Floats]]:
        for start in range(0, len(steps), n_at_once):
            own = steps[start : start + n_at_once]
            yield own, before[own, :, :, None] * after[own, :, None, :]

    if meeting.mode in (EACH_WINDOW, OWN_TABLES):
        for own, terms in products(np.arange(len(slots))):
            windows[slots[own]] = terms * scores[tables[own]]
        return
    order = slots.argsort(kind="stable")
    for steps in np.split(order, np.diff(slots[order]).nonzero()[0] + 1):
        total: Any = 0.0
        for _, terms in products(steps):
            terms[0] += total
            total = reduce_in_order(np.add, terms)
        windows[slots[steps[0]]] = total * scores[tables[steps[0]]]


def trace_side_by_side(
    sweep: Sweep, ahead: Floats, first: int, last: int, choices: Ints, regrets: Floats, path: Ints
) -> bool:
    if not len(choices):
        _trace(sweep, ahead, first, last, lambda scores, _: scores.argmax(axis=-1), path[None])
    return not len(choices)


def draw_side_by_side(
    sweep: Sweep, ahead: Floats, first: int, last: int, uniforms: Floats, paths: Ints
) -> bool:
    def drawn(scores: Floats, positions: Ints) -> Ints:
        levels = uniforms[:, positions]
        rows = np.broadcast_to(scores, (*levels.shape, scores.shape[-1])).reshape(levels.size, -1)
        return drawn_side_by_side(rows, LOG_SUM, levels.ravel()).reshape(levels.shape)

    _trace(sweep, ahead, first, last, drawn, paths)
    return True


def _trace(
    sweep: Sweep,
    ahead: Floats,
    first: int,
    last: int,
    chosen: Callable[[Floats, Ints], Ints],
    paths: Ints,
) -> None:
    """States are paths x sequences."""
    layout = sweep.layout
    k, n_middles = layout.n_labels, layout.n_middles
    forward, unary = _shaped(ahead, k * n_middles), _shaped(sweep.unary.rows.logs, k)
    stops, tables = _shaped(sweep.ends.logs, n_middles, k), _shaped(sweep.tables.logs, k)
    for group in _in_groups(layout, layout.starts[first], layout.starts[last], is_forward=False):
        sequences, positions = group.sequences, group.positions
        messages, own = forward[positions], unary[_rows_at(sweep.unary, positions)]
        # The step out of each position is the one into the next.
        numbers = _tables_at(layout, sequences, positions - layout.starts[sequences] + 1)
        n = len(group.lasts)
        scores = messages[:n].reshape(n, n_middles, k) + own[:n, None]
        scores += stops[_stop_rows(layout, sequences[:n])]
        states = chosen(scores.reshape(1, n, -1), positions[:n])
        paths[:, positions[:n]] = states % k
        for start, stop in group.turns[1:]:
            here, states = slice(start, stop), states[:, : stop - start]
            if n_middles == 1:
                options = (messages[here] + own[here])[None]
            else:  # the unary score is the same for all the options
                by_oldest = messages[here].reshape(-1, k, n_middles)
                options = by_oldest[np.arange(stop - start), :, states // k]
            if layout.order:
                options = options + tables[numbers[here] * (k * n_middles) + states]
            states = chosen(options, positions[here]) * n_middles + states // k
            paths[:, positions[here]] = states % k
