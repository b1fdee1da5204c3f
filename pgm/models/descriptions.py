"""What a model says beyond its numbers: titles, comments and a layout."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

from pgm.errors import InvalidModel, listing
from pgm.factors.variable import Name, Variable, checked_name, unknown_variable

_OF_EACH_STATE = ("state_labels", "state_comments", "state_values")


class Extra(NamedTuple):
    """Something that only one format understands, kept to be written back to it.

    One that speaks of states, arcs or numbers has a `seal`, which shows whether they have changed.
    """

    place: str
    tag: str
    attributes: tuple[tuple[str, str], ...] = ()
    text: str = ""
    children: tuple["Extra", ...] = ()
    seal: int = 0


@dataclass(frozen=True, repr=False)
class Description:
    """Of a variable, a utility or a whole model. It changes no answer.

    `position` is a box on a page: left, top, right and bottom, with y growing downwards.
    `state_labels`, `state_comments` and `state_values` have an item for each state, and `intervals`
    has the states' edges.
    """

    title: str = ""
    comment: str = ""
    position: tuple[float, ...] = ()
    state_labels: tuple[str, ...] = ()
    state_comments: tuple[str, ...] = ()
    state_values: tuple[float, ...] = ()
    intervals: tuple[float, ...] = ()
    extras: tuple[Extra, ...] = ()

    @property
    def parts(self) -> dict[str, Any]:
        """Those that are not empty, by name."""
        return {name: value for name, value in vars(self).items() if value}

    def without_state(self, position: int) -> "Description":
        def rest(items: tuple[Any, ...], position: int) -> Any:
            return items[:position] + items[position + 1 :]

        # A neighbour takes over the interval, unless that lay at an end.
        is_last = position == len(self.intervals) - 2
        return replace(
            self,
            intervals=rest(self.intervals, position + is_last),
            **{name: rest(getattr(self, name), position) for name in _OF_EACH_STATE},
        )

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self.parts.items() if name != "extras")
        return f"Description({', '.join(shown)})"


BLANK = Description()
Descriptions = Mapping[Name | None, Description]  # the model's own is under None


class Described:
    @property
    def descriptions(self) -> Descriptions:
        kept = vars(self).get("_descriptions", {})
        return {name: each for name, each in kept.items() if each != BLANK}

    def description(self, name: Name | None = None) -> Description:
        """That of a variable, or without a name the model's own."""
        self._described_variable(name)
        found: Description = vars(self).get("_descriptions", {}).get(name, BLANK)
        return found

    def describe(self, name: Name | None = None, **parts: Any) -> None:
        """Set parts of a `Description`, such as `title`. Without a name it is the model's own."""
        known, variable = [each.name for each in fields(BLANK)], self._described_variable(name)
        if unknown := sorted(parts.keys() - known):
            raise InvalidModel(f"a description has {listing(known[:-1])}, but no {unknown[0]!r}")
        owner = "the model" if name is None else repr(name)
        n_states = variable.size if variable else 0
        checked = {key: _checked(key, value, n_states, owner) for key, value in parts.items()}
        description = replace(self.description(name), **checked)
        self.keep_descriptions({name: description})

    def keep_descriptions(self, descriptions: Descriptions) -> None:
        vars(self).setdefault("_descriptions", {}).update(descriptions)

    def _described_variable(self, name: Name | None) -> Variable | None:
        if name is None:
            return None
        if checked_name(name) not in (known := self._describable()):
            raise unknown_variable(name, known)
        return known[name]

    def _describable(self) -> Mapping[Name, Variable | None]:
        raise NotImplementedError


def _checked(part: str, value: Any, n_states: int, owner: str) -> Any:
    if part == "extras":
        return tuple(value)
    if part in ("title", "comment"):
        if not isinstance(value, str):
            raise InvalidModel(f"the {part} of {owner} must be text, not {value!r:.40}")
        return value
    is_listed = isinstance(value, Iterable) and not isinstance(value, str | Mapping | set)
    items = tuple(value) if is_listed else (None,)
    are_texts = part in ("state_labels", "state_comments")
    count = {"position": 4, "intervals": n_states + 1}.get(part, n_states)
    kind, word = (str, "texts") if are_texts else (Real, "numbers")
    if items and (len(items) != count or not all(isinstance(each, kind) for each in items)):
        raise InvalidModel(f"the {part} of {owner} must be a list of {count} {word}")
    if are_texts:
        return items if any(items) else ()
    numbers = tuple(map(float, items))
    if part == "intervals" and not _are_monotone(numbers):
        raise InvalidModel(f"the intervals of {owner} must be in order")
    if part != "intervals" and not all(map(math.isfinite, numbers)):
        raise InvalidModel(f"the {part} of {owner} must be finite")
    return numbers


def _are_monotone(numbers: tuple[float, ...]) -> bool:
    return any(all(a <= b for a, b in pairwise(each)) for each in (numbers, numbers[::-1]))
