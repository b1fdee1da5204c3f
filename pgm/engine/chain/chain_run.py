"""A batch of chains, and the sweeps over it on all cores."""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, ParamSpec, Protocol

import numpy as np

from pgm.engine.chain.edges import Edges
from pgm.engine.chain.layout import (
    BACKWARD,
    FORWARD,
    UNROLLED,
    Layout,
    Messages,
    ScoreRows,
    Unary,
    logs_in,
    only_logs,
    padded,
    with_plain,
)
from pgm.engine.chain.paths import draw_paths, trace_paths
from pgm.engine.chain.posteriors import (
    BY_SEQUENCE,
    EACH_WINDOW,
    NO_WINDOWS,
    OWN_TABLES,
    SHARED_TABLES,
    Meeting,
    meet,
)
from pgm.engine.chain.recursion import Stretch, Sweep, max_sweep, sum_sweep
from pgm.engine.chain.side_by_side import (
    draw_side_by_side,
    meet_side_by_side,
    sweep_side_by_side,
    trace_side_by_side,
)
from pgm.engine.k_best import best_first
from pgm.engine.semirings import LOG_MAX, PLAIN_SUM
from pgm.runtime.jit import Kernel, foresee, pays
from pgm.runtime.ragged import Floats, Ints, Ragged, ints
from pgm.runtime.spare import empty_floats
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING

_NO_FLOATS, _NO_INTS = np.empty(0), np.empty(0, np.int64)
_NO_EDGES = Ragged(_NO_INTS, _NO_INTS)
_MOST_PIECES = 32
_LABELS_DRAWN_AT_ONCE = 2**16
_COST_OF_AN_EDGE = 16  # in entries of a full table
_MOST_WINDOW_TOTALS = 2**23

_DRAWING = {0: draw_paths}

P = ParamSpec("P")


class RowSource(Protocol):
    """An array of unary scores, or something that computes its rows when asked."""

    def __getitem__(self, rows: slice, /) -> Floats: ...


class _Piece(NamedTuple):
    first: int
    last: int
    windows: Floats


