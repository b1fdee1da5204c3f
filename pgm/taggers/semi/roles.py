"""How a tagger's labels become labelled segments, and the way back.

A token's *role* is its entity's kind and its place in that: B, I, E or S. Tokens have weights by
role, and segments by the role that names them:

    O   one token outside any entity
    S   a whole entity
    B   the first `max_length` tokens of a longer one, whose others follow one by one as I and E
"""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgm.chains.entities import OUTSIDE, Tag, entities_in, marks_ends, tags_of
from pgm.errors import InvalidQuestion
from pgm.factors.variable import Variable
from pgm.runtime.ragged import Bools, Floats, Ints, ints

_B, _I, _E, _S = range(4)
_LETTERS = "BIES"


class Cut(NamedTuple):
    """Sentences as segments."""

    firsts: Ints
    lengths: Ints
    labels: Ints


class Kinds:
    """Labels that follow no scheme are kinds themselves, and a run of one is an entity."""

    def __init__(self, labels: Variable) -> None:
        tags = list(tags_of(labels.states).values())
        self.has_scheme = all(tags) and set(tags) != {OUTSIDE}
        self.tags = [
            tag if tag and self.has_scheme else Tag("I", str(label))
            for tag, label in zip(tags, labels.states, strict=True)
        ]
        self.names = list(dict.fromkeys(tag.kind for tag in self.tags if tag != OUTSIDE))

    def entities(self, known: Ints, starts: Ints) -> Ints:
        """Rows of the kind's number, the start and the stop."""
        numbers, tags = (
            {name: n for n, name in enumerate(self.names)},
            [self.tags[each] for each in known.tolist()],
        )
        found = [
            (numbers[kind], first + start, first + stop)
            for first, last in pairwise(starts.tolist())
            for kind, start, stop in entities_in(tags[first:last])
        ]
        # A stray one is read as the scorers read it. Many are another scheme, such as IOB1.
        n_unmarked = sum(tags[start].letter == "I" for _, start, _ in found)
        if 2 * n_unmarked > len(found) and any(tag.letter == "B" for tag in self.tags):
            raise InvalidQuestion(
                "most entities start with an I label; for max_segment, start each with B, "
                "as in IOB2"
            )
        return ints(found).reshape(-1, 3)

    def spelling(self, kind: str, letter: str) -> int:
        """The label of a role, or -1 if there is none."""
        choices = letter if marks_ends(self.tags) else "BI" if letter in "BS" else "I"
        return next(
            (self.tags.index(Tag(each, kind)) for each in choices if Tag(each, kind) in self.tags),
            -1,
        )


