"""Running a sliced plan: once for each joint state of the sliced variables."""

from __future__ import annotations  # or naming np.random would import it

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from pgm.engine.numerics import normalised
from pgm.engine.planning.plan import BYTES, Plan
from pgm.engine.running.outcome import Outcome
from pgm.engine.running.run import Run, foresee_runs
from pgm.engine.tables import PackedTables
from pgm.runtime.hardware import Hardware
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Floats, Ints, ints, starts_of
from pgm.runtime.workers import Shared, map_on

_MOST_GROUPS = 256  # of slices; they are added up alike with and without an executor


class _Slices(NamedTuple):
    plan: Plan
    stored: PackedTables
    states: Ints
    log_weights: Floats
    hardware: Hardware

    @property
    def add(self) -> np.ufunc:
        return np.maximum if self.plan.task.maximises else np.logaddexp

    def states_of(self, number: int) -> Ints:
        return ints(np.unravel_index(number, self.plan.task.sizes[self.plan.sliced]))

    def run(self, number: int, progress: Progress | None = None) -> Run:
        task, fixed = self.plan.task, self.states_of(number)
        # Of a sliced variable's likelihoods, a slice has only its own.
        is_used = np.ones(len(self.log_weights), np.bool_)
        starts = starts_of(task.sizes[task.weighted])
        for variable, state in zip(self.plan.sliced, fixed, strict=True):
            for place in (task.weighted == variable).nonzero()[0]:
                is_used[starts[place] : starts[place + 1]] = False
                is_used[starts[place] + state] = True
        states = np.concatenate([self.states, fixed])
        log_weights = self.log_weights[is_used]
        return Run(self.plan, self.stored, states, log_weights, False, self.hardware, progress)

    def added(self, numbers: range, progress: Progress | None = None) -> tuple[Floats, Floats]:
        """Some slices' totals, and the sum of their results laid out as the unsliced plan's."""
        totals = np.empty(len(numbers))
        results = np.full(int(self.plan.unsliced.results_length), -np.inf)
        places_of = self._placing()
        for position, number in enumerate(numbers):
            with self.run(number, progress) as run:
                totals[position] = run.log_total
                if (places := places_of(number)) is not None:
                    results[places] = self.add(results[places], run.results)
        return totals, results

    def _placing(self) -> Callable[[int], Any]:
        """From a slice's number, to where its results lie among those of the unsliced plan."""
        plan, unsliced = self.plan, self.plan.unsliced
        if plan.task.wants_tables:
            all_entries = unsliced.stored_places(self.stored, self.states)
            order = all_entries.argsort()

            def places_of(number: int) -> Ints:
                states = np.concatenate([self.states, self.states_of(number)])
                entries = plan.stored_places(self.stored, states)
                return order[all_entries.searchsorted(entries, sorter=order)]

            return places_of
        if not len(targets := unsliced.task.targets):
            return lambda _: slice(None)
        is_left = np.isin(targets, plan.task.targets).repeat(plan.task.sizes[targets])
        return lambda _: is_left if len(plan.task.targets) else None


class SlicedRun(Outcome):
    """The outcome of the unsliced plan. A traceback runs the slices that it needs again, here."""

    def __init__(
        self,
        plan: Plan,
        stored: PackedTables,
        states: Ints,
        log_weights: Floats,
        normalise: bool,
        hardware: Hardware,
    ) -> None:
        self.plan, self.in_logs = plan, True
        self._slices = _Slices(plan, stored, states, log_weights, hardware)
        self.results = np.full(int(plan.unsliced.results_length), -np.inf)
        self._totals = np.empty(plan.n_slices)
        foresee_runs(plan, plan.n_slices, hardware)
        groups, add = _groups_of(plan), self._slices.add
        with Progress(plan.cycles * plan.n_slices) as progress:
            for group, (totals, results) in zip(groups, self._sums(groups, progress), strict=True):
                self._totals[group.start : group.stop] = totals
                add(self.results, results, out=self.results)
        self.log_total = float(add.reduce(self._totals))
        self._fill_in_sliced_targets()
        if normalise and self.log_total > -np.inf:
            self.results -= self.log_total

    def _sums(self, groups: list[range], progress: Progress) -> Iterable[tuple[Floats, Floats]]:
        hardware = self._slices.hardware
        if hardware.executor is None:
            return (self._slices.added(group, progress) for group in groups)
        shared = Shared(self._slices._replace(hardware=hardware.of_a_worker))
        return map_on(hardware.executor, _Slices.added, [(shared, group) for group in groups])

    def _fill_in_sliced_targets(self) -> None:
        """The marginal of a sliced variable is made of the slices' totals."""
        sliced, sizes = self.plan.sliced.tolist(), self.plan.task.sizes
        targets = self.plan.unsliced.task.targets
        totals = self._totals.reshape(sizes[sliced])
        for target, start in zip(targets.tolist(), starts_of(sizes[targets]), strict=False):
            if target in sliced:
                by_state = np.moveaxis(totals, sliced.index(target), 0).reshape(sizes[target], -1)
                self.results[start:][: sizes[target]] = self._slices.add.reduce(by_state, axis=1)

    def best(self, k: int) -> Iterator[tuple[float, Ints]]:
        if not self.plan.task.maximises:  # nothing to choose, and the slices add up
            return iter([(self.log_total, np.zeros(len(self.plan.task.stages), np.int64))])
        found: list[tuple[float, Ints]] = []
        for number in np.argsort(-self._totals, kind="stable"):
            to_beat = found[-1][0] if len(found) == k else -np.inf
            if self._totals[number] <= to_beat:
                break
            with self._slices.run(number) as run:
                own = list(run.best(k))
            for _, states in own:
                states[self.plan.sliced] = self._slices.states_of(number)
            found = heapq.nlargest(k, found + own, key=itemgetter(0))
        return iter(found)

    def samples(self, n: int, random: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        chances = normalised(self._totals, ints([len(self._totals)]), in_logs=True)
        (numbers,) = chances.nonzero()
        counts = random.multinomial(n, chances[numbers])
        places = random.permutation(n)
        for number, count, start in zip(numbers.tolist(), counts, starts_of(counts), strict=False):
            if count:
                with self._slices.run(number) as run:
                    for rows, states in run.samples(count, random):
                        states[:, self.plan.sliced] = self._slices.states_of(number)
                        yield places[start + rows], states


def _groups_of(plan: Plan) -> list[range]:
    """An executor's results all wait to be added, so large ones come in fewer groups."""
    n_that_fit = plan.peak_bytes / BYTES / max(plan.unsliced.results_length, 1)
    n_groups = int(max(1, min(plan.n_slices, _MOST_GROUPS, n_that_fit)))
    cuts = [plan.n_slices * group // n_groups for group in range(n_groups + 1)]
    return [range(start, stop) for start, stop in pairwise(cuts)]
