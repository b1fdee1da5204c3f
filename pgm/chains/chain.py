"""A chain of labels with log scores, and the questions that it answers."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm.arguments import checked_count, checked_jobs, seeded
from pgm.chains import constraints
from pgm.chains.constraints import Constraints
from pgm.chains.labelled import by_position, labels_of, over_labels
from pgm.chains.scores import Ends, Scores, read_scores
from pgm.engine.chain.chain_run import ChainRun
from pgm.engine.chain.layout import BACKWARD, FORWARD
from pgm.engine.numerics import log_totals
from pgm.engine.semirings import MAX_PRODUCT, SUM_PRODUCT, Semiring
from pgm.errors import ImpossibleEvidence, InvalidModel, InvalidQuestion
from pgm.factors.coding import decode, encode_sequence
from pgm.factors.factor import adopt
from pgm.factors.variable import State, Variable
from pgm.limits import Memory, read_limits
from pgm.models.undirected import MRF
from pgm.results import Explanation, PathExplanation
from pgm.runtime.ragged import Floats, Ints

# A question holds the transitions as logs and as plain numbers, in each direction and for their
# counts.
MOST_TABLE_COPIES = 10


class Chain:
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

    def _set_up(
        self,
        scores: Scores,
        labels: Variable,
        is_batch: bool,
        max_memory: Memory,
        n_jobs: int | None,
    ) -> None:
        self._scores, self._labels, self._is_batch = scores, labels, is_batch
        self._limits, self._n_jobs = read_limits(max_memory), checked_jobs(n_jobs)
        self._constraints: Constraints | None = None
        self._refusal: Callable[[int], Exception] | None = None

    @property
    def labels(self) -> tuple[State, ...]:
        """In the order of the columns."""
        return self._labels.states

    @property
    def lengths(self) -> Ints:
        """Of each sequence."""
        return self._scores.lengths.copy()

    def __len__(self) -> int:
        return self._scores.n_positions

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
        marginals, _, totals = self._run(n_tables=4).marginals()
        self._check_possible(totals)
        return marginals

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
        path, totals = self._run(n_tables=1).best_paths()
        self._check_possible(totals)
        return Explanation(
            self._decoded(path, totals), self._per_sequence(totals), self.log_partition
        )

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

    def _per_sequence(self, values: Floats) -> Any:
        return values.copy() if self._is_batch else float(values[0])

    def _sequence_end(self, start: int, stop: int) -> int:
        starts = self._scores.starts
        is_span = start < stop <= len(self)
        end = int(starts[starts.searchsorted(start, side="right")]) if is_span else 0
        if not is_span or stop > end:
            raise InvalidQuestion(
                f"the positions from {start} up to {stop} are no span within one sequence"
            )
        return end

    def _decoded(self, paths: Ints, totals: Floats) -> NDArray[Any]:
        is_impossible = totals == -np.inf
        return decode(
            self._labels,
            paths,
            is_impossible.repeat(self._scores.lengths) if is_impossible.any() else None,
        )

    def _check_possible(self, totals: Floats) -> None:
        if self._refusal is not None and totals.min(initial=0.0) == -np.inf:
            raise self._refusal(int(totals.argmin()))
        if not self._is_batch and totals[0] == -np.inf:
            raise impossible_sequence(self, 0)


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


def refuse_impossible(batch: Chain, error_for: Callable[[int], Exception]) -> None:
    """From now on, a question that meets an impossible sequence raises the first one's error."""
    batch._refusal = error_for


def expected_counts(chain: Chain) -> tuple[Floats, Floats, Floats]:
    """The marginals, the expected use of each table entry, and each sequence's log Z."""
    return chain._run(n_tables=4).marginals(with_windows=True)


def filtered(chain: Chain) -> tuple[Floats, Floats]:
    """A first-order chain's log forward table with each row normalised, and the log totals."""
    logs, scales, _ = chain._run(n_tables=4).log_messages(FORWARD)
    logs += chain._scores.unary_at()
    totals = log_totals(logs)
    chain._check_possible(totals.min(initial=0.0, keepdims=True).ravel())
    with np.errstate(invalid="ignore"):
        logs -= totals
    return logs, totals[:, 0] + scales


def impossible_sequence(chain: Chain, sequence: int) -> ImpossibleEvidence:
    """The error for a sequence without a path. It names the first position that none reaches."""
    begin, end = chain._scores.starts[sequence : sequence + 2].tolist()
    is_dead = (
        chain.log_forward(MAX_PRODUCT)[begin:end].reshape(end - begin, -1).max(axis=1) == -np.inf
    )
    position = int(is_dead.argmax()) if is_dead.any() else end - begin - 1
    which = f"sequence {sequence}" if chain._is_batch else "the sequence"
    cause = "reaches" if is_dead.any() else "may stop at"
    return ImpossibleEvidence(
        f"{which} is impossible: no path of any weight {cause} position {position}", [position]
    )


def _entropies(probabilities: Floats) -> Floats:
    flat = probabilities.reshape(len(probabilities), -1)
    entropies: Floats = -np.einsum("ij,ij->i", flat, np.log(np.where(flat > 0.0, flat, 1.0)))
    return entropies
