"""Counting rows by the joint states of some variables."""

import math
from collections.abc import Sequence

import numpy as np

from pgm.cases.rows import Cases
from pgm.factors.variable import Name, Variable
from pgm.runtime.ragged import Floats, Ints


def joint_codes(
    cases: Cases, names: Sequence[Name], most: int = 2**62, with_gaps: bool = False
) -> tuple[Ints, int]:
    """A number for each row's states, and a bound on the numbers.

    `with_gaps` counts a missing value as a state.

    The numbers are places in the variables' table. Where that would pass `most` entries, the
    combinations that occur are numbered instead.
    """
    codes, bound = np.zeros(cases.n_rows, np.int64), 1
    for name in names:
        base = cases.variables[name].size + with_gaps
        if bound * base > 2**62:
            codes, bound = _renumbered(codes)
        codes *= base
        codes += cases.columns[name]
        bound *= base
    return _renumbered(codes) if bound > most else (codes, bound)


def _renumbered(codes: Ints) -> tuple[Ints, int]:
    distinct, numbers = np.unique(codes, return_inverse=True)
    return numbers, max(len(distinct), 1)


def count(cases: Cases, codes: Ints, bound: int) -> Floats:
    """The total weight of the rows that have each code."""
    return np.bincount(codes, cases.weights, bound).astype(np.float64)


def complete_rows(cases: Cases, names: Sequence[Name]) -> Cases:
    """The rows that show all of these variables, with their columns alone."""
    is_complete = np.logical_and.reduce([np.ones(cases.n_rows, np.bool_), *map(cases.shows, names)])
    own = Cases(
        cases.n_rows, cases.variables, {name: cases.columns[name] for name in names}, cases.weights
    )
    return own if is_complete.all() else own.of_rows(is_complete.nonzero()[0])


def seen_counts(cases: Cases, scope: Sequence[Variable]) -> Floats:
    """A table of the rows that show all of these variables."""
    names = [variable.name for variable in scope]
    shape = [variable.size for variable in scope]
    if not all(name in cases.columns for name in names):
        return np.zeros(shape)
    rows = complete_rows(cases, names)
    return count(rows, joint_codes(rows, names)[0], math.prod(shape)).reshape(shape)


def distinct_rows(cases: Cases) -> tuple[Ints, Cases]:
    """Where each distinct row of any weight first stands, and those rows, weighted."""
    codes, _ = joint_codes(cases, list(cases.columns), with_gaps=True)
    _, firsts, numbers = np.unique(codes, return_index=True, return_inverse=True)
    weights = count(cases, numbers, len(firsts))
    firsts, weights = firsts[weights > 0.0], weights[weights > 0.0]
    return firsts, Cases(len(firsts), cases.variables, cases.of_rows(firsts).columns, weights)
