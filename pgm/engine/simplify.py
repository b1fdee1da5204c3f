"""A smaller task with the same answer, for one set of observed states.

Evidence is clamped into the tables, and states that zeros rule out are dropped. Then a table
loses any axis that it does not depend on.
"""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgm.engine.conditioned import ClampedTable, ConditionedModel, among
from pgm.engine.running.outcome import Outcome
from pgm.engine.tables import PackedTables, pack
from pgm.engine.task import Skeleton, Task
from pgm.runtime.ragged import Ints, Ragged, ints, row, starts_of


class Simplified(NamedTuple):
    task: Task
    stored: PackedTables
    live: Ragged  # the states that each variable has left
    sizes: Ints  # as they were

    def surviving(self, variables: Ints) -> Ints:
        """Which entries remain, of one entry a state for each of these variables, end to end."""
        places = self.live.positions(variables)
        firsts = starts_of(self.sizes[variables])[:-1]
        return self.live.items[places.items] + firsts.repeat(places.lengths())


def simplify(task: Task, model: ConditionedModel) -> Simplified:
    """Tables and variables keep their numbers; a table that takes no part becomes a one."""
    live = model.live_states(task.tables.tolist())
    tables = [ClampedTable([], np.zeros(()))] * (len(task.skeleton.scopes.starts) - 1)
    for number in [*task.tables.tolist(), *task.barren.tolist()]:
        table = model.clamped(number)
        tables[number] = ClampedTable(table.scope, among(live, table))
    for number in task.tables.tolist():
        tables[number] = _without_idle_axes(tables[number])
    skeleton = Skeleton(ints(list(map(len, live))), Ragged.of([each.scope for each in tables]))
    stored = pack([each.logs for each in tables], [True] * len(tables))
    return Simplified(replace(task, skeleton=skeleton), stored, Ragged.of(live), task.sizes)


def _without_idle_axes(table: ClampedTable) -> ClampedTable:
    scope, logs = list(table.scope), table.logs
    for axis in reversed(range(len(scope))):
        first = logs.take([0], axis)
        if (logs == first).all():
            logs = first.squeeze(axis)
            del scope[axis]
    return ClampedTable(scope, logs)


class Restored(Outcome):
    """The outcome of a simplified task, with the dropped states back in their places."""

    def __init__(self, inner: Outcome, simplified: Simplified) -> None:
        self._inner, self._live = inner, simplified.live
        self.plan, self.log_total, self.in_logs = inner.plan, inner.log_total, inner.in_logs
        task, sizes = simplified.task, simplified.sizes
        nothing = -np.inf if inner.in_logs else 0.0
        if len(task.targets):
            self.results = np.full(sizes[task.targets].sum(), nothing)
            self.results[simplified.surviving(task.targets)] = inner.results
        else:
            joint = np.full(sizes[task.kept], nothing)
            places = np.ix_(*(row(self._live, variable) for variable in task.kept))
            joint[places] = inner.results.reshape(task.sizes[task.kept])
            self.results = joint.ravel()

    def __exit__(self, *_: object) -> None:
        self._inner.__exit__()

    def best(self, k: int) -> Iterator[tuple[float, Ints]]:
        return ((score, self._original(states)) for score, states in self._inner.best(k))

    def samples(self, n: int, random: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        return ((rows, self._original(states)) for rows, states in self._inner.samples(n, random))

    def _original(self, states: Ints) -> Ints:
        return self._live.items.take(self._live.starts[:-1] + states)
