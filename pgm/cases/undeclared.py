"""The states of a variable that only its column tells. Every spelling is a state of its own."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import count
from typing import Any

import numpy as np

from pgm.errors import InvalidModel, InvalidQuestion, listing, warn_caller
from pgm.factors.coding import Column, Marks
from pgm.factors.spelling import folded
from pgm.factors.variable import Name, State, Variable
from pgm.runtime.ragged import Ints, ints

# Past these, a column of numbers holds measurements and not states.
_MOST_FRACTIONS, _MOST_RARE_INTEGERS, _MOST_INTEGERS = 20, 50, 500
_RARE = 10  # rows for each value


class UndeclaredColumn:
    """Numbers a column's distinct cells as blocks of them arrive. `state_in` reads a text cell."""

    def __init__(self, name: Name, marks: Marks, state_in: Callable[[str], str]) -> None:
        self._name, self._marks, self._state_in = name, marks, state_in
        self._numbers: dict[Any, int] = defaultdict(count().__next__)
        self._blocks = [ints([])]
        self._categories: list[State] = []
        self._are_ordered = False

    def declare_from(self, dtype: Any) -> None:
        """A pandas Categorical or a polars Enum lists its states itself."""
        is_enum = type(dtype).__name__ == "Enum"
        if is_enum or type(dtype).__name__ == "CategoricalDtype":
            self._categories = dtype.categories.to_list()
            self._are_ordered = is_enum or dtype.ordered

    def extend(self, cells: Column, codes: Ints | None = None) -> None:
        """With `codes`, the rows are the cells at those places."""
        listed = cells.tolist() if isinstance(cells, np.ndarray) else cells
        try:
            numbers = np.fromiter(map(self._numbers.__getitem__, listed), np.int64, len(listed))
        except TypeError:
            raise InvalidQuestion(
                f"the column {self._name!r} holds something that is not one state"
            ) from None
        self._blocks.append(numbers if codes is None else numbers[codes])

    @property
    def usual_marks(self) -> list[str]:
        """Those that the column holds, and that were taken for missing values."""
        texts = (
            cell.strip() for cell in self._numbers if isinstance(cell, str) and self._is_gap(cell)
        )
        return sorted(self._marks.usual.intersection(texts) - {""})

    def finished(self, is_raw: bool) -> tuple[Variable, Ints]:
        """The variable, and each row's position. A raw column may be empty or hold measurements."""
        numbers = np.concatenate(self._blocks)
        states = {
            cell: self._state(cell)
            for cell in self._categories or self._numbers
            if not self._is_gap(cell)
        }
        if not states and is_raw:
            return Variable(self._name, 1), np.ones_like(numbers)
        if not states:
            raise InvalidModel(
                f"the column {self._name!r} is empty, so it does not tell that variable's states"
            )
        if self._categories:
            distinct = list(dict.fromkeys(states.values()))
        else:
            distinct = list(dict.fromkeys(states[cell] for cell in sorted(states, key=_sort_key)))
            if not is_raw:
                self._check_discrete(distinct, len(numbers))
        variable = Variable(self._name, distinct)
        positions = [
            variable.positions[states[cell]] if cell in states else variable.size
            for cell in self._numbers
        ]
        return variable, ints(positions)[numbers]

    def _is_gap(self, cell: State) -> bool:
        is_declared = self._are_ordered and isinstance(cell, str) and not self._marks.names(cell)
        return not is_declared and self._marks.cover(cell)

    def _state(self, cell: State) -> State:
        if isinstance(cell, str):
            return self._state_in(str(cell).strip())
        if _is_interval(cell):  # as text, which every format holds
            return str(cell)
        cell = cell.item() if isinstance(cell, np.generic) else cell
        # Gaps make integers floats.
        return int(cell) if isinstance(cell, float) and cell.is_integer() else cell

    def _check_discrete(self, states: list[State], n_rows: int) -> None:
        if len(states) <= _MOST_FRACTIONS:
            return
        values = [folded(str(state).replace(",", ".")) for state in states]
        numbers = [each for each in values if isinstance(each, float)]
        if len(numbers) <= max(_MOST_FRACTIONS, len(states) / 2):
            return
        most_integers = min(max(_MOST_RARE_INTEGERS, n_rows // _RARE), _MOST_INTEGERS)
        if len(numbers) > most_integers or not all(map(float.is_integer, numbers)):
            raise InvalidModel(
                f"the column {self._name!r} has {len(numbers):,} different numbers, "
                "which look like measurements; "
                "bin them first, as pandas.cut and pandas.qcut do, "
                "or declare them in states= (--states)"
            )


def _is_interval(cell: State) -> bool:
    return type(cell).__name__ == "Interval"


def _sort_key(cell: State) -> tuple[bool, Any, str]:
    """Numbers and bins by value, and then text in any letter case."""
    if type(cell) is float and abs(cell) < 2**53:
        return False, cell, ""
    key = (
        float(cell.left)
        if _is_interval(cell) and isinstance(cell.left, int | float | np.number)
        else folded(cell)
    )
    return isinstance(key, str), key, str(cell).strip()


def warn_of_lookalikes(file_name: str, variables: Iterable[Variable]) -> None:
    """Spellings that differ only in case, or in how a number is written, may be slips."""
    found = []
    for variable in variables:
        groups: dict[Hashable, list[State]] = defaultdict(list)
        for state in variable.states:
            groups[folded(state)].append(state)
        if alike := [state for group in groups.values() if len(group) > 1 for state in group]:
            found.append(f"{listing(alike)} in the column {variable.name!r}")
    if found:
        warn_caller(
            f"{file_name}: these look alike but are kept as different states: "
            f"{'; '.join(found[:12])}. "
            "To merge them, or to confirm them, declare the states in states= (--states)"
        )
