"""A search over orders. Given one, each variable takes its best parents from those before it.

A *move* takes one variable to its best place. Only its place among its *neighbours* matters: its
candidates, and those that have it as one. When no move gains, a few variables that are close in the
graph are shuffled, and the moves that follow are kept unless they end worse.
"""

import math
from typing import NamedTuple

from pgm.learn.structure.parents import Judge, best_parents, required_of
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import part
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged

_TIE = 1e-4  # a smaller difference in score is rounding
_MOST_SHUFFLED = 8


class Neighbours(NamedTuple):
    """For each item of `of`, its bit among the variable's candidates, and the reverse."""

    of: Ragged
    own_bits: Ints
    their_bits: Ints


class Order(NamedTuple):
    keys: Floats  # by which the variables are sorted
    offered: Ints  # each one's candidates that come before it
    parents: Ints
    scores: Floats
    random: Ints  # the state of a generator
    waiting: Ints  # a stack of the variables to move, with its height last
    is_waiting: Bools
    edges: Ints  # scratch, as are the rest
    totals: Floats
    earlier_keys: Floats


@kernel(1.6)
def improve(judge: Judge, near: Neighbours, order: Order, n_sweeps: int, n_shuffles: int) -> None:
    n = len(order.keys)
    for variable in range(n):
        order.offered[variable] = 0
        for edge in range(near.of.starts[variable], near.of.starts[variable + 1]):
            is_before = order.keys[near.of.items[edge]] < order.keys[variable]
            order.offered[variable] |= near.own_bits[edge] * is_before
        _update(judge, order, variable)
    for turn in range(n_sweeps + n_shuffles):
        before = 0.0
        for variable in range(n):
            order.earlier_keys[variable] = order.keys[variable]
            before += order.scores[variable]
            if turn < n_sweeps:
                _enlist(order, variable)
        if turn >= n_sweeps:
            _shuffle(judge, near, order)
        while order.waiting[n]:
            order.waiting[n] -= 1
            place = int(_uniform(order) * (order.waiting[n] + 1))
            variable, order.waiting[place] = order.waiting[place], order.waiting[order.waiting[n]]
            _move(judge, near, order, variable)
            order.is_waiting[variable] = False
        after = 0.0
        for variable in range(n):
            after += order.scores[variable]
        for variable in range(n if after < before - _TIE else 0):
            if order.keys[variable] != order.earlier_keys[variable]:
                _set_key(judge, near, order, variable, order.earlier_keys[variable], False)


@helper(inline=True)
def _uniform(order: Order) -> float:
    order.random[0] = order.random[0] * 48271 % 2147483647
    return float(order.random[0] / 2147483647)


@helper(inline=True)
def _enlist(order: Order, variable: int) -> None:
    if not order.is_waiting[variable]:
        order.is_waiting[variable], order.waiting[order.waiting[len(order.keys)]] = True, variable
        order.waiting[len(order.keys)] += 1


@helper()
def _update(judge: Judge, order: Order, variable: int) -> int:
    """Return the parents that it had or has, if they differ."""
    old, place = (
        order.parents[variable],
        best_parents(judge, variable, int(order.offered[variable])),
    )
    order.parents[variable] = judge.good.sets[variable, place]
    order.scores[variable] = judge.good.scores[variable, place]
    return int((old | order.parents[variable]) * (old != order.parents[variable]))


@helper()
def _set_key(
    judge: Judge, near: Neighbours, order: Order, variable: int, key: float, enlists: bool
) -> None:
    """With `enlists`, every family that changes is to be moved again."""
    order.keys[variable], order.offered[variable] = key, 0
    for edge in range(near.of.starts[variable], near.of.starts[variable + 1] + 1):
        other = variable
        if edge < near.of.starts[variable + 1]:
            other, bit = near.of.items[edge], near.their_bits[edge]
            order.offered[variable] |= near.own_bits[edge] * (order.keys[other] < key)
            if (order.offered[other] & bit) == bit * (key < order.keys[other]):
                continue
            order.offered[other] ^= bit
        changed = _update(judge, order, other) * enlists
        for slot in range(judge.candidates.counts[other] if changed else 0):
            _enlist(
                order, judge.candidates.variables[other, slot] if changed >> slot & 1 else other
            )
        if changed:
            _enlist(order, other)


