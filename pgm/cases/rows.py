"""Cases from a CSV file, a frame, columns or dicts, as a column of state positions a variable."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pgm.cases.columns import WEIGHT_HEADINGS, ColumnRoles, layout_of, names_among
from pgm.cases.formulas import guarded, unguarded
from pgm.cases.frames import Frame
from pgm.cases.sheets import RowBlock, Sheet
from pgm.cases.text import FilePath
from pgm.cases.undeclared import UndeclaredColumn, warn_of_lookalikes
from pgm.errors import (
    FormatError,
    InvalidModel,
    InvalidQuestion,
    PGMError,
    UnknownName,
    listing,
    warn_caller,
)
from pgm.factors.coding import Column, Marks, Missing, encode
from pgm.factors.intervals import number_in
from pgm.factors.spelling import folded
from pgm.factors.variable import (
    Name,
    Names,
    State,
    Variable,
    as_mapping,
    as_names,
    unknown_variable,
)
from pgm.runtime.ragged import Floats, Ints, ints

Rows: TypeAlias = FilePath | Iterable[Mapping[Name, State]] | Mapping[Name, Iterable[State]] | Any
# A column's heading, or a number for each row.
RowWeights: TypeAlias = Name | Iterable[float] | None
States: TypeAlias = Mapping[Name, int | Iterable[State]] | None

# Each name's variable, or None for one whose states the data will tell.
Declared: TypeAlias = Mapping[Name, Variable | None]


class Reading(NamedTuple):
    """The options of every function that takes cases. `docs/cases.md` describes them."""

    missing: Missing = None
    encoding: str | None = None
    header: int | None = None
    ignore: Names = None
    weights: RowWeights = None
    states: States = None

    @property
    def ignored(self) -> list[Any]:
        is_several = isinstance(self.ignore, tuple) and all(
            isinstance(each, str) for each in self.ignore
        )
        return (
            []
            if self.ignore is None
            else as_names(list(self.ignore) if is_several else self.ignore)
        )

    @property
    def weights_heading(self) -> Any:
        return self.weights if isinstance(self.weights, str | Integral) else None

    @property
    def listed_weights(self) -> Any:
        return self.weights if self.weights_heading is None else None


@dataclass(frozen=True)
class Cases:
    n_rows: int
    variables: dict[Name, Variable]
    columns: dict[Name, Ints]  # a missing value is the variable's size
    weights: Floats | None = None  # a row of weight w counts as w rows
    other_headings: list[Any] = field(default_factory=list)
    # Taken for missing values without being named.
    marks: dict[Name, list[str]] = field(default_factory=dict)

    @property
    def total_weight(self) -> float:
        return self.n_rows if self.weights is None else float(self.weights.sum())

    @property
    def row_weights(self) -> Floats:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def shows(self, name: Name) -> np.ndarray:
        """Whether each row has a state of a variable."""
        if name not in self.columns:
            return np.zeros(self.n_rows, np.bool_)
        return self.columns[name] < self.variables[name].size

    def lacking(self, names: Iterable[Name]) -> str:
        """For a message about variables that have no column."""
        others = (
            f" (the columns {listing(self.other_headings)} match no variable)"
            if self.other_headings
            else ""
        )
        return f"the data have no column for {listing(names)}{others}"

    def of_rows(self, rows: slice | Ints) -> "Cases":
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        columns = {name: column[rows] for name, column in self.columns.items()}
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, n_rows=n_rows, columns=columns, weights=weights)


def read_cases(
    rows: Rows, declared: Declared | None, reading: Reading, may_have_others: bool = False
) -> Cases:
    """A file or a frame may have columns that are no variables.

    Dicts may not, unless this says so. If nothing is `declared`, the cases are *raw*: every column
    is a variable, with a state for each of its values.
    """
    if isinstance(rows, Cases):
        return rows
    if declared is not None:
        declared = with_states(declared, reading.states)
    if isinstance(rows, str | os.PathLike):
        cases = CaseFile(rows, declared, reading).whole()
    else:
        cases = _from_memory(Frame(rows), declared, reading, may_have_others)
    if cases.marks:
        found = "; ".join(
            f"{listing(marks)} in {name!r}" for name, marks in list(cases.marks.items())[:12]
        )
        warn_caller(
            "these were read as missing values: "
            f"{found}. To keep them as states, declare the states or give "
            'missing=[] (--missing ""); to confirm them, name them in missing= (--missing)'
        )
    return cases


def with_states(declared: Declared, states: States) -> Declared:
    result = dict(declared)
    for name, labels in as_mapping(states, "states").items():
        if name not in result:
            raise unknown_variable(name, result)
        variable, known = Variable(name, labels), result[name]
        if known is not None and known != variable:
            raise InvalidModel(f"{name!r} has the states {listing(known.states)} already")
        result[name] = variable
    return result


def _every_column(headings: list[Any], reading: Reading) -> Declared:
    return with_states(dict.fromkeys(names_among(headings)), reading.states)


class _CaseCollector:
    """Collects the cells of the variables' columns and of the weights, a block at a time."""

    def __init__(
        self, layout: ColumnRoles, declared: Declared, reading: Reading, is_file: bool
    ) -> None:
        self._layout, self._marks = layout, Marks.in_cases(reading.missing)
        self._known = {name: variable for name in layout.places if (variable := declared[name])}
        self._coded = {name: [ints([])] for name in self._known}
        self._written = {
            name: _guarded_states(each) for name, each in self._known.items() if is_file
        }
        self._weights = [np.empty(0)]
        self.undeclared = {
            name: UndeclaredColumn(name, self._marks, unguarded if is_file else str)
            for name in layout.places
            if name not in self._known
        }

    def extend(self, rows: Frame | RowBlock, place: Callable[[int], str]) -> None:
        column = rows.column
        for name, position in self._layout.places.items():
            if name in self.undeclared:
                coded = (
                    rows.coded(position) if isinstance(rows, Frame) else (column(position), None)
                )
                self.undeclared[name].extend(*coded)
            else:
                cells, cell = column(position), partial(_cell, place, name)
                self._coded[name].append(
                    encode(self._known[name], cells, self._marks, cell, self._written.get(name))
                )
        if self._layout.weights is not None:
            self._weights.append(_checked_weights(column(self._layout.weights), place))

    def finished(self, n_rows: int, is_raw: bool) -> Cases:
        variables, columns = {}, {}
        for name in self._layout.places:
            if name in self.undeclared:
                variables[name], columns[name] = self.undeclared[name].finished(is_raw)
            else:
                variables[name] = self._known[name]
                columns[name] = np.concatenate(self._coded.pop(name))
        weights = None if self._layout.weights is None else np.concatenate(self._weights)
        marks = {
            name: found for name, column in self.undeclared.items() if (found := column.usual_marks)
        }
        return Cases(n_rows, variables, columns, weights, self._layout.others, marks)


