"""A batch of chains, prepared for the kernels and cut into pieces for threads."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any, ParamSpec, Protocol, Self

import numpy as np

from pgm.engine.chain.edges import LEAST_WITH_BACKGROUND, Edges, over_background
from pgm.engine.chain.layout import (
    BACKWARD,
    FORWARD,
    UNROLLED,
    Layout,
    Messages,
    ScoreRows,
    Unary,
    only_logs,
    padded,
    with_plain,
)
from pgm.engine.chain.paths import draw_paths, trace_paths
from pgm.engine.chain.posteriors import (
    meet,
)
from pgm.engine.chain.recursion import Sweep, max_sweep, sum_sweep
from pgm.engine.chain.side_by_side import (
    sweep_side_by_side,
)
from pgm.engine.semirings import LOG_MAX, PLAIN_SUM
from pgm.runtime.jit import Kernel, foresee, pays
from pgm.runtime.ragged import Floats, Ints, Ragged, ints
from pgm.runtime.spare import empty_floats
from pgm.tuning import TUNING

NO_FLOATS, NO_INTS = np.empty(0), np.empty(0, np.int64)
_NO_EDGES = Ragged(NO_INTS, NO_INTS)
_MOST_PIECES = 32
_COST_OF_AN_EDGE = 16  # in entries of a full table

DRAWING = {0: draw_paths}

P = ParamSpec("P")


class RowSource(Protocol):
    """An array of unary scores, or something that computes its rows when asked."""

    def __getitem__(self, rows: slice, /) -> Floats: ...


class ChainBatch:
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
        self._prepared: dict[Any, Any] = {}  # which its parts share
        self._prepared_ends: dict[bool, ScoreRows] = {}

    def part(self, sequences: slice) -> Self:
        """Of chains that share their tables."""
        starts = self.layout.starts[sequences.start : sequences.stop + 1]
        return self if len(starts) == len(self.layout.starts) else self._over(starts, self.ends)

    def stretch(self, first: int, last: int, start: Floats, stop: Floats) -> Self:
        """Some positions of a first-order chain, as one sequence with other ends."""
        return self._over(ints([first, last]), np.array([start, stop]))

    def _over(self, starts: Ints, ends: Floats) -> Self:
        own, numbers = slice(starts[0], starts[-1]), self.row_numbers
        unary, numbers = (self.unary[own], None) if numbers is None else (self.unary, numbers[own])
        layout = self.layout._replace(starts=starts - starts[0])
        other = type(self)(layout, self.tables, ends, unary, numbers, self._n_jobs, self.edges)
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
        if kernels is DRAWING:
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
        if (prepared := self._prepared.get((direction, maximise))) is None:
            prepared = self._prepared[direction, maximise] = self._steps(direction, maximise)
        if (ends := self._prepared_ends.get(maximise)) is None:
            ends = self._rows(self.ends.ravel(), self.n_states, len(self.ends), maximise)
            self._prepared_ends[maximise] = ends
        steps, edges, excess = prepared
        return Sweep(self.layout, direction, steps, ends, unary, edges, excess)

    def _steps(self, direction: int, maximise: bool) -> tuple[ScoreRows, Ragged, Floats]:
        """A sweep's tables, edges and excess."""
        edges, numbers = (_NO_EDGES, None) if self.edges is None else self.edges.grouped(direction)
        axes, k = (0, 2, 1, 3) if direction == FORWARD else (0, 2, 3, 1), self.layout.n_labels
        tables = self.tables.transpose(axes) if numbers is None else self.tables[0, numbers]
        steps = self._rows(padded(tables), max(self._size, 1), len(self.tables), maximise)
        few = None
        if not maximise and k >= LEAST_WITH_BACKGROUND and tables.shape == (1, 1, k, k):
            few = over_background(steps.plain[: k * k].reshape(k, k))
        return steps, *(few or (edges, NO_FLOATS))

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
            return Unary(self._unary_rows(self.unary[first:last], maximise), NO_INTS, first)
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
