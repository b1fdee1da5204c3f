"""A tagger that counts: transitions interpolated over their orders, and unknown words judged by their endings."""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np

from pgm.chains import constraints as rules
from pgm.chains.scores import Scores
from pgm.engine.ragged import Floats, Ints, offsets_in
from pgm.errors import InvalidQuestion
from pgm.factors.variable import Variable
from pgm.inference.limits import Memory
from pgm.inference.settings import checked_count
from pgm.taggers.features import Sentences
from pgm.taggers.gold import read_examples
from pgm.taggers.linear import entries_per_token
from pgm.taggers.tagger import Scorer, Tagger, Text
from pgm.taggers.templates import Column

RARE = 5  # a word seen at most this often shows what unknown words are like
LONGEST_SUFFIX = 6
# How many sightings the coarser estimate is worth beside those of a suffix, of a word in any case, and of the word.
FOR_SUFFIX, FOR_ANY_CASE, FOR_WORD = 6.0, 1.0, 0.5
MOST_IN_ANY_CASE = 3.0  # sightings that one spelling lends: "Will" is not "will"


class HMMTagger(Tagger):
    """A hidden Markov model of the first or second order over words, learnt by counting in one pass."""

    def __init__(
        self,
        markov_order: int = 2,
        *,
        constraints: Any = None,
        max_memory: Memory = None,
        n_jobs: int | None = None,
    ) -> None:
        self.markov_order, self.constraints, self.max_memory, self.n_jobs = (
            markov_order,
            constraints,
            max_memory,
            n_jobs,
        )

    def fit(self, X: Text, y: Text, sample_weight: Any = None) -> Self:
        """Count labelled sentences of words. A sentence of weight two counts as two of it."""
        if (order := checked_count(self.markov_order, "markov_order")) not in (1, 2):
            raise InvalidQuestion(f"an HMMTagger's markov_order must be 1 or 2, not {order}")
        sentences, gold = read_examples(X, y, sample_weight)
        known, k, lengths = gold.all_known("an HMMTagger"), gold.labels.size, np.diff(gold.starts)
        gold.check_legal(rules.read(gold.labels, self.constraints))
        codes, words = _words_of(sentences)
        need = 64.0 * ((k + 1) ** (order + 1) + len(words) * k)
        self._limits.check_bytes(need, f"counting {len(words):,} words with {k:,} labels", "or use markov_order=1")
        emissions = np.bincount(codes * k + known, gold.weights.repeat(lengths), len(words) * k).reshape(-1, k)
        # Label K stands for the boundary: before a sentence, and once after it.
        path = np.insert(known, gold.starts[1:], k)
        offsets, windows = offsets_in(gold.starts + np.arange(len(gold.starts))), np.zeros_like(path)
        for back in range(order, -1, -1):
            windows = windows * (k + 1) + np.where(offsets >= back, np.roll(path, back), k)
        steps = np.bincount(windows, (gold.weights * (lengths > 0)).repeat(lengths + 1), (k + 1) ** (order + 1))
        self.learnt = Counted(
            gold.labels, words, emissions.astype(float), steps.astype(float).reshape([k + 1] * (order + 1))
        )
        return self

    def _scorer(self, sentences: Sentences) -> tuple[Scorer, int]:
        model: Counted = self.learnt
        k, order, (codes, words) = model.labels.size, model.steps.ndim - 1, _words_of(sentences)
        self._limits.check_bytes(64.0 * model.steps.size, f"tagging with {k:,} labels", "or use markov_order=1")
        rows, (steps, opening, closing) = model.lexicon.log_emissions(words), model.log_steps

        def scorer(starts: Ints) -> Scores:
            unary = rows[codes[starts[0] : starts[-1]]]
            return Scores(k, order, starts - starts[0], unary, None, steps, opening, closing)

        return scorer, entries_per_token(k, order, False)


def _words_of(sentences: Sentences) -> Column:
    sentences.check_words()
    return Column.of(sentences.items)


