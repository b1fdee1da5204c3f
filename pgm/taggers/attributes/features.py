"""From sentences to numbered attributes, in one of three ways."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, compress, pairwise, repeat
from operator import length_hint
from typing import Any, NamedTuple, Self, cast

import numpy as np

from pgm.documents import Document, texts_in
from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.limits import Limits
from pgm.runtime.ragged import Bools, Ints, ints, starts_of
from pgm.taggers.attributes.listed import BadToken, listed
from pgm.taggers.attributes.occurrences import Numbering, Occurrences, even_cuts, place
from pgm.taggers.attributes.templates import Template
from pgm.taggers.attributes.vocabulary import PackedNames, Vocabulary
from pgm.taggers.attributes.words import of_words
from pgm.tuning import TUNING

WORDS, LISTED, COLUMNS = "words", "listed", "columns"
_BYTES_PER_ENTRY, _BYTES_PER_TOKEN = 14, 60  # that training holds


class Sentences(NamedTuple):
    """Tokens, or their labels, end to end."""

    starts: Ints
    items: list[Any]
    first: int = 0  # the number of its first sentence, for messages

    @classmethod
    def in_batches(cls, sentences: Any) -> Iterator["Sentences"]:
        if isinstance(sentences, str | bytes | Mapping) or not isinstance(sentences, Iterable):
            cls.of(cast("Any", sentences))  # which says what is wrong
        rows, n_tokens, first = [], 0, 0
        for row in sentences:
            rows.append(row)
            if (n_tokens := n_tokens + length_hint(row, 20)) >= TUNING.tokens_at_once:
                yield cls.of(rows, first=first)
                rows, n_tokens, first = [], 0, first + len(rows)
        yield cls.of(rows, first=first)

    @classmethod
    def of(cls, sentences: Iterable[Iterable[Any]], what: str = "X", first: int = 0) -> "Sentences":
        if isinstance(sentences, str | bytes | Mapping) or not isinstance(sentences, Iterable):
            raise InvalidQuestion(f"{what} must be a list of sentences, not {sentences!r:.60}")
        rows: list[Any] = list(sentences)
        if not set(map(type, rows)) <= {list, tuple}:
            for number, row in enumerate(rows):
                if type(row).__name__ == "ItemSequence":  # python-crfsuite's
                    rows[number] = row.items()
                elif isinstance(row, str | bytes | Mapping) or not isinstance(row, Iterable):
                    raise InvalidQuestion(
                        f"{what} is a list of sentences, each a list with an item a token, "
                        f"but sentence {first + number} is {row!r:.60}"
                    )
            rows = [
                row.tolist() if isinstance(row, np.ndarray) and row.ndim == 1 else list(row)
                for row in rows
            ]
        return cls(
            starts_of(np.fromiter(map(len, rows), np.int64, len(rows))),
            list(chain.from_iterable(rows)),
            first,
        )

    def only(self, is_wanted: Bools) -> "Sentences":
        """The other sentences become empty, so that all keep their numbers."""
        lengths = np.diff(self.starts)
        return Sentences(
            starts_of(lengths * is_wanted), list(compress(self.items, is_wanted.repeat(lengths)))
        )

    def check_words(self) -> None:
        if not all(issubclass(kind, str) for kind in set(map(type, self.items))):
            token = next(
                token for token, item in enumerate(self.items) if not isinstance(item, str)
            )
            raise InvalidQuestion(
                f"{place(self.starts, token, self.first)}: "
                f"this tagger takes words as text, not {self.items[token]!r:.60}"
            )


@dataclass
class Features:
    """How tokens are read, and the attributes that a model knows."""

    kind: str
    template: Template | None = None
    vocabulary: Vocabulary = field(default_factory=Vocabulary)

    @classmethod
    def learnt(
        cls, x: Any, template: Template | None, limits: Limits
    ) -> tuple["Features", Occurrences, Ints]:
        """With where the sentences start. They are read once, and only their numbers are kept."""
        features, pieces, lengths = cls(COLUMNS if template else "", template), [], [ints([])]
        n_bytes = n_sentences = 0
        for batch in Sentences.in_batches(x):
            if batch.items:
                features.kind = features.kind or (
                    WORDS if isinstance(batch.items[0], str) else LISTED
                )
                pieces.append(
                    features._read(batch, batch.starts, features.vocabulary.add).compact()
                )
                n_bytes += _BYTES_PER_ENTRY * len(pieces[-1].attributes) + _BYTES_PER_TOKEN * len(
                    batch.items
                )
            lengths.append(np.diff(batch.starts))
            n_sentences += len(lengths[-1])
            limits.check_bytes(
                n_bytes, f"training on the first {n_sentences:,} sentences", "or train on fewer"
            )
        found = Occurrences.end_to_end(pieces or [Occurrences(ints([0]), ints([]))])
        return features, found, starts_of(np.concatenate(lengths))

    @classmethod
    def from_document(cls, document: Document) -> Self:
        kind, text = document["tokens"], document["template"]
        if kind not in (WORDS, LISTED, COLUMNS) or (kind == COLUMNS) != isinstance(text, str):
            raise InvalidModel(
                f"tokens is one of {listing([WORDS, LISTED, COLUMNS])}, and the last has a template"
            )
        template = None if text is None else Template(text)
        texts = texts_in(document, "attributes")
        if len(vocabulary := Vocabulary(PackedNames.of(texts))) < len(texts):
            raise InvalidModel("attributes has a text twice")
        return cls(kind, template, vocabulary)

    def reader(self, sentences: Sentences) -> Callable[[Ints], Occurrences]:
        """From where some of the sentences start, to their tokens' attributes."""
        if self.kind == LISTED:
            return lambda starts: self._read(sentences, starts, self.vocabulary.find)
        # At once, so that repeats are shared.
        found = self._read(sentences, sentences.starts, self.vocabulary.find)
        return lambda starts: found.of_tokens(starts[0], starts[-1])

    def of_one(self, tokens: list[Any]) -> Occurrences:
        """A sentence's attributes."""
        sentences = Sentences(np.array((0, len(tokens))), tokens)
        if self.kind == WORDS:
            sentences.check_words()
        return self._piece(sentences, sentences.starts, self.vocabulary.find)

    def _read(self, sentences: Sentences, starts: Ints, number: Numbering) -> Occurrences:
        """In pieces, since expanding takes several times the memory of its result."""
        if self.kind == WORDS:
            sentences.check_words()
        cuts = even_cuts(
            starts - starts[0], int(starts[-1] - starts[0]) // TUNING.tokens_at_once + 1
        )
        pieces = [
            self._piece(sentences, starts[a : b + 1], number)
            for a, b in pairwise(cuts if cuts[1:] else [0, 0])
        ]
        whole = Occurrences.end_to_end(pieces) if pieces[1:] else pieces[0]
        return whole.of_tokens(0, whole.n_tokens) if pieces[1:] else whole

    def _piece(self, sentences: Sentences, starts: Ints, number: Numbering) -> Occurrences:
        tokens = sentences.items[starts[0] : starts[-1]]
        try:
            if self.template:
                return self.template.occurrences(tokens, starts - starts[0], number)
            return (
                of_words(tokens, starts - starts[0], number)
                if self.kind == WORDS
                else listed(tokens, number)
            )
        except BadToken as error:
            token, cause = error.args
            raise InvalidQuestion(
                f"{place(sentences.starts, starts[0] + token, sentences.first)}: {cause}"
            ) from None

    @property
    def attributes(self) -> list[str]:
        return self.vocabulary.names.tolist()

    def starting_with(self, prefix: str) -> Bools:
        return np.fromiter(
            map(str.startswith, self.attributes, repeat(prefix)), np.bool_, len(self.vocabulary)
        )
