"""One table's turn in belief propagation.

    cavity(v)  = the variable's belief without this table's message
    message(v) = the semiring's sum over the table's other variables of table * their cavities

A belief is the sum of its finite logs and a count of its zeros, so a message can be taken out of it
again.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.engine.numerics import SAFE_PRODUCT
from pgm.engine.semirings import LOG_MAX, LOG_SUM, PLAIN_SUM, add, log_of, multiply, zero
from pgm.engine.tables import PackedTables, logs_of
from pgm.runtime.jit import helper
from pgm.runtime.lanes import part
from pgm.runtime.ragged import FloatRows, Floats, Ints, Ragged
from pgm.wide.distances import SAME, distance_message


class MessageGraph(NamedTuple):
    """An *edge* is an axis of a table: an item of `scopes`."""

    stored: PackedTables
    sizes: Ints
    scopes: Ragged
    edge_starts: Ints  # of each edge's message
    state_starts: Ints  # of each variable's belief
    profiles: FloatRows  # of the tables that depend on a distance alone


class Beliefs(NamedTuple):
    messages: Floats  # logs, each with a greatest of zero
    totals: Floats
    n_zeros: Ints
    drift: Floats  # for each variable, how far its messages have moved in all
    seen: Floats  # for each edge, the drift that its table has answered
    scratch: Floats
    maximise: bool
    lowest: float  # loops can drive a log down without end, and it must not become a false zero


@helper()
def update(graph: MessageGraph, state: Beliefs, table: int, damping: float) -> float:
    """Send a table's messages, unless `damping` is one. Return log sum(table * cavities)."""
    first, last = graph.scopes.starts[table], graph.scopes.starts[table + 1]
    base = graph.edge_starts[first]
    n_states = graph.edge_starts[last] - graph.edge_starts[first]
    cavities = part(state.scratch, 0, n_states)
    sent = part(state.scratch, n_states, n_states)
    work = 2 * n_states
    shift = 0.0
    for edge in range(first, last):
        shift += _cavity(graph, state, edge, _of_edge(graph, cavities, edge, base))
    spread = 0.0 if state.maximise else _spread(graph, cavities, first, last)
    stored, start = graph.stored, graph.stored.places[table]
    logs = part(logs_of(stored), start, stored.starts[table + 1] - stored.starts[table])
    if state.maximise and not math.isnan(graph.profiles[table, SAME]):
        log_total = _by_distance(graph.profiles[table], cavities, sent)
    elif state.maximise:
        log_total = _contract(
            LOG_MAX, graph, first, last, logs, cavities, sent, state.scratch[work:]
        )
    elif stored.floors[table] * math.exp(spread) < SAFE_PRODUCT:
        log_total = _contract(
            LOG_SUM, graph, first, last, logs, cavities, sent, state.scratch[work:]
        )
    else:
        for entry in range(n_states):
            cavities[entry] = math.exp(cavities[entry]) if cavities[entry] else 1.0
        plain = part(stored.entries, start, len(logs))
        total = _contract(
            PLAIN_SUM, graph, first, last, plain, cavities, sent, state.scratch[work:]
        )
        log_total = log_of(total) + stored.log_scales[table]
        for entry in range(n_states):
            sent[entry] = log_of(sent[entry])
    for edge in range(first, last if damping < 1.0 else first):
        lag = damping * _replace(graph, state, edge, _of_edge(graph, sent, edge, base), damping)
        state.seen[edge] = (
            state.drift[graph.scopes.items[edge]] - lag if last - first > 1 or lag else math.inf
        )
    return log_total + shift


@helper(inline=True)
def _by_distance(profile: Floats, cavities: Floats, sent: Floats) -> float:
    size, log_total = len(sent) // 2, -math.inf
    for side in range(2):
        other = part(cavities, (1 - side) * size, size)
        distance_message(profile, other, part(sent, side * size, size))
    for each in range(size):
        log_total = max(log_total, cavities[each] + sent[each])
    return log_total


