"""The loss of a log-linear chain, and its gradient.

    loss     = log Z - log Z(the paths that fit the labels)
    gradient = the difference of their expected counts

With every label known, the second term is the gold path's score, and its counts never change.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pgm.chains.constraints import Constraints
from pgm.chains.scores import Scores
from pgm.learn.optimise import dot
from pgm.limits import Limits
from pgm.runtime.jit import kernel
from pgm.runtime.machine import n_cores
from pgm.runtime.ragged import Bools, Floats, Ints, ints, starts_of
from pgm.runtime.spare import aligned_floats
from pgm.runtime.threads import map_in_threads
from pgm.runtime.workers import Shared, map_on
from pgm.taggers.attributes.occurrences import Occurrences, blocks_of, even_cuts
from pgm.taggers.groups import (
    EDGES,
    PAIRS,
    STATES,
    GroupScores,
    entries_per_token,
    split,
    step_tables,
)
from pgm.taggers.products import Packing, Places, Products
from pgm.taggers.training.gold import Gold
from pgm.tuning import TUNING

_USUAL_SHARDS = 16


class Problem(NamedTuple):
    keys: list[Ints]
    order: int
    found: Occurrences
    gold: Gold
    constraints: Constraints


class _SentenceBatch(NamedTuple):
    products: list[Products]  # of STATES, and of EDGES if there are any
    starts: Ints
    weights: Floats
    legal: Constraints
    labelled: Constraints | None  # None once its counts are among the shard's fixed ones


class Shard:
    """Some sentences, as a small model of its own over the weights that they touch."""

    def __init__(self, problem: Problem, limits: Limits, first: int, last: int) -> None:
        keys, gold, k = problem.keys, problem.gold, problem.gold.labels.size
        starts = gold.starts[first : last + 1]
        found = problem.found.of_tokens(starts[0], starts[-1])
        groups = [STATES, EDGES] if len(keys[EDGES]) else [STATES]
        packings = [Packing(keys[group], k ** (group + 1), found) for group in groups]
        own = [
            packings[group].positions if group in groups else np.arange(len(keys[group]))
            for group in range(4)
        ]
        self.positions = places_among(keys, own)
        self._sizes, self._n_labels, self._order = list(map(len, own)), k, problem.order
        self._keys = [
            each if group >= PAIRS else each[:0].copy() for group, each in enumerate(keys)
        ]
        self.fixed_counts, self._blocks = np.zeros(len(self.positions)), []
        width = entries_per_token(k, problem.order, EDGES in groups)
        for begin, end in pairwise(
            blocks_of(starts - starts[0], width, limits, TUNING.training_batch_factor)
        ):
            low, high = starts[begin], starts[end]
            legal = problem.constraints
            if legal.positions is not None:
                legal = legal._replace(positions=legal.positions[low:high])
            mask: Bools = gold.mask(low, high)
            block = _SentenceBatch(
                [each.products(low - starts[0], high - starts[0]) for each in packings],
                starts[begin : end + 1] - low,
                gold.weights[first + begin : first + end],
                legal,
                labelled := legal.combined(Constraints(positions=mask)),
            )
            if np.count_nonzero(mask) == len(mask):
                self._add(np.zeros(len(self.positions)), block, labelled, 1.0, self.fixed_counts)
                block = block._replace(labelled=None)
            self._blocks.append(block)

    def foresee(self, n_evaluations: float) -> None:
        scores = self._scores(np.zeros(len(self.positions)), self._blocks[0])[1]
        scores.arranged(1).foresee_marginals(n_evaluations * len(self._blocks))

    def _scores(self, weights: Floats, block: _SentenceBatch) -> tuple[GroupScores, Scores]:
        groups = split(weights, self._sizes)
        states, *edges = (
            each.times(group) for each, group in zip(block.products, groups, strict=False)
        )
        tables = GroupScores(
            states,
            edges[0] if edges else None,
            *step_tables(self._keys, groups, self._n_labels, self._order),
        )
        return tables, tables.scores(block.starts)

    def evaluate(self, weights: Floats) -> tuple[float, Floats]:
        """But for the fixed counts."""
        loss, gradient = 0.0, aligned_floats(len(weights))
        gradient[:] = 0.0
        for block in self._blocks:
            loss += self._add(weights, block, block.legal, 1.0, gradient)
            if block.labelled is not None:
                loss += self._add(weights, block, block.labelled, -1.0, gradient)
        return loss, gradient

    def _add(
        self,
        weights: Floats,
        block: _SentenceBatch,
        allowed: Constraints,
        sign: float,
        counts: Floats,
    ) -> float:
        """Add the allowed paths' weighted expected counts, and return their weighted log Z."""
        tables, scores = self._scores(weights, block)
        scores, shares = allowed.applied_to(scores), sign * block.weights
        marginals, windows, totals = scores.arranged(1).marginals(self._order > 0, shares)
        used = tables.uses(scores, marginals, windows)
        for group, (own, uses) in enumerate(zip(split(counts, self._sizes), used, strict=True)):
            if uses is not None and group >= PAIRS:
                own += uses[self._keys[group]]
            elif uses is not None:
                block.products[group].add_transposed(own, uses)
        return float((shares * np.where(shares == 0.0, 0.0, totals)).sum())