def _guarded_states(variable: Variable) -> dict[str, int]:
    return {
        guarded(state): position
        for state, position in variable.positions.items()
        if isinstance(state, str)
    }


def _cell(place: Callable[[int], str], name: Name, row: int) -> str:
    return f"{place(row)}, column {name!r}"


class CaseFile:
    """A CSV file whose columns are matched to variables. It is read once, so it may be a pipe."""

    def __init__(self, path: FilePath, declared: Declared | None, reading: Reading) -> None:
        is_line_number = isinstance(reading.header, Integral) and reading.header > 0
        if reading.header is not None and not is_line_number:
            raise InvalidQuestion(f"header is the number of a line, from 1, not {reading.header!r}")
        expected = [*WEIGHT_HEADINGS, "IDnum", reading.weights_heading, *reading.ignored]
        self.sheet = Sheet(path, declared, expected, reading.encoding, reading.header)
        self._is_raw = declared is None
        if declared is None:
            declared = _every_column(self.sheet.headings, reading)
        try:
            self.layout = layout_of(
                self.sheet.headings, declared, reading.ignored, reading.weights_heading, True
            )
        except PGMError as error:
            raise FormatError(f"{self.sheet.name}: {error}") from None
        self._declared, self._reading = declared, reading

    def whole(self) -> Cases:
        cases = self.cases_in(self.sheet.blocks())
        undeclared = (
            each for name, each in cases.variables.items() if self._declared[name] is None
        )
        if self._is_raw:  # where 2 and 2.0 become one state
            undeclared = (each for each in undeclared if None in map(number_in, each.states))
        warn_of_lookalikes(self.sheet.name, undeclared)
        return _with_listed_weights(cases, self._reading, Frame({}))

    def cases_in(self, blocks: Iterable[RowBlock]) -> Cases:
        columns = _CaseCollector(self.layout, self._declared, self._reading, is_file=True)
        n_rows = 0
        for block in blocks:
            self._extend(columns, block)
            n_rows += len(block.lines)
        return columns.finished(n_rows, self._is_raw)

    def _extend(self, columns: _CaseCollector, block: RowBlock) -> None:
        try:
            columns.extend(block, lambda row: f"{self.sheet.name}, line {block.lines[row]}")
        except (UnknownName, InvalidQuestion) as error:
            raise FormatError(str(error)) from None


