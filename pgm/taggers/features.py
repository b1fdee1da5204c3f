"""From sentences to numbered attributes, in one of three ways."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from pgm.engine.ragged import Bools, Ints, starts_of
from pgm.errors import InvalidQuestion
from pgm.taggers.listed import BadToken, listed
from pgm.taggers.occurrences import Numbering, Occurrences, place
from pgm.taggers.templates import Template
from pgm.taggers.vocabulary import Vocabulary
from pgm.taggers.words import of_words

WORDS, LISTED, COLUMNS = "words", "listed", "columns"


class Sentences(NamedTuple):
    """Tokens, or their labels, end to end."""

    starts: Ints
    items: list[Any]

    @classmethod
    def of(cls, sentences: Iterable[Iterable[Any]], what: str = "X") -> "Sentences":
        if isinstance(sentences, str | bytes | Mapping) or not isinstance(sentences, Iterable):
            raise InvalidQuestion(f"{what} must be a list of sentences, not {sentences!r:.60}")
        rows: list[Any] = list(sentences)
        if not set(map(type, rows)) <= {list, tuple}:
            for number, row in enumerate(rows):
                if isinstance(row, str | bytes | Mapping) or not isinstance(row, Iterable):
                    raise InvalidQuestion(
                        f"{what} is a list of sentences, each a list with an item a token, "
                        f"but sentence {number} is {row!r:.60}"
                    )
            rows = [row.tolist() if isinstance(row, np.ndarray) and row.ndim == 1 else list(row) for row in rows]
        return cls(starts_of(np.fromiter(map(len, rows), np.int64, len(rows))), list(chain.from_iterable(rows)))

    def words(self) -> list[str]:
        if not all(issubclass(kind, str) for kind in set(map(type, self.items))):
            token = next(token for token, item in enumerate(self.items) if not isinstance(item, str))
            raise InvalidQuestion(
                f"{place(self.starts, token)}: this tagger takes words as text, not {self.items[token]!r:.60}"
            )
        return self.items


@dataclass
class Features:
    """How tokens are read, and the attributes that a model knows."""

    kind: str
    template: Template | None = None
    vocabulary: Vocabulary = field(default_factory=Vocabulary)

    @classmethod
    def learnt(cls, sentences: Sentences, template: Template | None) -> tuple["Features", Occurrences]:
        features = cls(COLUMNS if template else WORDS if isinstance(sentences.items[0], str) else LISTED, template)
        return features, features._read(sentences, sentences.starts, features.vocabulary.add)

    def reader(self, sentences: Sentences) -> Callable[[Ints], Occurrences]:
        """From where some of the sentences start, to their tokens' attributes."""
        if self.kind == LISTED:
            return lambda starts: self._read(sentences, starts, self.vocabulary.find)
        found = self._read(sentences, sentences.starts, self.vocabulary.find)  # at once, so that repeats are shared
        return lambda starts: found.of_tokens(starts[0], starts[-1])

    def _read(self, sentences: Sentences, starts: Ints, number: Numbering) -> Occurrences:
        try:
            if self.template:
                return self.template.occurrences(sentences.items, starts, number)
            if self.kind == WORDS:
                return of_words(sentences.words(), starts, number)
            return listed(sentences.items[starts[0] : starts[-1]], number)
        except BadToken as error:
            token, cause = error.args
            raise InvalidQuestion(f"{place(sentences.starts, starts[0] + token)}: {cause}") from None

    @property
    def attributes(self) -> list[str]:
        return self.vocabulary.names.tolist()

    def starting_with(self, prefix: str) -> Bools:
        return np.fromiter(map(str.startswith, self.attributes, repeat(prefix)), np.bool_, len(self.vocabulary))
