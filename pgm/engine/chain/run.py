"""A batch of chains, and the sweeps over it on all cores."""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from pgm.engine.chain.paths import trace_paths
from pgm.engine.chain.posteriors import BY_SEQUENCE, EACH_WINDOW, NO_WINDOWS, OWN_TABLES, SHARED_TABLES, meet
from pgm.engine.chain.recursion import Sweep, max_sweep, sum_sweep
from pgm.engine.chain.trellis import BACKWARD, FORWARD, Layout, Messages, Rows, Unary, only_logs, padded, with_plain
from pgm.engine.k_best import best_first
from pgm.engine.ragged import Floats, Ints
from pgm.engine.threads import map_in_threads

_NO_FLOATS, _NO_INTS = np.empty(0), np.empty(0, np.int64)
_WORK_PER_PIECE = 2_000_000  # about a third of a millisecond
_MOST_PIECES = 32
_ENTRIES_PER_BLOCK = 2**19  # of scores or windows held at once, where a question need not hold them all
_MOST_WINDOW_TOTALS = 2**23
_USES_BEFORE_COMPILING = 20
_MOST_UNROLLED, _WORTH_UNROLLING = 8, 20_000  # labels, and positions: each number of labels compiles anew


class RowSource(Protocol):
    """An array of unary scores, or something that computes its rows when asked."""

    def __getitem__(self, rows: slice, /) -> Floats: ...


