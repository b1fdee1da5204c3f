"""Gibbs moves that draw most of the variables at once, by elimination, with the rest held fixed.

Holding every k-th layer of a breadth-first search cuts a grid into long, narrow strips, and each
root gives other strips. Whatever is still too wide is held too.
"""

from __future__ import annotations  # or naming np.random would import it

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.inputs import inputs_of
from pgm.engine.planning.greedy import MIN_FILL
from pgm.engine.planning.plan import Plan
from pgm.engine.planning.search import Budget, following, greedy
from pgm.engine.running.run import Run
from pgm.engine.tables import PackedTables
from pgm.engine.task import ABSENT, KEPT, Task
from pgm.limits import Limits
from pgm.runtime.hardware import Hardware
from pgm.runtime.jit import kernel
from pgm.runtime.ragged import Floats, Ints, Ragged, ints, row
from pgm.runtime.threads import map_in_threads

PLANNING_EFFORT_PER_AXIS = 2500.0
_WORK_PER_VARIABLE = 2000.0  # of eliminating a block
_SPACINGS = (0, 12, 8, 5, 3)  # of the layers that are held, if any are
_NOISE = 0.3
_EFFORT_PER_STEP, _EFFORT_OF_A_RUN = 100.0, 6e4


class Block(NamedTuple):
    plan: Plan
    stored: PackedTables
    free: Ints
    held: Ints
    seen: Ints  # the states of the variables that are observed in any case
    log_weights: Floats

    @property
    def effort(self) -> float:
        return _EFFORT_OF_A_RUN + _EFFORT_PER_STEP * self.plan.n_steps + self.plan.cycles / 3

    def redraw(self, states: np.ndarray, random: np.random.Generator) -> None:
        clamped = np.concatenate([self.seen, states[self.held]])
        with Run(self.plan, self.stored, clamped, self.log_weights, False, Hardware(1)) as run:
            _, drawn = next(run.samples(1, random))
        states[self.free] = drawn[0, self.free]


class BlockMaker:
    def __init__(
        self, task: Task, model: ConditionedModel, most_entries: float, limits: Limits
    ) -> None:
        self._task, self._model = replace(task, barren=ints([])), model
        self._most_entries, self._budget = most_entries, Budget(limits)
        self._open = (task.stages < KEPT).nonzero()[0]
        self._scopes = scopes = inputs_of(self._task).scopes
        edges = Ragged.grouping(scopes.items, len(task.sizes))
        self._holders = Ragged(edges.starts, scopes.owners()[edges.items])

    def blocks(self, n: int, n_threads: int | None) -> tuple[Block, ...]:
        """With the spacing that holds the fewest variables, of as many as there is room to try."""
        spacings = _SPACINGS if n >= len(_SPACINGS) else _SPACINGS[2:3]
        tried = map_in_threads(lambda spacing: self._block(spacing, 0), spacings, n_threads)
        first, spacing = min(zip(tried, spacings, strict=True), key=lambda each: len(each[0].held))
        return first, *map_in_threads(
            lambda seed: self._block(spacing, seed), range(1, n), n_threads
        )

    def _block(self, spacing: int, seed: int) -> Block:
        random, whole, evidence = np.random.default_rng(seed), self._task, self._model.evidence
        cut = self._holding(self._layers(spacing, random) if spacing else ints([]))
        inputs, noise = inputs_of(cut), _NOISE * random.random(len(whole.sizes))
        most_work = min(_WORK_PER_VARIABLE, self._most_entries) * len(self._open)
        while True:
            free = greedy(cut, inputs, MIN_FILL, noise, most_work)
            task = self._holding(held := np.setdiff1d(self._open, free))
            own = inputs_of(task)
            plan = Plan(task, own, following(free)(task, own, self._budget))
            if plan.costs.entries[plan.n_inputs :].max() <= self._most_entries or not len(free):
                is_used = np.isin(whole.weighted, free).repeat(whole.sizes[whole.weighted])
                log_weights = evidence.log_weights[is_used]
                return Block(plan, self._model.stored, free, held, evidence.states, log_weights)
            most_work /= 3

    def _holding(self, held: Ints) -> Task:
        task, stages = self._task, self._task.stages.copy()
        stages[held] = ABSENT
        observed, weighted = (
            np.append(task.observed, held),
            task.weighted[~np.isin(task.weighted, held)],
        )
        return replace(task, stages=stages, observed=observed, weighted=weighted)

    def _layers(self, spacing: int, random: np.random.Generator) -> Ints:
        depths, waiting = np.full(len(self._task.sizes), -1), np.empty(len(self._open), np.int64)
        search = _breadth_first.compiled_if_slower_than(2e-6 * len(self._scopes.items))
        search(self._scopes, self._holders, random.permutation(self._open), waiting, depths)
        return self._open.compress(depths[self._open] % spacing == random.integers(spacing))


@kernel(0.3)
def _breadth_first(
    scopes: Ragged, holders: Ragged, roots: Ints, waiting: Ints, depths: Ints
) -> None:
    n_done = n_found = 0
    for root in roots:
        if depths[root] < 0:
            depths[root], waiting[n_found] = 0, root
            n_found += 1
        while n_done < n_found:
            for table in row(holders, waiting[n_done]):
                for other in row(scopes, table):
                    if depths[other] < 0:
                        depths[other], waiting[n_found] = depths[waiting[n_done]] + 1, other
                        n_found += 1
            n_done += 1
