"""A chain of labels with log scores, and the questions that it answers."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm.arguments import checked_count, seeded
from pgm.chains import constraints
from pgm.chains.constraints import Constraints
from pgm.chains.labelled import by_position, labels_of, over_labels
from pgm.chains.scores import Ends, Scores, read_scores
from pgm.chains.sequences import Sequences
from pgm.engine.chain.chain_run import ChainRun
from pgm.engine.chain.checkpoints import Posteriors, best_paths_in_blocks, posterior_blocks
from pgm.engine.chain.layout import BACKWARD, FORWARD
from pgm.engine.numerics import log_totals
from pgm.engine.semirings import MAX_PRODUCT, SUM_PRODUCT, Semiring
from pgm.errors import InvalidModel, InvalidQuestion, TooLarge
from pgm.factors.coding import decode, encode_sequence
from pgm.factors.factor import adopt
from pgm.factors.variable import State, Variable
from pgm.limits import Memory
from pgm.models.undirected import MRF
from pgm.results import Explanation, PathExplanation
from pgm.runtime.ragged import Floats, Ints
from pgm.tuning import TUNING

# A question holds the transitions as logs and as plain numbers, in each direction and for their
# counts.
MOST_TABLE_COPIES = 10


class Chain(Sequences):
    """log p(y) = start[y_0] + sum(unary[t, y_t] + transitions[y_t-1, y_t]) + stop[y_last] - log Z.

    `unary` is T x K. `transitions` is K x K as [from, to], or one such table for each step; with
    `markov_order=n`, a table has n + 1 axes and the first step is at position n. Tables
    with labels, such as pandas frames, are aligned by them.

    With `lengths`, sequences lie end to end and so do the results, and a number for the chain
    becomes an array of one for each sequence. An impossible sequence then raises nothing: its log Z
    is -inf, its probabilities are NaN, and its labels are -1 or None.
    """

    def __init__(
        self,
        unary: ArrayLike,
        transitions: ArrayLike | None,
        start: Ends = None,
        stop: Ends = None,
        lengths: ArrayLike | None = None,
        labels: Iterable[State] | None = None,
        *,
        markov_order: int = 1,
        max_memory: Memory = None,
        n_jobs: int | None = None,
    ) -> None:
        if (variable := labels_of(labels, unary, transitions, start, stop)) is not None:
            unary = by_position(variable, unary, "unary")
            transitions = over_labels(variable, transitions, "transitions")
            start = over_labels(variable, start, "start")
            stop = over_labels(variable, stop, "stop")
        scores = read_scores(
            unary, transitions, start, stop, lengths, checked_count(markov_order, "markov_order")
        )
        variable = variable or Variable("label", scores.n_labels)
        if variable.size != scores.n_labels:
            raise InvalidModel(
                f"there are {variable.size} labels, but unary has {scores.n_labels} columns"
            )
        self._set_up(scores, variable, lengths is not None, max_memory, n_jobs)

    def _set_up(self, scores: Scores, *others: Any) -> None:
        self._scores = scores
        self._constraints: Constraints | None = None
        self._take(*others)

    @property
    def _starts(self) -> Ints:
        return self._scores.starts

    def constrain(
        self, scheme: str | None = None, *, transitions: Any = None, allowed: Any = None
    ) -> Self:
        """A chain in which illegal paths have no weight. Constraints add to any that it has.

        `scheme` is "IOB2", "BIOES" or "BMES", read from the labels' names. `transitions` is the
        allowed (from, to) pairs, or a K x K mask. `allowed` gives positions a label, a list of
        labels, or None for any; it is a list, a dict by position, or a T x K mask.
        """
        added = Constraints() if scheme is None else constraints.of_scheme(self._labels, scheme)
        if transitions is not None:
            added = added.combined(constraints.of_transitions(self._labels, transitions))
        if allowed is not None:
            added = added._replace(
                positions=constraints.allowed_labels(self._labels, allowed, len(self))
            )
        if added.pairs is not None:
            self._limits.check_bytes(
                8.0 * self._scores.n_table_entries, "this constraint", "or use fewer labels"
            )
        result = copy.copy(self)
        result._scores = added.applied_to(self._scores)
        result._constraints = added.combined(self._constraints or Constraints())
        return result

    def log_partition(self) -> Any:
        """The log of the total weight of all paths.

        Its memory does not grow with length times labels.
        """
        return self._per_sequence(self._log_partitions)

    def log_forward(self, semiring: Semiring = SUM_PRODUCT) -> Floats:
        """The log weight of the paths up to each position and label, or the Viterbi table.

        A row includes its own unary score and not the stop score. In order n it has an axis for
        each of the last n labels, where one before the start counts as the first label.
        """
        table = self._log_messages(FORWARD, semiring)
        table += self._scores.unary_at().reshape(
            len(self), *[1] * (table.ndim - 2), self._scores.n_labels
        )
        return table

    def log_backward(self, semiring: Semiring = SUM_PRODUCT) -> Floats:
        """The log weight of all that follows each position and label, with the stop score."""
        return self._log_messages(BACKWARD, semiring)

    def marginals(self) -> Floats:
        """T x K posterior probabilities, which are also the gradient of log Z in `unary`."""
        if self._block_length(4) is None:
            return next(self._posteriors(False)).marginals
        self._run(more_entries=len(self) * self._scores.n_labels)
        marginals = np.empty((len(self), self._scores.n_labels))
        for first, block in self.marginal_blocks():
            marginals[first : first + len(block)] = block
        return marginals

    def marginal_blocks(self) -> Iterator[tuple[int, Floats]]:
        """The marginals in order, a block at a time, each with its first position.

        In a first-order chain whose steps share a table, memory does not grow with the length.
        """
        return ((each.first, each.marginals) for each in self._posteriors(False))

    def transition_counts(self) -> Floats:
        """K x K: how often each label is expected to follow each, over all sequences."""
        scores, k = self._scores, self._scores.n_labels
        if scores.order != 1:
            return np.asarray(self.pair_marginals().sum(axis=0))
        counts = np.asarray(sum(each.windows.sum(axis=0) for each in self._posteriors(True)))
        edges = self._arranged.edges
        return counts.reshape(k, k) if edges is None else edges.in_full(counts, 0.0)

    def _posteriors(self, with_windows: bool) -> Iterator[Posteriors]:
        for block in expected_counts(self, with_windows):
            if block.totals.min(initial=0.0) == -np.inf:
                self._check_possible(self._log_partitions)
                block.windows[...] = np.nan
            yield block

    def pair_marginals(self) -> Floats:
        """The K x K posterior of each two neighbouring labels: T - 1 tables for each sequence."""
        k, has_pair = self._scores.n_labels, self._scores.offsets > 0
        run = self._run(n_tables=3, more_entries=len(self) * k * k)
        if self._scores.order == 0:
            marginals = self.marginals()
            return marginals[:-1][has_pair[1:], :, None] * marginals[has_pair, None, :]
        blocks, totals = run.windows()
        self._check_possible(totals)
        pairs, n_done = np.empty((np.count_nonzero(has_pair), k, k)), 0
        for first, _, windows in blocks:
            block = windows[has_pair[first : first + len(windows)]]
            block.reshape(len(block), run.layout.n_middles, k, k).sum(
                axis=1, out=pairs[n_done : n_done + len(block)]
            )
            n_done += len(block)
        pairs[np.repeat(totals == -np.inf, np.maximum(self._scores.lengths - 1, 0))] = np.nan
        return pairs

    def entropy(self) -> Any:
        """The entropy of the distribution over paths, in nats."""
        blocks, totals = self._run(n_tables=4).windows()
        self._check_possible(totals)
        # The chain rule: each label's entropy, given the labels that its score sees before it.
        terms, offsets = np.empty(len(self)), self._scores.offsets
        for first, marginals, windows in blocks:
            here = slice(first, first + len(marginals))
            terms[here] = _entropies(marginals)
            if len(windows):
                np.copyto(
                    terms[here],
                    _entropies(windows) - _entropies(windows.sum(axis=-1)),
                    where=offsets[here] > 0,
                )
        return self._per_sequence(np.maximum(self._scores.sum_by_sequence(terms), 0.0))

    def argmax(self) -> PathExplanation:
        """The Viterbi path, as an array of labels with its log score and log probability."""
        if (length := self._block_length(1)) is None:
            path, totals = self._run(n_tables=1).best_paths()
        else:
            is_answer = self._labels.counts_from_zero
            run = self._run(more_entries=len(self))
            path = np.empty(
                len(self), np.int64 if is_answer else np.min_scalar_type(self._labels.size)
            )
            totals = best_paths_in_blocks(run, length, path)
        self._check_possible(totals)
        labels, scores = self._decoded(path, totals), self._per_sequence(totals)
        return Explanation(labels, scores, self.log_partition, cuts=self._starts)

    def backpointers(self) -> NDArray[Any]:
        """For each position and label, the label before it on the best path to there.

        It is shaped as `log_forward`, so in order n it has the label n positions back. Where there
        is none, or no path, it has -1 or None.
        """
        table, scores = self.log_forward(MAX_PRODUCT), self._scores
        n, k = table.ndim - 1, scores.n_labels
        self._run(n_tables=3, more_entries=table.size * k)
        windows = np.roll(table, 1, axis=0)[..., None].repeat(k, axis=-1)
        for ends, tables in scores.terms():
            for end, term in zip(ends.tolist(), tables, strict=True):
                if term.ndim == n + 1:
                    windows[end] += term
        is_first = (scores.offsets < n).reshape(-1, *[1] * n)
        has_none = is_first | (table == -np.inf)
        return decode(self._labels, windows.argmax(axis=1), has_none)

    def top_k(self, k: int) -> list[Any]:
        """The k best paths, best first, or all that have any weight.

        A batch gives a list for each sequence.
        """
        k, scores = checked_count(k, "k"), self._scores
        n_paths = min(k, scores.n_labels ** min(int(scores.lengths.max(initial=0)), 64))
        found = self._run(n_tables=2, more_entries=n_paths * (2 * len(self) + 100)).k_best(k)
        if k and not all(found):
            self._check_possible(self._log_partitions)

        def explained(sequence: int, score: float, path: Ints) -> PathExplanation:
            return Explanation(
                decode(self._labels, path), score, lambda: self._log_partitions[sequence]
            )

        lists = [
            [explained(sequence, *each) for each in paths] for sequence, paths in enumerate(found)
        ]
        return lists if self._is_batch else lists[0]

    def max_marginals(self) -> Floats:
        """T x K: the log score of the best path that has each label at each position."""
        self._run(n_tables=4)
        table = self.log_forward(MAX_PRODUCT) + self.log_backward(MAX_PRODUCT)
        best: Floats = table.max(axis=tuple(range(1, table.ndim - 1)))
        self._check_possible(np.array([best[0].max() if len(best) else 0.0]))
        return best

    def marginal_decode(self) -> NDArray[Any]:
        """The path with the most expected correct labels, among those that constraints allow.

        Without constraints that is each position's likeliest label, and the path may have no
        weight.
        """
        marginals, _, totals = self._run(n_tables=4).marginals()
        self._check_possible(totals)
        if self._constraints is None:
            return self._decoded(marginals.argmax(axis=1), totals)
        gains = replace(
            self._scores,
            order=0,
            unary=np.nan_to_num(marginals),
            row_numbers=None,
            transitions=None,
            opening={},
            closing={},
        )
        return self._decoded(
            self._constraints.applied_to(gains).arranged(self._n_jobs).best_paths()[0], totals
        )

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> NDArray[Any]:
        """n paths drawn independently from the posterior, one to a row."""
        n = checked_count(n, "n")
        paths, totals = self._run(n_tables=2, more_entries=2 * n * len(self)).samples(
            n, seeded(seed)
        )
        self._check_possible(totals)
        return self._decoded(paths, totals)

    def log_score(self, path: Iterable[State]) -> Any:
        """The sum of a path's scores."""
        labels = encode_sequence(self._labels, path, "the path")
        if (is_gap := labels == self._labels.size).any():
            raise InvalidQuestion(f"the path has no label at position {is_gap.argmax()}")
        if len(labels) != len(self):
            raise InvalidQuestion(
                f"the path has {len(labels):,} labels, but the chain has {len(self):,} positions"
            )
        return self._per_sequence(self._scores.of_path(labels))

    def log_probability(self, path: Iterable[State]) -> Any:
        """The log of a path's posterior probability."""
        best = Explanation(path, self.log_score(path), self.log_partition)
        self._check_possible(self._log_partitions)
        return best.log_probability

    def span_probability(self, start: int, labels: Sequence[Any]) -> float:
        """The probability that these labels, or lists of choices, follow from `start` on."""
        stop = checked_count(start, "start") + len(labels)
        self._sequence_end(start, stop)
        allowed = constraints.allowed_labels(self._labels, labels, len(labels))
        ahead, behind = self._local_messages
        unary, run = self._scores.unary_at(slice(start, stop)), self._run()

        def log_weight(scores: Floats) -> float:
            last = run.resume(start, ahead[start], scores) + behind[stop - 1]
            return float(
                np.logaddexp.reduce(last.reshape(-1, self._scores.n_labels) + scores[-1], axis=None)
            )

        return float(
            np.exp(
                np.minimum(log_weight(np.where(allowed, unary, -np.inf)) - log_weight(unary), 0.0)
            )
        )

    def entity_probability(self, start: int, stop: int, kind: str) -> float:
        """The probability that `start` up to `stop` is one whole entity, in IOB2 or BIOES."""
        is_followed = stop < self._sequence_end(
            checked_count(start, "start"), checked_count(stop, "stop")
        )
        return self.span_probability(
            start, constraints.entity_labels(self._labels, kind, stop - start, is_followed)
        )

    def to_mrf(self) -> MRF:
        """The same distribution for the general engine, with each position's number as its name."""
        self._limits.check_bytes(1000.0 * len(self), "this MRF", "or use fewer positions")
        variables = [Variable(position, self.labels) for position in range(len(self))]
        mrf = MRF()
        for ends, tables in self._scores.terms():
            for end, table in zip(ends.tolist(), tables, strict=True):
                mrf.add(
                    adopt(tuple(variables[end + 1 - table.ndim : end + 1]), table, in_logs=True)
                )
        return mrf

    def __getstate__(self) -> dict[str, Any]:
        cached = {"_arranged", "_log_partitions", "_local_messages"}
        return {key: value for key, value in vars(self).items() if key not in cached}

    def __repr__(self) -> str:
        scores = self._scores
        batch = f" in {len(scores.lengths):,} sequences" if self._is_batch else ""
        return (
            f"<Chain of order {scores.order} with {len(self):,} positions{batch} "
            f"and {scores.n_labels} labels>"
        )

    @cached_property
    def _arranged(self) -> ChainRun:
        return self._scores.arranged(self._n_jobs)

    def _run(self, n_tables: int = 0, more_entries: float = 0) -> ChainRun:
        """The engine's view, once it is sure that this many tables of positions by states fit."""
        n_states = self._scores.n_labels ** max(self._scores.order, 1)
        n_copies = min(2 + 2 * max(n_tables, 1), MOST_TABLE_COPIES)
        need = 8.0 * (
            n_tables * len(self) * (n_states + 1)
            + n_copies * self._scores.n_table_entries
            + more_entries
        )
        self._limits.check_bytes(
            need, "this question about the chain", "or use fewer labels or positions at a time"
        )
        return self._arranged

    def _block_length(self, n_tables: int) -> int | None:
        """Of the blocks in which to answer, if these tables of all positions would be too large."""
        scores, room = self._scores, min(TUNING.chain_bytes_in_one_piece, self._limits.memory / 2)
        if (
            scores.order != 1
            or scores.has_own_tables
            or 8.0 * n_tables * len(self) * (scores.n_labels + 1) <= room
        ):
            return None
        length = min(TUNING.chain_entries_per_block, int(self._limits.memory / 200)) // (
            scores.n_labels + 1
        )
        length = max(length, 2)
        self._run(more_entries=(len(self) / length + 8 * length) * (scores.n_labels + 1))
        return length

    @cached_property
    def _log_partitions(self) -> Floats:
        return self._run().totals()

    @cached_property
    def _local_messages(self) -> list[Floats]:
        """The log messages from both ends, each up to a constant."""
        self._check_possible(self._log_partitions)
        return [
            self._run(n_tables=3).log_messages(direction)[0] for direction in (FORWARD, BACKWARD)
        ]

    def _log_messages(self, direction: int, semiring: Semiring) -> Floats:
        if semiring not in (SUM_PRODUCT, MAX_PRODUCT):
            raise InvalidQuestion(
                "a chain runs in pgm.SUM_PRODUCT or pgm.MAX_PRODUCT; for others, eliminate to_mrf()"
            )
        logs, scales, _ = self._run(n_tables=2).log_messages(direction, semiring == MAX_PRODUCT)
        logs += scales[:, None]
        return logs.reshape(len(self), *[self._scores.n_labels] * max(self._scores.order, 1))

    def _sequence_end(self, start: int, stop: int) -> int:
        starts = self._scores.starts
        is_span = start < stop <= len(self)
        end = int(starts[starts.searchsorted(start, side="right")]) if is_span else 0
        if not is_span or stop > end:
            raise InvalidQuestion(
                f"the positions from {start} up to {stop} are no span within one sequence"
            )
        return end

    def _dead_end(self, sequence: int) -> tuple[str, list[int]]:
        """It names the first position that no path reaches."""
        begin, end = self._starts[sequence : sequence + 2].tolist()
        try:
            best = self.log_forward(MAX_PRODUCT)[begin:end].reshape(end - begin, -1).max(axis=1)
        except TooLarge:
            return super()._dead_end(sequence)
        position = int(best.argmin()) if best.min() == -np.inf else end - begin - 1
        cause = "reaches" if best.min() == -np.inf else "may stop at"
        return f"no path of any weight {cause} position {position}", [position]