def _from_memory(
    frame: Frame, declared: Declared | None, reading: Reading, may_have_others: bool
) -> Cases:
    if reading.encoding is not None or reading.header is not None:
        raise InvalidQuestion(
            "encoding and header are for reading a file, but these cases are in memory"
        )
    if is_raw := declared is None:
        declared = _every_column(frame.headings, reading)
    assert declared is not None
    may_have_others = may_have_others or frame.may_have_others or is_raw
    layout = layout_of(
        frame.headings, declared, reading.ignored, reading.weights_heading, may_have_others
    )
    columns = _CaseCollector(layout, declared, reading, is_file=False)
    for name, column in columns.undeclared.items():
        column.declare_from(frame.dtype(layout.places[name]))
    columns.extend(frame, "row {}".format)
    cases = columns.finished(frame.n_rows or 0, is_raw)
    if frame.is_pandas and reading.missing is None:
        _warn_of_lost_states(cases)
    return _with_listed_weights(cases, reading, frame)


def _with_listed_weights(cases: Cases, reading: Reading, frame: Frame) -> Cases:
    if reading.listed_weights is None:
        return cases
    if cases.weights is not None:
        raise InvalidQuestion(
            f"the rows have weights of their own, in {' or '.join(WEIGHT_HEADINGS)}; "
            "leave that out with ignore="
        )
    frame.n_rows = cases.n_rows
    return replace(
        cases, weights=_checked_weights(frame.lined_up(reading.weights, "weights"), "row {}".format)
    )


def _checked_weights(cells: Column, place: Callable[[int], str]) -> Floats:
    try:
        weights = np.array(cells, np.float64).reshape(len(cells))
    except (TypeError, ValueError):
        weights = np.array(
            [number if isinstance(number, float) else np.nan for number in map(folded, cells)]
        )
    if not (is_sound := (weights >= 0.0) & (weights < np.inf)).all():
        row = int(is_sound.argmin())
        raise InvalidQuestion(
            f"{place(row)}: a weight must be a finite number, not negative, but is {cells[row]!r}"
        )
    return weights


def _warn_of_lost_states(cases: Cases) -> None:
    """pandas reads these as NaN before pgm sees them."""
    for name, variable in cases.variables.items():
        for state in variable.positions.keys() & {"None", "NA", "N/A", "n/a", "NULL", "null"}:
            if (
                not cases.shows(name).all()
                and not (cases.columns[name] == variable.index(state)).any()
            ):
                warn_caller(
                    f"{name!r} has missing values and never the state {state!r}, "
                    "which pandas reads as missing; give "
                    "pgm the file itself, read it with keep_default_na=False, "
                    "or confirm the gaps with missing=[]"
                )
