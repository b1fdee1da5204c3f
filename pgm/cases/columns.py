"""What each column of a table of cases is: a variable, the rows' weights, or neither."""

import difflib
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pgm.errors import InvalidQuestion, UnknownName, listing
from pgm.factors.spelling import Labels, trimmed
from pgm.factors.variable import Name, repeated, unknown_variable

WEIGHT_HEADINGS = ("NumCases", "_weight")  # Netica's and pgmpy's
_WEIGHT_HEADING = re.compile("num[-_ ]?cases|_weight", re.IGNORECASE)
_MOST_COMPARISONS = 100_000  # of other headings with absent names, in looking for a misspelling


class ColumnRoles(NamedTuple):
    places: dict[Name, int]  # of each variable that has a column
    weights: int | None
    others: list[Any]  # the headings that were neither matched nor ignored


def layout_of(
    headings: Sequence[Any],
    names: Collection[Name],
    ignore: list[Any],
    weights: Any,
    may_have_others: bool,
) -> ColumnRoles:
    """`weights` is a heading, or None to look for the usual ones."""
    by_heading, by_name = Labels(headings), Labels(names)

    def heading_for(wanted: Any, argument: str) -> Any:
        if (heading := by_heading.find(wanted)) is None:
            raise UnknownName(
                f"{argument} names {wanted!r}, but the columns are {listing(headings, 30)}"
            )
        return heading

    left_out = {heading_for(each, "ignore") for each in ignore}
    if weights is not None:
        weighing = [heading_for(weights, "weights")]
    else:
        usual = (each for each in headings if _WEIGHT_HEADING.fullmatch(str(each).strip()))
        weighing = [each for each in usual if each not in left_out and by_name.find(each) is None]
    if len(weighing) > 1:
        raise InvalidQuestion(
            f"the rows' weights could be in {listing(weighing)}; "
            "say which with weights= (--weights)"
        )
    left_out.update(weighing)

    owners = {
        place: by_name.find(each) for place, each in enumerate(headings) if each not in left_out
    }
    matched = [name for name in owners.values() if name is not None]
    places = {name: place for place, name in owners.items() if name is not None}
    if len(places) < len(matched):
        raise InvalidQuestion(f"{repeated(matched)!r} has more than one column")
    others = [headings[place] for place, name in owners.items() if name is None]
    if others and not (may_have_others and (places or left_out)):
        raise unknown_variable(others[0], names)
    ignored = set(map(by_name.find, left_out))
    _check_spelling(others, [name for name in names if name not in places and name not in ignored])
    return ColumnRoles(places, list(headings).index(weighing[0]) if weighing else None, others)


def _check_spelling(others: list[Any], absent: list[Name]) -> None:
    """A column that looks like a misspelt variable is an error, and never just passed over."""
    spellings = [str(name).casefold() for name in absent]
    for heading in others[: _MOST_COMPARISONS // len(absent) + 1] if absent else ():
        if difflib.get_close_matches(trimmed(heading).casefold(), spellings, 1, cutoff=0.75):
            raise UnknownName(
                f"{unknown_variable(heading, absent)} Correct the heading, "
                "or leave it out with ignore= (--ignore)"
            )


def names_among(headings: Sequence[Any]) -> list[Name]:
    """Where no model says which columns are variables, all are that could be."""
    return [
        each for each in headings if each != "" and not _WEIGHT_HEADING.fullmatch(str(each).strip())
    ]
