"""An immutable table of non-negative numbers over labelled variables."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product, repeat
from numbers import Real
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from pgm.engine.arrays import Labelled, contract, spread
from pgm.engine.semirings import MAX_PRODUCT, SUM_PRODUCT, Semiring
from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.aligning import spell
from pgm.factors.checks import (
    checked_shape,
    checked_table,
    checked_variables,
    describe,
    frozen,
    interned,
)
from pgm.factors.display import as_html, as_text, rows_of
from pgm.factors.expansions import Expansion
from pgm.factors.frames import table_frame
from pgm.factors.sparse import read_rows
from pgm.factors.variable import (
    Name,
    State,
    Variable,
    as_mapping,
    as_names,
    is_mapping,
    unknown_variable,
)
from pgm.runtime.ragged import Floats

Entries: TypeAlias = ArrayLike | Mapping[Any, Any]
Part: TypeAlias = tuple[Name, tuple[Variable, ...], slice]  # of an array of several tables

_MOST_ENTRIES_SHOWN = 64  # of a table that must first be made
_ON_PLAIN_NUMBERS = {
    SUM_PRODUCT: Semiring(np.add, np.multiply),
    MAX_PRODUCT: Semiring(np.maximum, np.multiply),
}


class Factor:
    """A table with one axis for each variable, in the order given.

    Factors align by name and label, and so do `values` that have labels, such as a dict or a pandas
    frame. A factor keeps the numbers that it was given; arithmetic that would
    underflow or overflow them moves to logs, so `log_values` holds what `values` cannot.
    """

    __slots__ = ("_in_logs", "_name", "_other_form", "_table", "_variables")
    __array_ufunc__ = None  # so that a NumPy scalar times a factor is a factor

    _variables: tuple[Variable, ...]
    _table: Floats
    _in_logs: bool
    _other_form: Floats

    def __init__(
        self, variables: Variable | Sequence[Variable], values: Entries, *, name: str | None = None
    ) -> None:
        self._name = _checked_label(name)
        self._variables = checked_variables(variables)
        self._table = interned(checked_table(self._variables, values, in_logs=False))
        self._in_logs = False

    @staticmethod
    def from_log(
        variables: Variable | Sequence[Variable], log_values: Entries, *, name: str | None = None
    ) -> "Factor":
        """A factor from natural logs; -inf is zero."""
        scope = checked_variables(variables)
        factor = wrap(scope, interned(checked_table(scope, log_values, in_logs=True)), in_logs=True)
        factor._name = _checked_label(name)
        return factor

    @staticmethod
    def from_function(
        variables: Variable | Sequence[Variable], function: Callable[..., float]
    ) -> "Factor":
        """A factor whose entries are `function(*states)`, with a label for each variable."""
        scope = checked_variables(variables)
        shape = checked_shape(scope)
        entries = np.fromiter(
            (function(*states) for states in product(*(each.states for each in scope))), object
        )
        return Factor(scope, entries.reshape(shape))

    @staticmethod
    def from_rows(variables: Variable | Sequence[Variable], rows: Any) -> "Factor":
        """A factor from a dict of states to weights, in which every other entry is zero.

        A list of states gives each the weight one. It takes room only for the rows.
        """
        scope = checked_variables(variables)
        return Structured(scope, read_rows(scope, rows), "rows")

    @property
    def variables(self) -> tuple[Variable, ...]:
        """One for each axis."""
        return self._variables

    @property
    def name(self) -> str | None:
        """What plans and pictures call it, if it has a name of its own."""
        return getattr(self, "_name", None)

    def named(self, name: str | None) -> "Factor":
        """The same factor, under this name."""
        if name == self.name:
            return self
        make, parts = self._recipe()
        factor: Factor = make(*parts)
        factor._name = _checked_label(name)
        return factor

    @property
    def names(self) -> list[Name]:
        """Of the variables."""
        return [variable.name for variable in self._variables]

    @property
    def values(self) -> Floats:
        """The read-only table. An entry past the range of a float reads as 0 or inf."""
        return self._converted(np.exp) if self._in_logs else self._table

    @property
    def log_values(self) -> Floats:
        """The natural logs of the table, read-only."""
        return self._table if self._in_logs else self._converted(np.log)

    def _converted(self, convert: np.ufunc) -> Floats:
        if not hasattr(self, "_other_form"):
            with np.errstate(all="ignore"):
                self._other_form = frozen(convert(self._table))
        return self._other_form

    def __getitem__(self, states: State | tuple[State, ...] | Mapping[Name, State]) -> float:
        """The entry at one state of each variable, given in order or as a dict."""
        variables = self._variables
        if is_mapping(states):
            named = as_mapping(states, "an entry's states")
            states = tuple(named[name] for name in self.names if name in named)
        elif not isinstance(states, tuple) or (
            len(variables) == 1 and states in variables[0].states
        ):
            states = (states,)
        if len(states) != len(variables):
            raise InvalidQuestion(
                f"an entry of {describe(variables)} needs one state for each variable, "
                f"not {states!r}"
            )
        return self._entry(tuple(map(Variable.index, variables, states)))

    def _entry(self, positions: tuple[int, ...]) -> float:
        return float(self.values[positions])

    __iter__ = None  # or Python would iterate by asking for the states 0, 1, 2...

    def to_dict(self) -> dict[Any, float]:
        """The entries, keyed by state for one variable and by a tuple of states otherwise."""
        axes = [variable.states for variable in self._variables]
        return dict(
            zip(
                axes[0] if len(axes) == 1 else product(*axes),
                self.values.ravel().tolist(),
                strict=True,
            )
        )

    def to_frame(self) -> Any:
        """A pandas frame, whose columns are the last of several variables. Tables take it back."""
        return table_frame(self._variables, self.values)

    def __mul__(self, other: "Factor | float") -> "Factor":
        if not isinstance(other, Factor | Real):
            return NotImplemented
        scope, other = self._joined(other)
        return _contracted(SUM_PRODUCT, [self, other], scope)

    __rmul__ = __mul__

    def __truediv__(self, other: "Factor | float") -> "Factor":
        """Divide entry by entry. 0/0 is 0, and anything else over 0 is an error."""
        if not isinstance(other, Factor | Real):
            return NotImplemented
        scope, other = self._joined(other)
        names = [variable.name for variable in scope]

        def divide(in_logs: bool) -> Floats:
            zero = -np.inf if in_logs else 0.0
            top, bottom = np.broadcast_arrays(
                *(spread(each._labelled(in_logs), names) for each in (self, other))
            )
            if len(undefined := np.argwhere((bottom == zero) & (top != zero))):
                raise InvalidModel(
                    f"division by zero at ({spell(scope, undefined[0])}); only 0/0 is defined"
                )
            quotient = np.full(top.shape, zero)
            (np.subtract if in_logs else np.divide)(top, bottom, out=quotient, where=top != zero)
            return quotient

        return without_loss(scope, divide, [self, other])

    def sum_out(self, names: Name | Iterable[Name]) -> "Factor":
        """Add up over one variable or a list of them."""
        return _contracted(SUM_PRODUCT, [self], self._without(as_names(names)))

    def max_out(self, names: Name | Iterable[Name]) -> "Factor":
        """Take the greatest entry over one variable or a list of them."""
        return _contracted(MAX_PRODUCT, [self], self._without(as_names(names)))

    def reduce(self, given: Mapping[Name, State]) -> "Factor":
        """Fix some variables at the given states, and drop their axes."""
        given = as_mapping(given, "the states to fix")
        scope = self._without(list(given))
        positions = {
            axis: each.index(given[each.name])
            for axis, each in enumerate(self._variables)
            if each.name in given
        }
        return self._reduced(scope, positions)

    def _reduced(self, scope: tuple[Variable, ...], positions: dict[int, int]) -> "Factor":
        place = [positions.get(axis, slice(None)) for axis in range(len(self._variables))]
        return adopt(scope, self._table[(*place, ...)].copy(), self._in_logs)

    def normalize(self) -> "Factor":
        """Scale the entries to sum to one."""
        # Subtracting the top first keeps the digits that a huge log would round away.
        scaled = self / self.max_out(self.names) if self._in_logs else self
        total = scaled.sum_out(self.names)
        if total.log_values == -np.inf:
            raise InvalidModel(
                f"{describe(self._variables)} is zero everywhere, so it cannot be normalised"
            )
        return scaled / total

    def __eq__(self, other: object) -> bool:
        """Whether both give every assignment exactly the same number, in any order of axes."""
        if not isinstance(other, Factor):
            return NotImplemented
        if self._labels() != other._labels():
            return False
        in_logs = self._in_logs or other._in_logs
        by_name = {variable.name: variable for variable in self._variables}
        theirs = relabelled(other, by_name)._labelled(in_logs)
        return np.array_equal(self._labelled(in_logs).array, spread(theirs, self.names))

    def __hash__(self) -> int:
        return hash(self._labels())

    def _recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """For a copy without a name."""
        return adopt, (self._variables, self._table, self._in_logs)

    def __reduce__(self) -> tuple[Any, ...]:
        return *self._recipe(), (None, {"_name": self.name})

    def __repr__(self) -> str:
        return as_text(self._variables, self._table, self._in_logs)

    def _repr_html_(self) -> str:
        return as_html("", rows_of(self._variables, self._table, self._in_logs))

    def _labels(self) -> frozenset[tuple[Name, frozenset[State]]]:
        return frozenset(
            (variable.name, frozenset(variable.states)) for variable in self._variables
        )

    def _labelled(self, in_logs: bool) -> Labelled:
        return Labelled(self.log_values if in_logs else self.values, self.names)

    def _joined(self, other: "Factor | float") -> tuple[tuple[Variable, ...], "Factor"]:
        """The variables of both, and the other factor with its states in this one's order."""
        other = other if isinstance(other, Factor) else Factor([], other)
        known = {variable.name: variable for variable in self._variables}
        added = [variable for variable in other._variables if variable.name not in known]
        scope = (*self._variables, *added)
        checked_shape(scope)
        return scope, relabelled(other, known)

    def _without(self, names: list[Name]) -> tuple[Variable, ...]:
        for name in names:
            if name not in self.names:
                raise unknown_variable(name, self.names)
        return tuple(variable for variable in self._variables if variable.name not in names)

    def _reordered(self, scope: tuple[Variable, ...], positions: dict[int, list[int]]) -> "Factor":
        table = self._table
        for axis, sources in positions.items():
            table = table.take(sources, axis)
        return adopt(scope, table, self._in_logs)


