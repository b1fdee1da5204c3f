"""A batch of chains of segments, and the sweeps over it on all cores."""

from __future__ import annotations  # or naming np.random would import it

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgm.engine.chain.layout import padded
from pgm.engine.segments.recursion import (
    Messages,
    Segments,
    Uses,
    reverse_segments,
    sweep_segments,
    trace_segments,
)
from pgm.engine.semirings import LOG_MAX, LOG_SUM
from pgm.runtime.lanes import WIDTH
from pgm.runtime.ragged import Bools, Floats, Ints, whole_lanes
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING

_NOTHING = np.empty(0)
_MOST_PIECES, _COST_OF_A_TERM = 16, 3
_LABELS_DRAWN_AT_ONCE = 2**16


class SegmentScores(NamedTuple):
    """Logs; or in the same shapes, their expected uses."""

    segments: Floats  # T x L x K; or L x K, if all positions share them
    transitions: Floats
    start: Floats
    stop: Floats
    unary: Floats | None = None  # T x K, for each position that a segment covers
    last_segments: Floats | None = None  # beside shared ones, L x K for each sequence's last


class SegmentRun:
    def __init__(self, scores: SegmentScores, starts: Ints, n_jobs: int | None) -> None:
        self.scores, self.starts, self._n_jobs = scores, starts, n_jobs
        segments, table, start, stop, unary, last = (
            _NOTHING if each is None else padded(each) for each in scores
        )
        length, k = scores.segments.shape[-2:]
        stride = length * k * (scores.segments.ndim == 3)
        tops = np.maximum(scores.transitions.max(axis=0), -np.finfo(float).max)
        with np.errstate(all="ignore"):
            plain = padded(np.exp(scores.transitions - tops)), padded(tops)
        self._chain = Segments(
            k, length, starts, segments, stride, last, unary, table, start, stop, *plain
        )
        self._width, self._n_positions = whole_lanes(k), int(starts[-1])
        self._n_vectors = self._n_positions * (length + k) * self._width // WIDTH
        work = _COST_OF_A_TERM * WIDTH * self._n_vectors
        n_pieces = min(work // TUNING.work_per_piece + 1, _MOST_PIECES)
        inner = starts.searchsorted(self._n_positions * np.arange(1, n_pieces) // n_pieces)
        self._groups = list(pairwise(sorted({0, *inner.tolist(), len(starts) - 1})))

    def _swept(self, semiring: int) -> tuple[Messages, Floats]:
        messages = Messages(*np.empty((2, self._n_positions * self._width)))
        totals = np.zeros(len(self.starts) - 1)
        run = sweep_segments.compiled_if_slower_than(4e-5 * self._n_vectors)
        map_in_threads(
            lambda group: run(semiring, self._chain, *group, messages, totals),
            self._groups,
            self._n_jobs,
        )
        return messages, totals

    @cached_property
    def _summed(self) -> tuple[Messages, Floats]:
        return self._swept(LOG_SUM)

    @property
    def totals(self) -> Floats:
        """Each sequence's log Z."""
        return self._summed[1]

    def uses(self, weights: Floats | None = None) -> SegmentScores:
        """The gradient of the sum of the log Zs, each times its weight, with `unary` in any case.

        An impossible sequence counts for nothing.
        """
        (ahead, totals), chain, width = self._summed, self._chain, self._width
        k, length, n = chain.n_labels, chain.max_length, self._n_positions
        weights = np.where(totals > -np.inf, 1.0 if weights is None else weights, 0.0)
        opened, closed, unary = np.zeros((3, n, width))
        # Each group has its own totals for the scores that all share.
        shared, last = np.zeros((2, len(self._groups), length, width))
        table = np.zeros((len(self._groups), k, width))
        own = np.zeros((n if chain.stride else 0, length, width))
        run = reverse_segments.compiled_if_slower_than(5e-5 * self._n_vectors)

        def reverse(number: int) -> None:
            parts = own if chain.stride else shared[number], last[number], unary, table[number]
            shares, uses = Messages(opened.ravel(), closed.ravel()), Uses(*map(np.ravel, parts))
            run(chain, *self._groups[number], ahead, weights, shares, uses)

        map_in_threads(reverse, range(len(self._groups)), self._n_jobs)
        is_filled = self.starts[1:] > self.starts[:-1]
        return SegmentScores(
            (own if chain.stride else shared.sum(axis=0))[..., :k],
            table.sum(axis=0)[:, :k],
            opened[self.starts[:-1][is_filled], :k].sum(axis=0),
            closed[self.starts[1:][is_filled] - 1, :k].sum(axis=0),
            unary[:, :k],
            last.sum(axis=0)[:, :k],
        )

    def best_paths(self) -> tuple[Ints, Bools, Floats]:
        """Each position's label, whether it is the first of its segment, and the log scores."""
        ahead, totals = self._swept(LOG_MAX)
        labels, is_first = self._room_for(1)
        self._trace(ahead, _NOTHING, labels, is_first, 1)
        return labels[0], is_first[0], totals

    def samples(self, n: int, random: np.random.Generator) -> tuple[Ints, Bools]:
        labels, is_first = self._room_for(n)
        n_at_once = _LABELS_DRAWN_AT_ONCE // max(self._n_positions, 1) + 1
        for rows in (slice(first, first + n_at_once) for first in range(0, n, n_at_once)):
            uniforms = random.random(2 * labels[rows].size)
            self._trace(self._summed[0], uniforms, labels[rows], is_first[rows], n)
        return labels, is_first

    def _room_for(self, n: int) -> tuple[Ints, Bools]:
        return np.empty((n, self._n_positions), np.int64), np.zeros((n, self._n_positions), bool)

    def _trace(
        self, ahead: Messages, uniforms: Floats, labels: Ints, is_first: Bools, n: int
    ) -> None:
        run = trace_segments.compiled_if_slower_than(3e-6 * n * self._n_vectors)
        run(self._chain, ahead, uniforms, labels.ravel(), is_first.ravel())
