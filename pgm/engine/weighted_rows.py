"""Log Z for each of many rows, and the gradient of a weighted sum of those.

The row is one more variable, in which some tables and the evidence differ. The forward sweep keeps
it. For the gradient it gets the likelihood weight / Z and is summed out like any other, so a shared
table's marginal is its gradient over all the rows, and no row's own is ever held.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from pgm.engine.eliminator import Eliminator, Job
from pgm.engine.evidence import Evidence
from pgm.engine.inputs import inputs_of
from pgm.engine.numerics import log_mask
from pgm.engine.planning.economising import n_rows_at_once
from pgm.engine.planning.search import FULL_EFFORT, beyond, search
from pgm.engine.running.outcome import Outcome
from pgm.engine.running.run import foresee_runs
from pgm.engine.tables import PackedTables, pack_flat
from pgm.engine.task import ABSENT, KEPT, Skeleton, Task
from pgm.runtime.lanes import WIDTH
from pgm.runtime.ragged import Floats, Ints, Ragged, ints, offsets_in, starts_of
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING

_WORK_OF_A_START = 1e6  # of a run, in multiply-adds

T = TypeVar("T")


class RowGraph(NamedTuple):
    """All that a plan depends on."""

    sizes: tuple[int, ...]
    scopes: tuple[tuple[int, ...], ...]
    n_shared: int  # the first tables; each row has its own of the rest
    observed: tuple[int, ...]
    with_gaps: tuple[int, ...]  # of those

    def weighted(self, n_rows: int) -> tuple[int, ...]:
        """Rows side by side take all their evidence as likelihoods."""
        return self.observed if n_rows > 1 else self.with_gaps

    def task(self, n_rows: int, is_reversed: bool) -> Task:
        row = len(self.sizes)
        axis = (row,) * (n_rows > 1)
        shared, own = self.scopes[: self.n_shared], self.scopes[self.n_shared :]
        scopes = [*shared, *(scope + axis for scope in own)]
        weighted = ints(self.weighted(n_rows))
        observed = np.setdiff1d(ints(self.observed), weighted)
        stages = np.zeros(row + 1, np.int64)
        stages[observed] = ABSENT
        stages[row] = ABSENT if not axis else 0 if is_reversed else KEPT
        return Task(
            Skeleton(ints([*self.sizes, n_rows]), Ragged.of(scopes)),
            np.arange(len(scopes)),
            stages,
            kept=(stages == KEPT).nonzero()[0],
            observed=observed,
            weighted=np.append(weighted, ints(axis * is_reversed)),
            row=row if axis else None,
            wants_table_marginals=is_reversed,
        )


class WeightedRows:
    """`shared` has logs end to end, and `own` a row of them for each row.

    `states` is observed variables x rows, in which a number below zero is a gap.
    """

    def __init__(
        self, eliminator: Eliminator, graph: RowGraph, shared: Floats, own: Floats, states: Ints
    ) -> None:
        self._eliminator, self._graph, self._states = eliminator, graph, states
        self._shared, self._own, self._n_rows = shared, own, len(own)

    def log_totals(self) -> Floats:
        def of_part(rows: slice, run: Outcome, *_: object) -> Floats:
            return run.log_totals_by_row()[: rows.stop - rows.start]

        return np.concatenate([np.empty(0), *self._map(of_part, np.zeros(self._n_rows), False)])

    def gradients(self, weights: Floats, log_totals: Floats) -> tuple[Floats, Floats, float]:
        """In `shared` and in `own`. One row needs no log total, and gets its own back third."""
        of_shared, of_own, log_total = np.zeros(len(self._shared)), np.zeros(self._own.shape), 0.0
        for sign in (1.0, -1.0):
            shares = np.where(log_totals > -np.inf, np.maximum(sign * weights, 0.0), 0.0)
            with np.errstate(all="ignore"):
                logs = np.where(shares > 0.0, np.log(shares) - log_totals, -np.inf)

            def of_part(
                rows: slice,
                run: Outcome,
                stored: PackedTables,
                seen: Ints,
                shares: Floats = sign * shares,
            ) -> tuple[Floats, float]:
                marginals = np.zeros(stored.starts[-2])
                if run.log_total > -np.inf:
                    places = run.plan.unsliced.stored_places(stored, seen)
                    marginals[places] = np.exp(run.results) if run.in_logs else run.results
                marginals *= shares[rows].sum()
                by_row = marginals[len(self._shared) :].reshape(-1, self._n_at_once)
                of_own[rows] += by_row[:, : rows.stop - rows.start].T
                return marginals[: len(self._shared)], run.log_total

            for part, log_total in self._map(of_part, logs, True):  # noqa: B007
                of_shared += part
        return of_shared, of_own, log_total

    def _job(self, n_rows: int, is_reversed: bool) -> Job:
        key = (self._graph, n_rows, is_reversed)
        return self._eliminator.jobs.get(key) or self._eliminator.planned(
            key, self._graph.task(n_rows, is_reversed), search, FULL_EFFORT
        )

    @cached_property
    def _n_at_once(self) -> int:
        """One, where observing cuts the graph up or its steps are large enough already."""
        limits = self._eliminator.limits
        if self._n_rows < 2:
            return 1
        if (self._graph, WIDTH, True) not in self._eliminator.jobs:
            most_work = min(
                4 * self._job(1, False).plan.work + _WORK_OF_A_START, TUNING.most_row_work
            )
            task = self._graph.task(WIDTH, False)
            if len(beyond(task, inputs_of(task), WIDTH * most_work)):
                return 1
        narrow = self._job(WIDTH, True).plan
        n_rows = n_rows_at_once(narrow, self._n_rows, limits)
        fits = all(self._job(n_rows, each).plan.fits(limits) for each in (False, True))
        return n_rows if fits else 1

    def _map(
        self,
        answer: Callable[[slice, Outcome, PackedTables, Ints], T],
        row_logs: Floats,
        is_reversed: bool,
    ) -> list[T]:
        """For each part of the rows that has any weight."""
        n, eliminator = self._n_at_once, self._eliminator
        parts = [slice(first, min(first + n, self._n_rows)) for first in range(0, self._n_rows, n)]
        if not (parts := [rows for rows in parts if row_logs[rows].max() > -np.inf]):
            return []
        job, n_threads = self._job(n, is_reversed), 1
        task = job.plan.unsliced.task
        job.plan.check(eliminator.limits)
        shapes = Ragged(task.skeleton.scopes.starts, task.sizes[task.skeleton.scopes.items])
        lengths = ints(list(map(math.prod, shapes.tolist())))
        if n > 1:
            n_threads = int(
                min(eliminator.hardware.n_jobs or 1, eliminator.limits.memory / job.plan.peak_bytes)
            )
            eliminator = Eliminator(eliminator.limits, eliminator.hardware._replace(n_jobs=1))
        foresee_runs(job.plan, len(parts), eliminator.hardware)
        is_weighted = np.isin(self._graph.observed, task.weighted)
        sizes = task.sizes[ints(self._graph.weighted(n))]
        columns = is_weighted.nonzero()[0].repeat(sizes)
        positions = offsets_in(starts_of(sizes))[:, None].astype(self._states.dtype)

        def packed(rows: Ints) -> PackedTables:
            return pack_flat(
                [self._shared, self._own[rows].T], lengths, np.ones(len(lengths), np.bool_)
            )

        same_for_all = None if self._own.size else packed(ints([]))

        def run_part(rows: slice) -> T:
            padded = np.arange(rows.start, rows.start + n).clip(max=rows.stop - 1)
            stored, states = same_for_all or packed(padded), self._states.take(padded, axis=1)
            seen = states[columns]
            fits = np.empty((len(seen) + (is_reversed and n > 1), n), np.bool_)
            fits[: len(seen)], fits[len(seen) :] = (seen == positions) | (seen < 0), False
            logs = log_mask(fits)
            logs[len(seen) :, : rows.stop - rows.start] = row_logs[rows]
            hard = dict(zip(task.observed.tolist(), states[~is_weighted, 0].tolist(), strict=True))
            evidence = Evidence(hard, {}).with_log_weights(logs.ravel())
            with eliminator.run(job, stored, evidence, is_reversed) as run:
                return answer(rows, run, stored, evidence.states)

        return map_in_threads(run_part, parts, n_threads)