class Deferred(Factor):
    """A factor whose table is made when it is first read, since it may be far too large."""

    __slots__ = ("_make",)

    def __init__(self, variables: tuple[Variable, ...], make: Callable[[], Factor]) -> None:
        self._variables, self._make = variables, make

    def __getattr__(self, name: str) -> Any:
        if name not in ("_table", "_in_logs"):
            raise AttributeError(f"a factor has no attribute {name!r}")
        checked_shape(self._variables)
        self._table, self._in_logs = stored_form(self._written_out())
        return getattr(self, name)

    def _written_out(self) -> Factor:
        return self._make()

    @property
    def _is_large(self) -> bool:
        return math.prod(each.size for each in self._variables) > _MOST_ENTRIES_SHOWN

    def __repr__(self) -> str:
        return f"<{describe(self._variables)}>" if self._is_large else super().__repr__()

    def _repr_html_(self) -> str:
        return as_html(repr(self)) if self._is_large else super()._repr_html_()


class Structured(Deferred):
    """A factor that engines take as its `expansion`. `title` names it in a picture."""

    __slots__ = ("expansion", "rule", "title")

    def __init__(
        self, variables: tuple[Variable, ...], expansion: Expansion, title: str, rule: Any = None
    ) -> None:
        self._variables, self.expansion, self.title, self.rule = variables, expansion, title, rule

    def _written_out(self) -> Factor:
        _, table, in_logs = self.expansion.written_out.pieces[0]
        return wrap(self._variables, table, in_logs)

    def _entry(self, positions: tuple[int, ...]) -> float:
        return float(self._reduced((), dict(enumerate(positions))).values)

    def _reduced(self, scope: tuple[Variable, ...], positions: dict[int, int]) -> Factor:
        checked_shape(scope)
        _, table, in_logs = self.expansion.given(positions)
        return wrap(scope, table, in_logs)

    def _reordered(self, scope: tuple[Variable, ...], positions: dict[int, list[int]]) -> Factor:
        expansion = self.expansion.reordered(positions)
        return _structured(type(self), scope, expansion, self.title, self.rule)

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Structured) and self._variables == other._variables
        if is_alike and self.expansion.has_pieces_of(cast("Structured", other).expansion):
            return True
        return super().__eq__(other)

    __hash__ = Factor.__hash__

    def _recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _structured, (type(self), self._variables, self.expansion, self.title, self.rule)

    def __repr__(self) -> str:
        names = listing(self.names)
        return f"<{self.title} over ({names})>" if self._is_large else super().__repr__()


