"""The reverse sweep, as more steps of the same kind.

A table's *outside* is the product of everything that did not go into it, with all but its own
variables eliminated. Under sum-product that is the derivative of Z in the table. If C is the
contraction of A and B, then

    outside(A) = contraction of outside(C) and B,

and a table times its outside is the (max-)marginal of its variables. Nothing is ever divided.
"""

from typing import NamedTuple

import numpy as np

from pgm.engine.inputs import UNIT
from pgm.engine.planning.steps import Costs, Steps, n_inputs
from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import (
    Bools,
    Ints,
    filled,
    from_lists,
    no_ints,
    row,
    to_array,
    to_list,
    to_lists,
)

_NONE = -1


class Wanted(NamedTuple):
    """The results of a reverse sweep: one for each variable, and then one for each input."""

    variables: Ints
    inputs: Ints
    as_outsides: bool  # whether an input's result is its outside, and not its marginal
    kept: Ints  # axes that every result has too


class _Growing(NamedTuple):
    """Steps to which more are being added."""

    scopes: list[list[int]]
    left: list[int]
    right: list[int]
    copies: Ints  # the latest copy of each forward table, or none while it is forgotten


@kernel(2.1, allocates=True)
def with_reverse_sweep(
    forward: Steps, costs: Costs, wanted: Wanted, forgotten: Bools
) -> tuple[Steps, Ints]:
    """All the steps, and the tables that hold the results.

    A `forgotten` forward table is not read again, but made anew when it is first needed.
    """
    n_tables = len(costs.entries)
    variable_results = _places(wanted.variables, len(costs.eliminated_at), 0)
    input_results = _places(wanted.inputs, n_tables, len(wanted.variables))
    is_needed = _needed_outsides(forward, costs, variable_results, input_results)
    homes = _smallest_tables(forward, costs, is_needed)

    steps = _copy_of(forward, forgotten)
    outsides = filled(n_tables, UNIT)
    results = np.empty(len(wanted.variables) + len(wanted.inputs), np.int64)
    for step in range(len(forward.left) - 1, -1, -1):
        left, right = forward.left[step], forward.right[step]
        for table, sibling in ((left, right), (right, left)):
            if not is_needed[table]:
                continue
            above = outsides[n_inputs(forward) + step]
            scope = _outside_scope(steps.scopes, table, above, sibling, wanted.kept)
            outside = outsides[table] = _add(steps, scope, above, _at_hand(steps, sibling))
            if input_results[table] != _NONE:
                scope = _with_kept(steps.scopes[table], wanted.kept)
                factor = UNIT if wanted.as_outsides else table
                results[input_results[table]] = _add(steps, scope, factor, outside)
            for variable in steps.scopes[table]:
                if variable_results[variable] != _NONE and homes[variable] == table:
                    scope = _with_kept([variable], wanted.kept)
                    marginal = _add(steps, scope, _at_hand(steps, table), outside)
                    results[variable_results[variable]] = marginal
    return Steps(from_lists(steps.scopes), to_array(steps.left), to_array(steps.right)), results


@helper(allocates=True)
def _places(items: Ints, n: int, first: int) -> Ints:
    """For each number below n, its place among the results."""
    places = filled(n, _NONE)
    for position in range(len(items)):
        places[items[position]] = first + position
    return places


@helper(allocates=True)
def _copy_of(forward: Steps, forgotten: Bools) -> _Growing:
    copies = np.empty(len(forward.scopes.starts) - 1, np.int64)
    for table in range(len(copies)):
        copies[table] = _NONE if len(forgotten) and forgotten[table] else table
    return _Growing(to_lists(forward.scopes), to_list(forward.left), to_list(forward.right), copies)


@helper(allocates=True)
def _add(steps: _Growing, scope: list[int], left: int, right: int) -> int:
    steps.scopes.append(scope)
    steps.left.append(left)
    steps.right.append(right)
    return len(steps.scopes) - 1


@helper(allocates=True)
def _with_kept(scope: list[int], kept: Ints) -> list[int]:
    longer = scope.copy()
    for variable in kept:
        if variable not in scope:
            longer.append(variable)
    return longer


@helper(allocates=True)
def _outside_scope(
    scopes: list[list[int]], table: int, above: int, sibling: int, kept: Ints
) -> list[int]:
    """Of the table's axes and the kept ones, those that either operand has."""
    scope = no_ints()
    for variable in _with_kept(scopes[table], kept):
        if variable in scopes[above] or variable in scopes[sibling]:
            scope.append(variable)
    return scope


@helper(allocates=True)
def _at_hand(steps: _Growing, table: int) -> int:
    """A copy of a table, made again if it is forgotten, and first whatever is below it."""
    copies, first = steps.copies, len(steps.scopes) - len(steps.left)
    waiting = [table] if copies[table] == _NONE else no_ints()
    while waiting:
        left = steps.left[waiting[-1] - first]
        right = steps.right[waiting[-1] - first]
        if copies[left] == _NONE:
            waiting.append(left)
        elif copies[right] == _NONE:
            waiting.append(right)
        else:
            made = waiting.pop()
            copies[made] = _add(steps, steps.scopes[made], copies[left], copies[right])
    return int(copies[table])


@helper(allocates=True)
def _needed_outsides(
    steps: Steps, costs: Costs, variable_results: Ints, input_results: Ints
) -> Bools:
    """An outside costs as much as its step did, so take only those that lead to a result."""
    is_needed = np.zeros(len(input_results), np.bool_)
    for table in range(len(is_needed)):
        is_needed[table] = input_results[table] != _NONE
    for step in range(len(steps.left)):
        small, large = steps.left[step], steps.right[step]
        if costs.entries[small] > costs.entries[large]:
            small, large = large, small
        for table, other in ((large, small), (small, large)):
            for variable in row(steps.scopes, table):
                if variable_results[variable] != _NONE and costs.eliminated_at[variable] == step:
                    other_has_it = variable in row(steps.scopes, other)
                    other_serves = other_has_it and (is_needed[other] or other == small)
                    is_needed[table] |= not other_serves
        is_needed[n_inputs(steps) + step] = is_needed[small] or is_needed[large]
    return is_needed


@helper(allocates=True)
def _smallest_tables(steps: Steps, costs: Costs, is_needed: Bools) -> Ints:
    """For each variable, the smallest table that has it and whose outside is known."""
    homes = filled(len(costs.eliminated_at), _NONE)
    for table in range(len(is_needed)):
        if is_needed[table]:
            for variable in row(steps.scopes, table):
                home = homes[variable]
                if home == _NONE or costs.entries[table] < costs.entries[home]:
                    homes[variable] = table
    return homes
