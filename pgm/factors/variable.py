"""A discrete variable, and how names and labels are looked up."""

import difflib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Set, Sized
from itertools import islice, pairwise
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from pgm.errors import InvalidModel, InvalidQuestion, TooLarge, UnknownName, listing
from pgm.factors.intervals import Intervals, intervals_in, labels_between, number_in
from pgm.factors.spelling import Labels

# A name is a string, an integer or a tuple. Any keeps mappings keyed by one of these acceptable.
Name: TypeAlias = Any
Names: TypeAlias = Name | Iterable[Name]
State: TypeAlias = Any

MOST_STATES = 10_000_000
_ABSENT = object()


class Variable:
    """A name and its states. `Variable("X", 3)` has the states 0, 1 and 2.

    States are labels, never positions: any distinct hashable values will do.
    """

    __slots__ = ("_counts", "_name", "_positions", "_states")

    def __init__(self, name: Name, states: int | Iterable[State]) -> None:
        self._name = checked_name(name)
        self._states = _checked_states(self._name, states)
        self._positions: dict[State, int] | None = None
        self._counts: bool | None = None

    @staticmethod
    def from_edges(name: Name, edges: Iterable[float]) -> "Variable":
        """Its states are the intervals between rising edges, and a number stands for its own.

        Each holds its lower edge, and the last its upper edge too.
        """
        listed = list(edges) if isinstance(edges, Iterable) else [edges]
        numbers = [float(each) for each in listed if isinstance(each, Real)]
        if len(numbers) < max(len(listed), 2) or not all(a < b for a, b in pairwise(numbers)):
            raise InvalidModel(
                f"the edges of {name!r} must be two or more rising numbers, not {listing(listed)}"
            )
        return Variable(name, labels_between(numbers))

    @property
    def intervals(self) -> Intervals | None:
        return intervals_in(self._states) if isinstance(self._states[0], str) else None

    @property
    def name(self) -> Name:
        """A string, an integer or a tuple."""
        return self._name

    @property
    def states(self) -> tuple[State, ...]:
        """The labels, in order."""
        return self._states

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self._states)

    @property
    def positions(self) -> Mapping[State, int]:
        """Each state's position."""
        if self._positions is None:
            self._positions = {label: position for position, label in enumerate(self._states)}
        return self._positions

    @property
    def counts_from_zero(self) -> bool:
        """Whether the states are the integers 0, 1, 2... in that order."""
        if self._counts is None:
            self._counts = all(
                type(state) is int and state == place for place, state in enumerate(self._states)
            )
        return self._counts

    def index(self, state: State) -> int:
        """A state's position: as it is, or else in another spelling that just one state fits.

        Among intervals, a number gives the one that holds it.
        """
        try:
            return (self._positions or self.positions)[state]
        except (KeyError, TypeError):
            found = Labels(self._states).find(state, _ABSENT)
        if (
            found is _ABSENT
            and (intervals := self.intervals)
            and (number := number_in(state)) is not None
        ):
            position = int(intervals.positions(np.array([number]))[0])
            found = _ABSENT if position < 0 else self._states[position]
        if found is _ABSENT:
            raise UnknownName(
                f"{self._name!r} has no state {state!r}; its states are {listing(self._states, 30)}"
            )
        return self.positions[found]

    def positions_in(self, other: "Variable") -> list[int]:
        """Where another declaration of this variable lists each of its states."""
        if set(self._states) != set(other._states):
            raise InvalidModel(
                f"{self._name!r} has the states {listing(self._states)} in one place "
                f"and {listing(other._states)} in another"
            )
        return [other.index(state) for state in self._states]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Variable)
            and self._name == other._name
            and self._states == other._states
        )

    def __hash__(self) -> int:
        return hash((self._name, self._states))

    def __repr__(self) -> str:
        return f"Variable({self._name!r}, [{listing(self._states)}])"


def like(model: Variable, name: Name) -> Variable:
    """A variable with the same states, which are not checked again."""
    variable = object.__new__(Variable)
    variable._name, variable._states = checked_name(name), model._states
    variable._positions = variable._counts = None
    return variable


def checked_name(name: Name) -> Name:
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, tuple) and name:
        try:
            hash(name)
        except TypeError:
            raise InvalidModel(f"the name {name!r} holds something that is not hashable") from None
    elif not isinstance(name, str | int):
        raise InvalidModel(
            "a variable's name is a string, an integer or a tuple with something in it, "
            f"not {name!r}"
        )
    return name


