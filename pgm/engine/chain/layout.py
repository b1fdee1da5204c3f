"""A chain's scores, in the form that its kernels read.

In a chain of Markov order n a *state* is the last n labels (one, for order 0), as a number in base
K whose last digit is the newest label. Labels before the start count as 0. A step drops the oldest
label, keeps the middle ones and adds a new one, so its table has K^(n+1) entries.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import WIDTH, load, part, store
from pgm.runtime.ragged import Bools, Floats, Ints, first_above
from pgm.runtime.spare import empty_floats
from pgm.runtime.threads import map_in_threads
from pgm.runtime.vectors import exponential, extremes, lower_by

FORWARD, BACKWARD = range(2)
# With this few labels a step is all loop overhead, so each number has kernels of its own.
UNROLLED = range(2, 9)
_ENTRIES_PER_PIECE = 2**17


class Layout(NamedTuple):
    """Where the sequences lie, and which table each step uses."""

    n_labels: int
    n_middles: int  # K^(n-1)
    order: int
    starts: Ints  # of each sequence, and then the total length
    own_tables: Ints  # each sequence's first table, if every step has its own; else empty
    is_sparse: bool = False  # whether the one table has an entry an edge


class ScoreRows(NamedTuple):
    """Log scores in rows of one length, end to end, and as plain numbers of at most one."""

    logs: Floats
    plain: Floats  # exp(logs - top)
    tops: Floats  # each row's greatest log
    floors: Floats  # each row's least finite log, minus its top


class Unary(NamedTuple):
    """The label scores of the positions from `first` on."""

    rows: ScoreRows
    row_numbers: Ints  # each position's row; empty if each has its own
    first: int


class Messages(NamedTuple):
    """For each position and state, the total weight of all that lies on one side of it.

    The position's own unary score is left out, as it is from a message of the general engine.
    """

    values: Floats
    in_logs: Bools
    shifts: Floats  # the log of what a step's result was divided by, beyond its rows' tops
    scales: Floats  # the log of all that a message has been divided by; empty if not wanted


@helper(inline=True)
def unrolled(layout: Layout, n_labels: int) -> Layout:
    """With a first-order chain's number of labels built into a kernel; or as it is, for zero."""
    if not n_labels:
        return layout
    return Layout(n_labels, 1, 1, layout.starts, layout.own_tables, False)


def for_each_unrolling(general_seconds: float, unrolled_seconds: float) -> dict[int, float]:
    """The variants of a kernel, and what each takes to compile."""
    return {0: general_seconds} | dict.fromkeys(UNROLLED, unrolled_seconds)


@helper(inline=True)
def table_at(layout: Layout, sequence: int, position: int) -> int:
    """The table of the step into a position.

    Of shared tables, those for the n-1 steps without a full history lead.
    """
    return (
        int(
            layout.own_tables[sequence] + position
            if len(layout.own_tables)
            else min(position, layout.order)
        )
        - 1
    )


@helper()
def sequence_at(layout: Layout, position: int) -> int:
    """The last sequence that starts at or before a position."""
    return (
        first_above(layout.starts, position) - 1
        if position < layout.starts[-1]
        else len(layout.starts) - 1
    )


@helper(inline=True)
def stop_row(layout: Layout, sequence: int) -> int:
    """Row 0 of a chain's ends is the start.

    Row j is the stop of a sequence with j labels of history.
    """
    return int(min(layout.starts[sequence + 1] - layout.starts[sequence], max(layout.order, 1)))


@helper(inline=True)
def row_at(unary: Unary, position: int) -> int:
    return int(
        unary.row_numbers[position - unary.first]
        if len(unary.row_numbers)
        else position - unary.first
    )


def padded(table: Floats) -> Floats:
    """A flat copy with room for a vector load that starts at its last entry."""
    flat = np.empty(table.size + WIDTH)
    flat[table.size :] = 0.0
    flat[: table.size].reshape(table.shape)[...] = table
    return flat


def logs_in(messages: Messages, n_states: int, rows: slice = slice(None)) -> Floats:
    """Some messages as logs, in place."""
    values, in_logs = messages.values.reshape(-1, n_states)[rows], messages.in_logs[rows]
    if len(in_logs):
        with np.errstate(divide="ignore"):
            np.log(values, out=values, where=~in_logs[:, None] if in_logs.any() else True)
        in_logs[:] = True
    return values


def only_logs(logs: Floats) -> ScoreRows:
    """Rows for maximising, which never needs plain numbers."""
    return ScoreRows(logs, logs[:0], logs[:0], logs[:0])


def with_plain(logs: Floats, length: int, n_rows: int, n_jobs: int | None = 1) -> ScoreRows:
    rows = ScoreRows(logs, *map(empty_floats, (len(logs), n_rows, n_rows)))
    rows.plain[n_rows * length :] = 0.0
    shift = shift_rows.compiled_if_slower_than(1e-5 + 1e-8 * len(logs) + 1e-7 * n_rows)
    exponentiate = _exponentiate.compiled_if_slower_than(4e-5 + 2e-8 * len(logs))
    rows_per_piece = max(1, _ENTRIES_PER_PIECE // length)

    def convert(first: int) -> None:
        last = min(first + rows_per_piece, n_rows)
        shift(rows, length, first, last)
        exponentiate(rows.plain[first * length : last * length])

    map_in_threads(convert, range(0, n_rows, rows_per_piece), n_jobs)
    return rows


def _shift_all_rows(rows: ScoreRows, length: int, first: int, last: int) -> None:
    logs = rows.logs[first * length : last * length].reshape(-1, length)
    tops = np.nan_to_num(logs.max(axis=1), neginf=0.0)
    floors = np.minimum(logs.min(axis=1, initial=np.inf, where=logs > -np.inf), tops)
    rows.tops[first:last], rows.floors[first:last] = tops, floors - tops
    rows.plain[first * length : last * length] = (logs - tops[:, None]).ravel()


@kernel(0.2, uncompiled=_shift_all_rows)
def shift_rows(rows: ScoreRows, length: int, first: int, last: int) -> None:
    for row in range(first, last):
        logs = part(rows.logs, row * length, length)
        floor, top = extremes(logs, -math.inf)
        if top == -math.inf:
            top = floor = 0.0
        rows.tops[row], rows.floors[row] = top, floor - top
        lower_by(logs, top, part(rows.plain, row * length, length))


@kernel(0.3, allocates=True, uncompiled=lambda logs: np.copyto(logs, exponential(logs)))
def _exponentiate(logs: Floats) -> None:
    """In place. Without AVX-512, NumPy's own takes five times as long."""
    n_whole, tail = len(logs) - len(logs) % WIDTH, np.zeros(WIDTH)
    for position in range(0, n_whole, WIDTH):
        store(logs, position, exponential(load(logs, position)))
    for position in range(n_whole, len(logs)):
        tail[position - n_whole] = logs[position]
    store(tail, 0, exponential(load(tail, 0)))
    for position in range(n_whole, len(logs)):
        logs[position] = tail[position - n_whole]
