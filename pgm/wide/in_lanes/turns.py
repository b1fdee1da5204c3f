"""One unit's turn, for one row or for a row in each lane.

    cavity(v)  = belief(v) / message(v), scaled to sum to one
    message(v) = the sum over the unit's other variables of its table * their cavities
    belief(v)  = cavity(v) * message(v)

0 / 0 is taken as 0, which only touches states that are struck out already. Plain numbers cannot
hold everything, so each function passes on a *margin*. A row whose margin is not above zero has
come near an underflow, or met a conflict so sharp that the floor under cavities could matter, and
must be run on logs.
"""

from typing import Any, TypeAlias

from pgm.runtime.jit import helper
from pgm.runtime.lanes import at, if_above, put, same_in_all
from pgm.runtime.vectors import larger, smaller
from pgm.wide.in_lanes.graph import LEAST_CAVITY, Units

Space: TypeAlias = Any  # with one axis for one row, or with a second for the lanes
Numbers: TypeAlias = Any  # a float, or one for each lane

LEAST_WEIGHT = 2.0**-900
_LEAST_AGREEMENT = 2.0**-50  # of a cavity and a message that each sum to one


@helper(inline=True)
def take_turn(
    units: Units, space: Space, unit: int, damping: Numbers, least: float, margin: Numbers
) -> Numbers:
    """`least` is the smallest cavity that is safe."""
    first, last = units.first_edges[unit], units.first_edges[unit + 1]
    if units.are_binary[unit]:  # with these sizes known, the loops are unrolled
        return _along_chain(units, space, first, last, 2, 2, damping, least, margin)
    if units.n_memories[unit]:
        n_memories = units.n_memories[unit]
        return _along_chain(units, space, first, last, n_memories, 0, damping, least, margin)
    return _over_table(units, space, first, last, damping, least, margin)


@helper(inline=True)
def _take_out(
    units: Units, space: Space, edge: int, size: int, cavity: int, least: float, margin: Numbers
) -> Numbers:
    """Leave the belief without the edge's message, and a copy with a floor at `cavity`."""
    belief, message = units.beliefs[edge], units.messages[edge]
    total = same_in_all(space, 0.0)
    for state in range(size):
        own = at(space, message + state)
        rest = at(space, belief + state) / if_above(own, 0.0, own, 1.0)
        put(space, cavity + state, rest)
        total = total + rest
    scale = 1.0 / total
    for state in range(size):
        rest = at(space, cavity + state)
        share = rest * scale
        margin = smaller(if_above(rest, 0.0, share - least, 1.0), margin)
        put(space, belief + state, share)
        put(space, cavity + state, if_above(rest, 0.0, larger(share, LEAST_CAVITY), 0.0))
    return margin


@helper(inline=True)
def _put_back(
    units: Units, space: Space, edge: int, size: int, sent: int, damping: Numbers, margin: Numbers
) -> Numbers:
    belief, message = units.beliefs[edge], units.messages[edge]
    total = agreement = same_in_all(space, 0.0)
    for state in range(size):
        new, rest = at(space, sent + state), at(space, belief + state)
        mixed = new * (1.0 - damping) + damping * at(space, message + state)
        mixed = if_above(new, 0.0, mixed, 0.0)  # a zero is a proof
        product = rest * mixed
        put(space, message + state, mixed)
        put(space, belief + state, product)
        margin = smaller(if_above(smaller(rest, mixed), 0.0, product - LEAST_WEIGHT, 1.0), margin)
        total, agreement = total + mixed, agreement + product
    return smaller(agreement - _LEAST_AGREEMENT * total, margin)


@helper(inline=True)
def _along_chain(
    units: Units,
    space: Space,
    first: int,
    last: int,
    n_memories: int,
    known_size: int,
    damping: Numbers,
    least: float,
    margin: Numbers,
) -> Numbers:
    """Forward and backward over the automaton's memories."""
    zero, base = same_in_all(space, 0.0), units.messages[first]
    n_states = units.messages[last] - base
    cavities = units.messages[len(units.sizes)]
    sent, later = cavities + n_states, cavities + 2 * n_states
    earlier, forward = later + n_memories, later + 2 * n_memories
    for memory in range(n_memories):
        put(space, forward + memory, zero + (1.0 if memory == 0 else 0.0))
        put(space, later + memory, zero + (1.0 if memory == 0 else 0.0))
    for edge in range(first, last):
        size, cavity = known_size or units.sizes[edge], cavities + units.messages[edge] - base
        margin = _take_out(units, space, edge, size, cavity, least, margin)
        for target in range(n_memories):
            total = zero
            for memory in range(n_memories):
                weight = zero
                for state in range(size):
                    entry = units.tables[edge] + (memory * size + state) * n_memories + target
                    weight = weight + at(units.entries, entry) * at(space, cavity + state)
                total = total + weight * at(space, forward + memory)
            put(space, forward + n_memories + target, total)
        forward += n_memories
    for edge in range(last - 1, first - 1, -1):
        size, cavity = known_size or units.sizes[edge], cavities + units.messages[edge] - base
        forward -= n_memories
        for state in range(size):
            put(space, sent + state, zero)
        for memory in range(n_memories):
            total = zero
            for state in range(size):
                ahead, entry = zero, units.tables[edge] + (memory * size + state) * n_memories
                for target in range(n_memories):
                    ahead = ahead + at(units.entries, entry + target) * at(space, later + target)
                total = total + ahead * at(space, cavity + state)
                put(
                    space,
                    sent + state,
                    at(space, sent + state) + ahead * at(space, forward + memory),
                )
            put(space, earlier + memory, total)
        earlier, later = later, earlier
        margin = _put_back(units, space, edge, size, sent, damping, margin)
    return margin


@helper(inline=True)
def _over_table(
    units: Units,
    space: Space,
    first: int,
    last: int,
    damping: Numbers,
    least: float,
    margin: Numbers,
) -> Numbers:
    """Cavities are multiplied out from the first axis, and the table is summed from the last."""
    zero, base = same_in_all(space, 0.0), units.messages[first]
    n_states = units.messages[last] - base
    cavities = units.messages[len(units.sizes)]
    sent = cavities + n_states
    sums = sent + n_states
    n_sums = 1
    for edge in range(first, last - 1):
        n_sums *= units.sizes[edge]
    products, length = sums + n_sums, 1
    put(space, products, zero + 1.0)
    for edge in range(first, last):
        size, cavity = units.sizes[edge], cavities + units.messages[edge] - base
        margin = _take_out(units, space, edge, size, cavity, least, margin)
        if edge < last - 1:
            for row in range(length):
                for state in range(size):
                    product = at(space, products + row) * at(space, cavity + state)
                    put(space, products + length + row * size + state, product)
            products, length = products + length, length * size
    for edge in range(last - 1, first - 1, -1):
        size, cavity = units.sizes[edge], cavities + units.messages[edge] - base
        for state in range(size):
            put(space, sent + state, zero)
        for row in range(length):
            weight, total = at(space, products + row), zero
            for state in range(size):
                if edge == last - 1:
                    entry = same_in_all(
                        space, at(units.entries, units.tables[edge] + row * size + state)
                    )
                else:
                    entry = at(space, sums + row * size + state)
                put(space, sent + state, at(space, sent + state) + weight * entry)
                total = total + entry * at(space, cavity + state)
            put(space, sums + row, total)
        margin = _put_back(units, space, edge, size, sent, damping, margin)
        if edge > first:
            length //= units.sizes[edge - 1]
            products -= length
    return margin
