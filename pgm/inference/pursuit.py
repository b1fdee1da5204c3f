"""One question put to the search: its effort or its time, its progress bar and its bounds."""

import math
import time
from contextlib import suppress

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.tables import logs_of, over_each_table
from pgm.engine.task import Task
from pgm.errors import ImpossibleEvidence, TooLarge
from pgm.inference.bucket_passes import USUAL_WORK, BucketPasses, Pass
from pgm.inference.conflicts import explain_conflict
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.rival_plan import RivalPlan
from pgm.inference.solver import Solver
from pgm.runtime.machine import n_cores
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Ints
from pgm.tuning import TUNING
from pgm.wide.search.allowance import EFFORT_SECONDS, Allowance
from pgm.wide.search.dual import bytes_of_dual
from pgm.wide.search.problem import Problem
from pgm.wide.search.proving import Means, Search, foresee_search
from pgm.wide.search.scale import ROUNDING

_N_THREADS = 2  # without a deadline, on any number of cores, so that a search repeats
_FIRST_SHARE, _BOUNDING_SHARE = 0.25, 0.08  # of a time limit: to search, and then for mini-buckets
_SPLITTING_SECONDS, _BUCKET_SECONDS = 2e-5, 5e-9  # for an axis of a table; for a unit of work
_FINISHING_SECONDS = 2e-6  # for a variable: to polish, score and name the answer
_LONGEST_ELIMINATION = 1e10  # effort, of what a search has left
_SECONDS_IN_EARNEST = 1.0  # after which a search is likely to take all its time
_LEAST_PROBING = 3e7  # effort, to tell which observations conflict


