"""Greedy elimination orders.

Eliminating a variable joins all its neighbours in one table. A heuristic picks, each time, the
variable for which that looks cheapest. Scores are kept up to date edge by edge, so a tree of any
shape takes near-linear time.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.engine.task import KEPT
from pgm.runtime.heaps import HeapItem, empty_heap, pop, push
from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import Floats, Ints, Ragged, no_ints, row, to_array, to_list

MIN_FILL, WEIGHTED_MIN_FILL, MIN_DEGREE, MIN_SIZE = range(4)
HEURISTICS = {
    "min_fill": MIN_FILL,
    "weighted_min_fill": WEIGHTED_MIN_FILL,
    "min_degree": MIN_DEGREE,
}

HOPELESS_BITS = 100  # planning stops at a table of more than 2^100 entries
_TICKS_PER_BIT = 1024


# What is known of each variable. A missing edge counts as the product of its ends' weights, which
# are zero if the heuristic has no use for fill. Ticks are the log of a size, as an integer so that
# it never drifts.
_WEIGHT, _TICKS, _DEGREE, _WEIGHT_AROUND, _TICKS_AROUND, _FILL, _IS_GONE, _IS_CHANGED = range(8)


class _InteractionGraph(NamedTuple):
    # Nothing ever leaves `edges`: a Numba set can hang after removals.
    edges: set[int]
    neighbours: list[list[int]]  # may still hold eliminated variables
    nodes: Ints
    changed: list[int]  # variables whose priority is out of date


@kernel(2.4, allocates=True)
def greedy_order(
    scopes: Ragged, sizes: Ints, stages: Ints, heuristic: int, noise: Floats, most_work: float
) -> Ints:
    """Stage by stage; cut short past `most_work`, or if a table would be hopelessly large.

    Each variable's score is multiplied by one plus its `noise`.
    """
    graph = _interaction_graph(scopes, sizes, heuristic)
    nodes, changed = graph.nodes, graph.changed
    queue = empty_heap()
    order = no_ints()
    while True:
        while changed:
            variable = changed.pop()
            nodes[variable, _IS_CHANGED] = False
            if stages[variable] < KEPT and not nodes[variable, _IS_GONE]:
                push(queue, _priority(nodes, stages, heuristic, noise, variable))
        if not queue:
            return to_array(order)
        entry = pop(queue)
        variable = entry[2] % len(sizes)
        is_current = entry == _priority(nodes, stages, heuristic, noise, variable)
        if is_current and not nodes[variable, _IS_GONE]:
            bits = nodes[variable, _TICKS_AROUND] / _TICKS_PER_BIT
            most_work -= sizes[variable] * 2.0 ** min(bits, HOPELESS_BITS)
            if bits > HOPELESS_BITS or most_work < 0.0:
                return to_array(order)
            order.append(variable)
            _eliminate(graph, variable)


@helper(inline=True)
def _priority(nodes: Ints, stages: Ints, heuristic: int, noise: Floats, variable: int) -> HeapItem:
    """Ties go to the smaller table, and then to the earlier variable."""
    ticks = nodes[variable, _TICKS_AROUND] + nodes[variable, _TICKS]
    score = (
        ticks
        if heuristic == MIN_SIZE
        else nodes[variable, _DEGREE if heuristic == MIN_DEGREE else _FILL]
    )
    return stages[variable], score * (1.0 + noise[variable]), ticks * len(nodes) + variable


@helper(allocates=True)
def _interaction_graph(scopes: Ragged, sizes: Ints, heuristic: int) -> _InteractionGraph:
    nodes = np.zeros((len(sizes), 8), np.int64)
    neighbours, changed = [no_ints() for _ in range(0)], no_ints()
    for variable, size in enumerate(sizes):
        neighbours.append(no_ints())
        changed.append(variable)
        nodes[variable, _TICKS] = int(math.log2(size) * _TICKS_PER_BIT)
        nodes[variable, _IS_CHANGED] = True
        if heuristic <= WEIGHTED_MIN_FILL:
            nodes[variable, _WEIGHT] = 1 if heuristic == MIN_FILL else size
    graph = _InteractionGraph(set(no_ints()), neighbours, nodes, changed)
    for table in range(len(scopes.starts) - 1):
        _join_all(graph, to_list(row(scopes, table)))
    return graph


@helper(allocates=True)
def _eliminate(graph: _InteractionGraph, variable: int) -> None:
    nodes, around = graph.nodes, _remaining_neighbours(graph, variable)
    _join_all(graph, around)
    nodes[variable, _IS_GONE] = True
    for other in around:
        _touch(graph, other)
        _count_neighbour(nodes, other, variable, -1)
        shared = nodes[variable, _WEIGHT_AROUND] - nodes[other, _WEIGHT]
        nodes[other, _FILL] -= nodes[variable, _WEIGHT] * (nodes[other, _WEIGHT_AROUND] - shared)


@helper(allocates=True)
def _join_all(graph: _InteractionGraph, variables: list[int]) -> None:
    edges, n = graph.edges, len(graph.nodes)
    for position, a in enumerate(variables):
        for earlier in range(position):
            if _edge(a, variables[earlier], n) not in edges:
                _join(graph, a, variables[earlier])


@helper(allocates=True)
def _join(graph: _InteractionGraph, a: int, b: int) -> None:
    edges, nodes, n = graph.edges, graph.nodes, len(graph.nodes)
    shared = 0
    if nodes[a, _WEIGHT]:
        sparser = a if nodes[a, _DEGREE] < nodes[b, _DEGREE] else b
        for common in _remaining_neighbours(graph, sparser):
            if _edge(common, a + b - sparser, n) in edges:
                shared += nodes[common, _WEIGHT]
                nodes[common, _FILL] -= nodes[a, _WEIGHT] * nodes[b, _WEIGHT]
                if not nodes[common, _IS_CHANGED]:
                    _touch(graph, common)
    edges.add(_edge(a, b, n))
    for end, other in ((a, b), (b, a)):
        nodes[end, _FILL] += nodes[other, _WEIGHT] * (nodes[end, _WEIGHT_AROUND] - shared)
        _count_neighbour(nodes, end, other, 1)
        graph.neighbours[end].append(other)


@helper(inline=True)
def _edge(a: int, b: int, n_variables: int) -> int:
    return min(a, b) * n_variables + max(a, b)


@helper(inline=True)
def _count_neighbour(nodes: Ints, variable: int, neighbour: int, sign: int) -> None:
    nodes[variable, _DEGREE] += sign
    nodes[variable, _WEIGHT_AROUND] += sign * nodes[neighbour, _WEIGHT]
    nodes[variable, _TICKS_AROUND] += sign * nodes[neighbour, _TICKS]


@helper(allocates=True)
def _remaining_neighbours(graph: _InteractionGraph, variable: int) -> list[int]:
    if len(graph.neighbours[variable]) > graph.nodes[variable, _DEGREE]:
        graph.neighbours[variable] = [
            each for each in graph.neighbours[variable] if not graph.nodes[each, _IS_GONE]
        ]
    return graph.neighbours[variable]


@helper(allocates=True)
def _touch(graph: _InteractionGraph, variable: int) -> None:
    if not graph.nodes[variable, _IS_CHANGED]:
        graph.nodes[variable, _IS_CHANGED] = True
        graph.changed.append(variable)
