"""Labels that mark entities, such as B-PER, PER-B or M, and the entities in a row of them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.variable import State

# Each scheme's letters: an entity Begins, goes on Inside, Ends, or is a Single token.
SCHEMES = {
    "IOB2": "BI",
    "BIO": "BI",
    "BIOES": "BIES",
    "IOBES": "BIES",
    "BILOU": "BIES",
    "BMES": "BIES",
}
_SYNONYMS = {"M": "I", "L": "E", "U": "S", "W": "S"}
_FORMS = [
    re.compile(
        r"(?P<letter>O|[BIMELSUW](?=$|[-_:.].))(?:(?<!O)[-_:.](?P<kind>.+))?", re.IGNORECASE
    ),
    re.compile(r"(?:(?P<kind>.+)[-_:.](?!O))?(?P<letter>[OBIMELSUW])", re.IGNORECASE),
]


class Tag(NamedTuple):
    letter: str  # B, I, E, S, or O outside any entity
    kind: str


OUTSIDE = Tag("O", "")


def tags_of(labels: Collection[State]) -> dict[State, Tag | None]:
    """Each label's tag, or None. The letter is at whichever end more labels have it."""
    readings = [{label: _tag(form, label) for label in labels} for form in _FORMS]
    return max(readings, key=lambda tags: sum(map(bool, tags.values())))


def _tag(form: re.Pattern[str], label: State) -> Tag | None:
    if not isinstance(label, str) or not (match := form.fullmatch(label)):
        return None
    letter = match["letter"].upper()
    return Tag(_SYNONYMS.get(letter, letter), match["kind"] or "")


def letters_of(scheme: str) -> str:
    if (letters := SCHEMES.get(str(scheme).upper())) is None:
        raise InvalidQuestion(f"no scheme is called {scheme!r}; there are {listing(SCHEMES)}")
    return letters


def checked_tags(labels: Collection[State], letters: str = "BIES") -> dict[State, Tag]:
    """Each label's tag, where all must fit a scheme."""
    tags = {
        label: tag for label, tag in tags_of(labels).items() if tag and tag.letter in f"O{letters}"
    }
    if misfits := [label for label in labels if label not in tags]:
        forms = ", ".join(f"{letter}-X" for letter in letters)
        raise InvalidModel(
            f"the label {listing(misfits)} does not fit the scheme, whose labels look like O, "
            f"{forms}"
        )
    return tags


def entities_in(tags: Iterable[Tag]) -> Iterator[tuple[str, int, int]]:
    """Each entity's kind, start and stop.

    A tag that cannot go on with the one before starts a new one.
    """
    start, before = 0, OUTSIDE
    for position, tag in enumerate([*tags, OUTSIDE]):
        if not (before.letter in "BI" and tag.letter in "IE" and tag.kind == before.kind):
            if before != OUTSIDE:
                yield before.kind, start, position
            start = position
        before = tag


def letters_of_entity(length: int, has_ends: bool) -> str:
    if not has_ends:
        return "B" + "I" * (length - 1)
    return "S" if length == 1 else f"B{'I' * (length - 2)}E"


def is_well_formed(tags: Sequence[Tag], has_ends: bool) -> bool:
    return "".join(tag.letter for tag in tags) == letters_of_entity(len(tags), has_ends)


def marks_ends(tags: Iterable[Tag]) -> bool:
    return any(tag.letter in "ES" for tag in tags)
