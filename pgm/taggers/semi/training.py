"""Finding a semi-Markov CRF's weights: those of tokens, of segments, and of pairs of segments."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pgm.limits import Limits
from pgm.runtime.ragged import Floats, Ints, Ragged, ints, starts_of
from pgm.taggers.attributes.features import LISTED, Features, Sentences
from pgm.taggers.attributes.occurrences import Occurrences, blocks_of
from pgm.taggers.products import Packing, Products
from pgm.taggers.semi.attributes import SegmentReader
from pgm.taggers.semi.roles import Cut, Kinds, Roles
from pgm.taggers.semi.weights import SegmentWeights, segment_run
from pgm.taggers.training.descent import Training, step_scales
from pgm.taggers.training.gold import Gold
from pgm.taggers.training.likelihood import Loss, places_among
from pgm.taggers.training.selection import Selection
from pgm.taggers.weights import Weights


class _Problem(NamedTuple):
    roles: Roles
    keys: list[Ints]  # of tokens, segments and pairs
    found: Occurrences
    segments_from: Any  # a function from a first and a last token to their segments' attributes
    gold: Gold  # the tokens' roles
    cut: Cut


def fit_segments(
    sentences: Sentences,
    features: Features,
    found: Occurrences,
    gold: Gold,
    reader: SegmentReader,
    max_length: int,
    selection: Selection,
    training: Training,
    executor: Any,
) -> SegmentWeights:
    known = gold.all_known("one with max_segment")
    entities = Kinds(gold.labels).entities(known, gold.starts)
    long_kinds = np.unique(entities[entities[:, 2] - entities[:, 1] > max_length, 0]).tolist()
    roles = Roles(gold.labels, max_length, long_kinds)
    cut = roles.cut(entities, len(known))
    by_token = roles.of_path(
        cut.labels.repeat(cut.lengths), np.isin(np.arange(len(known)), cut.firsts)
    )
    of_tokens = Gold(roles.of_tokens, gold.starts, _singles(by_token), gold.weights)
    of_segments = Gold(
        roles.of_segments, cut.firsts.searchsorted(gold.starts), _singles(cut.labels), gold.weights
    )
    seen_in_segments = Features(LISTED)
    seen = reader.read(sentences, cut.firsts, cut.lengths, seen_in_segments.vocabulary.add)
    # What a segment shows may speak against any label, and not only for its own.
    chosen = [
        selection._replace(order=0).of_states(found, len(features.vocabulary), of_tokens),
        selection._replace(all_states=True, all_transitions=True).of_states(
            seen, len(seen_in_segments.vocabulary), of_segments
        ),
    ]
    (token_keys, *_), (segment_keys, _, pair_keys, _) = (keys for keys, _, _ in chosen)
    read = partial(
        reader.read_all, sentences, max_length=max_length, number=seen_in_segments.vocabulary.find
    )
    problem = _Problem(roles, [token_keys, segment_keys, pair_keys], found, read, of_tokens, cut)
    scales = np.concatenate([step_scales(counts, squares) for _, counts, squares in chosen])
    loss = Loss(
        partial(_Shard, problem, selection.limits),
        gold.starts,
        len(scales),
        training.n_jobs,
        executor,
    )
    weights, report = training.run(loss, np.zeros(len(scales)), scales)
    values = np.split(weights, np.cumsum([len(token_keys), len(segment_keys)]))
    tokens = Weights(
        roles.of_tokens,
        0,
        features,
        chosen[0][0],
        [values[0], *[np.empty(0)] * 3],
        len(weights),
        report,
    )
    own = [values[1], np.empty(0), values[2], np.empty(0)]
    segments = Weights(roles.of_segments, 1, seen_in_segments, chosen[1][0], own, 0, report)
    return SegmentWeights(roles, tokens.without_zeros(), segments.without_zeros())


def _singles(labels: Ints) -> Ragged:
    return Ragged(np.arange(len(labels) + 1), labels)


class _Block(NamedTuple):
    tokens: Products
    segments: Products
    starts: Ints
    weights: Floats


class _Shard:
    """As a chain's `Shard`."""

    def __init__(self, problem: _Problem, limits: Limits, first: int, last: int) -> None:
        self._roles, gold, cut = problem.roles, problem.gold, problem.cut
        starts, (length, k) = gold.starts[first : last + 1], problem.roles.allowed.shape
        begin, end = int(starts[0]), int(starts[-1])
        tokens = Packing(problem.keys[0], gold.labels.size, problem.found.of_tokens(begin, end))
        segments = Packing(problem.keys[1], k, problem.segments_from(begin, end))
        own = [tokens.positions, segments.positions, np.arange(len(problem.keys[2]))]
        self.positions, self._pair_keys = places_among(problem.keys, own), problem.keys[2]
        self._cuts = starts_of(ints(list(map(len, own))))[1:-1]
        self.fixed_counts, self._blocks = np.zeros(len(self.positions)), list[_Block]()
        for a, b in pairwise(blocks_of(starts - begin, length * k // 2 + 1, limits)):
            low, high = starts[a] - begin, starts[b] - begin
            weights = gold.weights[first + a : first + b]
            block = _Block(
                tokens.products(low, high),
                segments.products(low * length, high * length),
                starts[a : b + 1] - starts[a],
                weights,
            )
            firsts, lengths, labels = (
                each[slice(*cut.firsts.searchsorted(starts[[a, b]]))] for each in cut
            )
            firsts, shares = firsts - starts[a], weights.repeat(np.diff(block.starts))
            uses, pairs, follows = (
                np.zeros((high - low, length, k)),
                np.zeros((k, k)),
                ~np.isin(firsts[1:], block.starts),
            )
            uses[firsts, lengths - 1, labels] = shares[firsts]
            np.add.at(pairs, (labels[:-1], labels[1:]), shares[firsts[1:]] * follows)
            self._add(block, uses, pairs, self.fixed_counts)
            self._blocks.append(block)

    def evaluate(self, weights: Floats) -> tuple[float, Floats]:
        loss, gradient = 0.0, np.zeros(len(weights))
        of_tokens, of_segments, of_pairs = np.split(weights, self._cuts)
        pairs = np.zeros(self._roles.of_segments.size**2)
        pairs[self._pair_keys] = of_pairs
        for block in self._blocks:
            scores = block.tokens.times(of_tokens), block.segments.times(of_segments)
            run = segment_run(self._roles, *scores, pairs, block.starts, 1)
            uses = run.uses(block.weights)
            self._add(block, uses.segments, uses.transitions, gradient)
            loss += float((block.weights * run.totals).sum())
        return loss, gradient

    def _add(self, block: _Block, uses: Floats, pairs: Floats, counts: Floats) -> None:
        of_tokens, of_segments, of_pairs = np.split(counts, self._cuts)
        block.tokens.add_transposed(of_tokens, self._roles.token_uses(uses))
        block.segments.add_transposed(of_segments, uses)
        of_pairs += pairs.ravel()[self._pair_keys]
