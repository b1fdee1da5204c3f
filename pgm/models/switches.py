"""Which state of a variable is *off*, for the gates that switch."""

from collections.abc import Mapping
from typing import TypeAlias

from pgm.errors import InvalidModel, listing
from pgm.factors.spelling import Labels, folded
from pgm.factors.variable import Name, State, Variable, as_mapping, is_mapping

Off: TypeAlias = Mapping[Name, State] | State | None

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
