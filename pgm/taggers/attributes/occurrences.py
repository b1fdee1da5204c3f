"""Which attributes each token has.

An *attribute* is a fact about the input, such as "suffix=ing".
"""

from collections.abc import Callable
from typing import NamedTuple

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
        values = [
            each.values if len(each.values) else np.broadcast_to(1.0, len(each.attributes))
            for each in pieces
        ]
        has_values = any(len(each.values) for each in pieces)
        attributes = np.concatenate([each.attributes for each in pieces])
        return cls(starts, attributes, np.concatenate(values) if has_values else ALL_ONES)

    @property
    def n_tokens(self) -> int:
        return len(self.starts) - 1

    def tokens(self) -> Ints:
        """The token of each entry."""
        return Ragged(self.starts, self.attributes).owners()

    def where(self, wanted: Bools) -> "Occurrences":
        values = self.values[wanted] if len(self.values) else ALL_ONES
        return Occurrences(*Ragged(self.starts, self.attributes).where(wanted), values)

    def of_tokens(self, first: int, last: int) -> "Occurrences":
        entries = slice(self.starts[first], self.starts[last])
        return Occurrences(
            self.starts[first : last + 1] - entries.start,
            self.attributes[entries],
            self.values[entries],
        )


def place(starts: Ints, token: int) -> str:
    """Where a token of some sentences that lie end to end is, for a message."""
    sentence = int(starts.searchsorted(token, side="right")) - 1
    return f"sentence {sentence}, token {token - starts[sentence]}"


def even_cuts(starts: Ints, n_pieces: int) -> list[int]:
    """The sentences at which pieces with about as many tokens each start, and then their number."""
    inner = (
        starts.searchsorted(starts[-1] * np.arange(1, n_pieces) // n_pieces).tolist()
        if n_pieces > 1
        else []
    )
    return sorted({0, *inner, len(starts) - 1})


def blocks_of(starts: Ints, width: int, limits: Limits) -> list[int]:
    """Cuts into pieces that stay in a core's cache, at `width` entries a token."""
    if starts[-1] * width < TUNING.cached_entries:
        return even_cuts(starts, 1)
    longest = int(np.diff(starts).max())
    limits.check_bytes(
        48.0 * longest * width, f"a sentence of {longest:,} tokens", "or split the sentence"
    )
    return even_cuts(starts, min(int(starts[-1]) * width // TUNING.cached_entries + 1, len(starts)))
