"""From an order to the forward sweep: a list of contractions, each of two tables.

A contraction multiplies two tables and adds up every variable that its result does not have.
"""

from typing import NamedTuple

import numpy as np

from pgm.engine.inputs import UNIT
from pgm.engine.planning.greedy import HOPELESS_BITS
from pgm.runtime.heaps import empty_heap, pop, push
from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import (
    Floats,
    Ints,
    Ragged,
    filled,
    from_lists,
    no_ints,
    row,
    to_array,
    to_lists,
)

# Writing an entry of a table and reading it back takes as long as this many multiply-adds.
ENTRY_COST = 8.0


class Steps(NamedTuple):
    """Tables are numbered with the inputs first, and then the result of each step in turn."""

    scopes: Ragged  # of every table
    left: Ints
    right: Ints


class Costs(NamedTuple):
    entries: Floats  # of each table
    work: Floats  # multiply-adds of each step
    eliminated_at: Ints  # the first step that drops each variable, or the number of steps
    total_work: float
    total_entries: float  # of the tables that the steps make
    most_entries: float


@helper(inline=True)
def n_inputs(steps: Steps) -> int:
    return len(steps.scopes.starts) - 1 - len(steps.left)


@kernel(1.5, allocates=True)
def bucket_steps(
    inputs: Ragged, n_active: int, sizes: Ints, stages: Ints, order: Ints, eager: bool
) -> Steps:
    """Eliminate in the given order. There are no steps at all if a table is hopelessly large.

    A table waits in the bucket of its earliest variable. Each bucket is multiplied out from its
    smallest tables up, and its last step drops the variable. If `eager`, a step also drops any
    later variable of the same stage that no other table has.
    """
    last_bucket = len(order)
    rank = filled(len(sizes), last_bucket)
    for position, variable in enumerate(order):
        rank[variable] = position
    scopes = to_lists(inputs)
    holders = filled(len(sizes), 0)
    waiting = empty_heap()
    for table in range(1, n_active):
        push(waiting, _place(scopes, table, rank, sizes, last_bucket))
        for variable in scopes[table]:
            holders[variable] += 1

    lefts, rights = no_ints(), no_ints()
    while True:
        bucket, entries, left = pop(waiting) if waiting else (last_bucket, 1.0, UNIT)
        if entries > 2.0**HOPELESS_BITS:
            return Steps(inputs, filled(0, 0), filled(0, 0))
        paired = len(waiting) > 0 and waiting[0][0] == bucket
        if bucket == last_bucket and not paired and left >= len(inputs.starts) - 1:
            return Steps(from_lists(scopes), to_array(lefts), to_array(rights))
        right = pop(waiting)[2] if paired else UNIT
        joined = scopes[left].copy()
        for variable in scopes[right]:
            if variable in scopes[left]:
                holders[variable] -= 1
            else:
                joined.append(variable)
        scope = no_ints()
        for variable in joined:
            is_due = rank[variable] == bucket
            if eager and rank[variable] < last_bucket:
                is_due = stages[variable] == stages[order[bucket]]
            if bucket == last_bucket or not is_due or holders[variable] > 1:
                scope.append(variable)
        lefts.append(left)
        rights.append(right)
        scopes.append(scope)
        push(waiting, _place(scopes, len(scopes) - 1, rank, sizes, last_bucket))


@helper(allocates=True)
def _place(
    scopes: list[list[int]], table: int, rank: Ints, sizes: Ints, bucket: int
) -> tuple[int, float, int]:
    entries = 1.0
    for variable in scopes[table]:
        bucket = min(bucket, rank[variable])
        entries *= sizes[variable]
    return bucket, entries, table


@kernel(0.5, allocates=True)
def costs_of(steps: Steps, sizes: Ints) -> Costs:
    """Sizes and work are floats, since those of a refused plan overflow any integer."""
    first, n_steps = n_inputs(steps), len(steps.left)
    entries, work = np.empty(first + n_steps), np.empty(n_steps)
    for table in range(len(entries)):
        entries[table] = 1.0
        for variable in row(steps.scopes, table):
            entries[table] *= sizes[variable]
    eliminated_at = filled(len(sizes), n_steps)
    seen_at = filled(len(sizes), -1)
    for step in range(n_steps):
        work[step] = entries[first + step]
        for variable in row(steps.scopes, first + step):
            seen_at[variable] = step
        for operand in (steps.left[step], steps.right[step]):
            for variable in row(steps.scopes, operand):
                if seen_at[variable] != step:
                    seen_at[variable] = step
                    work[step] *= sizes[variable]
                    eliminated_at[variable] = min(eliminated_at[variable], step)
    total_work = total_entries = most_entries = 0.0
    for step in range(n_steps):
        total_work += float(work[step])
        total_entries += float(entries[first + step])
        most_entries = max(most_entries, float(entries[first + step]))
    return Costs(entries, work, eliminated_at, total_work, total_entries, most_entries)
