"""Handing a problem to the engine."""

import math
from contextlib import suppress

import numpy as np

from pgm.engine.eliminator import Eliminator, Job
from pgm.engine.evidence import NO_EVIDENCE
from pgm.engine.planning.economising import make_plan
from pgm.engine.planning.plan import Plan
from pgm.engine.planning.search import Budget, search
from pgm.engine.tables import pack_flat, shared_among
from pgm.engine.task import MAX, Skeleton, Task
from pgm.errors import TooLarge
from pgm.runtime.ragged import Ints, Ragged, starts_of
from pgm.wide.search.allowance import Allowance
from pgm.wide.search.problem import Problem

PLANNING_PER_EFFORT = 12.0  # the planner's units
_HOPELESS = 1e4  # times the limit on work, past which no more planning will help
_EFFORT_PER_MULTIPLY_ADD, _EFFORT_PER_ENTRY = 0.15, 0.7


def effort_of(plan: Plan) -> float:
    entries = plan.costs.total_entries * plan.n_slices
    return _EFFORT_PER_MULTIPLY_ADD * plan.work + _EFFORT_PER_ENTRY * entries


def is_affordable(effort: float, spent: float, allowance: Allowance) -> bool:
    """Whether a plan, which cannot be stopped, should replace a search that has spent so much."""
    return effort < min(2 * spent, allowance.effort_until_deadline / 2)


class Elimination:
    """The best plan so far. The `effort` of its run is infinite unless it is within the limits."""

    def __init__(self, problem: Problem, engine: Eliminator) -> None:
        self._problem, self._engine = problem, engine
        self.effort = math.inf
        self._least_planning = 3e5 + 1500.0 * len(problem.owners)
        self._due = 2 * self._least_planning

    def plan_within(self, spent: float, allowance: Allowance) -> None:
        """Plan anew, and harder, each time that the search has spent four times as much."""
        if spent < self._due:
            return
        engine, effort = self._engine, min(spent, allowance.effort_until_deadline) / 8
        budget = Budget(engine.limits, PLANNING_PER_EFFORT * effort, engine.hardware.n_jobs)
        self._due = math.inf
        allowance.spend(self._least_planning)
        with suppress(TooLarge):
            plan = make_plan(self._task(), search, budget)
            own = effort_of(plan)
            allowance.spend(min(effort, own))
            if plan.work < _HOPELESS * engine.limits.work:
                self._due = 4 * spent
            if plan.fits(engine.limits) and own < self.effort:
                self._plan, self.effort = plan, own

    def _task(self) -> Task:
        """The weights of each variable's states are its first table."""
        n, scopes = len(self._problem.sizes), self._problem.scopes
        lengths = np.concatenate([np.ones(n, np.int64), scopes.lengths()])
        scopes = Ragged(starts_of(lengths), np.concatenate([np.arange(n), scopes.items]))
        skeleton, stages = Skeleton(self._problem.sizes, scopes), np.zeros(n, np.int64)
        return Task(skeleton, np.arange(len(lengths)), stages, (MAX,), traced=True)

    def best(self, k: int) -> list[Ints]:
        """Best first, and only those that have any weight."""
        problem, n = self._problem, len(self._problem.sizes)
        tables = problem.distinct_tables()
        logs, lengths = tables.end_to_end(problem.logs), np.append(problem.sizes, tables.lengths)
        packed = pack_flat([problem.unary, logs], lengths, np.ones(len(lengths), np.bool_))
        stored = shared_among(packed, np.concatenate([np.arange(n), n + tables.same_as]))
        with self._engine.run(Job(self._plan), stored, NO_EVIDENCE) as run:
            return [states for _, states in run.best(k)] if run.log_total > -math.inf else []
