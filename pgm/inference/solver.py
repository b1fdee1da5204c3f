"""Plans and runs for one frozen model."""

import copy
import math
from collections import OrderedDict
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from pgm.engine.hardware import Hardware
from pgm.engine.plan import Plan
from pgm.engine.planner import make_plan
from pgm.engine.run import Outcome, Run
from pgm.engine.search import BRIEF_EFFORT, FULL_EFFORT
from pgm.engine.simplify import Restored, Simplified, simplify
from pgm.engine.slices import SlicedRun
from pgm.engine.task import Task
from pgm.engine.workers import Shared
from pgm.errors import ImpossibleEvidence, TooLarge
from pgm.inference.conflicts import explain_conflict
from pgm.inference.evidence import Evidence
from pgm.inference.limits import Limits
from pgm.inference.network import Network
from pgm.inference.ordering import Order, strategy_for
from pgm.inference.relevance import ancestral
from pgm.inference.tasks import Asked, task_for

# The oldest plans make room once the cache holds this many plans or steps.
_MOST_PLANS, _MOST_STEPS = 512, 1_000_000
_WORTH_SIMPLIFYING = 3e9  # multiply-adds: about a second
_PLANNING_WORK = 1e7  # about what making one more plan costs


class Job(NamedTuple):
    """A plan, and the simplified task that it is for if it is not for the model as it stands."""

    plan: Plan
    simplified: Simplified | None = None


class Solver:
    """Keeps each plan for as long as only the observed states and the likelihoods change."""

    def __init__(self, network: Network, order: Order, limits: Limits, hardware: Hardware | None = None) -> None:
        self.network, self.order, self.limits, self.hardware = network, order, limits, hardware or Hardware()
        self._jobs: OrderedDict[Any, Job] = OrderedDict()
        self._steps_kept = 0

    def plan(self, question: str, asked: Asked, evidence: Evidence) -> Job:
        key = (question, asked, evidence.observed, evidence.weighted)
        job = self._jobs.get(key)
        if job and job.plan.work < _WORTH_SIMPLIFYING:
            return job
        task = job.plan.whole.task if job else task_for(self.network, question, asked, evidence)
        try:
            job = job or self.planned(key, task, evidence, BRIEF_EFFORT)
            if job.plan.work < _WORTH_SIMPLIFYING or self.order != "auto" or task.families:
                return job
        except TooLarge:
            if self.order != "auto" or task.families or not self.network.tables_with_zeros:
                raise
        # Simplifying uses the observed states, so it is done on every call, and the plan is kept by its outcome.
        simplified = simplify(task, self.network.stored, evidence.states)
        sizes, scopes = simplified.task.structure
        key_after = (*key, sizes.tobytes(), scopes.starts.tobytes(), scopes.items.tobytes())
        plan = self.planned(key_after, simplified.task, evidence, FULL_EFFORT).plan
        return (
            Job(plan, simplified)
            if job is None or plan.work < job.plan.work or not self.limits.allow(job.plan)
            else job
        )

    def marginal_groups(self, asked: Asked, evidence: Evidence) -> list[Asked]:
        """The variables whose marginals should come from one pair of sweeps: as a rule, all that are asked.

        But a DGM's variables that have no evidence below them tie their parents together only in a plan that
        has them all. Where that plan is dear, each may be far cheaper alone.
        """
        key, network = ("marginals", asked, evidence.observed, evidence.weighted), self.network
        job = self._jobs.get(key)
        if (
            not network.is_directed
            or (job.plan.work if job else self._brief_work(asked, evidence)) < _WORTH_SIMPLIFYING
        ):
            return [asked]
        above = ancestral(network, [*evidence.hard, *evidence.soft])
        listed = set(range(network.n_visible) if asked is None else asked)
        # The deepest come first, being the likeliest to show that this is no use.
        alone: list[Asked] = [
            (each,) for each in reversed(network.parents_first) if each in listed and each not in above
        ]
        allowed = min(self._brief_work(asked, evidence) / 2, self.limits.work)
        running_totals = accumulate(self._brief_work(group, evidence) + _PLANNING_WORK for group in alone)
        is_cheaper = len(alone) > 1 and all(total <= allowed for total in running_totals)
        return [tuple(sorted(listed & above)), *alone] if is_cheaper else [asked]

    def _brief_work(self, asked: Asked, evidence: Evidence) -> float:
        key = ("marginals", asked, evidence.observed, evidence.weighted)
        try:
            job = self._jobs.get(key) or self.planned(
                key, task_for(self.network, "marginals", asked, evidence), evidence, BRIEF_EFFORT
            )
        except TooLarge:
            return math.inf
        return job.plan.work

    def on(self, network: Network) -> "Solver":
        """A solver that shares these plans, for a network of the same shape with other numbers."""
        other = copy.copy(self)
        other.network = network
        vars(other).pop("shared", None)
        return other

    @cached_property
    def shared(self) -> Shared:
        """This solver as an executor's workers hold it, each with plans of its own."""
        return Shared(Solver(self.network, self.order, self.limits, self.hardware.of_a_worker))

    def planned(self, key: tuple[Any, ...], task: Task, evidence: Evidence, effort: float) -> Job:
        """The plan that is kept under a key, which starts with the question and what it asks about."""
        if (job := self._jobs.get(key)) is None:
            strategy = strategy_for(self.network, self.order, key[0], key[1], evidence)
            job = Job(make_plan(task, strategy, self.limits.budget(effort, self.hardware.n_jobs)))
            with suppress(KeyError):  # emptied, perhaps by another thread
                while len(self._jobs) >= _MOST_PLANS or self._steps_kept > _MOST_STEPS:
                    self._steps_kept -= self._jobs.popitem(last=False)[1].plan.weight
            self._jobs[key] = job
            self._steps_kept += job.plan.weight
        return job

    def run(self, job: Job, evidence: Evidence, normalise: bool = False) -> Outcome:
        plan, simplified = job
        self.limits.check(plan)
        kind = Run if plan.n_slices == 1 else SlicedRun
        if simplified is None:
            return kind(plan, self.network.stored, evidence.states, evidence.log_weights, normalise, self.hardware)
        log_weights = evidence.log_weights[simplified.surviving(plan.task.weighted)]
        return Restored(
            kind(plan, simplified.stored, evidence.states, log_weights, normalise, self.hardware), simplified
        )

    def log_partition(self, evidence: Evidence) -> float:
        with self.run(self.plan("log_partition", None, evidence), evidence) as run:
            return float(run.log_total + evidence.log_constant)

    def check_possible(self, run: Outcome, evidence: Evidence) -> None:
        if run.log_total + evidence.log_constant == -math.inf:
            raise self.impossible(evidence, 10 * run.plan.work)

    def impossible(self, evidence: Evidence, most_work: float) -> ImpossibleEvidence:
        # With fewer observations a plan can be far dearer, and an error should not take long.
        prober = Solver(self.network, "auto", Limits(self.limits.memory, max(most_work, 1e8)), self.hardware)

        def is_impossible(part: Evidence) -> bool:
            try:
                return prober.log_partition(part) == -math.inf
            except TooLarge:
                return False

        return explain_conflict(self.network, evidence, is_impossible)
