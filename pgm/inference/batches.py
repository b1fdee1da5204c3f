"""One question for many rows of evidence.

The row is one more variable, kept to the end, and each column is soft evidence over its variable
and the row: one for the state seen, or for every state in a gap. So a single plan serves every
pattern of gaps, and its steps run along the rows. A model too wide for that is asked row by row,
where observing cuts it up.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgm.cases.rows import Cases
from pgm.engine.eliminator import Eliminator, Job
from pgm.engine.evidence import Evidence
from pgm.engine.numerics import normalised
from pgm.engine.running.outcome import Outcome
from pgm.engine.running.run import Run, foresee_runs
from pgm.errors import InvalidQuestion, TooLarge, listing, warn_caller
from pgm.factors.coding import decode
from pgm.factors.variable import Name
from pgm.inference.questions import Asked, Question
from pgm.inference.questions.along_rows import AlongRowsQuestion
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.questions.marginals import MarginalsQuestion
from pgm.inference.questions.table_marginals import ExpectedCounts, TableMarginalsQuestion
from pgm.inference.solver import Solver
from pgm.results import BatchExplanation, BatchMarginals, Explanation
from pgm.runtime.lanes import WIDTH
from pgm.runtime.machine import n_cores
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Bools, Floats, Ints, floor_power_of_two, ints, offsets_in, starts_of
from pgm.runtime.threads import map_in_threads
from pgm.runtime.workers import map_on, parts_of
from pgm.tuning import TUNING

_CACHED_BYTES = 8e6  # rows are taken so that their tables stay about this small

# What to do with the outcome for some rows side by side, and with that for one row alone.
OfRows = Callable[[slice, Run], None]
OfOneRow = Callable[[int, Outcome, Evidence], None]


class Batch:
    def __init__(self, solver: Solver, asked: Asked, common: Evidence, cases: Cases) -> None:
        self._solver, self._asked, self._common, self._cases = solver, asked, common, cases
        network = self._network = solver.network
        sizes = self._sizes = network.skeleton.sizes
        self._n_rows = cases.n_rows
        self._listed = list(range(network.n_visible) if asked is None else asked)
        columns = {network.numbers[name]: column for name, column in cases.columns.items()}
        if both := columns.keys() & common.hard.keys():
            raise InvalidQuestion(
                f"{listing(network.named(both))} cannot be both a column and in given; "
                "ignore= leaves a column out"
            )
        self._columns = {each: own for each, own in columns.items() if (own < sizes[each]).any()}
        blank = {each: np.zeros(sizes[each]) for each in self._columns}
        self._evidence = Evidence(common.hard, blank | common.soft)

    def marginals(self) -> BatchMarginals:
        hard = self._common.hard
        free = [each for each in self._listed if each not in hard]
        self._check_room(self._sizes[self._listed].sum())
        table, is_possible = self._gathered(Batch._posteriors, free)
        first_of = dict(zip(free, starts_of(self._sizes[free]).tolist(), strict=False))
        result = BatchMarginals()
        for each in self._listed:
            name, _, size = self._network.singles[each]
            if each in hard:
                result[name] = np.zeros((self._n_rows, size))
                result[name][:, hard[each]] = 1.0
            else:
                result[name] = table[first_of[each] :][:size].T
            result[name][~is_possible] = np.nan
        result.impossible = (~is_possible).nonzero()[0].tolist()
        _warn_of(result.impossible)
        return result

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

    def expected_counts(self) -> tuple[Floats, Floats]:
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

        row_weights = self._cases.row_weights
        self._ask(TableMarginalsQuestion, None, of_rows, of_one_row)
        return counts.totals, scores

    def log_partitions(self) -> Floats:
        scores: Floats = self._gathered(Batch._scores, LogPartitionQuestion, None, [])[0]
        return scores

    def argmax(self) -> BatchExplanation:
        self._check_room(2 * len(self._listed))
        scores, states = self._gathered(Batch._scores, ArgmaxQuestion, self._asked, self._listed)
        variables = [self._network.variables[each] for each in self._listed]
        assignment = {
            variable.name: decode(variable, column, scores == -np.inf)
            for variable, column in zip(variables, states, strict=True)
        }
        best = Explanation(assignment, scores, self.log_partitions)
        _warn_of(best.impossible)
        return best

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
            (self._solver.shared, self._asked, self._common, cases, method, *arguments)
            for cases in map(self._cases.of_rows, parts_of(self._n_rows))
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
            codes = ((each, int(column[row])) for each, column in self._columns.items())
            seen = {each: code for each, code in codes if code < self._sizes[each]}
            evidence = Evidence(self._common.hard | seen, self._common.soft)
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
        n_that_fit = min(_CACHED_BYTES, limits.memory / 4) / narrow.plan.peak_bytes * WIDTH
        n_rows = floor_power_of_two(min(n_that_fit, TUNING.rows_at_once, 2 * self._n_rows - 1))
        if n_rows <= WIDTH:
            return narrow
        wide = solver.planned(AlongRowsQuestion.of(question, n_rows))
        return wide if wide.plan.fits(limits) else narrow

    def _side_by_side(self, job: Job, normalise: bool, of_rows: OfRows) -> None:
        solver, plan, evidence = self._solver, job.plan, self._evidence
        n_at_once = int(plan.task.sizes[plan.task.row])
        log_weights_from = self._likelihoods(n_at_once)
        on_one_thread = Eliminator(solver.limits, solver.hardware._replace(n_jobs=1))
        firsts = range(0, self._n_rows, n_at_once)

        foresee_runs(plan, len(firsts), on_one_thread.hardware)

        def from_row(first: int) -> None:
            own = evidence.with_log_weights(log_weights_from(first))
            with on_one_thread.run(job, self._network.stored, own, normalise) as run:
                assert isinstance(run, Run)  # a plan along rows is never sliced or simplified
                if run.log_total > -np.inf:
                    of_rows(slice(first, min(first + n_at_once, self._n_rows)), run)
            progress.advance(plan.cycles)

        n_that_fit = solver.limits.memory / plan.peak_bytes
        n_threads = int(min(solver.hardware.n_jobs or n_cores(), n_that_fit))
        with Progress(plan.cycles * len(firsts)) as progress:
            map_in_threads(from_row, firsts, n_threads)

    def _likelihoods(self, n_at_once: int) -> Callable[[int], Floats]:
        """From a first row, to the log weight of each state of the weighted variables by row."""
        evidence = self._evidence
        sizes = self._sizes[list(evidence.weighted)]
        # Rows past the end are all gaps, and so are variables that only have a likelihood.
        n_padded = self._n_rows + -self._n_rows % n_at_once
        codes = np.tile(sizes[:, None].astype(np.int32), (1, n_padded))
        for place, each in enumerate(evidence.weighted):
            codes[place, : self._n_rows] = self._columns.get(each, sizes[place])
        owners = np.arange(len(sizes)).repeat(sizes)
        states = offsets_in(starts_of(sizes))[:, None]
        gaps = sizes[owners][:, None]

        def log_weights_from(first: int) -> Floats:
            seen = codes[owners, first : first + n_at_once]
            fits = (seen == states) | (seen == gaps)
            return np.where(fits, evidence.log_weights[:, None], -np.inf).ravel()

        return log_weights_from


def _of_part(
    solver: Solver, asked: Asked, common: Evidence, cases: Cases, method: Any, *arguments: Any
) -> Any:
    return method(Batch(solver, asked, common, cases), *arguments)


def warn_if_shown(names: list[Name]) -> None:
    """For variables that are asked about, although every row has their state."""
    if names:
        warn_caller(
            f"every row shows {listing(names)}, so the answer only repeats the data; "
            "to predict a variable, leave its column out with ignore= (--ignore)"
        )


def _warn_of(impossible: list[int]) -> None:
    if impossible:
        warn_caller(f"these rows are impossible, and have no answer: {listing(impossible)}")