def places_among(keys: list[Ints], own: list[Ints]) -> Places:
    """Where some of each group's weights lie among all. Padding reads a zero after the last."""
    firsts = starts_of(ints(list(map(len, keys))))
    places = [np.where(each < 0, firsts[-1], each + firsts[n]) for n, each in enumerate(own)]
    return np.concatenate(places).astype(np.uint32)


class Loss:
    """Shards are cut by size alone and added in order, so threads never change a result."""

    def __init__(
        self,
        shard_of: Callable[[int, int], Any],
        starts: Ints,
        n_weights: int,
        n_jobs: int | None,
        executor: Any,
    ) -> None:
        n_tokens, (least, most) = int(starts[-1]), TUNING.tokens_per_shard
        n_shards = max(
            min(n_tokens // least // 2 * 2, _USUAL_SHARDS),
            n_tokens // most,
            1 + (4 * n_tokens > least),
        )
        cuts = even_cuts(starts, n_shards)
        self._n_jobs, self._executor, self._shards = n_jobs, executor, list[Shared]()
        self._fixed_counts = np.zeros(n_weights + 1)
        for spans in self._waves(list(pairwise(cuts))):
            for shard in map_in_threads(lambda span: shard_of(*span), spans, n_jobs):
                _add_to(self._fixed_counts, shard.positions, vars(shard).pop("fixed_counts"))
                self._shards.append(Shared(shard))
        self._fixed_counts[-1] = 0.0

    def _waves(self, items: list[Any]) -> list[list[Any]]:
        """So that few shards' results are held at once."""
        size = len(items) if self._executor else max(_USUAL_SHARDS, self._n_jobs or n_cores())
        return [items[first : first + size] for first in range(0, len(items), size)]

    def foresee(self, n_evaluations: int) -> None:
        """Make ready the kernels that would pay over this many."""
        if self._executor is None:
            self._shards[0].value.foresee(n_evaluations * len(self._shards))

    def __call__(self, weights: Floats) -> tuple[float, Floats]:
        padded, gradient = np.append(weights, 0.0), -self._fixed_counts
        total, evaluate = dot(gradient, padded), type(self._shards[0].value).evaluate

        def own_weights(shard: Shared) -> Floats:
            positions = shard.value.positions
            _take.compiled_if_slower_than(3e-9 * len(positions))(
                padded, positions, own := aligned_floats(len(positions))
            )
            return own

        for shards in self._waves(self._shards):
            if self._executor is None:
                results = map_in_threads(
                    lambda each: evaluate(each.value, own_weights(each)), shards, self._n_jobs
                )
            else:
                results = map_on(
                    self._executor,
                    evaluate,
                    [(each, own_weights(each)) for each in shards],
                    self._n_jobs,
                )
            for shard, (loss, own) in zip(shards, results, strict=True):
                total += loss
                _add_to(gradient, shard.value.positions, own)
        return total, gradient[:-1]


def _add_to(totals: Floats, positions: Places, values: Floats) -> None:
    _add_at.compiled_if_slower_than(5e-9 * len(values))(totals, positions, values)


@kernel(0.1, uncompiled=lambda values, positions, out: values.take(positions, out=out))
def _take(values: Floats, positions: Places, out: Floats) -> None:
    for entry in range(len(positions)):
        out[entry] = values[positions[entry]]


@kernel(0.1, uncompiled=np.add.at)
def _add_at(totals: Floats, positions: Places, values: Floats) -> None:
    for entry in range(len(positions)):
        totals[positions[entry]] += values[entry]
