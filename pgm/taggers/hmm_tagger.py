"""A tagger that counts, with interpolated transitions. Unknown words go by their endings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pgm.arguments import checked_count
from pgm.chains import constraints as rules
from pgm.chains.scores import Scores
from pgm.documents import Document, Reader, check_keys, texts_in
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.variable import Variable
from pgm.limits import Memory
from pgm.runtime.ragged import Floats, Ints, offsets_in
from pgm.taggers.attributes.features import Sentences
from pgm.taggers.attributes.templates import CodedTexts
from pgm.taggers.groups import entries_per_token
from pgm.taggers.lexicon import Lexicon
from pgm.taggers.tagger import TAGGER_KEYS, Corpus, Scorer, Tagger
from pgm.taggers.training.gold import read_examples
from pgm.taggers.weights import LARGEST_WEIGHT


class HMMTagger(Tagger):
    """A first- or second-order hidden Markov model over words, learnt by counting once."""

    kind = "hmm_tagger"

    def __init__(
        self,
        markov_order: int = 2,
        *,
        constraints: Any = None,
        max_memory: Memory = None,
        n_jobs: int | None = None,
    ) -> None:
        self.markov_order, self.constraints = markov_order, constraints
        self.max_memory, self.n_jobs = max_memory, n_jobs

    def fit(self, X: Corpus, y: Corpus, sample_weight: Any = None) -> Self:
        """Count labelled sentences of words. A sentence of weight two counts as two of it."""
        if (order := checked_count(self.markov_order, "markov_order")) not in (1, 2):
            raise InvalidQuestion(f"an HMMTagger's markov_order must be 1 or 2, not {order}")
        sentences, gold = read_examples(X, y, sample_weight)
        known = gold.all_known("an HMMTagger")
        k = gold.labels.size
        lengths = np.diff(gold.starts)
        gold.check_legal(rules.read(gold.labels, self.constraints))
        codes, words = _words_of(sentences)
        need = 64.0 * ((k + 1) ** (order + 1) + len(words) * k)
        self._limits.check_bytes(
            need, f"counting {len(words):,} words with {k:,} labels", "or use markov_order=1"
        )
        token_weights = gold.weights.repeat(lengths)
        emissions = np.bincount(codes * k + known, token_weights, len(words) * k).reshape(-1, k)
        # Label K stands for the boundary: before a sentence, and once after it.
        path = np.insert(known, gold.starts[1:], k)
        offsets = offsets_in(gold.starts + np.arange(len(gold.starts)))
        windows = np.zeros_like(path)
        for back in range(order, -1, -1):
            windows = windows * (k + 1) + np.where(offsets >= back, np.roll(path, back), k)
        steps = np.bincount(
            windows, (gold.weights * (lengths > 0)).repeat(lengths + 1), (k + 1) ** (order + 1)
        )
        self.learnt = Counted(
            gold.labels,
            words,
            emissions.astype(float),
            steps.astype(float).reshape([k + 1] * (order + 1)),
        )
        return self

    def _read_learnt(self, document: Document, reader: Reader, labels: Variable) -> "Counted":
        check_keys(document, [*TAGGER_KEYS, "words", "emissions", "steps"])
        words, k = texts_in(document, "words"), labels.size
        if len(set(words)) < len(words):
            raise InvalidModel("words has a text twice")
        emissions = reader.array(document["emissions"])
        steps = reader.array(document["steps"])
        if emissions.shape != (len(words), k) or steps.shape not in [(k + 1,) * n for n in (2, 3)]:
            raise InvalidModel(
                "emissions needs a row a word, "
                "and each axis of steps one more entry than there are labels"
            )
        for counts in (emissions, steps):
            if not (((counts >= 0.0) & (counts < LARGEST_WEIGHT)).all() and counts.any()):
                raise InvalidModel("counts must be finite, not negative, and not all zero")
        return Counted(labels, words, emissions, steps)

    def _scorer(self, sentences: Sentences) -> tuple[Scorer, int]:
        model: Counted = self.learnt
        k, order, (codes, words) = model.labels.size, model.steps.ndim - 1, _words_of(sentences)
        self._limits.check_bytes(
            64.0 * model.steps.size, f"tagging with {k:,} labels", "or use markov_order=1"
        )
        rows = model.lexicon.log_emissions(words)
        steps, opening, closing = model.log_steps

        def scorer(starts: Ints) -> Scores:
            unary = rows[codes[starts[0] : starts[-1]]]
            return Scores(k, order, starts - starts[0], unary, None, steps, opening, closing)

        return scorer, entries_per_token(k, order, False)


def _words_of(sentences: Sentences) -> CodedTexts:
    sentences.check_words()
    return CodedTexts.of(sentences.items)


@dataclass
class Counted:
    labels: Variable
    words: list[str]
    emissions: Floats  # words x labels
    steps: Floats  # an axis for each label of a window, with the boundary last

    def as_document(self) -> Document:
        return {
            "words": list(map(str, self.words)),
            "emissions": self.emissions,
            "steps": self.steps,
        }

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

    By deleted interpolation, each window votes for the length that best predicts it once it is left
    out.
    """
    tables = [counts.sum(axis=tuple(range(n))) for n in reversed(range(counts.ndim))]
    totals = [table.sum(axis=-1, keepdims=True) for table in tables]
    left_out = [
        (table - 1.0) / np.maximum(total - 1.0, 1.0)
        for table, total in zip(tables, totals, strict=True)
    ]
    best = np.argmax(np.broadcast_arrays(*left_out), axis=0)
    votes = np.bincount(best.ravel(), counts.ravel(), counts.ndim) + 1.0
    estimate = (tables[0] + 1.0) / (totals[0] + len(tables[0]))
    mixture = votes[0] * estimate
    for table, total, vote in zip(tables[1:], totals[1:], votes[1:], strict=True):
        estimate = np.where(total > 0.0, table / np.where(total > 0.0, total, 1.0), estimate)
        mixture = mixture + vote * estimate
    probabilities: Floats = mixture / votes.sum()
    return probabilities
