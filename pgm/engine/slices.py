"""Running a sliced plan: once for each joint state of the sliced variables."""

from __future__ import annotations  # or naming np.random would import it

import heapq
from collections.abc import Iterable, Iterator
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pgm.engine.hardware import Hardware
from pgm.engine.plan import Plan
from pgm.engine.progress import Progress
from pgm.engine.ragged import Floats, Ints, starts_of
from pgm.engine.run import Outcome, Run
from pgm.engine.tables import Tables
from pgm.engine.workers import Shared, map_on

_MOST_GROUPS = 256  # of slices; they are added up alike with and without an executor


class _Slices(NamedTuple):
    plan: Plan
    stored: Tables
    states: Ints
    log_weights: Floats
    hardware: Hardware

    def states_of(self, number: int) -> Ints:
        return np.array(np.unravel_index(number, self.plan.task.structure.sizes[self.plan.sliced]), np.int64)

    def run(self, number: int, progress: Progress | None = None) -> Run:
        task, fixed = self.plan.task, self.states_of(number)
        # Of a sliced variable's likelihoods, a slice has only its own.
        is_used = np.ones(len(self.log_weights), np.bool_)
        starts = starts_of(task.structure.sizes[task.weighted])
        for variable, state in zip(self.plan.sliced, fixed, strict=True):
            for place in (task.weighted == variable).nonzero()[0]:
                is_used[starts[place] : starts[place + 1]] = False
                is_used[starts[place] + state] = True
        states = np.concatenate([self.states, fixed])
        return Run(self.plan, self.stored, states, self.log_weights[is_used], False, self.hardware, progress)

    def added(self, numbers: range, progress: Progress | None = None) -> tuple[Floats, Floats]:
        """Some slices' totals, and the sum of their results."""
        totals, results = np.empty(len(numbers)), np.full(int(self.plan.results_length), -np.inf)
        for place, number in enumerate(numbers):
            with self.run(number, progress or Progress(0)) as run:
                totals[place] = run.log_total
                (np.maximum if self.plan.maximises else np.logaddexp)(results, run.results, out=results)
        return totals, results


class SlicedRun(Outcome):
    """The outcome of the whole plan, from its slices. A traceback runs the slices that it needs again, here."""

    def __init__(
        self, plan: Plan, stored: Tables, states: Ints, log_weights: Floats, normalise: bool, hardware: Hardware
    ) -> None:
        self.plan, self._slices = plan, _Slices(plan, stored, states, log_weights, hardware)
        whole, sizes = plan.whole, plan.task.structure.sizes
        add = np.maximum if whole.maximises else np.logaddexp
        self.results, self.in_logs = np.full(int(whole.results_length), -np.inf), True
        # The marginal of a sliced variable is made of the slices' totals.
        targets = whole.task.targets
        is_sliced = np.isin(targets, plan.sliced)
        direct = (~is_sliced).repeat(sizes[targets]) if len(targets) else np.ones(len(self.results), np.bool_)
        self._totals = np.empty(plan.n_slices)
        # An executor's results all wait to be added, so large ones come in fewer groups.
        n_groups = int(max(1, min(plan.n_slices, _MOST_GROUPS, plan.peak_bytes / 8 / plan.results_length)))
        groups = [range(*span) for span in pairwise(plan.n_slices * n // n_groups for n in range(n_groups + 1))]
        with Progress(plan.cycles * plan.n_slices) as progress:
            sums: Iterable[tuple[Floats, Floats]] = (self._slices.added(group, progress) for group in groups)
            if hardware.executor is not None:
                shared = Shared(self._slices._replace(hardware=hardware.of_a_worker))
                sums = map_on(hardware.executor, _Slices.added, [(shared, group) for group in groups])
            for group, (totals, results) in zip(groups, sums, strict=True):
                self._totals[group.start : group.stop] = totals
                if direct.any():
                    self.results[direct] = add(self.results[direct], results)
        self.log_total = float(add.reduce(self._totals))
        for target, start in zip(targets[is_sliced], starts_of(sizes[targets])[:-1][is_sliced], strict=True):
            by_state = np.moveaxis(self._totals.reshape(sizes[plan.sliced]), plan.sliced.tolist().index(target), 0)
            self.results[start : start + sizes[target]] = add.reduce(by_state.reshape(sizes[target], -1), axis=1)
        if normalise and self.log_total > -np.inf:
            self.results -= self.log_total

    def best(self, k: int) -> Iterator[tuple[float, Ints]]:
        if not self.plan.maximises:  # nothing to choose, and the slices add up
            return iter([(self.log_total, np.zeros(len(self.plan.task.roles), np.int64))])
        found: list[tuple[float, Ints]] = []
        for number in np.argsort(-self._totals, kind="stable"):
            if self._totals[number] <= (found[-1][0] if len(found) == k else -np.inf):
                break
            with self._slices.run(number) as run:
                own = list(run.best(k))
            for _, states in own:
                states[self.plan.sliced] = self._slices.states_of(number)
            found = heapq.nlargest(k, found + own, key=itemgetter(0))
        return iter(found)

    def samples(self, n: int, random: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        chances = np.exp(self._totals - self._totals.max())
        counts, places = random.multinomial(n, chances[chances > 0.0] / chances.sum()), random.permutation(n)
        for number, count, start in zip(chances.nonzero()[0], counts, starts_of(counts), strict=False):
            if count:
                with self._slices.run(number) as run:
                    for rows, states in run.samples(count, random):
                        states[:, self.plan.sliced] = self._slices.states_of(number)
                        yield places[start + rows], states
