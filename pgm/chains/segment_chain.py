"""A semi-Markov chain, and the questions that it answers."""

from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm.arguments import checked_count, seeded
from pgm.chains.labelled import labels_of, over_labels
from pgm.chains.scores import checked_logs, read_lengths
from pgm.chains.sequences import Sequences
from pgm.engine.segments.segment_run import SegmentRun, SegmentScores
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.aligning import aligned, carries_labels
from pgm.factors.variable import State, Variable
from pgm.limits import Memory
from pgm.results import Explanation, PathExplanation, Segment, segments_of
from pgm.runtime.ragged import Floats, Ints, whole_lanes


class SegmentChain(Sequences):
    """A distribution over the ways to cut a sequence into labelled segments.

    `scores[t, l, k]` is the log score of a segment of label k that starts at t and has the length
    l + 1. One that would pass the end is never read. `transitions` is K x K as [from, to], between
    a segment and the next. The other arguments are as in `Chain`.
    """

    def __init__(
        self,
        scores: ArrayLike,
        transitions: ArrayLike | None,
        start: ArrayLike | None = None,
        stop: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        labels: Iterable[State] | None = None,
        *,
        max_memory: Memory = None,
        n_jobs: int | None = None,
    ) -> None:
        variable = labels_of(labels, None, transitions, start, stop)
        if carries_labels(scores):
            if variable is None or np.ndim(scores) != 3:
                raise InvalidModel(
                    "scores with labels need three axes, and labels= to be aligned to"
                )
            axes = [
                Variable(*each)
                for each in zip(("position", "length"), np.shape(scores), strict=False)
            ]
            scores = aligned([*axes, variable], scores, "scores", by_name=False)
        segments = checked_logs(scores, "scores")
        if segments.ndim != 3 or 0 in segments.shape[1:]:
            raise InvalidModel(
                "scores needs an axis for the first position, the length and the label, "
                f"not the shape {segments.shape}"
            )
        variable = variable or Variable("label", segments.shape[2])
        if variable.size != segments.shape[2]:
            raise InvalidModel(
                f"there are {variable.size} labels, but scores has {segments.shape[2]}"
            )
        steps = _table(variable, transitions, "transitions", 2)
        ends = _table(variable, start, "start", 1), _table(variable, stop, "stop", 1)
        self._scores = SegmentScores(segments, steps, *ends)
        self._bounds = read_lengths(lengths, len(segments))
        self._take(variable, lengths is not None, max_memory, n_jobs)

    @classmethod
    def around(
        cls,
        scores: SegmentScores,
        starts: Ints,
        labels: Variable,
        is_batch: bool,
        max_memory: Memory,
        n_jobs: int | None,
    ) -> Self:
        chain = object.__new__(cls)
        chain._scores, chain._bounds = scores, starts
        chain._take(labels, is_batch, max_memory, n_jobs)
        return chain

    @property
    def _starts(self) -> Ints:
        return self._bounds

    @property
    def max_length(self) -> int:
        """Of a segment."""
        return int(self._scores.segments.shape[-2])

    def log_partition(self) -> Any:
        """The log of the total weight of all segmentations."""
        return self._per_sequence(self._run().totals)

    def marginals(self) -> Floats:
        """T x K: the probability that each position lies in a segment of each label."""
        return self._or_nan(self.expected_uses().unary)

    def segment_marginals(self) -> Floats:
        """Each segment's probability, shaped as `scores`. It is also the gradient of log Z."""
        chain = self if self._scores.segments.ndim == 3 else self._written_out()
        return self._or_nan(chain.expected_uses().segments)

    def transition_counts(self) -> Floats:
        """K x K: how often each label is expected to follow each, over all possible sequences."""
        return self.expected_uses().transitions.copy()

    def argmax(self) -> PathExplanation:
        """The best segmentation: a label for each position, and its `segments`."""
        labels, is_first, totals = self._run().best_paths()
        self._check_possible(totals)
        path, score = self._decoded(labels, totals), self._per_sequence(totals)
        return Explanation(path, score, self.log_partition, cuts=is_first.nonzero()[0])

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> NDArray[Any]:
        """The labels of n segmentations drawn independently, one to a row."""
        return self._drawn(n, seed, 2)[0]

    def sample_segments(
        self, n: int, seed: int | np.random.Generator | None = None
    ) -> list[list[Segment]]:
        """The same draws as lists of segments, which tell apart neighbours of one label."""
        rows = zip(*self._drawn(n, seed, 20), strict=True)
        return [segments_of(labels, is_first.nonzero()[0]) for labels, is_first in rows]

    def log_score(self, segments: Iterable[tuple[State, int, int]]) -> Any:
        """The sum of the scores of some (label, start, stop) that cover all positions in order."""
        scores, starts, done = self._scores, self._bounds, 0
        totals, before = np.zeros(len(starts) - 1), 0
        for label, first, stop in segments:
            sequence = min(int(starts.searchsorted(done, "right")), len(totals)) - 1
            are_whole = isinstance(first, Integral) and isinstance(stop, Integral)
            if not (are_whole and first == done < stop <= starts[sequence + 1]):
                raise InvalidQuestion(
                    f"the segment from {first} up to {stop} must start at {done}, "
                    "and end within its sequence"
                )
            k, is_last = self._labels.index(label), stop == starts[sequence + 1]
            own = scores.start[k] if first == starts[sequence] else scores.transitions[before, k]
            own += self._score_of(first, stop, is_last)[k] + (scores.stop[k] if is_last else 0.0)
            totals[sequence], done, before = totals[sequence] + own, stop, k
        if done != len(self):
            raise InvalidQuestion(f"the segments cover {done:,} positions of {len(self):,}")
        return self._per_sequence(totals)

    def expected_uses(self) -> SegmentScores:
        run = self._run()
        self._check_possible(run.totals)
        return run.uses()

    def _score_of(self, first: int, stop: int, is_last: bool) -> Floats:
        segments, *_, unary, last_segments = self._scores
        if stop - first > self.max_length:
            return np.full(self._labels.size, -np.inf)
        table = segments[first] if segments.ndim == 3 else segments
        own: Floats = (last_segments if is_last and last_segments is not None else table)[
            stop - first - 1
        ]
        return own if unary is None else own + unary[first:stop].sum(axis=0)

    def _written_out(self) -> "SegmentChain":
        """With a score for each segment, in place of those for lengths and positions."""
        scores = self._scores
        self._run(3 * len(self) * scores.segments.size)
        segments = np.tile(scores.segments, (len(self), 1, 1))
        unary = np.zeros(segments[:, 0].shape) if scores.unary is None else scores.unary
        covered, ends = np.zeros(unary.shape), self._bounds[1:]
        for back in range(min(self.max_length, len(self))):
            if scores.last_segments is not None:
                segments[ends[self.lengths > back] - back - 1, back] = scores.last_segments[back]
            covered[: len(self) - back] += unary[back:]
            segments[:, back] += covered
        whole = SegmentScores(segments, scores.transitions, scores.start, scores.stop)
        return SegmentChain.around(
            whole, self._bounds, self._labels, self._is_batch, self._limits.memory, self._n_jobs
        )

    def _drawn(self, n: int, seed: Any, entries_per_label: int) -> tuple[NDArray[Any], Any]:
        run = self._run(entries_per_label * checked_count(n, "n") * len(self))
        self._check_possible(run.totals)
        labels, is_first = run.samples(n, seeded(seed))
        return self._decoded(labels, run.totals), is_first

    def _or_nan(self, by_position: Any) -> Floats:
        result = np.ascontiguousarray(by_position)
        result[(self._run().totals == -np.inf).repeat(self.lengths)] = np.nan
        return result

    def _run(self, more_entries: float = 0) -> SegmentRun:
        n_rows = 7 * len(self) + 3 * self._scores.segments.size // self._labels.size
        need = 8.0 * (n_rows * whole_lanes(self._labels.size) + more_entries)
        self._limits.check_bytes(
            need, "this question about the segments", "or use fewer positions at a time"
        )
        return self._arranged

    @cached_property
    def _arranged(self) -> SegmentRun:
        return SegmentRun(self._scores, self._bounds, self._n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_arranged"}

    def __repr__(self) -> str:
        batch = f" in {len(self.lengths):,} sequences" if self._is_batch else ""
        return (
            f"<SegmentChain with {len(self):,} positions{batch}, {len(self.labels)} labels "
            f"and segments of up to {self.max_length}>"
        )


def _table(labels: Variable, table: Any, what: str, n_axes: int) -> Floats:
    shape = (labels.size,) * n_axes
    logs = (
        np.zeros(shape) if table is None else checked_logs(over_labels(labels, table, what), what)
    )
    if logs.shape != shape:
        raise InvalidModel(f"{what} has the shape {logs.shape} but needs {shape}")
    return logs
