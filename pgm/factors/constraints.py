"""Factors that a rule describes, whose tables are never written out unless they are read.

A new one needs only to say what an automaton must remember of the variables so far.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from pgm.arguments import checked_count
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.checks import checked_variables, interned
from pgm.factors.expansions import Expansion, Piece, automaton, product_of
from pgm.factors.factor import Structured
from pgm.factors.switches import Counted, Which, marks_of, states_marked
from pgm.factors.variable import State, Variable, is_mapping

Variables: TypeAlias = Variable | Sequence[Variable]

_MOST_BITS_BY_PAIRS = 24


class Constraint(Structured):
    """`rule` has the arguments that would make it again, which is how it is saved."""

    __slots__ = ()
    rule: dict[str, Any]


class Parity(Constraint):
    """One if an even number of the variables are on, or with `odd` an odd number; else zero.

    `state` says which states count, as in `Count`.
    """

    __slots__ = ()

    def __init__(self, variables: Variables, odd: bool = False, *, state: Which = None) -> None:
        if odd not in (False, True):
            raise InvalidModel(f"odd must be True or False, not {odd!r}")
        scope = checked_variables(variables)
        marks = marks_of(scope, state, "a parity check")
        rule = {"odd": bool(odd), "state": states_marked(scope, marks)}
        super().__init__(
            scope, _parity(marks, bool(odd)), f"{'odd' if odd else 'even'} parity", rule
        )


@lru_cache(maxsize=256)
def _parity(marks: Counted, odd: bool) -> Expansion:
    return automaton(marks, np.bitwise_xor, np.array([1.0 - odd, 1.0 * odd]))


class Count(Constraint):
    """One if from `at_least` to `at_most` of the variables are in `state`; else zero.

    `state` is a state, a set of them, or a dict of either by name. By default a variable counts if
    it is on, where its states say plainly which is off, as no and yes, or 0 and 1, do.
    """

    __slots__ = ()

    def __init__(
        self,
        variables: Variables,
        at_least: int = 0,
        at_most: int | None = None,
        *,
        state: Which = None,
    ) -> None:
        scope = checked_variables(variables)
        low = checked_number(at_least, "at_least")
        high = None if at_most is None else checked_number(at_most, "at_most")
        if high is not None and low > high:
            raise InvalidModel(f"no count is at least {low} and at most {high}")
        marks = marks_of(scope, state, "a count")
        rule = {"at_least": low, "at_most": high, "state": states_marked(scope, marks)}
        expansion = counter(marks, low, len(scope) if high is None else high)
        super().__init__(scope, expansion, _range_in_words(low, high), rule)


def checked_number(number: int, name: str) -> int:
    try:
        return checked_count(number, name)
    except InvalidQuestion as error:
        raise InvalidModel(str(error)) from None


def _range_in_words(low: int, high: int | None) -> str:
    if high is None:
        return f"at least {low}"
    return f"exactly {low}" if low == high else f"{low} to {high}" if low else f"at most {high}"


@lru_cache(maxsize=256)
def counter(marks: Counted, low: int, high: int, child_off: int | None = None) -> Expansion:
    """Of a count within a range, or of a gate whose child is then on."""
    n = len(marks)
    low, high = (low, min(high, n)) if low <= n else (1, 0)

    def n_told_apart(low: int, high: int) -> int:
        return low if high == n else high + 1

    if n_told_apart(n - high, n - low) < n_told_apart(low, high):  # count the others
        marks = tuple(tuple(1 - mark for mark in each) for each in marks)
        low, high = n - high, n - low
    top = n_told_apart(low, high)  # the memory stays there
    holds = np.zeros(top + 1)
    holds[low : high + 1] = 1.0
    if child_off is None:
        endings = holds if holds[top] else holds[:top]
    else:
        endings = np.column_stack([holds, 1.0 - holds] if child_off else [1.0 - holds, holds])
    return automaton(marks, lambda count, mark: np.minimum(count + mark, top), endings)


class Clause(Constraint):
    """That at least one variable is in the state, or set of states, that a dict gives it.

    Without `log_weight` it must hold. With it, it is `exp(log_weight)` if it holds, and else one.
    """

    __slots__ = ()

    def __init__(self, literals: Mapping[Variable, State], log_weight: float | None = None) -> None:
        if not is_mapping(literals):
            raise InvalidModel(f"a clause is a dict from Variables to states, not {literals!r}")
        if log_weight is not None:
            if not isinstance(log_weight, Real) or not math.isfinite(log_weight):
                raise InvalidModel(
                    f"log_weight must be a finite number, or None if the clause must hold, "
                    f"not {log_weight!r}"
                )
            log_weight = float(log_weight)
        scope = checked_variables(list(literals))
        marks = marks_of(scope, {each.name: literals[each] for each in scope}, "a clause")
        rule = {"state": states_marked(scope, marks), "log_weight": log_weight}
        title = "clause" if log_weight is None else f"clause, {log_weight:+g}"
        super().__init__(scope, _clause(marks, log_weight), title, rule)


@lru_cache(maxsize=4096)
def _clause(marks: Counted, log_weight: float | None) -> Expansion:
    if log_weight is None:
        return automaton(marks, np.maximum, np.array([0.0, 1.0]))
    return automaton(marks, np.maximum, np.array([0.0, log_weight]), in_logs=True)


class AllDifferent(Constraint):
    """One if no two of the variables are in states of the same label; else zero."""

    __slots__ = ()

    def __init__(self, variables: Variables) -> None:
        scope = checked_variables(variables)
        numbers: dict[State, int] = {}
        values = tuple(
            tuple(numbers.setdefault(state, len(numbers)) for state in each.states)
            for each in scope
        )
        super().__init__(scope, _all_different(values, len(numbers)), "all different", {})


@lru_cache(maxsize=64)
def _all_different(values: tuple[tuple[int, ...], ...], n_values: int) -> Expansion:
    """A count for each value, which says more than a table for each pair does.

    An elimination then grows as 2 to the number of values, so a few variables go by pairs.
    """
    sizes = tuple(map(len, values))
    if len(values) > n_values:
        return product_of(sizes, [([0], counter(((0,) * sizes[0],), 1, 1))])
    if sum(map(math.log2, sorted(sizes)[:-1])) <= min(n_values, _MOST_BITS_BY_PAIRS):
        pairs = combinations(range(len(values)), 2)
        return product_of(sizes, [((a, b), _unequal(values[a], values[b])) for a, b in pairs])
    takers = defaultdict(list)
    for axis, own in enumerate(values):
        for value in own:
            takers[value].append(axis)
    at_least = int(len(values) == n_values)  # then every value is taken
    counts = []
    for value, axes in takers.items():
        marks = tuple(tuple(int(each == value) for each in values[axis]) for axis in axes)
        counts.append((axes, counter(marks, at_least, 1)))
    return product_of(sizes, counts)


@lru_cache(maxsize=64)
def _unequal(one: tuple[int, ...], other: tuple[int, ...]) -> Expansion:
    table = interned(1.0 * np.not_equal.outer(one, other))
    return Expansion(table.shape, (), (Piece((0, 1), table),))