@dataclass
class Counted:
    labels: Variable
    words: list[str]
    emissions: Floats  # words x labels
    steps: Floats  # an axis for each label of a window, with the boundary last

    @cached_property
    def lexicon(self) -> "Lexicon":
        return Lexicon(self.words, self.emissions)

    @cached_property
    def log_steps(self) -> tuple[Floats, dict[int, Floats], dict[int, Floats]]:
        """The chain's transitions, and its tables for the first and last labels."""
        logs = np.log(interpolated(self.steps))
        if logs.ndim == 2:
            return logs[:-1, :-1], {1: logs[-1, :-1]}, {1: logs[:-1, -1]}
        stop_alone = logs[-1, :-1, -1]  # applies to every sentence, so the longer ones take it back
        opening = {1: logs[-1, -1, :-1], 2: logs[-1, :-1, :-1]}
        return logs[:-1, :-1, :-1], opening, {1: stop_alone, 2: logs[:-1, :-1, -1] - stop_alone}


def interpolated(counts: Floats) -> Floats:
    """P(last label | those before), as a mixture over the lengths of the history.

    By deleted interpolation, each window votes for the length that best predicts it once it is left out.
    """
    tables = [counts.sum(axis=tuple(range(n))) for n in reversed(range(counts.ndim))]
    totals = [table.sum(axis=-1, keepdims=True) for table in tables]
    left_out = [(table - 1.0) / np.maximum(total - 1.0, 1.0) for table, total in zip(tables, totals, strict=True)]
    best = np.argmax(np.broadcast_arrays(*left_out), axis=0)
    votes = np.bincount(best.ravel(), counts.ravel(), counts.ndim) + 1.0
    estimate = (tables[0] + 1.0) / (totals[0] + len(tables[0]))
    mixture = votes[0] * estimate
    for table, total, vote in zip(tables[1:], totals[1:], votes[1:], strict=True):
        estimate = np.where(total > 0.0, table / np.where(total > 0.0, total, 1.0), estimate)
        mixture = mixture + vote * estimate
    probabilities: Floats = mixture / votes.sum()
    return probabilities


class Lexicon:
    """P(label | word). A word's own counts refine those of its form in any case, and those its suffixes'."""

    def __init__(self, words: list[str], counts: Floats) -> None:
        self._prior = (counts.sum(axis=0) + 1.0) / (counts.sum() + counts.shape[1])
        is_rare = counts.sum(axis=1) <= RARE
        rare = [word for word, wanted in zip(words, is_rare.tolist(), strict=True) if wanted]
        self._levels = [
            *(_Table(each, counts[is_rare], FOR_SUFFIX) for each in _endings(rare)),
            _Table(
                list(map(str.lower, words)),
                counts / np.maximum(counts.sum(axis=1, keepdims=True) / MOST_IN_ANY_CASE, 1),
                FOR_ANY_CASE,
            ),
            _Table(words, counts, FOR_WORD),
        ]
        self._total = counts.sum()

    def log_emissions(self, words: list[str]) -> Floats:
        """log P(word | label) by Bayes' rule, where an unknown word is as likely as one seen once."""
        estimate = self._prior
        views: list[Any] = [*_endings(words), list(map(str.lower, words)), words]
        for level, keys in zip(self._levels, views, strict=True):
            counts = level.counts_of(keys)
            totals = counts.sum(axis=1, keepdims=True)
            estimate = (counts + level.trust * estimate) / (totals + level.trust)
        logs: Floats = np.log(estimate / self._prior * np.maximum(totals, 1.0) / self._total)
        return logs


class _Table:
    def __init__(self, keys: list[Any], counts: Floats, trust: float) -> None:
        codes, distinct = Column.of(keys)
        self._numbers, self.trust = {key: number for number, key in enumerate(distinct) if key is not None}, trust
        self._counts = np.zeros((len(distinct) + 1, counts.shape[1]))  # the last row is for what was never seen
        rows, columns = counts.nonzero()
        np.add.at(self._counts, (codes[rows], columns), counts[rows, columns])

    def counts_of(self, keys: list[Any]) -> Floats:
        return self._counts[np.fromiter(map(self._numbers.get, keys, repeat(-1)), np.int64, len(keys))]


def _endings(words: list[str]) -> list[list[str | None]]:
    """For each length from zero, the words' suffixes, marked with the kind of word. A word too short has None."""
    marked = [(word.lower(), _kind(word)) for word in words]
    return [
        [kind + word[len(word) - n :] if n <= len(word) else None for word, kind in marked]
        for n in range(LONGEST_SUFFIX + 1)
    ]


def _kind(word: str) -> str:
    if word[:1].isupper():
        return "A"
    return "a" if word.isalpha() else "1" if any(map(str.isdigit, word)) else "-" if word[:1].isalpha() else "."
