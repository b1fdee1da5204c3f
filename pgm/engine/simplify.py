"""A smaller task with the same answer, for one set of observed states.

Evidence is clamped into the tables. A state that some table gives no weight is struck out everywhere, which
may strike out others. Then a table loses any axis that it does not depend on.
"""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgm.engine.ragged import Floats, Ints, Ragged, ints, starts_of
from pgm.engine.run import Outcome
from pgm.engine.tables import Tables, logs_of, pack
from pgm.engine.task import Structure, Task


class Simplified(NamedTuple):
    task: Task
    stored: Tables
    domains: Ragged  # the states that each variable has left
    sizes: Ints  # as they were

    def surviving(self, variables: Ints) -> Ints:
        """Which entries remain, of one entry a state for each of these variables, end to end."""
        places = self.domains.positions(variables)
        return self.domains.items[places.items] + starts_of(self.sizes[variables])[:-1].repeat(places.lengths())


def simplify(task: Task, stored: Tables, states: Ints) -> Simplified:
    """Tables and variables keep their numbers; a table that takes no part becomes a one."""
    sizes, all_scopes = task.structure.sizes, task.structure.scopes.tolist()
    seen = dict(zip(task.observed.tolist(), states.tolist(), strict=True))
    tables: list[Floats] = [np.zeros(())] * len(all_scopes)
    scopes: list[list[int]] = [[] for _ in all_scopes]
    for number in [*task.tables.tolist(), *task.followers.tolist()]:
        table = logs_of(stored)[stored.starts[number] : stored.starts[number + 1]].reshape(sizes[all_scopes[number]])
        tables[number] = table[(*(seen.get(variable, slice(None)) for variable in all_scopes[number]), ...)]
        scopes[number] = [variable for variable in all_scopes[number] if variable not in seen]
    domains = [np.arange(size) for size in sizes]
    _strike_out_zeros(tables, scopes, domains, set(task.tables.tolist()))
    for number in task.tables.tolist():
        for axis in reversed(range(len(scopes[number]))):
            if (tables[number] == (first := tables[number].take([0], axis))).all():
                tables[number] = first.squeeze(axis)
                del scopes[number][axis]
    structure = Structure(ints(list(map(len, domains))), Ragged.of(scopes))
    return Simplified(replace(task, structure=structure), pack(tables, [True] * len(tables)), Ragged.of(domains), sizes)


def _strike_out_zeros(tables: list[Floats], scopes: list[list[int]], domains: list[Ints], active: set[int]) -> None:
    holders: list[list[int]] = [[] for _ in domains]
    for number, scope in enumerate(scopes):
        for variable in scope:
            holders[variable].append(number)
    waiting = set(active)
    while waiting:
        number = waiting.pop()
        is_possible = tables[number] > -np.inf
        if is_possible.all() or not is_possible.any():  # a table of zeros makes Z zero as it is
            continue
        for axis, variable in enumerate(scopes[number]):
            alive = np.flatnonzero(is_possible.any(axis=tuple(set(range(is_possible.ndim)) - {axis})))
            if len(alive) < len(domains[variable]):
                domains[variable] = domains[variable][alive]
                for other in holders[variable]:
                    tables[other] = tables[other].take(alive, scopes[other].index(variable))
                waiting |= active.intersection(holders[variable])


class Restored(Outcome):
    """The outcome of a simplified task, with the struck-out states back in their places."""

    def __init__(self, inner: Outcome, simplified: Simplified) -> None:
        self._inner, self._domains = inner, simplified.domains
        self.plan, self.log_total, self.in_logs = inner.plan, inner.log_total, inner.in_logs
        task, sizes, nothing = simplified.task, simplified.sizes, -np.inf if inner.in_logs else 0.0
        if len(task.targets):
            self.results = np.full(sizes[task.targets].sum(), nothing)
            self.results[simplified.surviving(task.targets)] = inner.results
        else:
            joint, axes = np.full(sizes[task.kept], nothing), self._domains.tolist()
            joint[np.ix_(*(axes[each] for each in task.kept))] = inner.results.reshape(task.structure.sizes[task.kept])
            self.results = joint.ravel()

    def __exit__(self, *_: object) -> None:
        self._inner.__exit__()

    def best(self, k: int) -> Iterator[tuple[float, Ints]]:
        return ((score, self._original(states)) for score, states in self._inner.best(k))

    def samples(self, n: int, random: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        return ((rows, self._original(states)) for rows, states in self._inner.samples(n, random))

    def _original(self, states: Ints) -> Ints:
        return self._domains.items.take(self._domains.starts[:-1] + states)
