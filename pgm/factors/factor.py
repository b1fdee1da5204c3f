"""An immutable table of non-negative numbers over labelled variables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pgm.engine.arrays import Labelled, contract, spread
from pgm.engine.semirings import MAX_PRODUCT, SUM_PRODUCT, Semiring
from pgm.errors import InvalidModel, InvalidQuestion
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

    __slots__ = ("_in_logs", "_other_form", "_table", "_variables")
    __array_ufunc__ = None  # so that a NumPy scalar times a factor is a factor

    _variables: tuple[Variable, ...]
    _table: Floats
    _in_logs: bool
    _other_form: Floats

    def __init__(self, variables: Variable | Sequence[Variable], values: Entries) -> None:
        self._variables = checked_variables(variables)
        self._table = interned(checked_table(self._variables, values, in_logs=False))
        self._in_logs = False

    @staticmethod
    def from_log(variables: Variable | Sequence[Variable], log_values: Entries) -> "Factor":
        """A factor from natural logs; -inf is zero."""
        scope = checked_variables(variables)
        return wrap(scope, interned(checked_table(scope, log_values, in_logs=True)), in_logs=True)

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

    @property
    def variables(self) -> tuple[Variable, ...]:
        """One for each axis."""
        return self._variables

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
        return float(self.values[tuple(map(Variable.index, variables, states))])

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
        place = [
            each.index(given[each.name]) if each.name in given else slice(None)
            for each in self._variables
        ]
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

    def __reduce__(self) -> tuple[Any, ...]:
        return adopt, (self._variables, self._table, self._in_logs)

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


def adopt(variables: tuple[Variable, ...], table: Floats, in_logs: bool = False) -> Factor:
    """A factor around a table that is known to be valid and that no one else will write to."""
    return wrap(variables, frozen(table), in_logs)


def wrap(variables: tuple[Variable, ...], table: Floats, in_logs: bool) -> Factor:
    """As `adopt`, for a table that is read-only already."""
    factor = object.__new__(Factor)
    factor._variables, factor._table, factor._in_logs = variables, table, in_logs
    return factor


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
    table = factor._table
    scope = tuple(known.get(variable.name, variable) for variable in factor._variables)
    for axis, (wanted, variable) in enumerate(zip(scope, factor._variables, strict=True)):
        if wanted is not variable and wanted.states != variable.states:
            table = table.take(wanted.positions_in(variable), axis)
    return factor if table is factor._table else adopt(scope, table, factor._in_logs)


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
