"""Which attributes each token has.

An *attribute* is a fact about the input, such as "suffix=ing".
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pgm.limits import Limits
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, starts_of
from pgm.taggers.attributes.vocabulary import PackedNames
from pgm.tuning import TUNING

# Gives each name its number, or -1 if the model does not know it.
Numbering = Callable[[PackedNames], Ints]
ALL_ONES = np.empty(0)


class Occurrences(NamedTuple):
    """A sparse matrix with a row a token and a column an attribute."""

    starts: Ints
    attributes: Ints
    values: Floats = ALL_ONES

    @classmethod
    def joined(cls, n_tokens: int, parts: list[tuple[Ints, Ints, Floats]]) -> "Occurrences":
        """From lists of tokens, attributes and values."""
        tokens = np.concatenate([part[0] for part in parts])
        attributes = np.concatenate([part[1] for part in parts])
        order, values = tokens.argsort(kind="stable"), ALL_ONES
        if any(len(part[2]) for part in parts):
            pieces = [each if len(each) else np.ones(len(own)) for own, _, each in parts]
            values = np.concatenate(pieces)[order]
        return cls(starts_of(np.bincount(tokens, minlength=n_tokens)), attributes[order], values)

    @classmethod
    def end_to_end(cls, pieces: list["Occurrences"]) -> "Occurrences":
        starts = starts_of(np.concatenate([np.diff(each.starts) for each in pieces]))
        attributes = np.concatenate([each.attributes for each in pieces])
        shared = {each.only_value for each in pieces if len(each.attributes)}
        if len(shared) <= 1 and None not in shared:
            return cls(
                starts, attributes, _all_of(shared.pop() if shared else 1.0, len(attributes))
            )
        values = [
            each.values if len(each.values) else np.broadcast_to(1.0, len(each.attributes))
            for each in pieces
        ]
        return cls(starts, attributes, np.concatenate(values))

    @property
    def only_value(self) -> float | None:
        """If all entries have the same."""
        values = self.values
        is_one = not len(values) or values.strides == (0,) or values.min() == values.max()
        return (float(values[0]) if len(values) else 1.0) if is_one else None

    def compact(self) -> "Occurrences":
        """For a whole corpus, of which `of_tokens` gives the usual form."""
        values = (
            self.values
            if (value := self.only_value) is None
            else _all_of(value, len(self.attributes))
        )
        return Occurrences(self.starts, self.attributes.astype(np.int32), values)

    def in_pieces(self) -> Iterator[tuple[int, "Occurrences"]]:
        """Each with its first token."""
        for first in range(0, max(self.n_tokens, 1), length := 4 * TUNING.tokens_at_once):
            yield first, self.of_tokens(first, min(first + length, self.n_tokens))

    @property
    def n_tokens(self) -> int:
        return len(self.starts) - 1

    def tokens(self) -> Ints:
        """The token of each entry."""
        return Ragged(self.starts, self.attributes).owners()

    def where(self, wanted: Bools) -> "Occurrences":
        values = self.values[wanted] if len(self.values) else ALL_ONES
        return Occurrences(*Ragged(self.starts, self.attributes).where(wanted), values)

    def only(self, is_kept: Bools) -> "Occurrences":
        """Without the other tokens."""
        kept = self.where(is_kept.repeat(np.diff(self.starts)))
        return kept._replace(starts=starts_of(np.diff(self.starts)[is_kept]))

    def of_tokens(self, first: int, last: int) -> "Occurrences":
        entries = slice(self.starts[first], self.starts[last])
        return Occurrences(
            self.starts[first : last + 1] - entries.start,
            self.attributes[entries].astype(np.int64, copy=False),
            np.require(self.values[entries], None, ["C", "W"]),
        )


def _all_of(value: Any, n_entries: int) -> Floats:
    return ALL_ONES if value == 1.0 else np.broadcast_to(value, n_entries)


def place(starts: Ints, token: int, first: int = 0) -> str:
    """Where a token of some sentences that lie end to end is, for a message."""
    sentence = int(starts.searchsorted(token, side="right")) - 1
    return f"sentence {first + sentence}, token {token - starts[sentence]}"


def even_cuts(starts: Ints, n_pieces: int) -> list[int]:
    """The sentences at which pieces with about as many tokens each start, and then their number."""
    inner = (
        starts.searchsorted(starts[-1] * np.arange(1, n_pieces) // n_pieces).tolist()
        if n_pieces > 1
        else []
    )
    return sorted({0, *inner, len(starts) - 1})


def blocks_of(starts: Ints, width: int, limits: Limits, factor: int = 1) -> list[int]:
    """Cuts into pieces that stay in a core's cache, at `width` entries a token."""
    if starts[-1] * width < TUNING.cached_entries:
        return even_cuts(starts, 1)
    longest = int(np.diff(starts).max())
    limits.check_bytes(
        48.0 * longest * width, f"a sentence of {longest:,} tokens", "or split the sentence"
    )
    return even_cuts(
        starts, min(int(starts[-1]) * width // (factor * TUNING.cached_entries) + 1, len(starts))
    )
