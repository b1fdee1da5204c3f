"""Which paths are legal. A constraint is a score of -inf, so it acts in Z and in decoding alike."""

from collections.abc import Mapping, Set
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from pgm.chains.entities import OUTSIDE, checked_tags, letters_of, letters_of_entity, marks_ends
from pgm.chains.labelled import by_position, over_labels
from pgm.chains.scores import Scores
from pgm.errors import InvalidQuestion, UnknownName, listing
from pgm.factors.aligning import carries_labels
from pgm.factors.coding import encode_sequence
from pgm.factors.variable import State, Variable
from pgm.runtime.ragged import Bools, Floats, Ints

_SEVERAL = (list, Set, range, np.ndarray)


class Constraints(NamedTuple):
    """What is allowed: of [from, to] pairs, at each position, first and last.

    None allows everything.
    """

    pairs: Bools | None = None
    positions: Bools | None = None
    first: Bools | None = None
    last: Bools | None = None

    def combined(self, other: "Constraints") -> "Constraints":
        return Constraints(
            *(
                a if b is None else b if a is None else a & b
                for a, b in zip(self, other, strict=True)
            )
        )

    def at_ends(self, starts: Ints, n_labels: int) -> Bools:
        """The labels that `first` and `last` allow at each position of some sequences."""
        mask = np.ones((starts[-1], n_labels), np.bool_)
        is_filled = starts[1:] > starts[:-1]
        for ends, allowed in ((starts[:-1], self.first), (starts[1:] - 1, self.last)):
            if allowed is not None:
                mask[ends[is_filled]] &= allowed
        return mask

    def applied_to(self, scores: Scores) -> Scores:
        opening, closing = dict(scores.opening), dict(scores.closing)
        if self.positions is not None:
            scores = replace(
                scores, unary=_masked(scores.unary_at(), self.positions), row_numbers=None
            )
        if self.pairs is not None:
            steps = _masked(0.0 if scores.transitions is None else scores.transitions, self.pairs)
            scores = replace(scores, transitions=steps, order=max(scores.order, 1))
            for n in range(2, scores.order + 1):
                opening[n] = _masked(opening.get(n, np.zeros((scores.n_labels,) * n)), self.pairs)
        for tables, allowed in ((opening, self.first), (closing, self.last)):
            if allowed is not None:
                tables[1] = _masked(tables.get(1, 0.0), allowed)
        return replace(scores, opening=opening, closing=closing)


def _masked(logs: Any, allowed: Bools) -> Floats:
    return np.where(allowed, logs, -np.inf)


def read(labels: Variable, constraints: Any) -> Constraints:
    """From None, a scheme's name, or the allowed transitions."""
    if constraints is None:
        return Constraints()
    return (
        of_scheme(labels, constraints)
        if isinstance(constraints, str)
        else of_transitions(labels, constraints)
    )


def of_scheme(labels: Variable, scheme: str) -> Constraints:
    """I-X and E-X go on with an entity, so they follow only B-X or I-X.

    In BIOES nothing else may.
    """
    letters = letters_of(scheme)
    prefixes, kinds = map(
        np.array, zip(*checked_tags(labels.states, letters).values(), strict=True)
    )
    is_open, goes_on = np.isin(prefixes, ["B", "I"]), np.isin(prefixes, ["I", "E"])
    must_go_on = is_open & ("E" in letters)
    continues = is_open[:, None] & (kinds[:, None] == kinds)
    return Constraints(
        np.where(goes_on, continues, ~must_go_on[:, None]), None, ~goes_on, ~must_go_on
    )


def entity_labels(labels: Variable, kind: str, length: int, is_followed: bool) -> list[list[State]]:
    """The labels allowed at each position of an entity, and after it if it could run on."""
    tags = checked_tags(labels.states)
    if kind not in (kinds := dict.fromkeys(tag.kind for tag in tags.values() if tag != OUTSIDE)):
        raise UnknownName(f"no entity is of the kind {kind!r}; there are {listing(kinds)}")
    has_ends = marks_ends(tags.values())
    span = [
        [label for label in tags if tags[label] == (each, kind)]
        for each in letters_of_entity(length, has_ends)
    ]
    if is_followed and not has_ends:
        span.append([label for label in tags if tags[label] != ("I", kind)])
    return span


def of_transitions(labels: Variable, transitions: Any) -> Constraints:
    shape = (labels.size, labels.size)
    if carries_labels(transitions):
        transitions = np.asarray(over_labels(labels, transitions, "the allowed transitions"))
        if not _is_mask(transitions):
            raise InvalidQuestion(
                "a labelled table of allowed transitions must hold True and False"
            )
    if _is_mask(transitions):
        return Constraints(pairs=_checked_mask(transitions, shape, "allowed transitions"))
    pairs = np.zeros(shape, np.bool_)
    for pair in transitions:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InvalidQuestion(f"an allowed transition is a pair of labels, not {pair!r}")
        pairs[labels.index(pair[0]), labels.index(pair[1])] = True
    return Constraints(pairs=pairs)


def allowed_labels(labels: Variable, allowed: Any, n_positions: int) -> Bools:
    """From a mask, or a list or dict that gives positions a label, several, or None for any."""
    if hasattr(allowed, "columns"):
        allowed = np.asarray(by_position(labels, allowed, "the allowed labels"))
    if _is_mask(allowed) and np.ndim(allowed) == 2:
        return _checked_mask(allowed, (n_positions, labels.size), "allowed labels")
    if not isinstance(allowed, Mapping) and len(allowed := list(allowed)) != n_positions:
        raise InvalidQuestion(
            f"allowed labels are given for {len(allowed):,} positions of {n_positions:,}"
        )
    has_several = any(issubclass(kind, (*_SEVERAL, tuple)) for kind in set(map(type, allowed)))
    if not isinstance(allowed, Mapping) and not has_several:
        codes = encode_sequence(labels, allowed, "the labels")[:, None]
        single: Bools = (codes == np.arange(labels.size)) | (codes == labels.size)
        return single
    mask = np.ones((n_positions, labels.size), np.bool_)
    for position, choice in allowed.items() if isinstance(allowed, Mapping) else enumerate(allowed):
        if not isinstance(position, Integral) or not 0 <= int(position) < n_positions:
            raise InvalidQuestion(
                f"there is no position {position!r}; the chain has {n_positions:,}"
            )
        if choice is not None:
            is_tuple_of_labels = isinstance(choice, tuple) and choice not in labels.positions
            several = choice if is_tuple_of_labels or isinstance(choice, _SEVERAL) else [choice]
            mask[position] = False
            mask[position, [labels.index(label) for label in several]] = True
    return mask


def _is_mask(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.dtype == np.bool_)
    return (
        isinstance(value, list)
        and all(isinstance(row, list) and set(map(type, row)) == {bool} for row in value)
        and bool(value)
    )


def _checked_mask(mask: Any, shape: tuple[int, int], what: str) -> Bools:
    if np.shape(mask) != shape:
        raise InvalidQuestion(f"a mask of {what} needs the shape {shape}, not {np.shape(mask)}")
    return np.array(mask)
