"""One question for many rows of evidence.

The row is one more variable, kept to the end, and each column is soft evidence over its variable
and the row: one for the state seen, or for every state in a gap. So a single plan serves every
pattern of gaps, and its steps run along the rows. A model too wide for that is asked row by row,
where observing cuts it up.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgm.engine.eliminator import Eliminator, Job
from pgm.engine.evidence import Evidence
from pgm.engine.numerics import normalised
from pgm.engine.planning.economising import n_rows_at_once
from pgm.engine.running.outcome import Outcome
from pgm.engine.running.run import Run, foresee_runs
from pgm.errors import TooLarge
from pgm.inference.lowering.naming import named_best_rows, named_rows
from pgm.inference.lowering.rows import EvidenceRows
from pgm.inference.questions import Asked, Question
from pgm.inference.questions.along_rows import AlongRowsQuestion
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.questions.marginals import MarginalsQuestion
from pgm.inference.questions.table_marginals import ExpectedCounts, TableMarginalsQuestion
from pgm.inference.solver import Solver
from pgm.results import BatchExplanation, BatchMarginals
from pgm.runtime.lanes import WIDTH
from pgm.runtime.machine import n_cores
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Bools, Floats, Ints, ints, starts_of
from pgm.runtime.threads import map_in_threads
from pgm.runtime.workers import map_on, parts_of
from pgm.tuning import TUNING

# What to do with the outcome for some rows side by side, and with that for one row alone.
OfRows = Callable[[slice, Run], None]
OfOneRow = Callable[[int, Outcome, Evidence], None]


class Batch:
    def __init__(self, solver: Solver, asked: Asked, rows: EvidenceRows) -> None:
        self._solver, self._asked, self._rows = solver, asked, rows
        network = self._network = solver.network
        self._sizes, self._n_rows, self._evidence = network.skeleton.sizes, rows.n_rows, rows.blank
        self._listed = range(network.n_visible) if asked is None else list(asked)

    def marginals(self) -> BatchMarginals:
        hard = self._evidence.hard
        free = [each for each in self._listed if each not in hard]
        self._check_room(self._sizes[list(self._listed)].sum())
        table, is_possible = self._gathered(Batch._posteriors, free)
        return named_rows(self._network, self._listed, hard, table.T, is_possible)

    def _posteriors(self, free: list[int]) -> tuple[Floats, Bools]:
        """States x rows, for the variables end to end; and which rows are possible."""
        sizes = self._sizes[free]
        starts = starts_of(sizes)
        table = np.zeros((starts[-1], self._n_rows))
        is_possible = np.zeros(self._n_rows, np.bool_)

        def of_rows(rows: slice, run: Run) -> None:
            n_rows = rows.stop - rows.start
            is_possible[rows] = run.log_totals_by_row()[:n_rows] > -np.inf
            if free:
                weights = run.results.reshape(len(table), -1)[:, :n_rows]
                table[:, rows] = normalised(weights, sizes, run.in_logs)

        def of_one_row(row: int, run: Outcome, evidence: Evidence) -> None:
            seen = ints([evidence.hard.get(each, -1) for each in free])
            if (is_unseen := seen < 0).any():
                posteriors = np.exp(run.results) if run.in_logs else run.results
                table[is_unseen.repeat(sizes), row] = posteriors
            table[(starts[:-1] + seen)[~is_unseen], row] = 1.0
            is_possible[row] = True

        self._ask(MarginalsQuestion, self._asked, of_rows, of_one_row)
        return table, is_possible

    def expected_counts(self, row_weights: Floats) -> tuple[Floats, Floats]:
        """Each table entry's posterior, summed over the weighted rows; and each row's log Z.

        The counts are undefined if a row is impossible.
        """
        counts = ExpectedCounts(self._network.stored)
        scores = np.full(self._n_rows, -np.inf)

        def of_rows(rows: slice, run: Outcome, evidence: Evidence = self._evidence) -> None:
            scores[rows] = run.log_totals_by_row()[: rows.stop - rows.start]
            counts.add(rows, run, evidence, row_weights[rows])

        def of_one_row(row: int, run: Outcome, evidence: Evidence) -> None:
            of_rows(slice(row, row + 1), run, evidence)

        self._ask(TableMarginalsQuestion, None, of_rows, of_one_row)
        return counts.totals, scores

    def log_partitions(self) -> Floats:
        scores: Floats = self._gathered(Batch._scores, LogPartitionQuestion, None, [])[0]
        return scores

    def argmax(self) -> BatchExplanation:
        self._check_room(2 * len(self._listed))
        scores, states = self._gathered(
            Batch._scores, ArgmaxQuestion, self._asked, list(self._listed)
        )
        return named_best_rows(self._network, self._listed, states, scores, self.log_partitions)

    def _scores(self, kind: type[Question], asked: Asked, traced: list[int]) -> tuple[Floats, Ints]:
        """Each row's log total, and the best states of the `traced` variables."""
        scores = np.full(self._n_rows, -np.inf)
        states = np.zeros((len(traced), self._n_rows), np.int64)

        def note(rows: slice | int, chosen: Ints, evidence: Evidence) -> None:
            chosen[..., evidence.observed] = evidence.states
            states[:, rows] = chosen.T[traced]

        def of_rows(rows: slice, run: Run) -> None:
            n_rows = rows.stop - rows.start
            scores[rows] = run.results[:n_rows] + self._evidence.log_constant
            if traced:
                note(rows, run.best_of_each_row()[:n_rows], self._evidence)

        def of_one_row(row: int, run: Outcome, evidence: Evidence) -> None:
            scores[row] = run.log_total + evidence.log_constant
            if traced:
                _, best = next(run.best(1))
                note(row, best, evidence)

        self._ask(kind, asked, of_rows, of_one_row)
        return scores, states

    def _check_room(self, entries_per_row: int) -> None:
        self._solver.limits.check_bytes(
            8.0 * entries_per_row * self._n_rows,
            f"the answer for {self._n_rows:,} rows",
            "name fewer variables, or give fewer rows",
        )

    def _gathered(self, method: Callable[..., tuple[Any, ...]], *arguments: Any) -> Sequence[Any]:
        """The arrays that a method gives, with the rows last. An executor takes them in parts."""
        executor = self._solver.hardware.executor
        if executor is None or not self._n_rows:
            return method(self, *arguments)
        tasks = [
            (self._solver.shared, self._asked, rows, method, *arguments)
            for rows in map(self._rows.part, parts_of(self._n_rows))
        ]
        results = map_on(executor, _of_part, tasks)
        return [np.concatenate(arrays, axis=-1) for arrays in zip(*results, strict=True)]

    def _ask(
        self, kind: type[Question], asked: Asked, of_rows: OfRows, of_one_row: OfOneRow
    ) -> None:
        """Hand on the outcome for all the rows that have any weight."""
        if not self._n_rows or self._evidence.log_constant == -np.inf:
            return
        question = kind.about(asked, self._evidence)
        if self._n_rows > 1 and (job := self._job_along_rows(question)):
            self._side_by_side(job, question.normalises, of_rows)
            return
        for row in range(self._n_rows):
            evidence = self._rows.of_row(row)
            with self._solver.run(kind.about(asked, evidence), evidence) as run:
                if run.log_total + evidence.log_constant > -np.inf:
                    of_one_row(row, run, evidence)

    def _job_along_rows(self, question: Question) -> Job | None:
        """For as many rows as stay in the cache, or none if even a few cost too much."""
        solver, limits = self._solver, self._solver.limits
        try:
            narrow = solver.planned(AlongRowsQuestion.of(question, WIDTH))
        except TooLarge:
            return None
        if not narrow.plan.fits(limits) or narrow.plan.work > WIDTH * TUNING.most_row_work:
            return None
        n_rows = n_rows_at_once(narrow.plan, self._n_rows, limits)
        wide = solver.planned(AlongRowsQuestion.of(question, n_rows))
        return wide if wide.plan.fits(limits) else narrow

    def _side_by_side(self, job: Job, normalise: bool, of_rows: OfRows) -> None:
        solver, plan, evidence = self._solver, job.plan, self._evidence
        n_at_once = int(plan.task.sizes[plan.task.row])
        on_one_thread = Eliminator(solver.limits, solver.hardware._replace(n_jobs=1))
        firsts = range(0, self._n_rows, n_at_once)

        foresee_runs(plan, len(firsts), on_one_thread.hardware)

        def from_row(first: int) -> None:
            logs = self._rows.log_weights(slice(first, first + n_at_once)).T
            if logs.shape[1] < n_at_once:  # the last row fills the rest
                logs = np.pad(logs, [(0, 0), (0, n_at_once - logs.shape[1])], "edge")
            own = evidence.with_log_weights(logs.ravel())
            with on_one_thread.run(job, self._network.stored, own, normalise) as run:
                assert isinstance(run, Run)  # a plan along rows is never sliced or simplified
                if run.log_total > -np.inf:
                    of_rows(slice(first, min(first + n_at_once, self._n_rows)), run)
            progress.advance(plan.cycles)

        n_that_fit = solver.limits.memory / plan.peak_bytes
        n_threads = int(min(solver.hardware.n_jobs or n_cores(), n_that_fit))
        with Progress(plan.cycles * len(firsts)) as progress:
            map_in_threads(from_row, firsts, n_threads)


def _of_part(solver: Solver, asked: Asked, rows: EvidenceRows, method: Any, *arguments: Any) -> Any:
    return method(Batch(solver, asked, rows), *arguments)
