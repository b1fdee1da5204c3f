"""From sentences to numbered attributes, in one of three ways."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, count, repeat
from typing import Any, NamedTuple

import numpy as np

from pgm.engine.ragged import Bools, Ints, starts_of
from pgm.errors import InvalidQuestion
from pgm.taggers.listed import BadToken, listed
from pgm.taggers.occurrences import Numbering, Occurrences, place
from pgm.taggers.templates import Template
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
    numbers: dict[str, int] = field(default_factory=dict)

    @classmethod
    def learnt(cls, sentences: Sentences, template: Template | None) -> tuple["Features", Occurrences]:
        kind = COLUMNS if template else WORDS if isinstance(sentences.items[0], str) else LISTED
        numbers: dict[str, int] = defaultdict(count().__next__)
        found = cls(kind, template)._read(
            sentences, lambda names: np.fromiter(map(numbers.__getitem__, names), np.int64)
        )
        return cls(kind, template, dict(numbers)), found

    def read(self, sentences: Sentences) -> Occurrences:
        return self._read(sentences, self.number)

    def number(self, names: Iterable[str]) -> Ints:
        return np.fromiter(map(self.numbers.get, names, repeat(-1)), np.int64)

    def _read(self, sentences: Sentences, number: Numbering) -> Occurrences:
        try:
            if self.template:
                return self.template.occurrences(sentences.items, sentences.starts, number)
            if self.kind == WORDS:
                return of_words(sentences.words(), sentences.starts, number)
            return listed(sentences.items, number)
        except BadToken as error:
            raise InvalidQuestion(f"{place(sentences.starts, error.args[0])}: {error.args[1]}") from None

    def starting_with(self, prefixes: tuple[str, ...]) -> Bools:
        return np.fromiter(map(str.startswith, self.numbers, repeat(prefixes)), np.bool_, len(self.numbers))