def _checked_states(name: Name, states: int | Iterable[State]) -> tuple[State, ...]:
    if isinstance(states, list | tuple):
        labels = tuple(states)
    elif isinstance(states, Integral) and not isinstance(states, bool):
        _check_count(name, int(states))
        labels = tuple(range(states))
    elif isinstance(states, str | bytes | set | frozenset) or not isinstance(states, Iterable):
        raise InvalidModel(
            f"the states of {name!r} must be a number or an ordered list of labels, not {states!r}"
        )
    else:
        if isinstance(states, Sized):  # `len` overflows on a huge range
            _check_count(
                name, len(states[: MOST_STATES + 1] if isinstance(states, range) else states)
            )
        labels = tuple(
            states.tolist() if isinstance(states, np.ndarray) else islice(states, MOST_STATES + 1)
        )
    _check_count(name, len(labels))
    if not labels:
        raise InvalidModel(f"{name!r} needs at least one state")
    try:
        n_distinct = len(set(labels))
    except TypeError:
        raise InvalidModel(
            f"the states of {name!r} must be hashable labels, not {listing(labels)}"
        ) from None
    if n_distinct < len(labels):
        raise InvalidModel(f"{name!r} lists the state {repeated(labels)!r} more than once")
    return labels


def _check_count(name: Name, n_states: int) -> None:
    if n_states > MOST_STATES:
        raise TooLarge(f"{name!r} has more states than the limit of {MOST_STATES:,}")


def repeated(items: Iterable[Hashable]) -> Hashable:
    """The commonest of some items, for a message about duplicates."""
    return Counter(items).most_common(1)[0][0]


def as_names(names: Name | Iterable[Name]) -> list[Name]:
    """One name or several, as a list.

    A tuple is one name unless it is empty, and a Variable stands for its name.
    """
    if isinstance(names, Mapping) and not all(
        isinstance(value, Variable) for value in names.values()
    ):
        raise InvalidQuestion(f"expected names, not a dict; evidence goes in given={names!r}")
    if isinstance(names, tuple) and not names:
        return []
    if isinstance(names, str | tuple) or not isinstance(names, Iterable):
        return [names.name if isinstance(names, Variable) else names]
    listed = [name.name if isinstance(name, Variable) else name for name in names]
    if isinstance(names, Set) and not isinstance(names, type({}.keys())):
        listed.sort(key=repr)  # a set's own order changes from run to run
    try:
        if len(set(listed)) < len(listed):
            raise InvalidQuestion(f"{repeated(listed)!r} is listed more than once")
    except TypeError:
        raise InvalidQuestion(f"expected a name or a flat list of names, not {names!r}") from None
    return listed


def unknown_variable(name: Name, known: Iterable[Name]) -> UnknownName:
    """The error for a name that is not among the known ones, with the nearest of those."""
    spelt = {str(each).casefold(): each for each in known}
    nearest = [
        spelt[text] for text in difflib.get_close_matches(str(name).casefold(), spelt, cutoff=0.5)
    ]
    if isinstance(name, tuple) and name and all(str(part).casefold() in spelt for part in name):
        hint = "a tuple is one name; give several names as a list"
    elif nearest:
        hint = f"did you mean {' or '.join(map(repr, nearest))}?"
    else:
        hint = f"the variables are {listing(spelt.values())}" if spelt else "there are none"
    return UnknownName(f"no variable is named {name!r}; {hint}")


def is_mapping(value: object) -> bool:
    """Whether it has keys and values, as a dict or a pandas Series does."""
    return hasattr(value, "keys") and hasattr(value, "items")


def as_mapping(evidence: Any, what: str) -> Mapping[Name, Any]:
    """Evidence as a mapping from names; a Variable stands for its name."""
    if evidence is None:
        return {}
    if not is_mapping(evidence):
        raise InvalidQuestion(f"{what} must be a dict keyed by variable names, not {evidence!r}")
    pairs = [
        (name.name if isinstance(name, Variable) else name, value)
        for name, value in evidence.items()
    ]
    if len(by_name := dict(pairs)) < len(pairs):
        raise InvalidQuestion(
            f"{what} names {repeated(name for name, _ in pairs)!r} more than once"
        )
    return by_name
