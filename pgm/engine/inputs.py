"""The tables that an elimination starts from. Each is a view of a stored table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pgm.engine.tables import ONES
from pgm.engine.task import ABSENT, Task
from pgm.runtime.ragged import Ints, Ragged, ints, offsets_in, starts_of

UNIT = 0  # the input that holds the number one, and partners a table that has no other
PER_RUN = -2  # the source of an input whose numbers come with each run


class Clamps(NamedTuple):
    """One item for each axis of an input that the evidence fixes."""

    tables: Ints  # among the inputs
    observations: Ints  # among the observed variables
    strides: Ints


class Inputs(NamedTuple):
    scopes: Ragged
    strides: Ints  # of each item of the scopes
    sources: Ints  # a stored table, ONES or PER_RUN
    clamps: Clamps
    n_active: int  # the rest are barren

    def shifts(self, states: Ints) -> Ints:
        """How far into its stored table each input starts, given the observed states."""
        tables, observations, strides = self.clamps
        shifts = np.bincount(tables, states[observations] * strides, len(self.sources))
        return shifts.astype(np.int64)

    def with_clamped(self, variable: int, observation: int) -> "Inputs":
        """With one more variable observed. Soft evidence on it is cut down by the caller."""
        is_axis = self.scopes.items == variable
        tables = self.scopes.owners()[is_axis]
        added = Clamps(tables, np.full(len(tables), observation), self.strides[is_axis])
        is_stored = self.sources[tables] != PER_RUN
        columns = zip(self.clamps, added, strict=True)
        return self._replace(
            scopes=self.scopes.where(~is_axis),
            strides=self.strides[~is_axis],
            clamps=Clamps(*(np.append(old, new[is_stored]) for old, new in columns)),
        )


class _Group(NamedTuple):
    """Some inputs of one kind."""

    n_axes: Ints
    variables: Ints
    strides: Ints
    sources: Ints


_UNIT = _Group(ints([0]), ints([]), ints([]), ints([ONES]))
_NO_INPUTS = _Group(*[ints([])] * 4)


def inputs_of(task: Task) -> Inputs:
    """The unit, the soft evidence, ones for each variable in no table, and the stored tables."""
    likelihoods = _likelihoods(task)
    stored, clamps = _stored_tables(task)
    groups = [_UNIT, likelihoods, _ones(task, [likelihoods, stored]), stored]
    n_axes, variables, strides, sources = map(np.concatenate, zip(*groups, strict=True))
    first_stored = len(sources) - len(stored.sources)
    return Inputs(
        Ragged(starts_of(n_axes), variables),
        strides,
        sources,
        Clamps(clamps.tables + first_stored, clamps.observations, clamps.strides),
        first_stored + len(task.tables),
    )


def _likelihoods(task: Task) -> _Group:
    if not (n := len(task.weighted)):
        return _NO_INPUTS
    if task.row is None:
        return _Group(np.full(n, 1), task.weighted, np.full(n, 1), np.full(n, PER_RUN))
    variables = np.column_stack([task.weighted, np.full(n, task.row)])
    strides = np.tile([task.sizes[task.row], 1], (n, 1))
    is_axis = np.column_stack([task.weighted != task.row, np.ones(n, np.bool_)])  # the row once
    return _Group(is_axis.sum(axis=1), variables[is_axis], strides[is_axis], np.full(n, PER_RUN))


def _stored_tables(task: Task) -> tuple[_Group, Clamps]:
    sizes, scopes = task.skeleton
    tables = np.concatenate([task.tables, task.barren])
    is_every_table = len(task.tables) == len(scopes.starts) - 1  # as it mostly is
    axes = scopes if is_every_table else scopes.of_rows(tables)
    variables = axes.items
    lengths = sizes[variables]
    strides = strides_of(Ragged(axes.starts, lengths))

    observation_of = np.full(len(sizes), -1)
    observation_of[task.observed] = np.arange(len(task.observed))
    observations = observation_of[variables]
    is_clamped = observations >= 0
    clamps = Clamps(axes.owners()[is_clamped], observations[is_clamped], strides[is_clamped])

    # An axis of length one would only tie its neighbours together.
    is_free = ~is_clamped & (lengths > 1)
    free = axes.where(is_free)
    return _Group(free.lengths(), free.items, strides[is_free], tables), clamps


def _ones(task: Task, others: list[_Group]) -> _Group:
    is_alone = task.stages != ABSENT
    for group in others:
        is_alone[group.variables] = False
    variables = is_alone.nonzero()[0]
    if not (n := len(variables)):
        return _NO_INPUTS
    return _Group(np.full(n, 1), variables, np.full(n, 0), np.full(n, ONES))


def strides_of(shapes: Ragged) -> Ints:
    """The stride of each axis of tables whose last axis runs fastest."""
    strides = np.ones(len(shapes.items), np.int64)
    lengths = shapes.lengths()
    for depth in range(2, lengths.max(initial=0) + 1):
        axis = shapes.starts[1:][lengths >= depth] - depth
        strides[axis] = strides[axis + 1] * shapes.items[axis + 1]
    return strides


def sum_over_axes(shapes: Ragged, term: Callable[[Ints, Ints], Any], zero: float = 0) -> Any:
    """For each entry of tables end to end, the sum of `term(axes, states)` over its table's axes.

    An axis is an item of `shapes`.
    """
    n_axes, strides = shapes.lengths(), strides_of(shapes)
    lengths = np.ones(len(n_axes), np.int64)
    firsts = shapes.starts[:-1][n_axes > 0]
    lengths[n_axes > 0] = strides[firsts] * shapes.items[firsts]
    tables, offsets = np.arange(len(lengths)).repeat(lengths), offsets_in(starts_of(lengths))
    totals = np.full(len(tables), zero)
    for depth in range(n_axes.max(initial=0)):
        entries = (n_axes[tables] > depth).nonzero()[0]
        axes = shapes.starts[tables[entries]] + depth
        totals[entries] += term(axes, offsets[entries] // strides[axes] % shapes.items[axes])
    return totals
