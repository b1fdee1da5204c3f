"""Putting a table's entries in the order of its variables' states, by whatever labels it carries.

Dicts, pandas and polars objects and xarray's arrays carry labels. They are known by what they have,
so that none of those libraries is imported. Lists and arrays are in order already.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgm.errors import InvalidModel, UnknownName, listing
from pgm.factors.spelling import Labels
from pgm.factors.variable import Name, State, Variable
from pgm.runtime.ragged import Ints

_IN_ORDER = {list, tuple, np.ndarray}


class Level(NamedTuple):
    """One level of a frame's index or columns."""

    name: Any
    labels: list[State]  # distinct
    codes: Ints  # each entry's label, shaped to broadcast against the entries
    is_default: bool = False  # the library numbered it, and nobody labelled it


def carries_labels(table: Any) -> bool:
    return hasattr(table, "keys") or hasattr(table, "columns") or hasattr(table, "coords")


def aligned(variables: Sequence[Variable], table: Any, what: str, by_name: bool = True) -> Any:
    """The table as nested lists or an array. With `by_name`, a level's name picks its variable."""
    if isinstance(table, list | tuple):
        if not _has_labelled_rows(table, len(variables)):
            return table
        return [aligned(variables[1:], row, what, by_name) for row in table]
    if isinstance(table, Mapping):
        return _from_dict(variables, table, what, by_name)
    return _from_frame(variables, table, what, by_name) if carries_labels(table) else table


def labels_along(names: Sequence[Name], table: Any, what: str, by_name: bool = True) -> list[Any]:
    """The states that a table suggests for each of these variables: its labels, or else a count."""
    if isinstance(table, Mapping) and table and names:
        rows = _keyed_by_tuples(table, len(names), what)
        leading = [list(dict.fromkeys(states)) for states in zip(*rows, strict=True)]
        return leading + labels_along(
            names[len(leading) :], next(iter(rows.values())), what, by_name
        )
    if carries_labels(table) and not isinstance(table, Mapping):
        levels = _in_order_of(names, _levels(table, names, what)[0], by_name)
        return [len(each.labels) if each.is_default else each.labels for each in levels]
    if isinstance(table, list | tuple) and table and names:
        return [len(table), *labels_along(names[1:], table[0], what, by_name)]
    if np.ndim(table) != len(names):
        raise InvalidModel(f"{what} needs one axis for each of its variables")
    return list(np.shape(table))


def first_labels(*tables: Any) -> list[State] | None:
    """The labels along the first axis of the first of these tables that has any."""
    for table in filter(carries_labels, tables):
        labels = labels_along(range(n_axes(table)), table, "a table", by_name=False)[0]
        if not isinstance(labels, int):
            return list(labels)
    return None


def _has_labelled_rows(table: Sequence[Any], depth: int) -> bool:
    if depth < 2:
        return False
    if not _IN_ORDER.issuperset(map(type, table)) and any(map(carries_labels, table)):
        return True
    return depth > 2 and any(
        isinstance(row, list | tuple) and _has_labelled_rows(row, depth - 1) for row in table
    )


def _keyed_by_tuples(
    table: Mapping[Any, Any], n_variables: int, what: str
) -> dict[tuple[State, ...], Any]:
    """A key has a state for each axis that its value does not have."""
    n_states = max(
        n_variables - n_axes(next(iter(table.values()))), 0 if list(table) == [()] else 1
    )
    if n_states > n_variables:
        raise InvalidModel(f"{what} has more axes than variables")
    if n_states == 1:
        return {
            key if isinstance(key, tuple) and len(key) == 1 else (key,): row
            for key, row in table.items()
        }
    for key in table:
        if not isinstance(key, tuple) or len(key) != n_states:
            raise InvalidModel(
                f"{what} has the key {key!r}; each key is a tuple of {n_states} states"
            )
    return dict(table)


def n_axes(table: Any) -> int:
    """Each level of a dict, and of a frame's index and columns, counts as one."""
    if isinstance(table, Mapping | list | tuple):
        return 1 + n_axes(next(iter(table.values() if isinstance(table, Mapping) else table), 0))
    if hasattr(table, "axes") and hasattr(table, "index"):
        return int(sum(index.nlevels for index in table.axes))
    return int(np.ndim(table))


def _from_dict(
    variables: Sequence[Variable], table: Mapping[Any, Any], what: str, by_name: bool
) -> Any:
    if not table:
        raise InvalidModel(f"{what} is an empty dict")
    keyed = _keyed_by_tuples(table, len(variables), what)
    leading = variables[: len(next(iter(keyed)))]
    rows: dict[tuple[int, ...], Any] = {}
    for key, row in keyed.items():
        states = (key,) if len(leading) == 1 and key in leading[0].positions else key
        place = tuple(
            _position(variable, state, what)
            for variable, state in zip(leading, states, strict=True)
        )
        if place in rows:
            raise InvalidModel(f"{what} has two rows for {spell(leading, place)}")
        rows[place] = aligned(variables[len(leading) :], row, what, by_name)
        needed = tuple(variable.size for variable in variables[len(leading) :])
        if n_axes(row) == 1 and (found := np.shape(rows[place])) != needed:
            raise InvalidModel(
                f"in {what}, "
                f"the row for {spell(leading, place)} has the shape {found} but needs {needed}"
            )

    def nested(place: tuple[int, ...]) -> Any:
        if len(place) < len(leading):
            return [nested((*place, position)) for position in range(leading[len(place)].size)]
        if place not in rows:
            kind = "number" if len(leading) == len(variables) else "row"
            raise InvalidModel(f"{what} has no {kind} for {spell(leading, place)}")
        return rows[place]

    return nested(())


