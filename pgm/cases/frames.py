"""Cases in memory, as columns: a pandas or polars frame, a dict of columns, or a list of dicts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain, count
from typing import Any

import numpy as np

from pgm.errors import InvalidQuestion
from pgm.factors.coding import GAP, Column, as_column
from pgm.factors.variable import Name, State, Variable, is_mapping
from pgm.runtime.ragged import Ints, ints


class Frame:
    """pandas columns from several sources are lined up by their row labels."""

    def __init__(self, rows: Any) -> None:
        self.may_have_others = hasattr(rows, "columns")
        self.is_pandas = hasattr(rows, "loc")
        self.n_rows: int | None = None
        if self.may_have_others:
            self.n_rows, self._keys = len(rows), list(rows.columns)
        else:
            if not isinstance(rows, Mapping):
                listed = list(rows) if isinstance(rows, Iterable) else [rows]
                self.n_rows, rows = len(listed), _by_column(listed)
            self._keys = list(rows)
        self.headings = [key.name if isinstance(key, Variable) else key for key in self._keys]
        self._rows, self._index = rows, _index_of(rows)

    def dtype(self, place: int) -> Any:
        return getattr(self._rows[self._keys[place]], "dtype", None)

    def column(self, place: int) -> Column:
        return self.lined_up(self._rows[self._keys[place]], f"the column {self.headings[place]!r}")

    def coded(self, place: int) -> tuple[Column, Ints | None]:
        """A column's distinct cells and each row's among them, where pandas can say so quickly."""
        if self.is_pandas and self.may_have_others:
            with suppress(TypeError):  # a cell is not hashable
                codes, distinct = self._rows[self._keys[place]].factorize()
                return [*distinct.tolist(), *[GAP] * bool((codes < 0).any())], codes
        return self.column(place), None

    def lined_up(self, cells: Any, what: str) -> Column:
        if isinstance(cells, str | Mapping):
            raise InvalidQuestion(
                f"{what} must be a list, not {cells!r:.60}; put one row in a list"
            )
        index = _index_of(cells)
        if self._index is None:
            self._index = index
        elif index is not None and len(index) == len(self._index) and not index.equals(self._index):
            if index.is_unique and self._index.isin(index).all():
                cells = cells.loc[self._index]
            elif "RangeIndex" not in (type(index).__name__, type(self._index).__name__):
                raise InvalidQuestion(
                    f"{what} has other row labels than the rest; line them up, or give arrays"
                )
        column = as_column(cells, what)
        self.n_rows = len(column) if self.n_rows is None else self.n_rows
        if len(column) != self.n_rows:
            raise InvalidQuestion(
                f"{what} has {len(column):,} rows, but the first has {self.n_rows:,}"
            )
        return column


def _index_of(rows: Any) -> Any:
    return rows.index if hasattr(rows, "loc") else None


def _by_column(rows: list[Any]) -> dict[Name, list[State]]:
    """Each dict is read once from end to end, several times faster than a lookup a cell."""
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        if not all(map(is_mapping, rows)):
            raise InvalidQuestion(
                "rows must be a list of dicts, a dict of columns, a data frame or a CSV file"
            )
        rows = [dict(row.items()) for row in rows]
    numbers: dict[Name, int] = defaultdict(count().__next__)
    in_column = np.fromiter(map(numbers.__getitem__, chain.from_iterable(rows)), np.int64)
    cells = np.empty((len(numbers), len(rows)), object)
    cells.fill(GAP)
    values = np.fromiter(chain.from_iterable(row.values() for row in rows), object, len(in_column))
    cells[in_column, np.arange(len(rows)).repeat(ints(list(map(len, rows))))] = values
    return dict(zip(numbers, cells.tolist(), strict=True))
