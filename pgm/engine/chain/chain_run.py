"""The questions that a batch of chains answers, on all cores."""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pgm.engine.chain.batch import DRAWING, NO_FLOATS, NO_INTS, ChainBatch
from pgm.engine.chain.layout import (
    BACKWARD,
    FORWARD,
    Messages,
    Unary,
    logs_in,
)
from pgm.engine.chain.paths import trace_paths
from pgm.engine.chain.posteriors import (
    BY_SEQUENCE,
    EACH_WINDOW,
    NO_WINDOWS,
    OWN_TABLES,
    SHARED_TABLES,
    Meeting,
    meet,
)
from pgm.engine.chain.recursion import Stretch, Sweep
from pgm.engine.chain.side_by_side import (
    draw_side_by_side,
    meet_side_by_side,
    trace_side_by_side,
)
from pgm.engine.k_best import best_first
from pgm.runtime.ragged import Floats, Ints
from pgm.runtime.spare import empty_floats
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING

_LABELS_DRAWN_AT_ONCE = 2**16
_MOST_WINDOW_TOTALS = 2**23


class _Piece(NamedTuple):
    first: int
    last: int
    windows: Floats


class ChainRun(ChainBatch):
    def totals(self) -> Floats:
        """Each sequence's log Z, holding one message and one block of scores at a time."""
        totals, starts = np.zeros(self.n_sequences), self.layout.starts
        run = self._way_to_sweep(False, 1)

        def of_group(group: tuple[int, int]) -> None:
            first, end = starts[list(group)].tolist()
            stretch = Stretch(first, first, NO_FLOATS)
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
        return Stretch(first, last, logs_in(latest, self.n_states)[0] if last < end else NO_FLOATS)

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
            stretch = Stretch(int(starts[first]), int(starts[last]), NO_FLOATS)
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
        sweep = self.sweep(FORWARD, False, Unary(self._unary_rows(unary, False), NO_INTS, position))
        messages = self._messages(1, False, with_scales=True)
        run = self._way_to_sweep(False, len(unary) / self.n_positions)
        stretch = Stretch(position, position + len(unary), carried)
        run(sweep, stretch, messages, np.zeros(self.n_sequences))
        last: Floats = logs_in(messages, self.n_states)[0] + messages.scales[0]
        return last

    def marginals(
        self, with_windows: bool = False, weights: Floats = NO_FLOATS, by_sequence: bool = False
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
            n_worth_it = self.n_positions // max(64, 2 * self.layout.n_labels)
            cuts = self._cut_into(max(1, min(len(cuts) - 1, n_worth_it, n_that_fit)))
            windows = np.zeros((len(cuts) - 1, size))
            return windows, list(map(_Piece, cuts, cuts[1:], windows))
        each_own = np.zeros(size if mode == OWN_TABLES else 0)
        return each_own, [_Piece(first, last, each_own) for first, last in pairwise(cuts)]

    def windows(self) -> tuple[Iterator[tuple[int, Floats, Floats]], Floats]:
        """Blocks of a first position, the marginals, and the window ending at each; and log Z."""
        n_labels = self.layout.n_labels
        size = self._size if self.layout.order else 0
        meeting, totals = self.meeting(NO_FLOATS, EACH_WINDOW if size else NO_WINDOWS)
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
        self, weights: Floats = NO_FLOATS, mode: int = NO_WINDOWS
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
        back, run = self.sweep_to_trace(sweep.unary), self._way(DRAWING, draw_side_by_side, n)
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
            lambda group: run(back, ahead, *group, NO_INTS, NO_FLOATS, path),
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
