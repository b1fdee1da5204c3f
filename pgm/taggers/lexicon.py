"""How likely a word is under each label, even if the word was never seen."""

from itertools import repeat
from typing import Any

import numpy as np

from pgm.runtime.ragged import Floats
from pgm.taggers.attributes.templates import CodedTexts

RARE = 5  # a word seen at most this often shows what unknown words are like
LONGEST_SUFFIX = 6
# How many sightings the coarser estimate is worth beside those of a suffix, of a word in any case,
# and of the word.
FOR_SUFFIX, FOR_ANY_CASE, FOR_WORD = 6.0, 1.0, 0.5
MOST_IN_ANY_CASE = 3.0  # sightings that one spelling lends: "Will" is not "will"


class Lexicon:
    """P(label | word).

    A word's own counts refine those of its form in any case, and those its suffixes'.
    """

    def __init__(self, words: list[str], counts: Floats) -> None:
        self._prior = (counts.sum(axis=0) + 1.0) / (counts.sum() + counts.shape[1])
        is_rare = counts.sum(axis=1) <= RARE
        rare = [word for word, wanted in zip(words, is_rare.tolist(), strict=True) if wanted]
        self._levels = [
            *(_CountsByKey(each, counts[is_rare], FOR_SUFFIX) for each in _endings(rare)),
            _CountsByKey(
                list(map(str.lower, words)),
                counts / np.maximum(counts.sum(axis=1, keepdims=True) / MOST_IN_ANY_CASE, 1),
                FOR_ANY_CASE,
            ),
            _CountsByKey(words, counts, FOR_WORD),
        ]
        self._total = counts.sum()

    def log_emissions(self, words: list[str]) -> Floats:
        """log P(word | label) by Bayes' rule. An unknown word is as likely as one seen once."""
        estimate = self._prior
        views: list[Any] = [*_endings(words), list(map(str.lower, words)), words]
        for level, keys in zip(self._levels, views, strict=True):
            counts = level.counts_of(keys)
            totals = counts.sum(axis=1, keepdims=True)
            estimate = (counts + level.trust * estimate) / (totals + level.trust)
        logs: Floats = np.log(estimate / self._prior * np.maximum(totals, 1.0) / self._total)
        return logs


class _CountsByKey:
    def __init__(self, keys: list[Any], counts: Floats, trust: float) -> None:
        codes, distinct = CodedTexts.of(keys)
        self._numbers = {key: number for number, key in enumerate(distinct) if key is not None}
        self.trust = trust
        # The last row is for what was never seen.
        self._counts = np.zeros((len(distinct) + 1, counts.shape[1]))
        rows, columns = counts.nonzero()
        np.add.at(self._counts, (codes[rows], columns), counts[rows, columns])

    def counts_of(self, keys: list[Any]) -> Floats:
        rows = np.fromiter(map(self._numbers.get, keys, repeat(-1)), np.int64, len(keys))
        return self._counts[rows]


def _endings(words: list[str]) -> list[list[str | None]]:
    """For each length from zero, the words' suffixes, marked with the kind of word.

    A word too short has None.
    """
    marked = [(word.lower(), _kind(word)) for word in words]
    return [
        [kind + word[len(word) - n :] if n <= len(word) else None for word, kind in marked]
        for n in range(LONGEST_SUFFIX + 1)
    ]


def _kind(word: str) -> str:
    if word[:1].isupper():
        return "A"
    return (
        "a"
        if word.isalpha()
        else "1"
        if any(map(str.isdigit, word))
        else "-"
        if word[:1].isalpha()
        else "."
    )