def chain_of(
    scores: Scores,
    labels: Variable,
    is_batch: bool,
    max_memory: Memory,
    n_jobs: int | None,
    applied: Constraints | None = None,
) -> Chain:
    """A chain around scores that are known to be valid, and to obey the `applied` rules."""
    chain = object.__new__(Chain)
    chain._set_up(scores, labels, is_batch, max_memory, n_jobs)
    chain._constraints = applied
    return chain


def expected_counts(chain: Chain, with_windows: bool = True) -> Iterator[Posteriors]:
    """The marginals, the expected use of each table entry, and log Z: all at once, or in blocks."""
    if (length := chain._block_length(4)) is not None:
        return posterior_blocks(chain._run(), length, with_windows)
    marginals, windows, totals = chain._run(n_tables=4).marginals(with_windows)
    return iter([Posteriors(0, marginals, windows, slice(None), totals)])


def filtered(chain: Chain) -> tuple[Floats, Floats]:
    """A first-order chain's log forward table with each row normalised, and the log totals."""
    logs, scales, _ = chain._run(n_tables=4).log_messages(FORWARD)
    logs += chain._scores.unary_at()
    totals = log_totals(logs)
    chain._check_possible(totals.min(initial=0.0, keepdims=True).ravel())
    with np.errstate(invalid="ignore"):
        logs -= totals
    return logs, totals[:, 0] + scales


def _entropies(probabilities: Floats) -> Floats:
    flat = probabilities.reshape(len(probabilities), -1)
    entropies: Floats = -np.einsum("ij,ij->i", flat, np.log(np.where(flat > 0.0, flat, 1.0)))
    return entropies
