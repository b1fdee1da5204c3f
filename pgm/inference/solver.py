"""Questions about one frozen model, put to the engine."""

import copy
import math
from functools import cached_property

import numpy as np

from pgm.engine.eliminator import Eliminator, Job
from pgm.engine.evidence import Evidence
from pgm.engine.inputs import inputs_of
from pgm.engine.planning.search import BRIEF_EFFORT, beyond
from pgm.engine.running.outcome import Outcome
from pgm.engine.task import Task
from pgm.errors import ImpossibleEvidence, TooLarge
from pgm.inference.conflicts import explain_conflict
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.ordering import Order, strategy_for
from pgm.inference.questions import Asked, Question
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.questions.marginals import MarginalsQuestion
from pgm.inference.questions.table_marginals import TableMarginals, TableMarginalsQuestion
from pgm.limits import Limits
from pgm.results import Marginals
from pgm.runtime.hardware import Hardware
from pgm.runtime.workers import Shared
from pgm.tuning import TUNING

# In multiply-adds, about what a brief search costs.
_LEAST_WIDE_WORK, _WORK_PER_ENTRY = 2e6, 800.0
_MOST_VERDICTS = 512
_BYTES_PER_MARGINAL_ENTRY = 48  # with where it lies


class Solver:
    """Keeps each plan for as long as only the observed states and the likelihoods change."""

    def __init__(
        self, network: Network, order: Order, limits: Limits, hardware: Hardware | None = None
    ) -> None:
        self.network, self.order, self.limits = network, order, limits
        self.hardware = hardware or Hardware(device=TUNING.device)
        self.eliminator = Eliminator(limits, self.hardware)
        self._latest: tuple[Question | None, Job | None] = None, None
        self._brief: dict[float, Solver] = {}
        self._is_wide: dict[Question, bool] = {}
        self._swept: tuple[Asked, Evidence, TableMarginals] | None = None

    def with_tables(self, network: Network) -> "Solver":
        """A solver that shares these plans, for a network of the same shape with other numbers."""
        other = copy.copy(self)
        other.network, other._brief, other._swept = network, {}, None
        vars(other).pop("shared", None)
        return other

    def renewed(self, network: Network) -> "Solver":
        """A solver for the model after an edit, with every plan that still holds."""
        if not network.has_shape_of(self.network):
            other = Solver(network, self.order, self.limits, self.hardware)
            other.eliminator.most_effort = self.eliminator.most_effort
            return other
        other = self.with_tables(network)
        other._brief = {effort: each.renewed(network) for effort, each in self._brief.items()}
        if network.tables_with_zeros != self.network.tables_with_zeros:
            # They decide what a question about some variables may leave out.
            other._latest = None, None
            other.eliminator = self.eliminator.keeping(
                lambda key: isinstance(key, Question) and key.asked is None
            )
        return other

    def hurried(self, most_work: float, most_effort: float) -> "Solver":
        """A solver with plans of its own, each made with no more effort and of no more work."""
        limits = self.limits._replace(work=min(most_work, self.limits.work))
        other = Solver(self.network, self.order, limits, self.hardware)
        other.eliminator.most_effort = most_effort
        return other

    def brief(self, effort: float) -> "Solver":
        """As `hurried`, under the same limits, and kept with its plans."""
        if effort not in self._brief:
            self._brief[effort] = self.hurried(math.inf, effort)
        return self._brief[effort]

    @cached_property
    def shared(self) -> Shared:
        """This solver as an executor's workers hold it, each with plans of its own."""
        return Shared(Solver(self.network, self.order, self.limits, self.hardware.of_a_worker))

    def planned(self, question: Question, effort: float = BRIEF_EFFORT) -> Job:
        """The job for the model as it stands, whatever the observed states."""
        latest, job = self._latest
        if question is not latest or job is None:
            if (job := self.eliminator.jobs.get(question)) is None:
                task, strategy = question.task(self.network), strategy_for(self.network, self.order)
                job = self.eliminator.planned(question, task, strategy, effort)
            self._latest = question, job
        return job

    def work_of(self, question: Question) -> float:
        try:
            return self.planned(question).plan.work
        except TooLarge:
            return math.inf

    def is_wide(self, question: Question) -> bool:
        """Whether a first plan would cost far more than a pass over the model does."""
        if (verdict := self._is_wide.get(question)) is None:
            task, n_entries = question.task(self.network), self.network.stored.starts[-1]
            most_work = TUNING.narrowness * (_LEAST_WIDE_WORK + _WORK_PER_ENTRY * n_entries)
            is_small = np.log2(task.sizes).sum() < math.log2(1.0 + most_work) - 1.0
            verdict = not is_small and len(beyond(task, inputs_of(task), most_work)) > 0
            if len(self._is_wide) >= _MOST_VERDICTS:
                self._is_wide.clear()
            self._is_wide[question] = verdict
        return verdict

    def has_small_tables(self, question: Question, most_entries: int) -> bool:
        """Whether the plan makes none that is larger than this, or than the model's own."""
        task = question.task(self.network)
        most_entries = max(most_entries, int(np.diff(self.network.stored.starts).max()))
        is_hopeless = len(beyond(task, inputs_of(task), 1e3 * most_entries * len(task.stages))) > 0
        return not is_hopeless and self.planned(question).plan.costs.most_entries <= most_entries

    def job_for(self, question: Question, evidence: Evidence) -> Job:
        """The plain job, or if that is expensive, the better of it and a simplified one."""
        try:
            plain = self.planned(question)
        except TooLarge:
            task = question.task(self.network)
            if not (self._may_simplify(task) and self.network.tables_with_zeros):
                raise
            return self._simplified(question, task, evidence)
        if plain.plan.work < TUNING.work_worth_simplifying:
            return plain
        if not self._may_simplify(task := plain.plan.unsliced.task):
            return plain
        simplified = self._simplified(question, task, evidence)
        is_better = simplified.plan.work < plain.plan.work or not plain.plan.fits(self.limits)
        return simplified if is_better else plain

    def _may_simplify(self, task: Task) -> bool:
        """An explicit order is followed as given, and results for tables need the tables whole.

        Simplifying gives every table its own entries, even those that were shared.
        """
        stored = self.network.stored
        has_room = 2 * stored.starts[-1] - len(stored.entries) <= self.limits.memory / 32
        return self.order == "auto" and not task.wants_tables and bool(has_room)

    def _simplified(self, question: Question, task: Task, evidence: Evidence) -> Job:
        return self.eliminator.simplified(question, task, self.network.conditioned_on(evidence))

    def run(self, question: Question, evidence: Evidence) -> Outcome:
        job = self.job_for(question, evidence)
        return self.eliminator.run(job, self.network.stored, evidence, question.normalises)

    def run_if_possible(self, question: Question, evidence: Evidence) -> Outcome:
        """As `run`, but evidence of no weight is an error."""
        run = self.run(question, evidence)
        if run.log_total + evidence.log_constant == -math.inf:
            with run:
                most_work = 10 * run.plan.work
            raise self.impossible(evidence, most_work)
        return run

    def marginals(self, whole: MarginalsQuestion, evidence: Evidence) -> Marginals:
        network, found = self.network, []
        for question in whole.in_parts(network, self.work_of, self.limits.work):
            with self.run_if_possible(question, evidence) as run:
                found.append(question.answer(run, network, evidence))
        if len(found) == 1:
            return found[0]
        merged = {name: marginal for part in found for name, marginal in part.items()}
        return Marginals((name, merged[name]) for name in network.named(whole.listed(network)))

    def table_marginals(self, asked: Asked, evidence: Evidence) -> TableMarginals:
        """The latest are kept, since several questions follow from them."""
        if (swept := self._swept) and swept[0] == asked and swept[1].is_same_as(evidence):
            return swept[2]
        self.limits.check_bytes(
            _BYTES_PER_MARGINAL_ENTRY * self.network.stored.starts[-1],
            "the marginal of every table",
            "or ask for the marginals of variables",
        )
        question = TableMarginalsQuestion.about(asked, evidence)
        with self.run_if_possible(question, evidence) as run:
            found = question.answer(run, self.network, evidence)
        self._swept = asked, evidence, found
        return found

    def log_partition(self, evidence: Evidence) -> float:
        question = LogPartitionQuestion.about(None, evidence)
        with self.run(question, evidence) as run:
            return question.answer(run, evidence)

    def impossible(self, evidence: Evidence, most_work: float) -> ImpossibleEvidence:
        # With fewer observations a plan can cost far more, and an error should not take long.
        limits = Limits(self.limits.memory, max(most_work, 1e8))
        prober = Solver(self.network, "auto", limits, self.hardware)

        def is_impossible(part: Evidence) -> bool:
            try:
                return prober.log_partition(part) == -math.inf
            except TooLarge:
                return False

        return explain_conflict(self.network, evidence, is_impossible)