def _structured(kind: type[Structured], *parts: Any) -> Structured:
    factor = object.__new__(kind)
    Structured.__init__(factor, *parts)
    return factor


def adopt(variables: tuple[Variable, ...], table: Floats, in_logs: bool = False) -> Factor:
    """A factor around a table that is known to be valid and that no one else will write to."""
    return wrap(variables, frozen(table), in_logs)


def wrap(variables: tuple[Variable, ...], table: Floats, in_logs: bool) -> Factor:
    """As `adopt`, for a table that is read-only already."""
    factor = object.__new__(Factor)
    factor._variables, factor._table, factor._in_logs = variables, table, in_logs
    return factor


def wrap_many(
    scopes: Sequence[tuple[Variable, ...]], tables: Iterable[Floats], in_logs: bool
) -> list[Factor]:
    """As `wrap`, with no step of Python's for each."""
    factors = list(map(object.__new__, repeat(Factor, len(scopes))))
    for slot, values in [("_variables", scopes), ("_table", tables), ("_in_logs", repeat(in_logs))]:
        deque(map(vars(Factor)[slot].__set__, factors, values), maxlen=0)
    return factors


def wrap_parts(parts: list[Part], entries: Floats, in_logs: bool, out: dict[Name, Factor]) -> None:
    """As `wrap` for each, without the calls, which are a third of a small question's time."""
    new = object.__new__
    for name, variables, span in parts:
        out[name] = factor = new(Factor)
        factor._variables, factor._table, factor._in_logs = variables, entries[span], in_logs


