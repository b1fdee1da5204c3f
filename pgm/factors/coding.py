"""The one rule that turns observed values into positions of states, and the way back.

A value is, in this order: a state as it is; a mark that the user named as missing; a state in
another spelling; one of the usual marks of a missing value; or else an error.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgm.errors import InvalidQuestion, UnknownName, listing
from pgm.factors.intervals import number_in
from pgm.factors.spelling import folded, is_missing
from pgm.factors.variable import Name, State, Variable, as_mapping
from pgm.runtime.ragged import Bools, Ints

GAP = float("nan")  # missing, even for a variable that has None among its states
# As R, pandas, Excel, Weka and Netica write a missing value.
USUAL_MARKS = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "?", "*"])

Missing: TypeAlias = State | Iterable[State] | None
Column: TypeAlias = NDArray[Any] | list[State]


class Marks(NamedTuple):
    """What stands for a missing value besides None and NaN, unless it is a state."""

    named: frozenset[Any] = frozenset()
    usual: frozenset[str] = frozenset()

    @classmethod
    def in_cases(cls, missing: Missing = None) -> "Marks":
        """An empty cell is always missing. The user's marks replace the other usual ones."""
        usual = USUAL_MARKS if missing is None else frozenset()
        return cls(cls.in_sequences(missing).named, usual | {""})

    @classmethod
    def in_sequences(cls, missing: Missing = None) -> "Marks":
        """Any text may be a symbol, so only the user's marks count."""
        return cls(frozenset(map(_mark, as_marks(missing))))

    def names(self, value: State) -> bool:
        return bool(self.named) and _mark(value) in self.named

    def cover(self, value: State) -> bool:
        is_usual = isinstance(value, str) and value.strip() in self.usual
        return is_usual or is_missing(value) or self.names(value)


def as_marks(missing: Missing) -> list[State]:
    """One mark or several, as a list."""
    if missing is None:
        return []
    return (
        [missing]
        if isinstance(missing, str) or not isinstance(missing, Iterable)
        else list(missing)
    )


def _mark(value: State) -> Any:
    """-999, -999.0 and "-999" are one mark, but "n" and "N" are two."""
    spelling = folded(value)
    return spelling if isinstance(spelling, float) else str(value).strip()


NO_MARKS, IN_CASES = Marks(), Marks.in_cases()


def position_of(variable: Variable, value: State, marks: Marks) -> int:
    """The position of an observed value's state, or the variable's size if it is missing."""
    try:
        return variable.positions[value]
    except (KeyError, TypeError):
        if is_missing(value) or marks.names(value):
            return variable.size
    try:
        return variable.index(value)
    except UnknownName:
        if marks.cover(value):
            return variable.size
        raise


def observed_in(given: Any, what: str = "given") -> dict[Name, State]:
    """Evidence without its None and NaN, for where the variables' states are not known yet."""
    return {name: state for name, state in as_mapping(given, what).items() if not is_missing(state)}


def encode(
    variable: Variable,
    column: Column,
    marks: Marks,
    place: Callable[[int], str],
    written: Mapping[str, int] | None = None,
) -> Ints:
    """`position_of` for a whole column. `place` says where a row is, for a message.

    `written` has the positions of states that a file spells in its own way.
    """
    if isinstance(column, np.ndarray):
        positions = column.astype(np.int64)
        # Read as unsigned, a negative number is huge, so one pass checks both ends.
        if variable.counts_from_zero and positions.view(np.uint64).max(initial=0) < variable.size:
            return positions
        column = column.tolist()
    size = variable.size
    known = {
        None: size,
        GAP: size,
        **dict.fromkeys(marks.usual & {""}, size),
        **variable.positions,
        **(written or {}),
    }
    try:
        positions = np.fromiter(map(known.get, column, repeat(-1)), np.int64, len(column))
    except TypeError:  # something is not hashable
        positions = np.full(len(column), -1)
    (others,) = (positions < 0).nonzero()
    if len(others) and (intervals := variable.intervals):
        numbers = np.array([number_in(column[row]) for row in others.tolist()], np.float64)
        numbers[np.isin(numbers, [each for each in marks.named if isinstance(each, float)])] = (
            np.nan
        )
        positions[others] = intervals.positions(numbers)
        others = others[positions[others] < 0]
    found, by_spelling = [], dict[str, int]()
    for row in others.tolist():
        spelling = repr(column[row])
        if spelling not in by_spelling:
            try:
                by_spelling[spelling] = position_of(variable, column[row], marks)
            except UnknownName:
                raise UnknownName(
                    f"{place(row)}: there is no state {column[row]!r:.80}; "
                    f"the states are {listing(variable.states, 30)}{_hint(column[row], marks)}"
                ) from None
        found.append(by_spelling[spelling])
    positions[others] = found
    return positions


def _hint(value: State, marks: Marks) -> str:
    if marks.usual:
        return "; if it marks a missing value, name it in missing= (--missing)"
    is_sequence = isinstance(value, list | np.ndarray)
    return "; lay several sequences end to end, with lengths=" if is_sequence else ""


def encode_sequence(
    variable: Variable, values: Iterable[State], what: str, marks: Marks = NO_MARKS
) -> Ints:
    return encode(
        variable, as_column(values, what), marks, lambda row: f"at position {row} of {what}"
    )


def as_column(values: Any, what: str) -> Column:
    """A flat array of integers, or a list in which anything masked is None.

    A table of one column, such as [[1], [2]], is that column.
    """
    if not hasattr(values, "__iter__"):
        raise InvalidQuestion(f"{what} must be a sequence, not {values!r}")
    if not hasattr(values, "__array__"):
        column = list(values)
        if isinstance(next((row for row in column if row is not None), None), list | np.ndarray):
            return [
                row[0] if isinstance(row, list | np.ndarray) and np.shape(row) == (1,) else row
                for row in column
            ]
        return column
    if hasattr(values, "columns") and len(values.columns) == 1:
        values = values[values.columns[0]]
    if hasattr(values, "cat") and hasattr(values.cat, "codes"):
        # Pandas would make integer bins floats.
        categories = np.fromiter([*values.cat.categories, GAP], object)
        return list(categories[values.cat.codes.to_numpy()].tolist())
    array = np.asanyarray(values)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise InvalidQuestion(
            f"{what} must be one flat sequence, not of shape {array.shape}; lay several end to end"
        )
    if array.dtype.kind in "iu" and not np.ma.isMaskedArray(array):
        return np.ravel(array)
    # A frame's own list keeps integers with missing values as integers, which NumPy makes floats.
    return list(values.to_list() if hasattr(values, "to_list") else array.reshape(-1).tolist())


def decode(variable: Variable, positions: NDArray[Any], void: Bools | None = None) -> NDArray[Any]:
    """The labels at some positions: integers or Booleans if all states are, and else objects.

    Along the last axis, `void` places get None, or -1 if the states count from zero.
    """
    if void is not None and void.any():
        labels = decode(variable, positions).astype(
            np.int64 if variable.counts_from_zero else object
        )
        labels[..., void] = -1 if variable.counts_from_zero else None
        return labels
    if variable.counts_from_zero:
        return positions.astype(np.int64, copy=False)
    kinds = set(map(type, variable.states))
    is_native = kinds == {bool} or (kinds == {int} and max(map(abs, variable.states)) < 2**63)
    labels = np.array(variable.states) if is_native else np.fromiter(variable.states, object)
    # `take` is quicker, but would first widen narrow positions.
    return labels.take(positions) if positions.dtype == np.int64 else labels[positions]
