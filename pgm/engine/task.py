"""What the engine is asked to do, and the input tables that follow from it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pgm.engine.ragged import Ints, Ragged, ints, starts_of
from pgm.engine.tables import ONES

# What becomes of each variable. Elimination takes them in this order.
SUMMED, MAXIMISED, KEPT, ABSENT = range(4)

UNIT = 0  # the input that holds the number one, and partners a table that has no other
PER_RUN = -2  # the source of an input whose numbers come with each run


class Structure(NamedTuple):
    """The variables' sizes, and the variables along each stored table's axes."""

    sizes: Ints
    scopes: Ragged


def _none() -> Ints:
    return ints([])


@dataclass(frozen=True)
class Task:
    """A question in integers. It says which variables are observed, but not what was seen."""

    structure: Structure
    tables: Ints  # the stored tables that take part
    roles: Ints  # of each variable; the observed and the irrelevant are ABSENT
    kept: Ints = field(default_factory=_none)  # the axes of the result
    observed: Ints = field(default_factory=_none)
    weighted: Ints = field(default_factory=_none)  # variables with soft evidence
    targets: Ints = field(default_factory=_none)  # variables whose marginals a reverse sweep gives
    families: bool = False  # whether it gives instead the marginal of each table's variables
    traced: bool = False  # whether a traceback follows, for an argmax or for samples
    # Conditional tables that sum to one and so take no part, but whose last variable is sampled
    # after the rest. Parents come first.
    followers: Ints = field(default_factory=_none)
    # In a batch, the kept variable that counts rows. Soft evidence and marginals then have its axis too.
    row: int | None = None


class Inputs(NamedTuple):
    """The tables that a plan starts from, each a view of a stored table with the evidence clamped."""

    scopes: Ragged
    strides: Ints  # of each item of the scopes
    sources: Ints  # a stored table, ONES or PER_RUN
    clamps: Ints  # rows of an input, a position among the observed variables, and its stride
    n_active: int  # the rest are followers

    def shifts(self, states: Ints) -> Ints:
        """How far into its stored table each input starts, given the observed states."""
        inputs, observed, strides = self.clamps.T
        return np.bincount(inputs, states[observed] * strides, len(self.sources)).astype(np.int64)


def inputs_of(task: Task) -> Inputs:
    """The unit, the soft evidence, ones for each variable in no table, the tables, the followers."""
    sizes, stored = task.structure
    tables = np.concatenate([task.tables, task.followers])
    axes = stored.positions(tables)
    variables = stored.items[axes.items]
    strides = strides_of(Ragged(axes.starts, sizes[variables]))
    slot = np.full(len(sizes), -1)
    slot[task.observed] = np.arange(len(task.observed))
    clamped = slot[variables] >= 0
    # An axis of length one would only tie its neighbours together.
    is_free = ~clamped & (sizes[variables] > 1)
    free = Ragged(axes.starts, variables).where(is_free)

    uncovered = task.roles != ABSENT
    n_weighted, weighted = len(task.weighted), task.weighted
    weight_strides = [1] * n_weighted
    if task.row is not None:
        weighted = np.column_stack([weighted, np.full(n_weighted, task.row)]).ravel()
        weight_strides = [sizes[task.row], 1] * n_weighted
    uncovered[free.items] = uncovered[weighted] = False
    lone = uncovered.nonzero()[0]
    n_extra = n_weighted + len(lone)
    lengths = np.concatenate([[0] + [1 + (task.row is not None)] * n_weighted + [1] * len(lone), free.lengths()])
    return Inputs(
        Ragged(starts_of(lengths), np.concatenate([weighted, lone, free.items])),
        np.concatenate([ints(weight_strides + [0] * len(lone)), strides[is_free]]),
        np.concatenate([[ONES] + [PER_RUN] * len(task.weighted) + [ONES] * len(lone), tables]),
        np.column_stack([axes.owners()[clamped] + 1 + n_extra, slot[variables[clamped]], strides[clamped]]),
        1 + n_extra + len(task.tables),
    )


def strides_of(shapes: Ragged) -> Ints:
    """The stride of each axis of tables whose last axis runs fastest."""
    strides = np.ones(len(shapes.items), np.int64)
    lengths = shapes.lengths()
    for depth in range(2, lengths.max(initial=0) + 1):
        axis = shapes.starts[1:][lengths >= depth] - depth
        strides[axis] = strides[axis + 1] * shapes.items[axis + 1]
    return strides