class ChainRun:
    """The scores of some sequences that lie end to end.

    `tables` is [table, oldest label, middle labels, newest label], and `ends` is [row, state]. Position t
    has the unary scores `unary[picks[t]]`, or `unary[t]` without picks.
    """

    _n_uses = 0  # of any run: a program that keeps making chains is in a loop

    def __init__(
        self, layout: Layout, tables: Floats, ends: Floats, unary: RowSource, picks: Ints | None, n_jobs: int | None
    ) -> None:
        if layout.order == 1 and layout.n_labels <= _MOST_UNROLLED and layout.starts[-1] >= _WORTH_UNROLLING:
            layout = layout._replace(unrolled=(0,) * layout.n_labels)
        self.layout, self.tables, self.ends, self.unary, self.picks = layout, tables, ends, unary, picks
        self.n_positions, self.n_sequences = int(layout.starts[-1]), len(layout.starts) - 1
        self.n_states = layout.n_labels * layout.n_middles
        self._n_jobs = n_jobs
        self._work = self.n_positions * (self.n_states * (layout.n_labels if layout.order else 1) + 40)
        self._prepared: dict[tuple[int, bool], tuple[Rows, Rows]] = {}
        ChainRun._n_uses += 1

    @property
    def _seconds(self) -> float:
        return 2e-6 * self._work if ChainRun._n_uses <= _USES_BEFORE_COMPILING else np.inf

    def _sweep(self, direction: int, maximise: bool, unary: Unary) -> Sweep:
        if (direction, maximise) not in self._prepared:
            tables = padded(self.tables.transpose((0, 2, 1, 3) if direction == FORWARD else (0, 2, 3, 1)))
            self._prepared[direction, maximise] = (
                self._rows(tables, self.n_states * self.layout.n_labels, len(self.tables), maximise),
                self._rows(self.ends.ravel(), self.n_states, len(self.ends), maximise),
            )
        return Sweep(self.layout, direction, *self._prepared[direction, maximise], unary)

    def _rows(self, logs: Floats, length: int, n_rows: int, maximise: bool) -> Rows:
        return only_logs(logs) if maximise else with_plain(logs, length, n_rows, self._n_jobs)

    def _unary_rows(self, logs: Floats, maximise: bool) -> Rows:
        return self._rows(np.require(logs, np.float64, ["C", "W"]).ravel(), self.layout.n_labels, len(logs), maximise)

    def _all_unary(self, maximise: bool) -> Unary:
        return Unary(self._unary_rows(self.unary[:], maximise), _NO_INTS if self.picks is None else self.picks, 0)

    def _messages(self, n_rows: int, maximise: bool, with_scales: bool = False) -> Messages:
        n_scaled = 0 if maximise else n_rows
        return Messages(
            np.empty(n_rows * self.n_states),
            np.empty(n_scaled, np.bool_),
            np.empty(n_scaled),
            np.empty(n_scaled * with_scales),
        )

    @cached_property
    def _cuts(self) -> list[int]:
        """Positions that cut the work into even pieces."""
        return self._cut_into(min(self._work // _WORK_PER_PIECE + 1, _MOST_PIECES))

    def _cut_into(self, n_pieces: int) -> list[int]:
        return [self.n_positions * piece // n_pieces for piece in range(n_pieces + 1)]

    @cached_property
    def _groups(self) -> list[tuple[int, int]]:
        """The same pieces, moved to hold whole sequences."""
        inner = self.layout.starts.searchsorted(self._cuts[1:-1]).tolist() if len(self._cuts) > 2 else []
        return list(pairwise(sorted({0, *inner, self.n_sequences})))

    def totals(self, maximise: bool = False) -> Floats:
        """Each sequence's log Z or best log score, holding one message and one block of scores at a time."""
        totals, starts = np.zeros(self.n_sequences), self.layout.starts
        run = (max_sweep if maximise else sum_sweep).costing(self._seconds)
        shared = None if self.picks is None else self._all_unary(maximise)
        block = max(2, _ENTRIES_PER_BLOCK // self.layout.n_labels)

        def stream(group: tuple[int, int]) -> None:
            first, end = int(starts[group[0]]), int(starts[group[1]])
            latest, carried = self._messages(1, maximise), _NO_FLOATS
            while first < end:
                last = min(first + block, end)
                unary = shared or Unary(self._unary_rows(self.unary[first:last], maximise), _NO_INTS, first)
                run(self._sweep(FORWARD, maximise, unary), first, last, carried, latest, totals)
                sequence = starts.searchsorted(last)
                # A sequence that goes on is taken up again at its last message; one message long, at its start.
                first, carried = (
                    (last if starts[sequence] == last else last - 1),
                    logs_in(latest, self.n_states)[0].copy(),
                )
                if first < last and first == starts[sequence - 1]:
                    totals[sequence - 1] = 0.0

        map_in_threads(stream, self._groups, self._n_jobs)
        return totals

    def pass_messages(
        self, directions: list[int], maximise: bool = False, with_scales: bool = False
    ) -> tuple[list[Sweep], list[Messages], Floats]:
        """Every message in each direction, and each sequence's total. Two directions run side by side."""
        unary, starts = self._all_unary(maximise), self.layout.starts
        sweeps = [self._sweep(direction, maximise, unary) for direction in directions]
        messages = [self._messages(self.n_positions, maximise, with_scales) for _ in directions]
        totals = np.zeros((len(directions), self.n_sequences))
        run = (max_sweep if maximise else sum_sweep).costing(self._seconds * len(directions))

        def one(piece: tuple[int, tuple[int, int]]) -> None:
            side, (first, last) = piece
            run(sweeps[side], starts[first], starts[last], _NO_FLOATS, messages[side], totals[side])

        pieces = [(side, group) for group in self._groups for side in range(len(directions))]
        map_in_threads(one, pieces, self._n_jobs if len(self._cuts) > 2 else 1)
        return sweeps, messages, totals[0]

    def log_messages(self, direction: int, maximise: bool = False) -> tuple[Floats, Floats, Floats]:
        """The log messages up to a constant for each position, those constants, and the totals."""
        _, (messages,), totals = self.pass_messages([direction], maximise, with_scales=True)
        return logs_in(messages, self.n_states), np.zeros(self.n_positions) if maximise else messages.scales, totals

    def resume(self, position: int, carried: Floats, unary: Floats) -> Floats:
        """From a log forward message, the one at the last of these other unary scores in the same sequence."""
        sweep = self._sweep(FORWARD, False, Unary(self._unary_rows(unary, False), _NO_INTS, position))
        messages = self._messages(1, False, with_scales=True)
        run = sum_sweep.costing(self._seconds * len(unary) / self.n_positions)
        run(sweep, position, position + len(unary), carried, messages, np.zeros(self.n_sequences))
        last: Floats = logs_in(messages, self.n_states)[0] + messages.scales[0]
        return last

    def marginals(
        self, with_windows: bool = False, weights: Floats = _NO_FLOATS, by_sequence: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """The label marginals, the total of each table's windows if wanted, and each log Z.

        The first two are the gradient of the sum of the log Zs, each times its sequence's weight.
        With `by_sequence`, a first-order chain's shared table has a total for each sequence.
        """
        marginals, (fill, totals) = np.empty((self.n_positions, self.layout.n_labels)), self._meeting(weights)
        size = self.tables.size if with_windows else 0
        mode = NO_WINDOWS if not size else OWN_TABLES if len(self.layout.own_tables) else SHARED_TABLES
        if by_sequence and mode == SHARED_TABLES:
            mode, windows, starts = BY_SEQUENCE, np.zeros((self.n_sequences, size)), self.layout.starts
            pieces = [
                (starts[first], starts[last], windows[starts.searchsorted(starts[first], "right") - 1 : last].ravel())
                for first, last in self._groups
            ]
        else:
            cuts = self._cuts
            if mode == SHARED_TABLES:  # each piece has totals of its own, so large tables get few pieces
                n_pieces = max(1, min(len(cuts) - 1, self.n_positions // 64, max(2, _MOST_WINDOW_TOTALS // size)))
                cuts = self._cut_into(n_pieces)
            windows = np.zeros((len(cuts) - 1 if mode == SHARED_TABLES else 1, size))
            pieces = [(*cut, windows[number % len(windows)]) for number, cut in enumerate(pairwise(cuts))]

        def one(piece: tuple[int, int, Floats]) -> None:
            first, last, own = piece
            fill(first, last, marginals[first:].ravel(), mode, own)

        map_in_threads(one, pieces, self._n_jobs)
        return marginals, self._unflattened(windows.sum(axis=0) if mode == SHARED_TABLES else windows), totals

    def windows(self) -> tuple[Iterator[tuple[int, Floats, Floats]], Floats]:
        """Block by block, a first position, the marginals, and the window ending at each; and each log Z."""
        fill, totals = self._meeting(_NO_FLOATS)
        n_labels, size = self.layout.n_labels, self.n_states * self.layout.n_labels if self.layout.order else 0

        def block(first: int, last: int) -> tuple[int, Floats, Floats]:
            marginals, windows = np.empty((last - first, n_labels)), np.zeros((last - first) * size)
            fill(first, last, marginals.ravel(), EACH_WINDOW if size else NO_WINDOWS, windows)
            return first, marginals, self._unflattened(windows)

        cuts = [*range(0, self.n_positions, max(1, _ENTRIES_PER_BLOCK // (size or n_labels))), self.n_positions]
        return (block(first, last) for first, last in pairwise(cuts)), totals

    def _meeting(self, weights: Floats) -> tuple[Callable[[int, int, Floats, int, Floats], None], Floats]:
        (sweep, _), (ahead, behind), totals = self.pass_messages([FORWARD, BACKWARD])
        run = meet.costing(self._seconds)
        return lambda *rest: run(sweep, ahead, behind, weights, *rest), totals

    def _unflattened(self, windows: Floats) -> Floats:
        n_labels = self.layout.n_labels
        return windows.reshape(-1, self.layout.n_middles, n_labels, n_labels).transpose(0, 2, 1, 3)

    def best_paths(self) -> tuple[Ints, Floats]:
        """The best labels, end to end, and each sequence's log score."""
        if self.n_sequences == self.layout.order == 1 and len(self._cuts) > 2 and self.n_positions > 2:
            return self._best_path_from_both_ends()
        (sweep,), (ahead,), totals = self.pass_messages([FORWARD], maximise=True)
        return self._trace(sweep.unary, ahead.values, _NO_FLOATS), totals

    def _best_path_from_both_ends(self) -> tuple[Ints, Floats]:
        """Each half is a chain of its own that runs towards the middle, so two cores can share one sequence."""
        middle, unary = self.n_positions // 2, self.unary[:]
        picks = np.arange(self.n_positions) if self.picks is None else self.picks
        path = np.empty(self.n_positions, np.int64)
        sides = [slice(0, middle + 1), slice(None, middle - 1, -1)]

        def sweep_half(side: int) -> tuple[ChainRun, Unary, Floats]:
            own = np.ascontiguousarray(picks[sides[side]])
            tables = (self.tables[::-1].swapaxes(1, 3) if side else self.tables)[: len(own) - 1]
            layout = self.layout._replace(starts=np.array([0, len(own)]))
            half = ChainRun(layout, tables, self.ends[[side, side]], unary, own, 1)
            (sweep,), (ahead,), _ = half.pass_messages([FORWARD], maximise=True)
            return half, sweep.unary, ahead.values

        def trace_half(side: int) -> None:
            half, scores, ahead = halves[side]
            half.ends[1] = np.where(np.arange(self.n_states) == at_middle.argmax(), 0.0, -np.inf)
            path[sides[side]] = half._trace(scores, ahead, _NO_FLOATS)

        halves = map_in_threads(sweep_half, [0, 1], self._n_jobs)
        at_middle = halves[0][2][-self.n_states :] + unary[picks[middle]] + halves[1][2][-self.n_states :]
        map_in_threads(trace_half, [0, 1], self._n_jobs)
        return path, at_middle.max(keepdims=True)

    def samples(self, n: int, random: np.random.Generator) -> tuple[Ints, Floats]:
        """n rows of sampled labels, and each log Z."""
        (sweep,), (messages,), totals = self.pass_messages([FORWARD])
        ahead = logs_in(messages, self.n_states).ravel()
        paths = np.empty((n, self.n_positions), np.int64)
        for path in paths:
            path[:] = self._trace(sweep.unary, ahead, random.random(self.n_positions))
        return paths, totals

    def _trace(self, unary: Unary, ahead: Floats, uniforms: Floats) -> Ints:
        back = self._sweep(BACKWARD, True, unary)
        path, run = np.empty(self.n_positions, np.int64), trace_paths.costing(self._seconds)
        map_in_threads(
            lambda group: run(back, ahead, *group, uniforms, _NO_INTS, _NO_FLOATS, path), self._groups, self._n_jobs
        )
        return path

    def k_best(self, k: int) -> list[list[tuple[float, Ints]]]:
        """For each sequence, up to k paths of nonzero weight with their log scores, best first."""
        (sweep,), (ahead,), totals = self.pass_messages([FORWARD], maximise=True)
        back, path = self._sweep(BACKWARD, True, sweep.unary), np.empty(self.n_positions, np.int64)

        def of_sequence(sequence: int, begin: int, end: int) -> list[tuple[float, Ints]]:
            starts = np.append(0, self.n_states + self.layout.n_labels * np.arange(end - begin))
            regrets = np.empty(starts[-1])

            def trace(choices: Ints) -> tuple[Ints, Floats]:
                run = trace_paths.costing(self._seconds / self.n_sequences)
                run(back, ahead.values, sequence, sequence + 1, _NO_FLOATS, choices, regrets, path)
                return path[begin:end].copy(), regrets

            return [(float(totals[sequence] - loss), labels) for loss, labels in best_first(trace, starts, k)]

        bounds = enumerate(pairwise(self.layout.starts.tolist()))
        return [of_sequence(sequence, *span) if k and totals[sequence] > -np.inf else [] for sequence, span in bounds]


def logs_in(messages: Messages, n_states: int) -> Floats:
    """The messages as logs, in place."""
    values = messages.values.reshape(-1, n_states)
    if len(messages.in_logs):
        with np.errstate(divide="ignore"):
            np.log(values, out=values, where=~messages.in_logs[:, None] if messages.in_logs.any() else True)
        messages.in_logs[:] = True
    return values
