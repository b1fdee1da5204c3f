"""The one way from a task to a run: plan it, keep the plan, check the limits, and start."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.evidence import Evidence
from pgm.engine.planning.economising import make_plan
from pgm.engine.planning.plan import Plan
from pgm.engine.planning.search import FULL_EFFORT, Budget, Strategy, search
from pgm.engine.running.outcome import Outcome
from pgm.engine.running.run import Run
from pgm.engine.running.slices import SlicedRun
from pgm.engine.simplify import Restored, Simplified, simplify
from pgm.engine.tables import PackedTables
from pgm.engine.task import Task
from pgm.limits import Limits
from pgm.runtime.hardware import Hardware

# The oldest plans make room once the cache holds this many plans or steps.
_MOST_PLANS, _MOST_STEPS = 512, 1_000_000


class Job(NamedTuple):
    """A plan, and the simplified task that it is for if it is not for the model as it stands."""

    plan: Plan
    simplified: Simplified | None = None


class Eliminator:
    """Plans and runs within some limits, on some hardware. A key stands for one task."""

    def __init__(self, limits: Limits, hardware: Hardware) -> None:
        self.limits, self.hardware = limits, hardware
        self.most_effort = FULL_EFFORT  # of making one plan
        self.jobs: OrderedDict[Hashable, Job] = OrderedDict()
        self._n_steps = 0

    def planned(self, key: Hashable, task: Task, strategy: Strategy, effort: float) -> Job:
        """The job that is kept under the key, made now if there is none."""
        if (job := self.jobs.get(key)) is None:
            budget = Budget(self.limits, min(effort, self.most_effort), self.hardware.n_jobs)
            job = Job(make_plan(task, strategy, budget))
            self._make_room()
            self.jobs[key] = job
            self._n_steps += job.plan.bulk
        return job

    def keeping(self, is_wanted: Callable[[Hashable], bool]) -> "Eliminator":
        """Another, with the plans that have these keys."""
        other = copy.copy(self)
        other.jobs = OrderedDict(each for each in self.jobs.copy().items() if is_wanted(each[0]))
        other._n_steps = sum(job.plan.bulk for job in other.jobs.values())
        return other

    def _make_room(self) -> None:
        with suppress(KeyError):  # emptied, perhaps by another thread
            while len(self.jobs) >= _MOST_PLANS or self._n_steps > _MOST_STEPS:
                _, oldest = self.jobs.popitem(last=False)
                self._n_steps -= oldest.plan.bulk

    def simplified(self, key: Hashable, task: Task, model: ConditionedModel) -> Job:
        """Simplifying uses the observed states, so the plan is kept by what comes of it."""
        simplified = simplify(task, model)
        sizes, scopes = simplified.task.skeleton
        key = (key, sizes.tobytes(), scopes.starts.tobytes(), scopes.items.tobytes())
        return Job(self.planned(key, simplified.task, search, FULL_EFFORT).plan, simplified)

    def run(
        self, job: Job, stored: PackedTables, evidence: Evidence, normalise: bool = False
    ) -> Outcome:
        plan, simplified = job
        plan.check(self.limits)
        kind = Run if plan.n_slices == 1 else SlicedRun
        states, log_weights = evidence.states, evidence.log_weights
        if simplified is None:
            return kind(plan, stored, states, log_weights, normalise, self.hardware)
        log_weights = log_weights[simplified.surviving(plan.task.weighted)]
        run = kind(plan, simplified.stored, states, log_weights, normalise, self.hardware)
        return Restored(run, simplified)
