"""Good states for some variables with the others summed out, where no one plan can find the best.

The best assignment of all the variables is a first guess, and mini-buckets give another and the
bound. Then one block of the maximised variables at a time is solved exactly with the rest observed,
which also gives the exact score. Blocks grow whenever they stop gaining.
"""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.inputs import inputs_of
from pgm.engine.planning.search import beyond
from pgm.errors import TooLarge
from pgm.inference.pursuit import Pursuit
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.solver import Solver
from pgm.runtime.ragged import Ints, ints
from pgm.wide.search.problem import Problem

_SEARCH_SHARE, _BOUNDING_SHARE = 0.1, 0.15  # of the time limit
_WORK_PER_SECOND = 2.5e8  # of the time left, that one elimination may take
_LEAST_WORK = 3e6  # of a block
_PLANNING_PER_WORK = 4.0
_PATIENCE = 2  # times that blocks cover the variables without a gain, before they grow


class MarginalMap(Pursuit):
    _best: tuple[float, Ints] | None = None
    _is_solved = False

    @property
    def is_proven(self) -> bool:
        return self._is_solved or self.score >= self.bound

    @property
    def score(self) -> float:
        return self._best[0] if self._best else -math.inf

    @property
    def _search_bound(self) -> float:
        """No sum is above its greatest term times the number of its terms."""
        if self._is_solved:
            return self.score - self._evidence.log_constant
        return super()._search_bound + float(np.log(self._task.sizes[self._task.stages == 0]).sum())

    def found(self) -> list[tuple[float, Ints]]:
        assert self._best is not None
        return [self._best]

    def run(self, k: int) -> None:
        with self._progress:
            search = self._search = self._started(self._task, self._evidence, self._allowance)
            search.run(self._for_a_share(_SEARCH_SHARE), self._show)
            while search.score == -math.inf and search.open_parts and self._allowance.lasts():
                search.run(self._for_a_share(_SEARCH_SHARE), self._show)
            if self.bound == -math.inf:
                return
            work = self._score_first(search.assignments[0])
            if latest := self._bound_by_buckets(_BOUNDING_SHARE):
                self._try(self._solver_for(work), latest.run.decoded(), ints([]))
            self._ascend(work)

    def _solver_for(self, work: float) -> Solver:
        return self._solver.hurried(work, _PLANNING_PER_WORK * work)

    @property
    def _most_work(self) -> float:
        return max(_WORK_PER_SECOND * self._allowance.seconds_left, _LEAST_WORK)

    def _score_first(self, states: Ints) -> float:
        """Return the work. If the sum is too wide, some of it is held fixed too: a lower bound."""
        self._held = (self._task.stages == 1).nonzero()[0]
        if (work := self._try(self._solver_for(self._most_work), states, ints([]))) == math.inf:
            task = self._question_for(states, ints([]))[0].task(self._solver.network)
            narrow_work = min(self._most_work, self._solver.limits.work) / 100
            self._held = np.union1d(self._held, beyond(task, inputs_of(task), narrow_work))
            self.score_is_exact = False
            # The sum has this one term, if no more can be had.
            self._best = self._score_of(states), states
            work = min(self._try(self._solver_for(self._most_work), states, ints([])), _LEAST_WORK)
        return max(4 * work, _LEAST_WORK)

    def _question_for(self, states: Ints, block: Ints) -> tuple[ArgmaxQuestion, Evidence]:
        fixed = np.setdiff1d(self._held, block)
        hard = self._evidence.hard | dict(zip(fixed.tolist(), states[fixed].tolist(), strict=True))
        evidence = Evidence(hard, self._evidence.soft)
        return ArgmaxQuestion.about(tuple(block.tolist()), evidence), evidence

    def _try(self, solver: Solver, states: Ints, block: Ints) -> float:
        """Keep the states, with the block's best, if they are better. Return the work, or inf."""
        question, evidence = self._question_for(states, block)
        with suppress(TooLarge), solver.run(question, evidence) as run:
            score = run.log_total + evidence.log_constant
            if score > -math.inf and len(block):
                states = states.copy()
                states[block] = next(run.best(1))[1][block]
            if self._best is None or score >= self.score:
                self._best = score, states
            self._is_solved = self.score_is_exact and len(block) == len(self._held)
            return run.plan.work
        return math.inf

    @cached_property
    def _graph(self) -> Problem:
        return Problem.posed_by(self._task, self._model)

    def _ascend(self, work: float) -> None:
        random, n = np.random.default_rng(0), len(self._task.sizes)
        is_held, is_open = np.isin(np.arange(n), self._held), np.isin(self._task.stages, (0, 1))
        size, n_in_vain = 4.0, 0
        while self._allowance.lasts() and not self.is_proven:
            nearest = self._graph.reach(random.permutation(self._held), is_open, n).items
            block, (before, states) = nearest[is_held[nearest]][: int(size)], self.found()[0]
            solver = self._solver_for(min(work, self._most_work))
            has_fitted = self._try(solver, states, block) < math.inf
            size = min(max(size * (1.3 if has_fitted else 0.7), 1.0), len(self._held))
            has_gained = self.score - 1e-9 > before
            n_in_vain = 0 if has_gained else n_in_vain + len(block)
            if n_in_vain > _PATIENCE * len(self._held):
                work, n_in_vain = 4 * work, 0
            self._show()
