"""Which paths are legal. A constraint is a score of -inf, so it acts in Z and in decoding alike."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from pgm.chains.scores import Scores
from pgm.engine.ragged import Bools, Floats, Ints
from pgm.errors import InvalidModel, InvalidQuestion, UnknownName, listing
from pgm.factors.coding import encode
from pgm.factors.variable import State, Variable

# Each scheme's prefixes, in BIOES letters.
_SCHEMES = {"IOB2": "BI", "BIO": "BI", "BIOES": "BIES", "IOBES": "BIES", "BILOU": "BIES"}
_SYNONYMS = {"L": "E", "U": "S"}
_SEVERAL = (list, Set, range, np.ndarray)
_TAG = re.compile(r"O|([BIESLU])(?:[-_](.+))?")


class Constraints(NamedTuple):
    """What is allowed: of [from, to] pairs, at each position, first and last. None allows everything."""

    pairs: Bools | None = None
    positions: Bools | None = None
    first: Bools | None = None
    last: Bools | None = None

    def combined(self, other: "Constraints") -> "Constraints":
        return Constraints(*(a if b is None else b if a is None else a & b for a, b in zip(self, other, strict=True)))

    def at_ends(self, starts: Ints, n_labels: int) -> Bools:
        """The labels that `first` and `last` allow at each position of some sequences."""
        mask, is_filled = np.ones((starts[-1], n_labels), np.bool_), starts[1:] > starts[:-1]
        for ends, allowed in ((starts[:-1], self.first), (starts[1:] - 1, self.last)):
            if allowed is not None:
                mask[ends[is_filled]] &= allowed
        return mask

    def applied_to(self, scores: Scores) -> Scores:
        opening, closing = dict(scores.opening), dict(scores.closing)
        if self.positions is not None:
            scores = replace(scores, unary=_masked(scores.unary_at(), self.positions), picks=None)
        if self.pairs is not None:
            steps = _masked(0.0 if scores.transitions is None else scores.transitions, self.pairs)
            scores = replace(scores, transitions=steps, order=max(scores.order, 1))
            for n in range(2, scores.order + 1):
                opening[n] = _masked(opening.get(n, np.zeros((scores.n_labels,) * n)), self.pairs)
        for tables, allowed in ((opening, self.first), (closing, self.last)):
            if allowed is not None:
                tables[1] = _masked(tables.get(1, 0.0), allowed)
        return replace(scores, opening=opening, closing=closing)


def _masked(logs: Floats | float, allowed: Bools) -> Floats:
    return np.where(allowed, logs, -np.inf)


def read(labels: Variable, constraints: Any) -> Constraints:
    """From None, a scheme's name, or the allowed transitions."""
    if constraints is None:
        return Constraints()
    return of_scheme(labels, constraints) if isinstance(constraints, str) else of_transitions(labels, constraints)


def of_scheme(labels: Variable, scheme: str) -> Constraints:
    """I-X and E-X go on with an entity, so they follow only B-X or I-X. In BIOES nothing else may."""
    letters = _SCHEMES.get(str(scheme).upper())
    if letters is None:
        raise InvalidQuestion(f"no scheme is called {scheme!r}; there are {listing(_SCHEMES)}")
    prefixes, kinds = map(np.array, zip(*(_parts(label, letters) for label in labels.states), strict=True))
    is_open, goes_on = np.isin(prefixes, ["B", "I"]), np.isin(prefixes, ["I", "E"])
    must_go_on = is_open & ("E" in letters)
    continues = is_open[:, None] & (kinds[:, None] == kinds)
    return Constraints(np.where(goes_on, continues, ~must_go_on[:, None]), None, ~goes_on, ~must_go_on)


def tag_parts(label: State) -> tuple[str, str] | None:
    """A label's prefix and the kind of its entity, if it has that form."""
    tag = _TAG.fullmatch(label) if isinstance(label, str) else None
    return (_SYNONYMS.get(tag[1], tag[1] or "O"), tag[2] or "") if tag else None


def _parts(label: State, letters: str) -> tuple[str, str]:
    parts = tag_parts(label)
    if not parts or parts[0] not in f"O{letters}":
        forms = ", ".join(f"{letter}-X" for letter in letters)
        raise InvalidModel(f"the label {label!r} does not fit the scheme, whose labels look like O, {forms}")
    return parts


def scheme_parts(labels: Variable) -> dict[State, tuple[str, str]]:
    return {label: _parts(label, "BIES") for label in labels.states}


def entities_in(tags: Iterable[tuple[str, str] | None]) -> Iterator[tuple[str, int, int]]:
    """Each entity's kind, start and stop. A tag that cannot go on with the one before starts a new one."""
    start, before, open_kind = 0, "O", ""
    for position, tag in enumerate([*tags, None]):
        prefix, kind = tag or ("O", "")
        if not (before in "BI" and prefix in "IE" and kind == open_kind):
            if before != "O":
                yield open_kind, start, position
            start = position
        before, open_kind = prefix, kind


def entity_labels(labels: Variable, kind: str, length: int, is_followed: bool) -> list[list[State]]:
    """The labels allowed at each position of a whole entity, and after it if it could run on there."""
    parts = scheme_parts(labels)
    if kind not in (kinds := dict.fromkeys(each for prefix, each in parts.values() if prefix != "O")):
        raise UnknownName(f"no entity is of the kind {kind!r}; there are {listing(kinds)}")
    marks_ends = any(prefix in "ES" for prefix, _ in parts.values())
    prefixes = ("S" if length == 1 else f"B{'I' * (length - 2)}E") if marks_ends else f"B{'I' * (length - 1)}"
    span = [[label for label in parts if parts[label] == (prefix, kind)] for prefix in prefixes]
    return (
        [*span, [label for label in parts if parts[label] != ("I", kind)]] if is_followed and not marks_ends else span
    )


def of_transitions(labels: Variable, transitions: Any) -> Constraints:
    shape = (labels.size, labels.size)
    if _is_mask(transitions):
        return Constraints(pairs=_checked_mask(transitions, shape, "allowed transitions"))
    pairs = np.zeros(shape, np.bool_)
    for pair in transitions:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InvalidQuestion(f"an allowed transition is a pair of labels, not {pair!r}")
        pairs[labels.index(pair[0]), labels.index(pair[1])] = True
    return Constraints(pairs=pairs)


def allowed_labels(labels: Variable, allowed: Any, n_positions: int) -> Bools:
    """From a mask, or from a list or dict that gives positions a label, several labels, or None for any."""
    if _is_mask(allowed) and np.ndim(allowed) == 2:
        return _checked_mask(allowed, (n_positions, labels.size), "allowed labels")
    if not isinstance(allowed, Mapping) and len(allowed := list(allowed)) != n_positions:
        raise InvalidQuestion(f"allowed labels are given for {len(allowed):,} positions of {n_positions:,}")
    if not isinstance(allowed, Mapping) and not any(
        issubclass(kind, (*_SEVERAL, tuple)) for kind in set(map(type, allowed))
    ):
        codes = encode(labels, allowed, "the labels")[:, None]
        single: Bools = (codes == np.arange(labels.size)) | (codes == labels.size)
        return single
    mask = np.ones((n_positions, labels.size), np.bool_)
    for position, choice in allowed.items() if isinstance(allowed, Mapping) else enumerate(allowed):
        if not isinstance(position, Integral) or not 0 <= int(position) < n_positions:
            raise InvalidQuestion(f"there is no position {position!r}; the chain has {n_positions:,}")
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