def _from_frame(variables: Sequence[Variable], frame: Any, what: str, by_name: bool) -> Any:
    names = [variable.name for variable in variables]
    levels, entries = _levels(frame, names, what)
    levels = _fitted(variables, _in_order_of(names, levels, by_name))
    positions = [
        _positions(*pair, what)[pair[1].codes] for pair in zip(variables, levels, strict=True)
    ]
    shape = [variable.size for variable in variables]
    places = np.broadcast_to(np.ravel_multi_index(positions, shape), entries.shape).ravel()
    order = places.argsort()
    (wrong,) = (np.append(places[order], math.prod(shape)) != np.arange(len(places) + 1)).nonzero()
    if len(wrong):
        is_twice = wrong[0] < len(places) and places[order[wrong[0]]] < wrong[0]
        where = spell(variables, np.unravel_index(wrong[0] - is_twice, shape))
        raise InvalidModel(f"{what} has {'two numbers' if is_twice else 'no number'} for {where}")
    return entries.ravel()[order].reshape(shape)


def _levels(frame: Any, names: Sequence[Name], what: str) -> tuple[list[Level], np.ndarray]:
    """The levels of its rows and then of its columns, and its entries."""
    frame = frame.to_series() if hasattr(frame, "coords") else frame
    if hasattr(frame, "iloc") and frame.shape[1:] == (1,) and frame.index.nlevels == len(names):
        frame = frame.iloc[:, 0]  # its rows have all the labels
    entries = np.asarray(frame)
    if hasattr(frame, "index"):
        indexes = [frame.index, frame.columns] if entries.ndim == 2 else [frame.index]
        is_flat = len(indexes) == len(names)  # then a tuple in an index is one state
        groups = [_levels_of_index(index, is_flat) for index in indexes]
    elif entries.ndim == 2:  # polars labels only the columns
        is_default = frame.columns == [f"column_{number}" for number in range(entries.shape[1])]
        columns = _numbered(entries.shape[1]) if is_default else _level(None, frame.columns)
        groups = [[_numbered(len(entries))], [columns]]
    else:
        raise InvalidModel(
            f"{what} is a {type(frame).__name__}, whose labels cannot be read; give a dict"
        )
    if len(groups) == 2:
        groups[0] = [level._replace(codes=level.codes[:, None]) for level in groups[0]]
    levels = [level for group in groups for level in group]
    if len(levels) != len(names):
        raise InvalidModel(
            f"{what} has {len(levels)} levels of labels but needs one for each of {listing(names)}"
        )
    return levels, entries


def _levels_of_index(index: Any, is_flat: bool) -> list[Level]:
    is_unnamed_range = type(index).__name__ == "RangeIndex" and index.name is None
    if is_unnamed_range and index.tolist() == list(range(len(index))):
        return [_numbered(len(index))]
    if is_flat and index.nlevels > 1:
        return [_level(index.name, index.tolist())]
    return [
        _level(name, index.get_level_values(depth).tolist())
        for depth, name in enumerate(index.names)
    ]


def _level(name: Any, labels: Sequence[State]) -> Level:
    numbers: dict[State, int] = {}
    codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int64)
    return Level(name, list(numbers), codes)


def _numbered(length: int) -> Level:
    return Level(None, list(range(length)), np.arange(length), is_default=True)


def _in_order_of(names: Sequence[Name], levels: list[Level], by_name: bool) -> list[Level]:
    """A level that has a variable's name is that variable's.

    The others keep their order, and no name.
    """
    known = Labels(names if by_name else ())
    owners = [known.find(level.name) for level in levels]
    levels = [
        level._replace(name=owner if owners.count(owner) == 1 else None)
        for level, owner in zip(levels, owners, strict=True)
    ]
    named = {level.name: level for level in levels if level.name is not None}
    others = (level for level in levels if level.name is None)
    return [named.get(name) or next(others) for name in names]


def _fitted(variables: Sequence[Variable], levels: list[Level]) -> list[Level]:
    """Levels without a name change places if their labels fit in just one other way."""

    def fits(variable: Variable, level: Level) -> bool:
        if level.name is not None:
            return bool(level.name == variable.name)
        states = Labels(variable.states)
        are_states = all(states.find(label, states) is not states for label in level.labels)
        return len(level.labels) == variable.size and (are_states or level.is_default)

    if all(map(fits, variables, levels)):
        return levels
    fitting = [
        [place for place, level in enumerate(levels) if fits(each, level)] for each in variables
    ]
    is_plain = sorted(fitting) == [[place] for place in range(len(levels))]
    return [levels[place] for (place,) in fitting] if is_plain else levels


def _positions(variable: Variable, level: Level, what: str) -> Ints:
    """A library's own numbering is labels only where those numbers are the states."""
    if level.is_default and len(level.labels) == variable.size:
        are_states = set(map(str, variable.states)) == set(map(str, level.labels))
        if not are_states:
            return np.arange(variable.size)
    return np.array([_position(variable, label, what) for label in level.labels], np.int64)


def _position(variable: Variable, label: State, what: str) -> int:
    try:
        return variable.index(label)
    except UnknownName as error:
        raise UnknownName(f"in {what}, {error}") from None


def spell(variables: Sequence[Variable], positions: Any) -> str:
    """Positions along the variables' axes, in words."""
    pairs = zip(variables, np.ravel(positions), strict=True)
    return ", ".join(f"{variable.name}={variable.states[position]}" for variable, position in pairs)