class Pursuit:
    """Scores and bounds include the evidence's constant."""

    score_is_exact = True

    def __init__(
        self,
        solver: Solver,
        question: ArgmaxQuestion,
        task: Task,
        evidence: Evidence,
        deadline: float,
    ) -> None:
        self._solver, self._question, self._task, self._evidence = solver, question, task, evidence
        self._model = solver.network.conditioned_on(evidence)
        self._deadline, self._is_timed = deadline, deadline < math.inf
        self._seconds = deadline - time.monotonic()
        n_threads = (solver.hardware.n_jobs or n_cores()) if self._is_timed else _N_THREADS
        self._means = Means(solver.eliminator, max(n_threads, _N_THREADS))
        effort = min(TUNING.most_search_effort, solver.limits.work)
        finishing = _FINISHING_SECONDS * len(task.sizes)
        self._allowance = Allowance(math.inf if self._is_timed else effort, deadline - finishing)
        self._search: Search | None = None
        self._k, self._bucket_bound = 1, math.inf
        self.planner: Solver | None = None  # once its plan has won the race
        self._rival = RivalPlan(solver, question)
        self._progress = Progress(self._seconds if self._is_timed else effort, "is searching")
        self._shown = 0.0

    @property
    def is_proven(self) -> bool:
        return self.bound == -math.inf or (self._search is not None and not self._search.open_parts)

    @property
    def score(self) -> float:
        return self._search.score + self._evidence.log_constant if self._search else -math.inf

    @property
    def bound(self) -> float:
        if self._evidence.log_constant == -math.inf:
            return -math.inf
        return min(self._search_bound, self._bucket_bound) + self._evidence.log_constant

    @property
    def _search_bound(self) -> float:
        return self._search.bound if self._search else math.inf

    @property
    def has_answer(self) -> bool:
        return self.score > -math.inf

    @property
    def shortfall(self) -> str:
        """The start of a refusal."""
        if self._search is None:
            return ""
        if self._k > 1:
            return f"a search did not prove which are the {self._k:,} best; "
        reached = f"a log score of {self.score:.6g}, against a bound of {self.bound:.6g}"
        return f"a search reached {reached if self.has_answer else 'no assignment'}, and no proof; "

    def found(self) -> list[tuple[float, Ints]]:
        """Best first."""
        assert self._search is not None
        scored = [(self._score_of(states), states) for states in self._search.assignments]
        return sorted(scored, key=lambda each: -each[0])

    def _score_of(self, states: Ints) -> float:
        return self._model.log_score(states, self._task.tables) + self._evidence.log_constant

    def run(self, k: int) -> None:
        self._k = k
        try:
            search = self._search = self._started(self._task, self._evidence, self._allowance)
        except TooLarge:
            if self._is_timed:
                raise
            return  # a plan can be sliced to fit
        with self._progress:
            if self._is_timed:
                self._run_until_deadline(search)
                return
            self._finish(search)
            if k > 1 and self.is_proven and self.has_answer:
                starts = search.assignments
                self._search = self._started(self._task, self._evidence, self._allowance, starts, k)
                self._finish(self._search)

    def _started(
        self,
        task: Task,
        evidence: Evidence,
        allowance: Allowance,
        starts: list[Ints] | None = None,
        k: int = 1,
    ) -> Search:
        problem = Problem.posed_by(task, self._solver.network.conditioned_on(evidence))
        need = bytes_of_dual(problem) + 2 * problem.logs.nbytes
        self._solver.limits.check_bytes(need, "this search", "or observe more variables")
        return Search(problem, problem.unfixed_states(), starts or [], self._means, allowance, k)

    def _finish(self, search: Search) -> None:
        self._race(search, self._allowance)
        if not self.planner:
            search.eliminate_the_rest(min(self._rival.effort, _LONGEST_ELIMINATION))

    def _run_until_deadline(self, search: Search) -> None:
        self._race(search, self._for_a_share(_FIRST_SHARE))
        if not (self.is_proven or self.planner):
            self._bound_by_buckets(_BOUNDING_SHARE)
            self._race(search, self._allowance)
            search.polish()

    def _race(self, search: Search, allowance: Allowance) -> None:
        while not (self.is_proven or self.planner) and allowance.lasts():
            search.play_round(allowance)
            self._show()
            if self._is_timed and self._seconds - allowance.seconds_left > _SECONDS_IN_EARNEST:
                foresee_search(allowance.seconds_left)
            if search.open_parts and self._rival.has_won(self._allowance):
                self.planner = self._rival.solver

    def _for_a_share(self, share: float) -> Allowance:
        """Of the time limit."""
        return self._allowance.share(share * self._seconds / EFFORT_SECONDS)

    def _bound_by_buckets(self, share: float) -> Pass | None:
        """Where a model is only somewhat too wide, this is far tighter than the search's bound."""
        own, seconds, latest = self._for_a_share(share), share * self._seconds, None
        if seconds < _SPLITTING_SECONDS * len(self._task.skeleton.scopes.items) or not own.lasts():
            return None
        work = min(seconds / 4 / _BUCKET_SECONDS, USUAL_WORK)
        buckets = BucketPasses(self._solver.limits, usual_work=work)
        stored = self._model.stored
        tops = over_each_table(stored, np.maximum, logs_of(stored))
        rounding = ROUNDING * float(abs(tops[tops > -np.inf]).sum())
        with suppress(TooLarge):
            for latest in buckets.passes(self._solver.network, self._question, self._evidence):
                self._bucket_bound = min(self._bucket_bound, latest.bound + rounding)
                if not own.lasts():
                    break
        return latest

    def _show(self) -> None:
        left = self._deadline - time.monotonic()
        done = self._seconds - left if self._is_timed else self._allowance.spent
        self._progress.advance(done - self._shown)
        self._shown = done
        self._progress.tell(f"score {self.score:.7g}, bound {self.bound:.7g}")

    def impossible(self) -> ImpossibleEvidence:
        """An error should not take much longer than its proof did."""
        network, effort = self._solver.network, self._allowance.spent
        whole = Allowance(3 * effort + _LEAST_PROBING, self._deadline)

        def is_impossible(part: Evidence) -> bool:
            if part.log_constant == -np.inf or not whole.lasts():
                return part.log_constant == -np.inf
            task = ArgmaxQuestion.about(self._question.asked, part).task(network)
            own = whole.share(effort + _LEAST_PROBING / 10)
            search = self._started(task, part, own)
            while search.open_parts and search.score == -math.inf and own.lasts():
                search.play_round(own)
            return search.bound == -math.inf

        return explain_conflict(network, self._evidence, is_impossible)
