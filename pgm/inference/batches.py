"""One question for many rows of evidence.

The row is one more variable, kept to the end, and each column is soft evidence over its variable and the
row: one for the state seen, or for every state in a gap. So a single plan serves every pattern of gaps,
and its steps run along the rows. A model too wide for that is asked row by row, where observing cuts it up.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pgm.cases.rows import Cases
from pgm.engine.lanes import WIDTH
from pgm.engine.machine import n_cores
from pgm.engine.plan import Plan
from pgm.engine.progress import Progress
from pgm.engine.ragged import Bools, Floats, Ints, ints, starts_of
from pgm.engine.run import Outcome, Run
from pgm.engine.search import BRIEF_EFFORT
from pgm.engine.task import KEPT, Structure
from pgm.engine.threads import map_in_threads
from pgm.engine.workers import map_on
from pgm.errors import InvalidQuestion, TooLarge, listing, warn_caller
from pgm.factors.coding import decode
from pgm.factors.variable import Name
from pgm.inference import families
from pgm.inference.answers import Explanation
from pgm.inference.evidence import Evidence
from pgm.inference.solver import Solver
from pgm.inference.tasks import Asked, task_for

_MOST_ROWS = 256  # at once
_CACHED_BYTES = 8e6  # rows are taken so that their tables stay about this small
_MOST_ROW_WORK = 3e8  # past this, planning each row's own pattern of gaps costs less than it saves
_LEAST_PART, _MOST_PARTS = 4096, 256


class BatchMarginals(dict[Name, Floats]):
    """Each name's posteriors, as rows x states. `impossible` has the numbers of the rows that are NaN."""

    impossible: list[int]


