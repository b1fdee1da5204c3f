"""An upper bound, which tightens as scores move between tables and their variables.

A variable *lends* some of its beliefs to a table. However much is lent, for every assignment x

    score(x) = bound + sum of belief_v(x_v) + sum of (table(x) + its loans at x)

and an update keeps every term of both sums at zero or below. So the bound holds, and a state whose
terms lose more than the gap to the best known score is struck out. Zeros spread the same way.

An update borrows shares of its variables' beliefs, and pays back shares of its max-marginals. Even
shares are MPLP (Globerson and Jaakkola, 2007). Paying only the last variable, in a sweep along the
variables' order, is TRW-S (Kolmogorov, 2006).
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.runtime.jit import helper
from pgm.runtime.lanes import part, rest
from pgm.runtime.ragged import FloatRows, Floats, Ints, row, starts_of
from pgm.runtime.vectors import maximum
from pgm.wide.distances import SAME, distance_message, distance_profiles
from pgm.wide.search.problem import Problem

_EVERY_AXIS = -1


class Dual(NamedTuple):
    """`values` has a *record* for each variable, and then one for each table.

    A variable's holds its number of live states and its beliefs; a table's, whether it has nothing
    more to tell, and its loans.
    """

    values: Floats
    records: Ints  # where each starts
    profiles: FloatRows
    drift: Floats  # how far each variable's beliefs have moved since its tables were told
    marginals: Floats  # scratch, laid out as a table's loans
    sums: Floats  # scratch
    offsets: Ints  # scratch


def new_dual(problem: Problem) -> tuple[Dual, float]:
    """With no loans. The bound that comes with it holds once every table has been updated."""
    sizes, scopes = problem.sizes, problem.scopes
    n_loans = np.diff(starts_of(sizes[scopes.items])[scopes.starts])
    records = starts_of(1 + np.concatenate([sizes, n_loans]))
    values, firsts = np.zeros(records[-1]), problem.state_starts[:-1]
    tops = np.maximum.reduceat(problem.unary, firsts)
    is_belief = np.ones(records[len(sizes)], np.bool_)
    is_belief[records[: len(sizes)]] = False
    beliefs = np.nan_to_num(-tops, posinf=0.0).repeat(sizes)
    beliefs += problem.unary
    values[: len(is_belief)][is_belief] = beliefs
    values[records[: len(sizes)]] = np.add.reduceat(problem.unary > -np.inf, firsts, dtype=np.int32)
    room = int(problem.n_entries(sizes).max(initial=1))
    profiles = distance_profiles(sizes, scopes, problem.places, problem.logs)
    scratch = np.empty(n_loans.max(initial=0)), np.empty(room), np.empty(room, np.int64)
    return Dual(values, records, profiles, np.zeros(len(sizes)), *scratch), float(tops.sum())


def with_own_scratch(dual: Dual) -> Dual:
    """For another thread, which works on other variables."""
    marginals, sums, offsets = dual.marginals.copy(), dual.sums.copy(), dual.offsets.copy()
    return dual._replace(marginals=marginals, sums=sums, offsets=offsets)


def bytes_of_dual(problem: Problem) -> float:
    return 8.0 * float(problem.sizes[problem.scopes.items].sum() + 2 * len(problem.unary))


@helper(inline=True)
def n_live(dual: Dual, variable: int) -> float:
    return float(dual.values[np.uint64(dual.records[np.uint64(variable)])])


@helper(inline=True)
def contents(dual: Dual, record: int) -> Floats:
    """A variable's beliefs, or a table's loans."""
    both = part(dual.records, record, 2)
    return part(dual.values, both[0] + 1, both[1] - both[0] - 1)


@helper(inline=True)
def update(problem: Problem, dual: Dual, table: int, gap: float) -> tuple[float, int]:
    """Borrow everything, and pay it back evenly.

    Return the bound's change, which is -inf at a contradiction, and the effort.
    """
    scope, record = row(problem.scopes, table), len(problem.sizes) + table
    loans = contents(dual, record)
    start = n_free = 0
    for variable in scope:
        beliefs = contents(dual, variable)
        own = part(loans, start, len(beliefs))
        for state in range(len(beliefs)):
            own[state] += beliefs[state]
        start += len(beliefs)
        n_free += n_live(dual, variable) > 1.0
    effort, is_flat = _marginals(problem, dual, table, loans, _EVERY_AXIS)
    is_settled = is_flat or n_free < 2
    dual.values[dual.records[record]] = is_settled
    change, start = maximum(part(dual.marginals, 0, problem.sizes[scope[0]])), 0
    share = 1.0 if is_settled else 1.0 / n_free
    for variable in scope:
        beliefs, to_bound = contents(dual, variable), 0.0 if start else change
        marginals, own = part(dual.marginals, start, len(beliefs)), part(loans, start, len(beliefs))
        top, count, moved = maximum(marginals), 0, 0.0
        for state in range(len(beliefs)):
            old, is_live = beliefs[state], marginals[state] > -gap
            beliefs[state] = new = share * (marginals[state] - top) if is_live else -math.inf
            own[state] -= new + to_bound if is_live else 0.0
            moved = max(moved, abs(new - old) if old > -math.inf else 0.0)
            count += is_live
        if not count:
            return -math.inf, effort
        dual.values[dual.records[variable]] = count
        dual.drift[variable] += moved
        start += len(beliefs)
    return change, effort + 3 * len(loans) + 40


@helper(inline=True)
def pass_on(
    problem: Problem, dual: Dual, table: int, shares: Floats, gap: float
) -> tuple[float, int]:
    """As `update`, but borrow these shares, and pay all to the variable whose share is zero."""
    scope, loans = row(problem.scopes, table), contents(dual, len(problem.sizes) + table)
    start = paid = paid_start = 0
    for axis in range(len(scope)):
        beliefs, share = contents(dual, scope[axis]), shares[axis]
        own = part(loans, start, len(beliefs))
        if share:
            for state in range(len(beliefs)):
                belief = beliefs[state]
                own[state] += share * belief
                beliefs[state] = belief - share * belief if belief > -math.inf else belief
        else:
            paid, paid_start = axis, start
            for state in range(len(beliefs)):
                own[state] += beliefs[state]
        start += len(beliefs)
    effort, _ = _marginals(problem, dual, table, loans, paid)
    beliefs = contents(dual, scope[paid])
    marginals = part(dual.marginals, paid_start, len(beliefs))
    own, top, count = part(loans, paid_start, len(beliefs)), maximum(marginals), 0
    for state in range(len(beliefs)):
        belief, loan = marginals[state] - top, own[state] - marginals[state]
        is_live = marginals[state] > -gap
        beliefs[state] = belief if is_live else -math.inf
        own[state] = loan if is_live else -math.inf
        count += is_live
    dual.values[dual.records[scope[paid]]] = count
    return top if count else -math.inf, effort + len(loans) + 30


@helper(inline=True)
def _marginals(
    problem: Problem, dual: Dual, table: int, loans: Floats, axis: int
) -> tuple[int, bool]:
    """The max-marginals of a table and its loans, on at least this axis.

    Return the effort, and whether the live entries were seen to be all equal.
    """
    if len(row(problem.scopes, table)) == 2:
        return _pair_marginals(problem, dual, table, loans, axis), False
    return _wide_marginals(problem, dual, table, loans)


@helper(inline=True)
def _pair_marginals(problem: Problem, dual: Dual, table: int, loans: Floats, axis: int) -> int:
    n_rows = problem.sizes[problem.scopes.items[problem.scopes.starts[table]]]
    n_columns = len(loans) - n_rows
    row_loans, column_loans = part(loans, 0, n_rows), rest(loans, n_rows)
    by_row, by_column = part(dual.marginals, 0, n_rows), part(dual.marginals, n_rows, n_columns)
    if not math.isnan(dual.profiles[table, SAME]):
        for side in range(2):
            if axis != 1 - side:
                out, own = part(dual.marginals, side * n_rows, n_rows), rest(loans, side * n_rows)
                distance_message(
                    dual.profiles[table], part(loans, (1 - side) * n_rows, n_rows), out
                )
                for state in range(len(out)):
                    out[state] += own[state]
        return len(loans)
    effort = 0
    for column in range(n_columns):
        by_column[column] = -math.inf
    for each in range(n_rows):
        top, loan = -math.inf, row_loans[each]
        if loan > -math.inf:
            entries = part(problem.logs, problem.places[table] + each * n_columns, n_columns)
            for column in range(n_columns):
                total = entries[column] + loan + column_loans[column]
                by_column[column], top = max(by_column[column], total), max(top, total)
            effort += n_columns
        by_row[each] = top
    return effort


@helper(inline=True)
def _wide_marginals(problem: Problem, dual: Dual, table: int, loans: Floats) -> tuple[int, bool]:
    """From the live entries alone, by halving them from the slowest axis on."""
    scope, sums, offsets = row(problem.scopes, table), dual.sums, dual.offsets
    sums[0], offsets[0] = 0.0, problem.places[table]
    length, stride, start = 1, 1, len(loans)
    for axis in range(len(scope) - 1, -1, -1):
        size = problem.sizes[scope[axis]]
        start -= size
        own = part(loans, start, size)
        length = widen(sums, offsets, length, own, stride, int(n_live(dual, scope[axis])))
        stride *= size
    n_entries, lowest, highest = length, math.inf, -math.inf
    for entry in range(length):
        value = problem.logs[np.uint64(offsets[entry])]
        lowest, highest = min(lowest, value), max(highest, value)
        sums[entry] += value
    for variable in scope:
        size, count = problem.sizes[variable], int(n_live(dual, variable))
        own, marginals = part(loans, start, size), part(dual.marginals, start, size)
        length = length // count if count > 1 else length
        first = 0
        for state in range(size):
            top = -math.inf
            if own[state] > -math.inf:
                entries = part(sums, first, length)
                for entry in range(length):
                    top = max(top, entries[entry])
                    sums[entry] = max(sums[entry], entries[entry])
                first += length
            marginals[state] = top
        start += size
    return 5 * n_entries, lowest == highest


@helper(inline=True)
def widen(
    sums: Floats, offsets: Ints, length: int, weights: Floats, stride: int, count: int
) -> int:
    """Give a list of entries one more axis, the slowest: the `count` states of finite weight."""
    first = count * length
    for state in range(len(weights) - 1, -1, -1):
        weight, shift = weights[state], state * stride
        if weight > -math.inf:
            first -= length
            more_sums, more_offsets = part(sums, first, length), part(offsets, first, length)
            for entry in range(length):
                more_sums[entry], more_offsets[entry] = sums[entry] + weight, offsets[entry] + shift
    return count * length
