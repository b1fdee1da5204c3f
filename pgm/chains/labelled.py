"""A chain's scores that carry labels, put in the order of the chain's own."""

from collections.abc import Iterable, Mapping
from typing import Any

from pgm.errors import InvalidModel
from pgm.factors.aligning import aligned, carries_labels, first_labels, labels_along, n_axes
from pgm.factors.variable import State, Variable


def labels_of(labels: Iterable[State] | None, unary: Any, *tables: Any) -> Variable | None:
    """As given, or else as the columns of `unary` or the rows of another table have them."""
    if labels is None and _has_labels(unary) and not isinstance(unary, Mapping):
        columns = labels_along(range(2), unary, "unary", by_name=False)[1]
        labels = None if isinstance(columns, int) else columns
    labels = first_labels(*tables) if labels is None else labels
    return None if labels is None else Variable("label", labels)


def by_position(labels: Variable, rows: Any, what: str) -> Any:
    """A table with a row a position, whatever its row labels, and a column a label."""
    if not _has_labels(rows):
        return rows
    if hasattr(rows, "reset_index"):
        rows = rows.reset_index(drop=True)
    elif isinstance(rows, Mapping):
        raise InvalidModel(
            f"{what} needs a row for each position: give a list of dicts, or a frame"
        )
    return (
        aligned([Variable("position", len(rows)), labels], rows, what, by_name=False)
        if len(rows)
        else []
    )


def over_labels(labels: Variable, table: Any, what: str) -> Any:
    """A table whose axes are all labels, or a list of such tables."""
    if carries_labels(table):
        return aligned([labels] * n_axes(table), table, what, by_name=False)
    if isinstance(table, list | tuple) and any(map(carries_labels, table)):
        return [over_labels(labels, each, what) for each in table]
    return table


def _has_labels(rows: Any) -> bool:
    return carries_labels(rows) or (
        isinstance(rows, list | tuple) and any(map(carries_labels, rows[:1]))
    )