@helper(inline=True)
def _score(judge: Judge, variable: int, offered: int) -> float:
    return float(judge.good.scores[variable, best_parents(judge, variable, int(offered))])


@helper(inline=True)
def _move(judge: Judge, near: Neighbours, order: Order, variable: int) -> None:
    """Of places that tie, any may be taken, which walks among equivalent graphs."""
    first, keys = near.of.starts[variable], order.keys
    edges = part(order.edges, 0, near.of.starts[variable + 1] - first)
    present = 0
    for place in range(len(edges)):
        key, own = keys[near.of.items[first + place]], place
        while own and keys[near.of.items[edges[own - 1]]] > key:
            edges[own], own = edges[own - 1], own - 1
        edges[own] = first + place
        present += key < keys[variable]

    # Place p is after p of the neighbours, each of which can then no longer have it as a parent.
    offered, of_others, best, n_tied, top = 0, 0.0, present, 0, -math.inf
    required = required_of(judge, variable)
    for place in range(len(edges) + 1):
        order.totals[place] = -math.inf
        if offered & required == required:
            order.totals[place] = total = of_others + _score(judge, variable, offered)
            n_tied = 1 if total > top + _TIE else n_tied + (total > top - _TIE)
            if total > top - _TIE and _uniform(order) * n_tied < 1.0:
                best = place
            top = max(top, total)
        if place == len(edges):
            break
        other, bit = near.of.items[edges[place]], near.their_bits[edges[place]]
        if bit & required_of(judge, other):
            break
        offered |= near.own_bits[edges[place]]
        if bit:
            own = order.offered[other]
            of_others += _score(judge, other, own & ~bit) - _score(judge, other, own | bit)
    if len(edges):
        low = keys[near.of.items[edges[best - 1]]] if best else keys[near.of.items[edges[0]]] - 2.0
        high = keys[near.of.items[edges[best]]] if best < len(edges) else low + 2.0
        key = low + (high - low) * (0.25 + _uniform(order) / 2)
        if low < key < high and best != present:
            _set_key(judge, near, order, variable, key, top > order.totals[present] + _TIE)
        _update(judge, order, variable)


@helper(inline=True)
def _shuffle(judge: Judge, near: Neighbours, order: Order) -> None:
    """Along a random walk in the graph, variables trade places."""
    variable = int(_uniform(order) * len(order.keys))
    for _ in range(1 + int(_uniform(order) * _MOST_SHUFFLED)):
        other, n_met = variable, 0.0
        for edge in range(near.of.starts[variable], near.of.starts[variable + 1]):
            each = near.of.items[edge]
            is_joined = (
                order.parents[variable] & near.own_bits[edge]
                or order.parents[each] & near.their_bits[edge]
            )
            weight = 1.0 if is_joined else 0.02
            n_met += weight
            other = each if _uniform(order) * n_met < weight else other
        ours, theirs = order.keys[variable], order.keys[other]
        if _may_take(judge, near, order, variable, theirs) and _may_take(
            judge, near, order, other, ours
        ):
            # For a moment they share a key, and neither is before the other.
            _set_key(judge, near, order, variable, theirs, True)
            _set_key(judge, near, order, other, ours, True)
        variable = other


@helper()
def _may_take(judge: Judge, near: Neighbours, order: Order, variable: int, key: float) -> bool:
    """Whether every required arc would still point forwards."""
    for edge in range(near.of.starts[variable], near.of.starts[variable + 1]):
        other = near.of.items[edge]
        if near.own_bits[edge] & required_of(judge, variable) and order.keys[other] >= key:
            return False
        if near.their_bits[edge] & required_of(judge, other) and order.keys[other] <= key:
            return False
    return True