@helper(inline=True)
def _of_edge(graph: MessageGraph, values: Floats, edge: int, base: int) -> Floats:
    return part(
        values,
        graph.edge_starts[edge] - base,
        graph.edge_starts[edge + 1] - graph.edge_starts[edge],
    )


@helper(inline=True)
def _cavity(graph: MessageGraph, state: Beliefs, edge: int, out: Floats) -> float:
    """Less its greatest, which is returned."""
    message = _of_edge(graph, state.messages, edge, 0)
    start = graph.state_starts[graph.scopes.items[edge]]
    for each in range(len(out)):
        is_zero, place = message[each] == -math.inf, np.uint64(start + each)
        rest = state.totals[place] - (0.0 if is_zero else message[each])
        out[each] = rest if state.n_zeros[place] == is_zero else -math.inf
    return _lower(out)


@helper(inline=True)
def _lower(logs: Floats) -> float:
    top = -math.inf
    for each in range(len(logs)):
        top = max(top, logs[each])
    for each in range(len(logs) if top > -math.inf else 0):
        logs[each] -= top
    return top


@helper(inline=True)
def _spread(graph: MessageGraph, cavities: Floats, first: int, last: int) -> float:
    """The log of the least product of cavities that is not zero."""
    spread = 0.0
    for edge in range(first, last):
        least, own = 0.0, _of_edge(graph, cavities, edge, graph.edge_starts[first])
        for each in range(len(own)):
            least = min(least, own[each] if own[each] > -math.inf else 0.0)
        spread += least
    return spread


@helper(inline=True)
def _contract(
    semiring: int,
    graph: MessageGraph,
    first: int,
    last: int,
    table: Floats,
    cavities: Floats,
    sent: Floats,
    work: Floats,
) -> float:
    """All the messages in about three passes over the table, and its total.

    The cavities are multiplied out from the first axis, and the table is summed in from the last.
    """
    base, start, length = graph.edge_starts[first], len(table), 1
    work[start] = 1.0 if semiring == PLAIN_SUM else 0.0
    for edge in range(first, last - 1):
        cavity = _of_edge(graph, cavities, edge, base)
        for row in range(length):
            weight = work[start + row]
            longer = part(work, start + length + row * len(cavity), len(cavity))
            for each in range(len(cavity)):
                longer[each] = multiply(semiring, weight, cavity[each])
        start, length = start + length, length * len(cavity)
    for edge in range(last - 1, first - 1, -1):
        cavity = _of_edge(graph, cavities, edge, base)
        message = _of_edge(graph, sent, edge, base)
        for each in range(len(message)):
            message[each] = zero(semiring)
        for row in range(length):
            weight = work[start + row]
            entries = part(table, row * len(cavity), len(cavity))
            total = zero(semiring)
            for each in range(len(cavity)):
                message[each] = add(
                    semiring, message[each], multiply(semiring, weight, entries[each])
                )
                total = add(semiring, total, multiply(semiring, cavity[each], entries[each]))
            work[row] = total
        table = work
        if edge > first:
            length //= graph.edge_starts[edge] - graph.edge_starts[edge - 1]
            start -= length
    return float(table[0])


@helper(inline=True)
def _replace(graph: MessageGraph, state: Beliefs, edge: int, sent: Floats, damping: float) -> float:
    """Move a message towards the one sent, and return how far apart they were, or one at most."""
    variable = graph.scopes.items[edge]
    message = _of_edge(graph, state.messages, edge, 0)
    start = graph.state_starts[variable]
    distance = 0.0
    _lower(sent)
    for each in range(len(message)):
        old, place = message[each], np.uint64(start + each)
        if old == -math.inf:  # a zero is a proof, and stays
            continue
        if sent[each] == -math.inf:
            message[each], distance = -math.inf, 1.0
            state.totals[place] -= old
            state.n_zeros[place] += 1
        else:
            change = max(sent[each], state.lowest) - old
            message[each] = old + (1.0 - damping) * change
            distance = max(distance, min(abs(change), 1.0))
            state.totals[place] += message[each] - old
    state.drift[variable] += (1.0 - damping) * distance
    return distance
