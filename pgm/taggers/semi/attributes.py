"""What is known of a whole segment: its length, the word lists that hold it, and the user's own."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from pgm.errors import InvalidQuestion
from pgm.runtime.ragged import Ints
from pgm.taggers.attributes.features import LISTED, Sentences
from pgm.taggers.attributes.listed import BadToken, listed
from pgm.taggers.attributes.occurrences import ALL_ONES, Numbering, Occurrences, place
from pgm.taggers.attributes.vocabulary import PackedNames

SegmentFeatures = Callable[[list[Any], int, int], Any]


class SegmentReader:
    """A word list matches a segment's words, whatever spaces part them."""

    def __init__(
        self, word_lists: Any, function: SegmentFeatures | None, kind_of_tokens: str
    ) -> None:
        if function is not None and not callable(function):
            raise InvalidQuestion(
                "segment_features is a function of a sentence, a start and a stop"
            )
        lists = {} if word_lists is None else word_lists
        if not isinstance(lists, Mapping) or not all(map(_is_listing, lists.values())):
            raise InvalidQuestion("word_lists is a dict from a name to a list of words or phrases")
        if lists and kind_of_tokens == LISTED:
            raise InvalidQuestion(
                "tokens that list their features have no words; use segment_features"
            )
        self._function = function
        self._lists = {
            f"in={name}": {"".join("".join(each).split()) for each in phrases}
            for name, phrases in lists.items()
        }

    def read(
        self, sentences: Sentences, firsts: Ints, lengths: Ints, number: Numbering
    ) -> Occurrences:
        """A row for each of these segments. One that passes its sentence's end has nothing."""
        owners = sentences.starts.searchsorted(firsts, "right")
        (rows,) = (firsts + lengths <= sentences.starts[owners]).nonzero()
        firsts, owners, own_lengths = firsts[rows], owners[rows] - 1, lengths[rows]
        names = [f"length={each + 1}" for each in range(lengths.max(initial=0))]
        parts = [(rows, number(PackedNames.of(names))[own_lengths - 1], ALL_ONES)]
        if self._lists:
            spans, items = (
                zip(firsts.tolist(), (firsts + own_lengths).tolist(), strict=True),
                sentences.items,
            )
            texts = ["".join(_word(each) for each in items[first:stop]) for first, stop in spans]
            for name, phrases in self._lists.items():
                inside = rows[np.fromiter(map(phrases.__contains__, texts), np.bool_, len(texts))]
                parts.append((inside, number(PackedNames.of([name])).repeat(len(inside)), ALL_ONES))
        if self._function is not None and len(rows):
            found = self._of_user(sentences, owners, firsts, own_lengths, number)
            parts.append((rows[found.tokens()], found.attributes, found.values))
        joined = Occurrences.joined(len(lengths), parts)
        return joined.where(joined.attributes >= 0)

    def _of_user(
        self, sentences: Sentences, owners: Ints, firsts: Ints, lengths: Ints, number: Numbering
    ) -> Occurrences:
        assert self._function is not None
        starts, items, _ = sentences
        by_number = {
            each: items[starts[each] : starts[each + 1]] for each in np.unique(owners).tolist()
        }
        offsets = firsts - starts[owners]
        features = map(
            self._function,
            map(by_number.__getitem__, owners.tolist()),
            offsets.tolist(),
            (offsets + lengths).tolist(),
        )
        try:
            return listed(list(features), number)
        except BadToken as error:
            segment, cause = error.args
            raise InvalidQuestion(
                f"segment_features from {place(starts, firsts[segment])}: {cause}"
            ) from None

    def read_all(
        self, sentences: Sentences, first: int, last: int, max_length: int, number: Numbering
    ) -> Occurrences:
        """Of the segments that start at some tokens, by that token and then by length."""
        lengths = np.tile(np.arange(1, max_length + 1), last - first)
        return self.read(sentences, np.arange(first, last).repeat(max_length), lengths, number)


def _is_listing(phrases: Any) -> bool:
    is_several = (
        isinstance(phrases, Iterable)
        and not isinstance(phrases, str)
        and hasattr(phrases, "__len__")
    )
    return is_several and all(isinstance(each, str | list | tuple) for each in phrases)


def _word(token: Any) -> str:
    return "".join((token if isinstance(token, str) else str(token[0])).split())