def renamed(factor: Factor, variables: tuple[Variable, ...]) -> Factor:
    """The same numbers over other variables of the same states."""
    if isinstance(factor, Structured):
        return Structured(variables, factor.expansion, factor.title)
    return wrap(variables, *stored_form(factor))


def _checked_label(name: str | None) -> str | None:
    if name is not None and not (isinstance(name, str) and name):
        raise InvalidModel(f"a factor's name is text, not {name!r}")
    return name


def stored_form(factor: Factor) -> tuple[Floats, bool]:
    """The numbers that a factor really holds, and whether they are logs."""
    return factor._table, factor._in_logs


def fits_floats(factor: Factor) -> bool:
    """Whether `values` loses nothing."""
    if not factor._in_logs:
        return True
    values = factor.values
    return bool(
        ((factor._table == -np.inf) | ((values >= np.finfo(float).tiny) & (values < np.inf))).all()
    )


def relabelled(factor: Factor, known: Mapping[Name, Variable]) -> Factor:
    """The same factor, with the states of any known variable in the known order."""
    scope = tuple(known.get(variable.name, variable) for variable in factor._variables)
    positions = {
        axis: wanted.positions_in(variable)
        for axis, (wanted, variable) in enumerate(zip(scope, factor._variables, strict=True))
        if wanted is not variable and wanted.states != variable.states
    }
    return factor._reordered(scope, positions).named(factor.name) if positions else factor


def _contracted(semiring: Semiring, factors: list[Factor], scope: tuple[Variable, ...]) -> Factor:
    def compute(in_logs: bool) -> Floats:
        tables = [factor._labelled(in_logs) for factor in factors]
        names = [variable.name for variable in scope]
        return contract(semiring if in_logs else _ON_PLAIN_NUMBERS[semiring], tables, names).array

    return without_loss(scope, compute, factors)


def without_loss(
    scope: tuple[Variable, ...], compute: Callable[[bool], Floats], operands: list[Factor]
) -> Factor:
    """Compute on plain numbers, or on logs if those would underflow or overflow."""
    if not any(operand._in_logs for operand in operands):
        try:
            with np.errstate(over="raise", under="raise"):
                return adopt(scope, compute(False))
        except FloatingPointError:
            pass
    with np.errstate(under="ignore"):
        return adopt(scope, compute(True), in_logs=True)
