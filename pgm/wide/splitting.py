"""Planning an elimination whose buckets are split, so that no table passes a size limit."""

from typing import NamedTuple

import numpy as np

from pgm.engine.inputs import Inputs, strides_of
from pgm.engine.planning.search import seconds_to_interpret
from pgm.runtime.heaps import empty_heap, pop, push
from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import (
    Floats,
    Ints,
    Ragged,
    filled,
    from_lists,
    no_ints,
    starts_of,
    to_array,
    to_lists,
)

_MOST_OPEN = 32  # of a bucket's parts, only the latest may take one more table


class Parts(NamedTuple):
    """The parts of all buckets, in order.

    A part adds up its tables, and eliminates its first and slowest variable.

    Tables are numbered with the inputs first, and then each part's message.
    """

    sizes: Ints
    scopes: Ragged
    members: Ragged  # each part's tables
    buckets: Ints  # each bucket's first part, and then their number
    table_scopes: Ragged
    strides: Ints  # of each item of those
    constants: Ints  # the tables that have no variable


class Split(NamedTuple):
    parts: Parts
    entries: Floats  # of each part

    @property
    def n_splits(self) -> int:
        return len(self.entries) - len(self.parts.buckets) + 1

    @property
    def work(self) -> float:
        """Of one pass, in additions."""
        return float((self.entries * (self.parts.members.lengths() + 6)).sum())


def split(inputs: Inputs, sizes: Ints, order: Ints, most_entries: float) -> Split:
    run = _split_buckets.compiled_if_slower_than(2 * seconds_to_interpret(inputs.scopes))
    scopes, owners, entries = run(inputs.scopes, sizes, order, float(most_entries))
    is_first = np.zeros(len(scopes.items), np.bool_)
    is_first[scopes.starts[:-1]] = True
    messages, is_member = scopes.where(~is_first), owners >= 0
    starts = np.concatenate([inputs.scopes.starts[:-1], messages.starts + inputs.scopes.starts[-1]])
    members = is_member.nonzero()[0][owners[is_member].argsort(kind="stable")]
    parts = Parts(
        sizes,
        scopes,
        Ragged(starts_of(np.bincount(owners[is_member], minlength=len(entries))), members),
        np.diff(scopes.items[is_first], prepend=-1, append=-2).nonzero()[0],
        Ragged(starts, np.concatenate([inputs.scopes.items, messages.items])),
        np.concatenate(
            [inputs.strides, strides_of(Ragged(messages.starts, sizes[messages.items]))]
        ),
        (~is_member).nonzero()[0],
    )
    return Split(parts, entries)


@kernel(1.6, allocates=True)
def _split_buckets(
    inputs: Ragged, sizes: Ints, order: Ints, most_entries: float
) -> tuple[Ragged, Ints, Floats]:
    """The parts' scopes, each table's part or -1, and the parts' sizes.

    The largest table goes first, and each joins the part that it enlarges least.
    """
    rank = filled(len(sizes), 0)
    for position, variable in enumerate(order):
        rank[variable] = position
    tables = to_lists(inputs)
    owners = no_ints()
    parts = [no_ints() for _ in range(0)]
    waiting, entries = [no_ints() for _ in order], [1.0 for _ in range(0)]
    for variable in order:
        for table in range(len(owners), len(tables)):
            owners.append(-1)
            if tables[table]:
                first = len(order)
                for each in tables[table]:
                    first = min(first, rank[each])
                waiting[first].append(table)
        bucket, first = waiting[rank[variable]], len(parts)
        by_size = empty_heap()
        for table in bucket:
            push(by_size, (0, -_growth(tables[table], no_ints(), sizes), table))
        while by_size:
            table, best, least = pop(by_size)[2], len(parts), np.inf
            for candidate in range(max(first, len(parts) - _MOST_OPEN), len(parts)):
                growth = _growth(tables[table], parts[candidate], sizes)
                fits = growth == 1.0 or growth * entries[candidate] <= most_entries
                if fits and growth < least:
                    best, least = candidate, growth
            if best == len(parts):
                parts.append(no_ints())
                entries.append(1.0)
            owners[table], scope = best, parts[best]
            for each in tables[table]:
                if each not in scope:
                    place = len(scope)
                    while place and rank[scope[place - 1]] > rank[each]:
                        place -= 1
                    scope.insert(place, each)
                    entries[best] *= float(sizes[each])
        for each in range(first, len(parts)):
            tables.append(parts[each][1:])
    while len(owners) < len(tables):
        owners.append(-1)
    return from_lists(parts), to_array(owners), np.array(entries)


@helper(allocates=True)
def _growth(variables: list[int], scope: list[int], sizes: Ints) -> float:
    growth = 1.0
    for variable in variables:
        if variable not in scope:
            growth *= sizes[variable]
    return growth
