"""A first-order chain's table as edges: its entries with any weight, or those that stand out."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pgm.engine.chain.layout import FORWARD
from pgm.engine.numerics import LOG_NEGLIGIBLE
from pgm.engine.semirings import LOG_MAX, PLAIN_SUM, add, multiply, zero
from pgm.errors import TooLarge
from pgm.runtime.jit import helper
from pgm.runtime.lanes import WIDTH, load, part, store
from pgm.runtime.ragged import Floats, Ints, Ragged
from pgm.runtime.vectors import exponential, logarithm, sum_of

_MOST_ENTRIES_IN_FULL = 2**28
LEAST_WITH_BACKGROUND = 64  # labels
_LEAST_SHARE_OF_BACKGROUND = 2.0**-8  # subtracting down to such an entry loses eight bits


class Edges:
    """The pairs of labels that may follow each other."""

    def __init__(self, n_labels: int, sources: Ints, targets: Ints) -> None:
        self.n_labels, self.sources, self.targets = n_labels, sources, targets

    def __len__(self) -> int:
        return len(self.sources)

    def grouped(self, direction: int) -> tuple[Ragged, Ints]:
        """For each label that a step adds, those that it drops; and the numbers of those edges."""
        return self._by_target if direction == FORWARD else self.reversed._by_target

    @cached_property
    def reversed(self) -> "Edges":
        return Edges(self.n_labels, self.targets, self.sources)

    @cached_property
    def _by_target(self) -> tuple[Ragged, Ints]:
        starts, numbers = Ragged.grouping(self.targets, self.n_labels)
        return Ragged(starts, self.sources[numbers]), numbers

    def in_full(self, values: Floats, elsewhere: float) -> Floats:
        """The last axis, which has a value an edge, becomes two."""
        if self.n_labels**2 > _MOST_ENTRIES_IN_FULL:
            raise TooLarge(
                f"this needs the transitions of {self.n_labels:,} states in full, "
                f"which is past the limit of {_MOST_ENTRIES_IN_FULL:,} entries"
            )
        table = np.full((*values.shape[:-1], self.n_labels, self.n_labels), elsewhere)
        table[..., self.sources, self.targets] = values
        return table


def are_few(n_edges: int, n_labels: int) -> bool:
    """Whether following the edges beats vector instructions over the whole table."""
    return n_labels > 8 and n_edges <= n_labels**2 // 8 + 2 * n_labels


class SparseTable:
    """To NumPy it is the table of logs in full."""

    ndim = 2

    def __init__(self, edges: Edges, logs: Floats) -> None:
        self.edges, self.logs, self.shape = edges, logs, (edges.n_labels,) * 2

    def __array__(self, *_: Any, **__: Any) -> Floats:
        return self.edges.in_full(self.logs, -np.inf)


def sparse_if_few(logs: Floats) -> Floats | SparseTable:
    has_weight = logs > -np.inf
    if not are_few(int(np.count_nonzero(has_weight)), len(logs)):
        return logs
    return SparseTable(Edges(len(logs), *has_weight.nonzero()), logs[has_weight])


def over_background(table: Floats) -> tuple[Ragged, Floats] | None:
    """For a plain table that is mostly one number, as a CRF's is where most pairs have no weight.

    The other entries as edges, grouped by column; and their excess over that number, and then it.
    """
    sample = np.sort(table[::5, ::7], axis=None)
    background = sample[len(sample) // 2]
    stands_out = table != background
    if not are_few(int(np.count_nonzero(stands_out)), len(table)):
        return None
    sources, targets = np.divmod(np.flatnonzero(stands_out), len(table))
    edges, numbers = Edges(len(table), sources, targets).grouped(FORWARD)
    entries = table[sources, targets][numbers]
    if entries.min(initial=background) < _LEAST_SHARE_OF_BACKGROUND * background:
        return None
    return edges, np.append(entries - background, background)


class Step(NamedTuple):
    vector: Floats
    table: Floats
    out: Floats
    terms: Floats  # room for one an edge


@helper()
def times_edges(semiring: int, edges: Ragged, step: Step) -> None:
    """out(j) = add over the edges from i to j of vector(i) * table(edge)."""
    if semiring == PLAIN_SUM:
        _add_along(PLAIN_SUM, edges, step)
    elif semiring == LOG_MAX:
        _add_along(LOG_MAX, edges, step)
    else:
        _add_logs_along(edges, step)


@helper()
def times_background(edges: Ragged, step: Step) -> None:
    """out(j) = background * sum of the vector + sum over the edges of vector(i) * excess(edge)."""
    n_labels = len(edges.starts) - 1
    shared = step.table[len(edges.items)] * sum_of(part(step.vector, 0, n_labels))
    times_edges(PLAIN_SUM, edges, step)
    for label in range(n_labels):
        step.out[label] += shared


@helper(inline=True)
def _add_along(semiring: int, edges: Ragged, step: Step) -> None:
    for label in range(len(edges.starts) - 1):
        total = zero(semiring)
        for edge in range(np.uint64(edges.starts[label]), np.uint64(edges.starts[label + 1])):
            term = multiply(semiring, step.vector[np.uint64(edges.items[edge])], step.table[edge])
            total = add(semiring, total, term)
        step.out[label] = total


@helper(inline=True)
def _add_logs_along(edges: Ragged, step: Step) -> None:
    """In passes, so that exponentials and logs are taken in lanes. The vector is used up."""
    vector, table, out, terms = step
    n_labels = len(edges.starts) - 1
    for label in range(n_labels):
        first, last, top = (
            np.uint64(edges.starts[label]),
            np.uint64(edges.starts[label + 1]),
            -math.inf,
        )
        for edge in range(first, last):
            terms[edge] = vector[np.uint64(edges.items[edge])] + table[edge]
            top = max(top, terms[edge])
        for edge in range(first, last):
            terms[edge] -= top
        out[label] = top
    for place in range(0, len(edges.items), WIDTH):
        store(terms, place, exponential(load(terms, place)))
    for label in range(n_labels):
        total = 0.0
        for edge in range(np.uint64(edges.starts[label]), np.uint64(edges.starts[label + 1])):
            total += terms[edge]
        vector[label] = max(total, 1.0)
    for place in range(0, n_labels, WIDTH):
        store(out, place, load(out, place) + logarithm(load(vector, place)))


@helper(inline=True)
def log_sum(terms: Floats) -> float:
    """Where messages span hundreds of orders of magnitude, this is mostly a maximum."""
    top = second = -math.inf
    for position in range(len(terms)):
        second, top = max(second, min(top, terms[position])), max(top, terms[position])
    if not second - top > LOG_NEGLIGIBLE:
        return top
    if len(terms) == 2:
        return top + math.log(1.0 + math.exp(second - top))
    total = 0.0
    for position in range(len(terms)):
        if terms[position] - top > LOG_NEGLIGIBLE:
            total += math.exp(terms[position] - top)
    return top + math.log(total)
