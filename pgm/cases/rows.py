"""Cases from a CSV file, a data frame, columns or dicts, as one column of state positions a variable."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pgm.cases.matching import Coder, match_headings, states_in
from pgm.cases.sheets import Block, Sheet
from pgm.cases.text import FilePath
from pgm.engine.ragged import Ints, ints
from pgm.errors import FormatError, InvalidModel, InvalidQuestion, PGMError
from pgm.factors.coding import GAP, as_column
from pgm.factors.variable import Name, State, Variable

Rows: TypeAlias = FilePath | Iterable[Mapping[Name, State]] | Mapping[Name, Iterable[State]] | Any

# Each name's variable, or None for one whose states the data will tell.
Declared: TypeAlias = Mapping[Name, Variable | None]


class Cases(NamedTuple):
    n_rows: int
    variables: dict[Name, Variable]
    columns: dict[Name, Ints]  # a gap is the variable's size

    def of_rows(self, rows: slice | Ints) -> "Cases":
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        return Cases(n_rows, self.variables, {name: column[rows] for name, column in self.columns.items()})


class Reading(NamedTuple):
    encoding: str = "utf-8"
    missing: Collection[str] = ()  # what marks a gap besides an empty cell, where it is no state


class CodedSheet:
    """A CSV file whose columns are matched to variables. Other columns are there to be kept."""

    def __init__(self, path: FilePath, declared: Declared, reading: Reading) -> None:
        self.sheet = Sheet(path, declared, reading.encoding)
        try:
            self.places = match_headings(self.sheet.headings, declared, may_have_others=True)
        except PGMError as error:
            raise FormatError(f"{self.sheet.name}: {error}") from None
        self._coders = {name: Coder(known, reading.missing) for name in self.places if (known := declared[name])}

    def blocks(self) -> Iterator[tuple[Block, Cases]]:
        variables = {name: coder.variable for name, coder in self._coders.items()}
        for block in self.sheet.blocks():
            columns = {name: self._coded(block, self.places[name], coder) for name, coder in self._coders.items()}
            yield block, Cases(len(block.lines), variables, columns)

    def _coded(self, block: Block, column: int, coder: Coder) -> Ints:
        numbers, spellings = block.distinct(column)

        def place(spelling: int) -> str:
            return f"{self.sheet.name}, line {block.lines[block.columns[column] == numbers[spelling]][0]}"

        positions: Ints = np.empty(len(block.spellings), np.int64)
        positions[numbers] = coder(spellings, place, FormatError)
        coded: Ints = positions[block.columns[column]]
        return coded


def read_cases(rows: Any, declared: Declared, reading: Reading = Reading()) -> Cases:  # noqa: B008
    """A file or a frame may have columns that are no variables; dicts may not."""
    if isinstance(rows, Cases):
        return rows
    if isinstance(reading.missing, str):
        reading = reading._replace(missing=[reading.missing])
    if isinstance(rows, str | os.PathLike):
        return _from_file(rows, declared, reading)
    n_rows, is_frame = None, hasattr(rows, "columns")
    if is_frame:
        n_rows, headings = len(rows), list(rows.columns)
    else:
        if not isinstance(rows, Mapping):
            listed = list(rows) if isinstance(rows, Iterable) else [rows]
            n_rows, rows = len(listed), _by_column(listed)
        headings = list(rows)
    keys = [heading.name if isinstance(heading, Variable) else heading for heading in headings]
    variables, columns = {}, {}
    for name, place in match_headings(keys, declared, is_frame).items():
        if isinstance(cells := rows[headings[place]], str):
            raise InvalidQuestion(f"the column {name!r} must be a list of states, not {cells!r}; put one row in a list")
        cells = as_column(cells, f"the column {name!r}")
        variables[name] = declared[name] or _variable_of(
            name, dict.fromkeys(cells.tolist() if isinstance(cells, np.ndarray) else cells), reading
        )
        columns[name] = Coder(variables[name], reading.missing)(cells, "row {}".format)
        n_rows = len(cells) if n_rows is None else n_rows
        if len(cells) != n_rows:
            raise InvalidQuestion(f"the column {name!r} has {len(cells):,} rows, but the first has {n_rows:,}")
    return Cases(n_rows or 0, variables, columns)


def _from_file(path: FilePath, declared: Declared, reading: Reading) -> Cases:
    coded = CodedSheet(path, declared, reading)
    if unknown := {name: place for name, place in coded.places.items() if declared[name] is None}:
        seen: dict[Name, dict[str, None]] = {name: {} for name in unknown}
        for block in coded.sheet.blocks():
            for name, place in unknown.items():
                seen[name].update(dict.fromkeys(block.distinct(place)[1]))
        declared = {**declared, **{name: _variable_of(name, each, reading) for name, each in seen.items()}}
        coded = CodedSheet(path, declared, reading)
    parts = [cases for _, cases in coded.blocks()]
    variables = {name: known for name in coded.places if (known := declared[name])}
    columns = {name: np.concatenate([ints([]), *(part.columns.pop(name) for part in parts)]) for name in variables}
    return Cases(sum(part.n_rows for part in parts), variables, columns)


def _variable_of(name: Name, cells: Iterable[State], reading: Reading) -> Variable:
    if not (states := states_in(cells, reading.missing)):
        raise InvalidModel(f"the column {name!r} is empty, so it does not tell that variable's states")
    return Variable(name, states)


def _by_column(rows: list[Any]) -> dict[Name, list[State]]:
    """Each dict is read once from end to end, which is several times faster than a lookup a cell."""
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        raise InvalidQuestion("rows must be a list of dicts, a dict of columns, a data frame or a CSV file")
    numbers: dict[Name, int] = defaultdict(count().__next__)
    in_column = np.fromiter(map(numbers.__getitem__, chain.from_iterable(rows)), np.int64)
    cells = np.empty((len(numbers), len(rows)), object)
    cells.fill(GAP)
    values = np.fromiter(chain.from_iterable(row.values() for row in rows), object, len(in_column))
    cells[in_column, np.arange(len(rows)).repeat(ints(list(map(len, rows))))] = values
    return dict(zip(numbers, cells.tolist(), strict=True))
