"""One plan for the whole model, which races a search. The two get about equal efforts.

The planner does its best on the model's own tables, and its plans are kept for the next question.
"""

import math
from contextlib import suppress

from pgm.errors import TooLarge
from pgm.inference.questions import Question
from pgm.inference.solver import Solver
from pgm.tuning import TUNING
from pgm.wide.search.allowance import Allowance
from pgm.wide.search.narrow import PLANNING_PER_EFFORT, effort_of, is_affordable

_FIRST_STAGE, _LAST_STAGE = 1.5e6, 4e8  # efforts of planning
_EFFORT_PER_AXIS = 2000.0  # of any planning at all
_MOST_GAIN = 3e4  # a plan's effort over that of a stage, past which planning harder is in vain


class RivalPlan:
    def __init__(self, solver: Solver, question: Question) -> None:
        self._original, self._question = solver, question
        self.solver, self.effort = solver, math.inf  # of the best plan within the limits
        self._least_effort = _EFFORT_PER_AXIS * len(solver.network.skeleton.scopes.items)
        self._stage = _FIRST_STAGE if TUNING.eliminates_parts else math.inf
        self._latest_effort = 0.0

    def has_won(self, allowance: Allowance) -> bool:
        """After planning harder, if the search has spent enough for that."""
        while allowance.spent >= self._stage + self._least_effort:
            stage, self._stage = self._stage, 4 * self._stage
            is_hopeful = self._latest_effort < _MOST_GAIN * stage
            has_time = stage + self._least_effort <= allowance.effort_until_deadline / 4
            if is_hopeful and has_time and stage <= _LAST_STAGE:
                self._plan(self._original.brief(PLANNING_PER_EFFORT * stage))
                allowance.spend(min(stage, self._latest_effort))
        return is_affordable(self.effort, allowance.spent, allowance)

    def _plan(self, solver: Solver) -> None:
        self._latest_effort = math.inf
        with suppress(TooLarge):
            plan = solver.planned(self._question).plan
            self._latest_effort = effort_of(plan)
            if plan.fits(solver.limits) and self._latest_effort < self.effort:
                self.solver, self.effort = solver, self._latest_effort