class ChainRun:
    """The scores of some sequences that lie end to end.

    `tables` is [table, oldest label, middle labels, newest label], and `ends` is [row, state]. With
    `edges` it is [1, edge], and so are the totals of its windows.
    Position t has the unary scores `unary[row_numbers[t]]`, or `unary[t]` without row_numbers.
    """

    def __init__(
        self,
        layout: Layout,
        tables: Floats,
        ends: Floats,
        unary: RowSource,
        row_numbers: Ints | None,
        n_jobs: int | None,
        edges: Edges | None = None,
    ) -> None:
        self.layout = layout
        self.tables = tables
        self.ends = ends
        self.unary = unary
        self.row_numbers = row_numbers
        self.n_positions, self.n_sequences = int(layout.starts[-1]), len(layout.starts) - 1
        self.n_states = layout.n_labels * layout.n_middles
        self._n_jobs = n_jobs
        self.edges = edges
        self._size = self.n_states * layout.n_labels if edges is None else len(edges)  # of a table
        per_step = self._size if edges is None else _COST_OF_AN_EDGE * len(edges)
        self._work = self.n_positions * ((per_step if layout.order else self.n_states) + 40)
        self._prepared: dict[Any, ScoreRows] = {}  # which its parts share
        self._prepared_ends: dict[bool, ScoreRows] = {}

    def part(self, sequences: slice) -> ChainRun:
        """Of chains that share their tables."""
        starts = self.layout.starts[sequences.start : sequences.stop + 1]
        return self if len(starts) == len(self.layout.starts) else self._over(starts, self.ends)

    def stretch(self, first: int, last: int, start: Floats, stop: Floats) -> ChainRun:
        """Some positions of a first-order chain, as one sequence with other ends."""
        return self._over(ints([first, last]), np.array([start, stop]))

    def _over(self, starts: Ints, ends: Floats) -> ChainRun:
        own, numbers = slice(starts[0], starts[-1]), self.row_numbers
        unary, numbers = (self.unary[own], None) if numbers is None else (self.unary, numbers[own])
        layout = self.layout._replace(starts=starts - starts[0])
        other = ChainRun(layout, self.tables, ends, unary, numbers, self._n_jobs, self.edges)
        other._prepared = self._prepared
        return other

    def _way(
        self,
        kernels: dict[int, Kernel[P, None]],
        side_by_side: Callable[P, bool],
        n_passes: float = 1.0,
    ) -> Callable[P, None]:
        """How to run a job that passes over all the positions this often."""
        kernel = self.variant(kernels)
        if kernel.compiled and TUNING.compiles is not False:
            return kernel.compiled
        seconds, n_terms = self._uncompiled_cost(kernels)
        if pays([kernel], n_passes * seconds) and kernel.compiled:
            return kernel.compiled

        @cache
        def one_number_at_a_time() -> Callable[P, None]:
            seconds = 1e-5 * self.n_positions + 6e-7 * n_terms
            return kernel.compiled_if_slower_than(n_passes * seconds)

        def run(*args: P.args, **kwargs: P.kwargs) -> None:
            with np.errstate(all="ignore"):
                may_go = TUNING.goes_side_by_side and self.edges is None
                if not (may_go and side_by_side(*args, **kwargs)):
                    one_number_at_a_time()(*args, **kwargs)

        return run

    def variant(self, kernels: dict[int, Kernel[P, None]]) -> Kernel[P, None]:
        layout = self.layout
        is_unrolled = layout.order == 1 and layout.n_labels in UNROLLED and TUNING.unrolls
        return kernels.get(layout.n_labels * (is_unrolled and self.edges is None)) or kernels[0]

    def _uncompiled_cost(self, kernels: object) -> tuple[float, int]:
        """The seconds of one pass with the sequences side by side, and its number of terms."""
        n_terms, n_turns = self.n_positions * self.n_states, 0
        if kernels is _DRAWING:
            n_terms *= 30  # for the exponentials
        elif kernels is not trace_paths:
            n_terms = self.n_positions * self._size
        if kernels is not meet:
            n_turns = int(np.diff(self.layout.starts).max(initial=0)) * len(self._groups)
        return 1e-4 + 1.4e-5 * n_turns + 2e-7 * self.n_positions + 2e-9 * n_terms, n_terms

    def foresee_marginals(self, n_times: float) -> None:
        """Make ready the kernels that would pay if such a batch were asked this often."""
        needs: list[tuple[dict[int, Kernel[..., None]], int]] = [(sum_sweep, 2), (meet, 1)]
        for kernels, n_passes in needs:
            if not (kernel := self.variant(kernels)).compiled:
                foresee([kernel], n_times * n_passes * self._uncompiled_cost(kernels)[0])

    def _way_to_sweep(self, maximise: bool, n_passes: float) -> Callable[..., None]:
        kernels, semiring = (max_sweep, LOG_MAX) if maximise else (sum_sweep, PLAIN_SUM)
        return self._way(kernels, partial(sweep_side_by_side, semiring), n_passes)

    def sweep(self, direction: int, maximise: bool, unary: Unary) -> Sweep:
        edges, numbers = (_NO_EDGES, None) if self.edges is None else self.edges.grouped(direction)
        if (steps := self._prepared.get((direction, maximise))) is None:
            axes = (0, 2, 1, 3) if direction == FORWARD else (0, 2, 3, 1)
            tables = self.tables.transpose(axes) if numbers is None else self.tables[0, numbers]
            steps = self._rows(padded(tables), max(self._size, 1), len(self.tables), maximise)
            self._prepared[direction, maximise] = steps
        if (ends := self._prepared_ends.get(maximise)) is None:
            ends = self._rows(self.ends.ravel(), self.n_states, len(self.ends), maximise)
            self._prepared_ends[maximise] = ends
        return Sweep(self.layout, direction, steps, ends, unary, edges)

    def sweep_to_trace(self, unary: Unary) -> Sweep:
        """Whose tables have the ways into each state side by side."""
        return self.sweep(BACKWARD if self.edges is None else FORWARD, True, unary)

    def _rows(self, logs: Floats, length: int, n_rows: int, maximise: bool) -> ScoreRows:
        return only_logs(logs) if maximise else with_plain(logs, length, n_rows, self._n_jobs)

    def _unary_rows(self, logs: Floats, maximise: bool) -> ScoreRows:
        return self._rows(
            np.require(logs, np.float64, ["C", "W"]).ravel(),
            self.layout.n_labels,
            len(logs),
            maximise,
        )

    def _unary(self, maximise: bool, first: int = 0, last: int | None = None) -> Unary:
        if self.row_numbers is None:
            return Unary(self._unary_rows(self.unary[first:last], maximise), _NO_INTS, first)
        if (rows := self._prepared.get(maximise)) is None:
            rows = self._prepared[maximise] = self._unary_rows(self.unary[:], maximise)
        return Unary(rows, np.require(self.row_numbers[first:last], np.int64, ["C", "W"]), first)

    def _messages(self, n_rows: int, maximise: bool, with_scales: bool = False) -> Messages:
        n_scaled = 0 if maximise else n_rows
        return Messages(
            empty_floats(n_rows * self.n_states),
            np.empty(n_scaled, np.bool_),
            empty_floats(n_scaled),
            np.empty(n_scaled * with_scales),
        )

    @cached_property
    def _cuts(self) -> list[int]:
        """Positions that cut the work into even pieces."""
        return self._cut_into(min(self._work // TUNING.work_per_piece + 1, _MOST_PIECES))

    def _cut_into(self, n_pieces: int) -> list[int]:
        return [self.n_positions * piece // n_pieces for piece in range(n_pieces + 1)]

    @cached_property
    def _groups(self) -> list[tuple[int, int]]:
        """The same pieces, moved to hold whole sequences."""
        inner = (
            self.layout.starts.searchsorted(self._cuts[1:-1]).tolist()
            if len(self._cuts) > 2
            else []
        )
        return list(pairwise(sorted({0, *inner, self.n_sequences})))

    def totals(self) -> Floats:
        """Each sequence's log Z, holding one message and one block of scores at a time."""
        totals, starts = np.zeros(self.n_sequences), self.layout.starts
        run = self._way_to_sweep(False, 1)

        def of_group(group: tuple[int, int]) -> None:
            first, end = starts[list(group)].tolist()
            stretch = Stretch(first, first, _NO_FLOATS)
            while stretch.last < end:
                stretch = self._one_block(run, stretch, end, totals)

        map_in_threads(of_group, self._groups, self._n_jobs)
        return totals

    def _one_block(self, run: Any, done: Stretch, end: int, totals: Floats) -> Stretch:
        """Sweep on from what is done. The result's `carried` is its own last message."""
        starts = self.layout.starts
        sequence = starts.searchsorted(done.last)
        # A sequence that goes on is taken up again at its last message.
        first = done.last if starts[sequence] == done.last else done.last - 1
        if first < done.last and first == starts[sequence - 1]:  # and so from its start
            totals[sequence - 1] = 0.0
        last = min(first + max(2, TUNING.chain_entries_at_once // self.layout.n_labels), end)
        unary = self._unary(False, first, last)
        latest = self._messages(1, False)
        run(self.sweep(FORWARD, False, unary), Stretch(first, last, done.carried), latest, totals)
        return Stretch(first, last, logs_in(latest, self.n_states)[0] if last < end else _NO_FLOATS)

    def pass_messages(
        self, directions: list[int], maximise: bool = False, with_scales: bool = False
    ) -> tuple[list[Sweep], list[Messages], Floats]:
        """Every message in each direction, and each sequence's total.

        Two directions run side by side.
        """
        unary, starts = self._unary(maximise), self.layout.starts
        sweeps = [self.sweep(direction, maximise, unary) for direction in directions]
        messages = [self._messages(self.n_positions, maximise, with_scales) for _ in directions]
        totals = np.zeros((len(directions), self.n_sequences))
        run = self._way_to_sweep(maximise, len(directions))

        def one(piece: tuple[int, tuple[int, int]]) -> None:
            side, (first, last) = piece
            stretch = Stretch(int(starts[first]), int(starts[last]), _NO_FLOATS)
            run(sweeps[side], stretch, messages[side], totals[side])

        pieces = [(side, group) for group in self._groups for side in range(len(directions))]
        map_in_threads(one, pieces, self._n_jobs if len(self._cuts) > 2 else 1)
        return sweeps, messages, totals[0]

    def log_messages(self, direction: int, maximise: bool = False) -> tuple[Floats, Floats, Floats]:
        """The log messages up to a constant for each position, those constants, and the totals."""
        _, (messages,), totals = self.pass_messages([direction], maximise, with_scales=True)
        scales = np.zeros(self.n_positions) if maximise else messages.scales
        return logs_in(messages, self.n_states), scales, totals

    def resume(self, position: int, carried: Floats, unary: Floats) -> Floats:
        """From a log forward message, the one at the last of these other unary scores."""
        sweep = self.sweep(
            FORWARD, False, Unary(self._unary_rows(unary, False), _NO_INTS, position)
        )
        messages = self._messages(1, False, with_scales=True)
        run = self._way_to_sweep(False, len(unary) / self.n_positions)
        stretch = Stretch(position, position + len(unary), carried)
        run(sweep, stretch, messages, np.zeros(self.n_sequences))
        last: Floats = logs_in(messages, self.n_states)[0] + messages.scales[0]
        return last

    def marginals(
        self, with_windows: bool = False, weights: Floats = _NO_FLOATS, by_sequence: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """The label marginals, the total of each table's windows if wanted, and each log Z.

        The first two are the gradient of the sum of the log Zs, each times its sequence's weight.
        With `by_sequence`, a first-order chain's shared table has a total for each sequence.
        """
        meeting, totals = self.meeting(weights)
        return *self.marginals_at(meeting, with_windows, by_sequence), totals

    def marginals_at(
        self, meeting: Meeting, with_windows: bool, by_sequence: bool = False
    ) -> tuple[Floats, Floats]:
        if not (with_windows and self.tables.size):
            mode = NO_WINDOWS
        elif len(self.layout.own_tables):
            mode = OWN_TABLES
        else:
            mode = BY_SEQUENCE if by_sequence else SHARED_TABLES
        marginals = empty_floats(self.n_positions * self.layout.n_labels).reshape(
            -1, self.layout.n_labels
        )
        meeting = meeting._replace(mode=mode)
        windows, pieces = self._window_pieces(mode)
        run = self._way(meet, meet_side_by_side)

        def fill(piece: _Piece) -> None:
            run(meeting, piece.first, piece.last, marginals[piece.first :].ravel(), piece.windows)

        map_in_threads(fill, pieces, self._n_jobs)
        windows = windows.sum(axis=0) if mode == SHARED_TABLES else windows
        return marginals, self._unflattened(windows)

    def _window_pieces(self, mode: int) -> tuple[Floats, list[_Piece]]:
        """Room for the windows, and pieces of work that write to different parts of it."""
        size, starts, cuts = self.tables.size, self.layout.starts, self._cuts
        if mode == BY_SEQUENCE:
            windows, pieces = np.zeros((self.n_sequences, size)), []
            for first, last in self._groups:
                first_filled = starts.searchsorted(starts[first], "right") - 1
                pieces.append(
                    _Piece(starts[first], starts[last], windows[first_filled:last].ravel())
                )
            return windows, pieces
        if mode == SHARED_TABLES:  # each piece has totals of its own, so large tables get few
            n_that_fit = max(2, _MOST_WINDOW_TOTALS // size)
            cuts = self._cut_into(max(1, min(len(cuts) - 1, self.n_positions // 64, n_that_fit)))
            windows = np.zeros((len(cuts) - 1, size))
            return windows, list(map(_Piece, cuts, cuts[1:], windows))
        each_own = np.zeros(size if mode == OWN_TABLES else 0)
        return each_own, [_Piece(first, last, each_own) for first, last in pairwise(cuts)]

    def windows(self) -> tuple[Iterator[tuple[int, Floats, Floats]], Floats]:
        """Blocks of a first position, the marginals, and the window ending at each; and log Z."""
        n_labels = self.layout.n_labels
        size = self._size if self.layout.order else 0
        meeting, totals = self.meeting(_NO_FLOATS, EACH_WINDOW if size else NO_WINDOWS)
        run = self._way(meet, meet_side_by_side)

        def block(first: int, last: int) -> tuple[int, Floats, Floats]:
            marginals = np.empty((last - first, n_labels))
            windows = np.zeros((last - first) * size)
            run(meeting, first, last, marginals.ravel(), windows)
            windows = self._unflattened(windows)
            if self.edges is not None:
                windows = self.edges.in_full(windows, 0.0)[:, :, None]
            return first, marginals, windows

        length = max(
            1, TUNING.chain_entries_at_once // (self.n_states * n_labels if size else n_labels)
        )
        cuts = [*range(0, self.n_positions, length), self.n_positions]
        return (block(first, last) for first, last in pairwise(cuts)), totals

    def meeting(
        self, weights: Floats = _NO_FLOATS, mode: int = NO_WINDOWS
    ) -> tuple[Meeting, Floats]:
        (sweep, _), (ahead, behind), totals = self.pass_messages([FORWARD, BACKWARD])
        return Meeting(sweep, ahead, behind, weights, mode), totals

    def _unflattened(self, windows: Floats) -> Floats:
        n_labels = self.layout.n_labels
        if self.edges is not None:
            by_edge = np.empty((windows.size // max(self._size, 1), self._size))
            by_edge[:, self.edges.grouped(FORWARD)[1]] = windows.reshape(by_edge.shape)
            return by_edge
        return windows.reshape(-1, self.layout.n_middles, n_labels, n_labels).transpose(0, 2, 1, 3)

    def best_paths(self) -> tuple[Ints, Floats]:
        """The best labels, end to end, and each sequence's log score."""
        is_worth_threads = len(self._cuts) > 2 and self.n_positions > 2
        if self.n_sequences == self.layout.order == 1 and is_worth_threads:
            return self._best_path_from_both_ends()
        (sweep,), (ahead,), totals = self.pass_messages([FORWARD], maximise=True)
        return self._trace(sweep.unary, ahead.values), totals

    def _best_path_from_both_ends(self) -> tuple[Ints, Floats]:
        """Each half is a chain that runs towards the middle, so two cores share one sequence."""
        middle, unary = self.n_positions // 2, self.unary[:]
        row_numbers = np.arange(self.n_positions) if self.row_numbers is None else self.row_numbers
        path = np.empty(self.n_positions, np.int64)
        sides = [slice(0, middle + 1), slice(None, middle - 1, -1)]

        def sweep_half(side: int) -> tuple[ChainRun, Unary, Floats]:
            own = np.ascontiguousarray(row_numbers[sides[side]])
            tables, edges = self.tables, self.edges
            if side and edges is not None:
                edges = edges.reversed
            elif side:
                tables = tables[::-1].swapaxes(1, 3)
            layout = self.layout._replace(starts=np.array([0, len(own)]))
            half = ChainRun(
                layout, tables[: len(own) - 1], self.ends[[side, side]], unary, own, 1, edges
            )
            (sweep,), (ahead,), _ = half.pass_messages([FORWARD], maximise=True)
            return half, sweep.unary, ahead.values

        def trace_half(side: int) -> None:
            half, scores, ahead = halves[side]
            half.ends[1] = np.where(np.arange(self.n_states) == at_middle.argmax(), 0.0, -np.inf)
            path[sides[side]] = half._trace(scores, ahead)

        halves = map_in_threads(sweep_half, [0, 1], self._n_jobs)
        at_middle = (
            halves[0][2][-self.n_states :]
            + unary[row_numbers[middle]]
            + halves[1][2][-self.n_states :]
        )
        map_in_threads(trace_half, [0, 1], self._n_jobs)
        return path, at_middle.max(keepdims=True)

    def samples(self, n: int, random: np.random.Generator) -> tuple[Ints, Floats]:
        """n rows of sampled labels, and each log Z."""
        (sweep,), (messages,), totals = self.pass_messages([FORWARD])
        ahead = logs_in(messages, self.n_states).ravel()
        paths = np.empty((n, self.n_positions), np.int64)
        back, run = self.sweep_to_trace(sweep.unary), self._way(_DRAWING, draw_side_by_side, n)
        n_at_once = max(_LABELS_DRAWN_AT_ONCE // max(self.n_positions, 1), 4 * self.n_states)
        for first in range(0, n, n_at_once):
            own = paths[first : first + n_at_once]
            uniforms = random.random(own.shape)

            def draw(group: tuple[int, int], uniforms: Floats = uniforms, own: Ints = own) -> None:
                run(back, ahead, *group, uniforms, own)

            map_in_threads(draw, self._groups, self._n_jobs)
        return paths, totals

    def _trace(self, unary: Unary, ahead: Floats) -> Ints:
        back, path = self.sweep_to_trace(unary), np.empty(self.n_positions, np.int64)
        run = self._way(trace_paths, trace_side_by_side)
        map_in_threads(
            lambda group: run(back, ahead, *group, _NO_INTS, _NO_FLOATS, path),
            self._groups,
            self._n_jobs,
        )
        return path

    def k_best(self, k: int) -> list[list[tuple[float, Ints]]]:
        """For each sequence, up to k paths of nonzero weight with their log scores, best first."""
        (sweep,), (ahead,), totals = self.pass_messages([FORWARD], maximise=True)
        back = self.sweep_to_trace(sweep.unary)
        path = np.empty(self.n_positions, np.int64)

        def of_sequence(sequence: int, begin: int, end: int) -> list[tuple[float, Ints]]:
            starts = np.append(0, self.n_states + self.layout.n_labels * np.arange(end - begin))
            regrets = np.empty(starts[-1])

            def trace(choices: Ints) -> tuple[Ints, Floats]:
                run = self._way(trace_paths, trace_side_by_side, 1 / self.n_sequences)
                run(back, ahead.values, sequence, sequence + 1, choices, regrets, path)
                return path[begin:end].copy(), regrets

            return [
                (float(totals[sequence] - loss), labels)
                for loss, labels in best_first(trace, starts, k)
            ]

        bounds = enumerate(pairwise(self.layout.starts.tolist()))
        return [
            of_sequence(sequence, *span) if k and totals[sequence] > -np.inf else []
            for sequence, span in bounds
        ]
