"""Many factors of one shape, held as arrays until someone wants them one by one."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgm.errors import InvalidModel, TooLarge
from pgm.factors.aligning import carries_labels, labels_along
from pgm.factors.checks import MOST_ENTRIES, as_floats, checked_table, checked_variables, frozen
from pgm.factors.factor import Factor, Structured, stored_form, wrap
from pgm.factors.variable import Name, Variable, like
from pgm.runtime.ragged import Floats, Ints


class FactorBlock(NamedTuple):
    variables: list[Variable]
    scopes: Ints  # a row a factor, of positions in `variables`
    tables: Floats  # one a factor along a first axis, or without that axis one for all
    in_logs: bool

    @classmethod
    def of(cls, factor: "Factor | FactorBlock") -> "FactorBlock":
        if isinstance(factor, FactorBlock):
            return factor
        table, in_logs = stored_form(factor)
        return cls(list(factor.variables), np.arange(len(factor.variables))[None], table, in_logs)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one table."""
        return self.tables.shape[self.tables.ndim - self.scopes.shape[1] :]

    def has_scopes_of(self, other: "Factor | FactorBlock") -> bool:
        return (
            isinstance(other, FactorBlock)
            and np.array_equal(self.scopes, other.scopes)
            and [each.name for each in self.variables] == [each.name for each in other.variables]
        )

    def factors(self) -> Iterator[Factor]:
        scopes = map(tuple, np.fromiter(self.variables, object)[self.scopes].tolist())
        tables = frozen(self.tables)
        each = repeat(tables) if tables.shape == self.shape else tables
        return map(wrap, scopes, each, repeat(self.in_logs))


def n_entries_in(tables: Iterable[Factor | FactorBlock]) -> int:
    """Of those that have no rule, counting a table that is shared each time."""
    blocks = (FactorBlock.of(each) for each in tables if not isinstance(each, Structured))
    return sum(len(each.scopes) * math.prod(each.shape) for each in blocks)


def read_block(
    scopes: Any, tables: ArrayLike, in_logs: bool, known: Mapping[Name, Variable]
) -> FactorBlock:
    names, rows = _numbered(scopes)
    n, arity = rows.shape
    has_labelled_item = isinstance(tables, list | tuple) and any(map(carries_labels, tables))
    if n and (carries_labels(tables) or has_labelled_item):
        return _labelled_block(names, rows, tables, in_logs, known)
    values = as_floats(tables, "tables")
    if not n:
        return FactorBlock([], rows, values.ravel()[:0], in_logs)
    shape = values.shape[-arity:]
    if values.shape not in (shape, (n, *shape)) or len(shape) < arity or not values.size:
        raise InvalidModel(
            f"{n:,} factors over {arity} variables each need one table with {arity} axes, "
            f"or {n:,} such tables, "
            f"not the shape {values.shape}"
        )
    if values.size > MOST_ENTRIES:
        raise TooLarge(
            f"{n:,} factors of the shape {shape} pass the limit of {MOST_ENTRIES:,} entries"
        )
    sizes = np.empty(len(names), np.int64)
    sizes[rows] = shape
    models = {size: Variable("model", size) for size in shape}
    variables = [
        known.get(name) or like(models[size], name)
        for name, size in zip(names, sizes.tolist(), strict=True)
    ]
    sizes = np.fromiter((len(each.states) for each in variables), np.int64, len(names))
    is_wrong = (sizes[rows] != shape).any(axis=1)
    is_valid = (values >= (-np.inf if in_logs else 0.0)) & (values < np.inf)
    is_wrong |= ~is_valid.all(axis=tuple(range(-arity, 0)))
    for one, other in combinations(rows.T, 2):
        is_wrong |= one == other
    if is_wrong.any():  # the checks of a single factor say what is wrong with it
        row = int(is_wrong.argmax())
        checked_table(
            checked_variables([variables[each] for each in rows[row]]),
            np.broadcast_to(values, (n, *shape))[row],
            in_logs,
            f"factor {row}",
        )
    return FactorBlock(variables, rows, values, in_logs)


def _labelled_block(
    names: list[Name], rows: Ints, tables: Any, in_logs: bool, known: Mapping[Name, Variable]
) -> FactorBlock:
    """Each factor is aligned alone, since they may list states in different orders."""
    tables = [tables] * len(rows) if carries_labels(tables) else tables
    if len(tables) != len(rows):
        raise InvalidModel(
            f"{len(rows):,} factors need one table, or one each, not {len(tables):,}"
        )
    variables, arrays = {name: known[name] for name in names if name in known}, []
    for number, (row, table) in enumerate(zip(rows.tolist(), tables, strict=True)):
        scope, what = [names[each] for each in row], f"factor {number}"
        for name, states in zip(scope, labels_along(scope, table, what), strict=True):
            variables[name] = variables.get(name) or Variable(name, states)
        arrays.append(
            checked_table(
                checked_variables([variables[name] for name in scope]), table, in_logs, what
            )
        )
    return FactorBlock(
        [variables[name] for name in names], rows, as_floats(arrays, "tables"), in_logs
    )


def _numbered(scopes: Any) -> tuple[list[Name], Ints]:
    """The distinct names as they first stand, and each scope's positions among them."""
    if (
        isinstance(scopes, np.ndarray)
        and scopes.dtype.kind in "iu"
        and scopes.ndim == 2
        and scopes.shape[1]
    ):
        names, firsts, rows = np.unique(scopes, return_index=True, return_inverse=True)
        order = firsts.argsort()
        return names[order].tolist(), order.argsort()[rows].reshape(scopes.shape)
    listed = np.asarray(scopes).tolist() if hasattr(scopes, "__array__") else list(scopes)
    are_lists = all(isinstance(row, list | tuple) and row for row in listed)
    if not are_lists or len(set(map(len, listed))) > 1:
        raise InvalidModel(
            "scopes needs a list of names for each factor, all of one length; "
            "for one name, a list of one"
        )
    numbers: dict[Name, int] = {}
    try:
        flat = [numbers.setdefault(name, len(numbers)) for row in listed for name in row]
    except TypeError:
        raise InvalidModel("a name in scopes must be a string, an integer or a tuple") from None
    return list(numbers), np.array(flat, np.int64).reshape(
        len(listed), len(listed[0]) if listed else 1
    )
