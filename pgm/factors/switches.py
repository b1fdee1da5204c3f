"""Which states of a variable are *off* and *on*, for gates and constraints."""

from collections.abc import Mapping, Set
from functools import lru_cache
from itertools import compress
from typing import TypeAlias

from pgm.errors import InvalidModel, UnknownName, listing
from pgm.factors.spelling import Labels, folded
from pgm.factors.variable import Name, State, Variable, as_mapping, is_mapping

Off: TypeAlias = Mapping[Name, State] | State | None
Which: TypeAlias = Mapping[Name, State | Set[State]] | State | Set[State] | None
Counted: TypeAlias = tuple[tuple[int, ...], ...]  # for each variable and state, one if it counts

_ABSENT = object()

# These are off beside any other states.
_ALWAYS_OFF = {"false", "no", "off", "absent", "none"}
# These may mean other things, such as F for failed or female, so each needs its own opposite.
_OFF_BESIDE = {"f": "t", "n": "y", "negative": "positive", "inactive": "active"}


def off_positions(family: tuple[Variable, ...], off: Off) -> list[int]:
    """For each variable, the state that `off` names, or else the one that is plainly off."""
    gate = f"the gate of {family[-1].name!r}"
    if is_mapping(off):
        named = as_mapping(off, "off")
        if strangers := named.keys() - {each.name for each in family}:
            raise InvalidModel(f"off names {listing(strangers)}, which {gate} does not have")
    else:
        having = [
            each for each in family if off is not None and Labels(each.states).find(off) is not None
        ]
        if off is not None and not having:
            raise InvalidModel(f"off is {off!r}, but no variable of {gate} has that state")
        named = {each.name: off for each in having}
    positions = []
    for variable in family:
        position = (
            variable.index(named[variable.name])
            if variable.name in named
            else plainly_off(variable)
        )
        if position is None:
            raise InvalidModel(
                f"{gate} cannot tell which state of {variable.name!r} is off: it could be any of "
                f"{listing(variable.states)}; say which with off={{{variable.name!r}: state}}"
            )
        positions.append(position)
    return positions


def marks_of(variables: tuple[Variable, ...], which: Which, what: str) -> Counted:
    """The states that `which` names, or else those that are plainly on."""
    if which is not None and not is_mapping(which):
        wanted = states_in(which, variables)
        found = [
            [Labels(each.states).find(state, _ABSENT) for state in wanted] for each in variables
        ]
        for place, state in enumerate(wanted if variables else ()):
            if all(own[place] is _ABSENT for own in found):
                raise InvalidModel(f"no variable of {what} has the state {state!r}")
        return tuple(
            tuple(int(state in own) for state in each.states)
            for each, own in zip(variables, found, strict=True)
        )
    named = as_mapping(which, "state")
    if strangers := named.keys() - {each.name for each in variables}:
        raise InvalidModel(f"state names {listing(strangers)}, which {what} does not have")
    marks = []
    for variable in variables:
        if variable.name in named:
            try:
                marks.append(marked(variable, named[variable.name]))
            except UnknownName as error:
                raise InvalidModel(f"in {what}, {error}") from None
        elif (own := _plainly_on(variable.states)) is not None:
            marks.append(own)
        else:
            raise InvalidModel(
                f"{what} cannot tell which state of {variable.name!r} is on: it could be any of "
                f"{listing(variable.states)}; say which with state="
            )
    return tuple(marks)


def is_set_of_states(value: object, variable: Variable | None) -> bool:
    """A frozenset can be a state itself."""
    if isinstance(value, frozenset):
        return variable is None or value not in variable.positions
    return isinstance(value, set)


def states_in(value: State | Set[State], variables: tuple[Variable, ...]) -> list[State]:
    is_set = isinstance(value, Set) and all(is_set_of_states(value, each) for each in variables)
    return list(value) if is_set else [value]


def marked(variable: Variable, value: State | Set[State]) -> tuple[int, ...]:
    """For each state, whether it is this one or in this set."""
    marks = [0] * variable.size
    for state in value if is_set_of_states(value, variable) else [value]:
        marks[variable.index(state)] = 1
    return tuple(marks)


def states_marked(variables: tuple[Variable, ...], marks: Counted) -> tuple[tuple[State, ...], ...]:
    return tuple(
        tuple(compress(each.states, own)) for each, own in zip(variables, marks, strict=True)
    )


@lru_cache(maxsize=64)
def _plainly_on(states: tuple[State, ...]) -> tuple[int, ...] | None:
    off = plainly_off(Variable("any", states))
    return None if off is None else tuple(int(place != off) for place in range(len(states)))


def plainly_off(variable: Variable) -> int | None:
    """The position of the state that is off, if the states, taken together, leave no doubt."""
    spellings = list(map(folded, variable.states))

    def is_off(position: int) -> bool:
        own = spellings[position]
        others = spellings[:position] + spellings[position + 1 :]
        if own == 0:
            return all(isinstance(each, float) and each > 0 for each in others)
        return own in _ALWAYS_OFF or others == [_OFF_BESIDE.get(str(own))]

    suspects = (
        place for place, each in enumerate(spellings) if each in {0, *_ALWAYS_OFF, *_OFF_BESIDE}
    )
    found = list(filter(is_off, suspects))
    return found[0] if len(found) == 1 else None