class Roles:
    """Role 4 * kind + letter; the last is O. `long_kinds` have entities past `max_length`."""

    def __init__(self, labels: Variable, max_length: int, long_kinds: list[int]) -> None:
        self.labels, self.max_length, self.long_kinds = labels, max_length, long_kinds
        self.kinds = kinds = Kinds(labels)
        self._outside = outside = 4 * len(kinds.names)
        names = [
            f"{letter}-{kind}".removesuffix("-") for kind in kinds.names for letter in _LETTERS
        ]
        self.of_tokens = Variable("role", [*names, "O"])
        spelt = [kinds.spelling(kind, letter) for kind in kinds.names for letter in _LETTERS]
        self.spelt = ints([*spelt, kinds.tags.index(OUTSIDE) if OUTSIDE in kinds.tags else -1])
        in_pieces = (4 * kind + letter for kind in long_kinds for letter in (_B, _I, _E))
        self._named_by = own = ints([outside, *range(_S, outside, 4), *in_pieces])
        self.of_segments = Variable("segment", [self.of_tokens.states[each] for each in own])
        self._letters, self._kinds = np.where(own == outside, -1, own % 4), own // 4
        # The roles of a segment's tokens, if it has several.
        self._first, self._middle, self._last = (
            np.minimum(own - own % 4 + each, outside) for each in (_B, _I, _E)
        )
        self._last = np.where(self._letters == _B, self._middle, self._last)

    @cached_property
    def allowed(self) -> Bools:
        """By length and segment label."""
        lengths, is_spelt = np.arange(1, self.max_length + 1)[:, None], self.spelt >= 0
        may_be_several = (
            is_spelt[self._first] & is_spelt[self._last] & (is_spelt[self._middle] | (lengths == 2))
        )
        has_length = np.select(
            [self._letters == _S, self._letters == _B],
            [lengths > 0, lengths == self.max_length],
            lengths == 1,
        )
        allowed: Bools = has_length & np.where(
            lengths == 1, is_spelt[self._named_by], may_be_several
        )
        return allowed

    @cached_property
    def legal(self) -> tuple[Bools, Bools, Bools]:
        """Of transitions, first segments and last ones."""
        is_open, goes_on = np.isin(self._letters, [_B, _I]), np.isin(self._letters, [_I, _E])
        is_same = self._kinds[:, None] == self._kinds
        # Where an entity's start has no label of its own, two of one kind would run together.
        starts_inside = np.array(
            [self.kinds.tags[each].letter == "I" for each in self.spelt[self._named_by]]
        )
        may_start = ~is_open[:, None] & ~(is_same & starts_inside & (self._letters >= 0))
        return np.where(goes_on, is_open[:, None] & is_same, may_start), ~goes_on, ~is_open

    def cut(self, entities: Ints, n_tokens: int) -> Cut:
        kinds, starts, stops = entities.T
        roles, lengths = np.full(n_tokens, self._outside), np.ones(n_tokens, np.int64)
        for kind, start, stop in entities.tolist():
            roles[start:stop], roles[stop - 1] = 4 * kind + _I, 4 * kind + _E
            lengths[start : min(start + self.max_length, stop)] = 0
        roles[starts] = 4 * kinds + np.where(stops - starts > self.max_length, _B, _S)
        lengths[starts] = np.minimum(stops - starts, self.max_length)
        (firsts,) = lengths.nonzero()
        numbers = np.zeros(self.of_tokens.size, np.int64)
        numbers[self._named_by] = np.arange(len(self._named_by))
        return Cut(firsts, lengths[firsts], numbers[roles[firsts]])

    def of_path(self, labels: Ints, is_first: Bools) -> Ints:
        """Each token's role, from its segment's label and whether it is the first of that."""
        is_last = np.roll(is_first, -1, axis=-1)
        choices = [each[labels] for each in (self._named_by, self._first, self._last)]
        return np.select([is_first & is_last, is_first, is_last], choices, self._middle[labels])

    def add_tokens(self, by_role: Floats, segments: Floats) -> None:
        """To each segment's score, those of its tokens in their roles."""
        segments[:, 0] += by_role[:, self._named_by]
        so_far, middle, last = (
            by_role.take(each, axis=1) for each in (self._first, self._middle, self._last)
        )
        for back in range(1, min(self.max_length, len(by_role))):
            segments[:-back, back] += so_far[:-back] + last[back:]
            so_far[:-back] += middle[back:]

    def token_uses(self, uses: Floats) -> Floats:
        """The transpose of `add_tokens`."""
        longer, middle, last = np.zeros((3, len(uses), uses.shape[2]))
        for back in reversed(range(1, min(self.max_length, len(uses)))):
            middle[back:] += longer[:-back]
            last[back:] += uses[:-back, back]
            longer += uses[:, back]
        by_role = np.zeros((self.of_tokens.size, len(uses)))
        parts = zip(
            (self._named_by, self._first, self._middle, self._last),
            (uses[:, 0], longer, middle, last),
            strict=True,
        )
        for roles, table in parts:
            for role, column in zip(roles.tolist(), table.T, strict=True):
                by_role[role] += column
        return by_role.T