class Batch:
    def __init__(self, solver: Solver, asked: Asked, evidence: Evidence, cases: Cases) -> None:
        self._solver, self._asked, self._common = solver, asked, evidence
        network = self._network = solver.network
        self._cases, self._n_rows, columns = cases, cases.n_rows, cases.columns
        self._listed = list(range(network.n_visible) if asked is None else asked)
        self._sizes = network.structure.sizes
        numbered = {network.numbers[name]: column for name, column in columns.items()}
        if both := numbered.keys() & evidence.hard.keys():
            raise InvalidQuestion(
                f"{listing(network.named(both))} cannot be both a column and in given; ignore= leaves a column out"
            )
        self._columns = {each: column for each, column in numbered.items() if (column < self._sizes[each]).any()}
        blank = {each: np.zeros(self._sizes[each]) for each in self._columns}
        self._evidence = Evidence(evidence.hard, blank | evidence.soft)

    def _gathered(self, method: Callable[..., tuple[Any, ...]], *arguments: Any) -> Sequence[Any]:
        """The arrays that a method gives, whose last axis is the rows. An executor takes the rows in parts."""
        if self._solver.hardware.executor is None or not self._n_rows:
            return method(self, *arguments)
        parts = (self._cases.of_rows(rows) for rows in parts_of(self._n_rows))
        tasks = [(self._solver.shared, self._asked, self._common, part, method, *arguments) for part in parts]
        results = map_on(self._solver.hardware.executor, _of_part, tasks)
        return [np.concatenate(arrays, axis=-1) for arrays in zip(*results, strict=True)]

    def _posteriors(self, free: list[int]) -> tuple[Floats, Bools]:
        starts = starts_of(self._sizes[free])
        table, is_possible = np.zeros((starts[-1], self._n_rows)), np.zeros(self._n_rows, np.bool_)

        def from_chunk(rows: slice, run: Run) -> None:
            weights = run.results.reshape(len(table) or 1, -1)[:, : rows.stop - rows.start]
            is_possible[rows] = run.log_totals_by_row()[: weights.shape[1]] > -np.inf
            if free:
                table[:, rows] = families.each_normalised(weights, self._sizes[free], run.in_logs)

        def from_row(row: int, run: Outcome, evidence: Evidence) -> None:
            is_unseen = np.array([each not in evidence.hard for each in free], np.bool_)
            if is_unseen.any():
                table[is_unseen.repeat(self._sizes[free]), row] = np.exp(run.results) if run.in_logs else run.results
            table[
                starts[:-1][~is_unseen] + ints([evidence.hard[each] for each in free if each in evidence.hard]), row
            ] = 1.0
            is_possible[row] = True

        self._ask("marginals", from_chunk, from_row)
        return table, is_possible

    def marginals(self) -> BatchMarginals:
        free = [each for each in self._listed if each not in self._common.hard]
        self._check_room(self._sizes[self._listed].sum())
        table, is_possible = self._gathered(Batch._posteriors, free)
        result, first_of = BatchMarginals(), dict(zip(free, starts_of(self._sizes[free]).tolist(), strict=False))
        for each in self._listed:
            name, _, size = self._network.singles[each]
            seen = np.arange(size) == self._common.hard.get(each)
            result[name] = (
                table[first_of[each] :][:size].T if each in first_of else np.tile(seen * 1.0, (self._n_rows, 1))
            )
            result[name][~is_possible] = np.nan
        result.impossible = _reported((~is_possible).nonzero()[0].tolist())
        return result

    def expected_counts(self) -> tuple[Floats, Floats]:
        """For each entry of the model's tables, its posterior summed over the weighted rows; and each row's log Z.

        The counts are undefined if a row is impossible.
        """
        counts, scores = families.Counts(self._network.stored), np.full(self._n_rows, -np.inf)
        weights = self._cases.row_weights

        def add(rows: slice, run: Outcome, evidence: Evidence = self._evidence) -> None:
            assert isinstance(run, Run)  # a plan for families is never sliced or simplified
            scores[rows] = run.log_totals_by_row()[: rows.stop - rows.start]
            counts.add(rows, run, evidence, weights[rows])

        self._ask("families", add, lambda row, run, evidence: add(slice(row, row + 1), run, evidence))
        return counts.totals, scores

    def log_partitions(self) -> Floats:
        scores: Floats = self._gathered(Batch._scores, "log_partition")[0]
        return scores

    def argmax(self) -> Explanation:
        self._check_room(2 * len(self._listed))
        (scores, states), variables = self._gathered(Batch._scores, "argmax"), self._network.variables
        columns = zip((variables[each] for each in self._listed), states, strict=True)
        best = Explanation(
            {each.name: decode(each, column, scores == -np.inf) for each, column in columns},
            scores,
            self.log_partitions,
        )
        _reported(best.impossible)
        return best

    def _scores(self, question: str) -> tuple[Floats, Ints]:
        """Each row's log total, and for an argmax the listed variables' states."""
        scores = np.full(self._n_rows, -np.inf)
        states = np.zeros((len(self._listed) * (question == "argmax"), self._n_rows), np.int64)

        def note(rows: slice | int, chosen: Ints, evidence: Evidence) -> None:
            chosen[..., evidence.observed] = evidence.states
            states[:, rows] = chosen.T[self._listed]

        def from_chunk(rows: slice, run: Run) -> None:
            scores[rows] = run.results[: rows.stop - rows.start] + self._evidence.log_constant
            if len(states):
                note(rows, run.best_of_each_row()[: rows.stop - rows.start], self._evidence)

        def from_row(row: int, run: Outcome, evidence: Evidence) -> None:
            scores[row] = run.log_total + evidence.log_constant
            if len(states):
                note(row, next(run.best(1))[1], evidence)

        self._ask(question, from_chunk, from_row)
        return scores, states

    def _check_room(self, entries_per_row: int) -> None:
        what = f"the answer for {self._n_rows:,} rows"
        self._solver.limits.check_bytes(
            8.0 * entries_per_row * self._n_rows, what, "name fewer variables, or give fewer rows"
        )

    def _ask(
        self,
        question: str,
        from_chunk: Callable[[slice, Run], None],
        from_row: Callable[[int, Outcome, Evidence], None],
    ) -> None:
        """Hand every chunk or row that has any weight to the function for its kind."""
        solver, asked = self._solver, None if question == "log_partition" else self._asked
        normalise = question in ("marginals", "families")
        if not self._n_rows or self._evidence.log_constant == -np.inf:
            return
        if self._n_rows > 1 and (plan := self._plan_along_rows(question, asked)):
            self._in_chunks(plan, normalise, from_chunk)
            return
        for row in range(self._n_rows):
            seen = {each: int(column[row]) for each, column in self._columns.items() if column[row] < self._sizes[each]}
            evidence = Evidence(self._common.hard | seen, self._common.soft)
            with solver.run(solver.plan(question, asked, evidence), evidence, normalise) as run:
                if run.log_total + evidence.log_constant > -np.inf:
                    from_row(row, run, evidence)

    def _plan_along_rows(self, question: str, asked: Asked) -> Plan | None:
        solver, evidence = self._solver, self._evidence
        task = task_for(self._network, question, asked, evidence)
        row = len(task.roles)

        def for_rows(n: int) -> Plan:
            structure = Structure(np.append(self._sizes, n), task.structure.scopes)
            along = replace(task, structure=structure, roles=np.append(task.roles, KEPT), kept=ints([row]), row=row)
            return solver.planned(
                (question, asked, evidence.observed, evidence.weighted, n), along, evidence, BRIEF_EFFORT
            ).plan

        try:
            plan = for_rows(WIDTH)
        except TooLarge:
            return None
        if not solver.limits.allow(plan) or plan.work > WIDTH * _MOST_ROW_WORK:
            return None
        room = min(_CACHED_BYTES, solver.limits.memory / 4) / plan.peak_bytes * WIDTH
        n = 1 << int(min(room, _MOST_ROWS, 2 * self._n_rows - 1)).bit_length() >> 1
        return wider if n > WIDTH and solver.limits.allow(wider := for_rows(n)) else plan

    def _in_chunks(self, plan: Plan, normalise: bool, from_chunk: Callable[[slice, Run], None]) -> None:
        solver, evidence, n = self._solver, self._evidence, int(plan.task.structure.sizes[-1])
        weighted = ints(evidence.weighted)
        sizes = self._sizes[weighted]
        # Rows past the end are all gaps, and so are the columns of variables that only have a likelihood.
        codes = np.tile(sizes[:, None].astype(np.int32), (1, self._n_rows + -self._n_rows % n))
        for place, each in enumerate(evidence.weighted):
            codes[place, : self._n_rows] = self._columns.get(each, sizes[place])
        owners = np.arange(len(weighted)).repeat(sizes)
        own_state, gap = (np.arange(len(owners)) - starts_of(sizes)[owners])[:, None], sizes[owners][:, None]

        def one(first: int) -> None:
            seen = codes[owners, first : first + n]
            log_weights = np.where((seen == own_state) | (seen == gap), evidence.log_weights[:, None], -np.inf).ravel()
            with Run(
                plan,
                self._network.stored,
                evidence.states,
                log_weights,
                normalise,
                solver.hardware._replace(n_jobs=1),
                Progress(0),
            ) as run:
                if run.log_total > -np.inf:
                    from_chunk(slice(first, min(first + n, self._n_rows)), run)
            progress.advance(plan.cycles)

        n_threads = int(min(solver.hardware.n_jobs or n_cores(), solver.limits.memory / plan.peak_bytes))
        with Progress(plan.cycles * codes.shape[1] / n) as progress:
            map_in_threads(one, range(0, self._n_rows, n), n_threads)


def parts_of(n_rows: int) -> list[slice]:
    """For an executor: large enough to outweigh a task's overhead, and then as many as a large cluster can use."""
    size = (
        max(_LEAST_PART, -(-n_rows // (_MOST_PARTS * _MOST_ROWS)) * _MOST_ROWS)
        if n_rows > 16 * _LEAST_PART
        else -(-n_rows // 16)
    )
    return [slice(first, first + size) for first in range(0, n_rows, size)]


def _of_part(solver: Solver, asked: Asked, evidence: Evidence, cases: Cases, method: Any, *arguments: Any) -> Any:
    return method(Batch(solver, asked, evidence, cases), *arguments)


def warn_if_shown(names: list[Name]) -> None:
    """For variables that are asked about, although every row has their state."""
    if names:
        warn_caller(
            f"every row shows {listing(names)}, so the answer only repeats the data; "
            "to predict a variable, leave its column out with ignore= (--ignore)"
        )


def _reported(impossible: list[int]) -> list[int]:
    if impossible:
        warn_caller(f"these rows are impossible, and have no answer: {listing(impossible)}")
    return impossible
