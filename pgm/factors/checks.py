"""Checks on the numbers that users give, with messages that name the entry at fault."""

import math
import weakref
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgm.errors import InvalidModel, TooLarge, listing
from pgm.factors.aligning import aligned, spell
from pgm.factors.variable import Variable, repeated
from pgm.runtime.ragged import Floats

MOST_ENTRIES = 2**29  # of one Factor: 4 GB
MOST_AXES = 64  # NumPy's limit

_WORTH_SHARING = range(64, 2**20)  # entries


class _InUse(dict[tuple[tuple[int, ...], int], "weakref.ref[Floats]"]):
    """A WeakValueDictionary runs Python as each table goes, and a Ctrl-C there would be lost."""

    _room = 1024

    def add(self, table: Floats) -> Floats:
        """The table, or the one that has its shape and checksum."""
        key = table.shape, zlib.crc32(table.data)
        if (earlier := self.get(key)) and (known := earlier()) is not None:
            return known
        if len(self) >= self._room:
            for old, reference in self.copy().items():
                if reference() is None:
                    self.pop(old, None)
            self._room = 2 * len(self) + _InUse._room
        self[key] = weakref.ref(table)
        return table


_IN_USE = _InUse()


def checked_variables(variables: Variable | Sequence[Variable]) -> tuple[Variable, ...]:
    scope = (variables,) if isinstance(variables, Variable | str) else tuple(variables)
    for variable in scope:
        if not isinstance(variable, Variable):
            raise InvalidModel(
                f"a factor is over Variable objects, not {variable!r}; "
                "use pgm.Variable(name, states)"
            )
    names = [variable.name for variable in scope]
    if len(set(names)) < len(names):
        raise InvalidModel(f"a factor lists the variable {repeated(names)!r} more than once")
    return scope


def checked_shape(variables: Sequence[Variable]) -> tuple[int, ...]:
    """The shape of a table that is about to be made."""
    shape = tuple(variable.size for variable in variables)
    if len(shape) > MOST_AXES:
        raise TooLarge(
            f"{describe(variables)} would have {len(shape)} axes; the limit is {MOST_AXES}"
        )
    if math.prod(shape) > MOST_ENTRIES:
        raise TooLarge(
            f"{describe(variables)} would have {math.prod(shape):,} entries; "
            f"the limit is {MOST_ENTRIES:,}. "
            "Keep it as several factors, and ask pgm.eliminate or pgm.VariableElimination"
        )
    return shape


def as_floats(table: Any, what: str) -> Floats:
    """A private copy of a table."""
    try:
        array = np.asarray(table)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidModel(f"{what} must be a rectangular array of real numbers")


def frozen(table: ArrayLike) -> Floats:
    """The same memory, read-only."""
    array = np.asarray(table, order="C")
    array.setflags(write=False)
    return array


def interned(table: Floats) -> Floats:
    """The same table, read-only, or an equal one that a factor already holds."""
    table = frozen(table)
    if table.size not in _WORTH_SHARING:
        return table
    known = _IN_USE.add(table)
    return known if known is table or np.array_equal(known, table) else table


def checked_table(
    variables: Sequence[Variable], table: Any, in_logs: bool, what: str = "", by_name: bool = True
) -> Floats:
    """The one way in for a user's table: aligned by any labels, copied and checked."""
    what, shape = what or describe(variables), checked_shape(variables)
    array = as_floats(aligned(variables, table, what, by_name), what)
    if array.shape != shape:
        axes = (
            " x ".join(f"{variable.name!r} ({variable.size})" for variable in variables)
            or "a single number"
        )
        raise InvalidModel(
            f"{what} has the shape {array.shape} but needs {shape}: "
            f"{axes}{_hint(array.shape, shape)}"
        )
    lowest = -np.inf if in_logs else 0.0
    if not (array.min() >= lowest and array.max() < np.inf):
        place = np.argwhere(~((array >= lowest) & (array < np.inf)))[0]
        rule = (
            "log values must be finite or -inf"
            if in_logs
            else "values must be finite and not negative"
        )
        raise InvalidModel(
            f"{what} holds {array[tuple(place)]} at {spell(variables, place) or 'its one entry'}; "
            f"{rule}"
        )
    return array


def _hint(found: tuple[int, ...], needed: tuple[int, ...]) -> str:
    if found == needed[::-1]:
        return "; its transpose would fit"
    if len(found) == 2 and len(needed) > 2 and found == (needed[-1], math.prod(needed[:-1])):
        return f"; its transpose, reshaped to {needed}, would fit"
    if sorted(found) == sorted(needed):
        return "; transpose its axes into that order"
    return (
        "; reshape it, with the last variable fastest"
        if math.prod(found) == math.prod(needed)
        else ""
    )


def describe(variables: Sequence[Variable]) -> str:
    return f"the factor over ({listing(variable.name for variable in variables)})"
