"""Which variables are cheap to eliminate, and which of the remaining tables can merge."""

from typing import NamedTuple

import numpy as np

from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import Floats, Ints, Ragged, row
from pgm.wide.search.problem import STEP_SECONDS

NONE = -1


class Buckets(NamedTuple):
    """The given tables, and after them each eliminated variable's message."""

    sizes: Ints
    scopes: Ragged  # without the variables that have one state
    entries: Floats  # of each table
    eliminated: Ints  # the variable whose message a table is
    takers: Ints  # the message that a table goes into
    hosts: Ints  # for a table without one: itself, or one that has all its variables and takes it


class _Edges(NamedTuple):
    """Each variable's edges as a linked list, which a new table extends."""

    latest: Ints
    earlier: Ints
    owners: Ints
    degrees: Ints  # in tables that are not taken, or NONE once the variable is eliminated
    marks: Ints
    queue: Ints  # a ring of variables to try
    is_queued: Ints


def cheap_buckets(scopes: Ragged, sizes: Ints, largest_bucket: int) -> Buckets:
    """Those of up to this many entries, and those that are no larger than one of their tables.

    With zero, nothing is eliminated.
    """
    scopes = scopes.where((sizes > 1)[scopes.items])
    n_given, n_variables = len(scopes.starts) - 1, len(sizes)
    widest = max(largest_bucket.bit_length(), int(scopes.lengths().max(initial=0)))
    n_tables, n_edges = n_given + n_variables, len(scopes.items) + widest * (n_variables + 1)
    room = Ragged(np.empty(n_tables + 1, np.int64), np.empty(n_edges, np.int64))
    room.starts[: n_given + 1], room.items[: len(scopes.items)] = scopes
    buckets = Buckets(sizes, room, np.empty(n_tables), *np.full((3, n_tables), NONE))
    latest, *scratch = np.full((4, n_variables), NONE)
    earlier, owners = np.empty((2, n_edges), np.int64)
    edges = _Edges(latest, earlier, owners, np.zeros_like(sizes), *scratch)
    run = _choose.compiled_if_slower_than(STEP_SECONDS * 50 * len(scopes.items))
    n = run(buckets, edges, n_given, largest_bucket)
    scopes = Ragged(room.starts[: n + 1], room.items[: room.starts[n]])
    return Buckets(sizes, scopes, *(each[:n] for each in buckets[2:]))  # type: ignore[arg-type]


@kernel(0.9)
def _choose(buckets: Buckets, edges: _Edges, n_tables: int, largest_bucket: int) -> int:
    """Smaller buckets go first. Return the number of tables."""
    for table in range(n_tables):
        _link(buckets, edges, table)
    limit, n = min(4, largest_bucket), len(buckets.sizes)
    while limit < 2 * largest_bucket:
        for variable in range(n):
            edges.queue[variable], edges.is_queued[variable] = variable, True
        head, tail = 0, n
        while head < tail:
            variable, head = edges.queue[head % n], head + 1
            edges.is_queued[variable] = False
            is_free = buckets.sizes[variable] > 1 and edges.degrees[variable] != NONE
            if is_free and _eliminate(
                buckets, edges, variable, n_tables, min(limit, largest_bucket)
            ):
                for other in row(buckets.scopes, n_tables):
                    if not edges.is_queued[other]:
                        edges.queue[tail % n], edges.is_queued[other] = other, True
                        tail += 1
                n_tables += 1
        limit *= 2
    for table in range(n_tables):
        if buckets.takers[table] == NONE:
            buckets.hosts[table] = _host(buckets, edges, table)
    for table in range(n_tables):
        host = buckets.hosts[table]
        while host != NONE and buckets.hosts[host] != host:
            host = buckets.hosts[host]
        buckets.hosts[table] = host
    return n_tables


@helper()
def _link(buckets: Buckets, edges: _Edges, table: int) -> None:
    buckets.entries[table] = 1.0
    for edge in range(buckets.scopes.starts[table], buckets.scopes.starts[table + 1]):
        variable = buckets.scopes.items[edge]
        edges.earlier[edge], edges.owners[edge] = edges.latest[variable], table
        edges.latest[variable] = edge
        edges.degrees[variable] += 1
        buckets.entries[table] *= buckets.sizes[variable]


@helper(inline=True)
def _eliminate(buckets: Buckets, edges: _Edges, variable: int, message: int, limit: int) -> bool:
    """Do so if the bucket is small enough."""
    scopes = buckets.scopes
    first = last = scopes.starts[message]
    entries = float(buckets.sizes[variable])
    most = max(float(limit), entries)
    edge = edges.latest[variable]
    while edge != NONE and entries <= most:
        table, edge = edges.owners[edge], edges.earlier[edge]
        if buckets.takers[table] == NONE:
            most = max(most, buckets.entries[table])
            for other in row(scopes, table):
                if other != variable and edges.marks[other] == NONE and entries <= most:
                    edges.marks[other], scopes.items[last] = message, other
                    entries *= buckets.sizes[other]
                    last += 1
    for position in range(first, last):
        edges.marks[scopes.items[position]] = NONE
    if entries > most:
        return False
    edge = edges.latest[variable]
    while edge != NONE:
        table, edge = edges.owners[edge], edges.earlier[edge]
        if buckets.takers[table] == NONE:
            buckets.takers[table] = message
            for other in row(scopes, table):
                edges.degrees[other] -= 1
    scopes.starts[message + 1], buckets.eliminated[message] = last, variable
    edges.degrees[variable] = NONE
    _link(buckets, edges, message)
    return True


@helper(inline=True)
def _host(buckets: Buckets, edges: _Edges, table: int) -> int:
    scope = row(buckets.scopes, table)
    if len(scope) < 2:
        return table
    rarest = scope[0]
    for variable in scope:
        edges.marks[variable] = table
        rarest = variable if edges.degrees[variable] < edges.degrees[rarest] else rarest
    edge = edges.latest[rarest]
    while edge != NONE:
        other, edge = edges.owners[edge], edges.earlier[edge]
        may_host = other > table or buckets.hosts[other] == other
        if may_host and buckets.takers[other] == NONE:
            n_shared = 0
            for variable in row(buckets.scopes, other):
                n_shared += edges.marks[variable] == table
            if n_shared == len(scope):
                return int(other)
    return table
