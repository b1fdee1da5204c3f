"""Exact answers about a model."""

from __future__ import annotations  # or naming np.random would import it

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm.arguments import (
    checked_count,
    checked_device,
    checked_executor,
    checked_jobs,
    seeded,
)
from pgm.engine.evidence import Evidence
from pgm.errors import InvalidQuestion, listing
from pgm.factors.checks import checked_shape
from pgm.factors.factor import Factor, renamed
from pgm.factors.variable import Name, Names, State, as_names
from pgm.inference.base import Engine
from pgm.inference.batches import Batch
from pgm.inference.causes import Effect, ObservedJoints, causal, effect, twin_network
from pgm.inference.counting import count_solutions, support
from pgm.inference.deciding import Decider, as_diagram
from pgm.inference.explaining import Findings, explain, sensitivity
from pgm.inference.factor_lists import eliminate
from pgm.inference.lowering.findings import Given, Likelihood, read_evidence, sets_as_likelihoods
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.ordering import Order, checked_order
from pgm.inference.lowering.plan_report import PlanReport
from pgm.inference.lowering.rows import EvidenceRows
from pgm.inference.questions import Asked, Question
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.questions.independence import Independence, settle
from pgm.inference.questions.information import information
from pgm.inference.questions.joint import JointQuestion
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.questions.marginals import MarginalsQuestion
from pgm.inference.questions.max_marginals import MaxMarginalsQuestion
from pgm.inference.questions.sampling import SampleQuestion
from pgm.inference.questions.sensitivity import Sensitivity
from pgm.inference.questions.table_marginals import TableMarginals, TableMarginalsQuestion
from pgm.inference.searching import best_assignments, deadline_after
from pgm.inference.solver import Solver
from pgm.inference.tracing import Trace, trace
from pgm.limits import MAX_WORK, Memory, read_limits
from pgm.models.model import Model
from pgm.models.policies import Strategy
from pgm.results import GraphExplanation, Marginals
from pgm.runtime.hardware import Hardware

# The methods that `plan` can describe.
_PLANNED: dict[str, type[Question]] = {
    "marginal": JointQuestion,
    "marginals": MarginalsQuestion,
    "log_partition": LogPartitionQuestion,
    "argmax": ArgmaxQuestion,
    "top_k": ArgmaxQuestion,
    "max_marginals": MaxMarginalsQuestion,
    "sample": SampleQuestion,
    "factor_marginals": TableMarginalsQuestion,
    "entropy": TableMarginalsQuestion,
    "count_solutions": LogPartitionQuestion,
}


class VariableElimination(Engine):
    """Exact inference on a DGM, an MRF, a factor graph or an influence diagram.

    Every question takes `given`, a dict from names to observed states or to sets of possible ones,
    and `likelihood`, a dict from names to a weight for each state. Answers always come from the
    model as it is when asked.

    `order` is "auto", "min_fill", "weighted_min_fill", "min_degree", a list of names, a function
    from the question's graph to such a list, or a `plan` whose tree to follow. A plan is made to
    fit `max_memory` (bytes, or a size like "512MB"; by default 4 GB, or half of the memory if that
    is less) where it can be; if it then needs more than `max_work` multiply-adds, it raises
    `TooLarge` before it allocates anything.

    Large steps run on `n_jobs` threads, by default one a core, or on a PyTorch `device`
    such as "cuda". An `executor` takes the slices of a plan, and the rows of a batch.
    """

    _has_joints = True
    _other_solver: Solver | None = None

    def __init__(
        self,
        model: Model,
        order: Order = "auto",
        *,
        max_memory: Memory = None,
        max_work: float = MAX_WORK,
        n_jobs: int | None = None,
        executor: Any = None,
        device: Any = None,
    ) -> None:
        super().__init__(model)
        self._order = checked_order(order)
        self._limits = read_limits(max_memory, max_work)
        self._hardware = Hardware(
            checked_jobs(n_jobs), checked_device(device), checked_executor(executor)
        )
        self._solver: Solver | None = None
        if isinstance(self._order, list):
            model.check_known(self._order)

    @property
    def max_memory(self) -> float:
        """The limit, in bytes."""
        return self._limits.memory

    def marginal(self, names: Names, given: Given = None, likelihood: Likelihood = None) -> Factor:
        """The posterior of one variable, or the joint posterior of a list of them."""
        solver, _, evidence = self._read(None, given, likelihood)
        network = solver.network
        asked = network.numbered(names)
        if len(asked) > 1:
            checked_shape([network.variables[each] for each in asked])
        question = JointQuestion.about(asked, evidence)
        with solver.run_if_possible(question, evidence) as run:
            return question.answer(run, network, evidence)

    def marginals(
        self, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> Marginals:
        """The posterior of every variable, or of each of `names`, from one pair of sweeps."""
        solver, asked, evidence = self._read(names, given, likelihood)
        return solver.marginals(MarginalsQuestion.about(asked, evidence), evidence)

    def log_partition(self, given: Given = None, likelihood: Likelihood = None) -> float:
        """The natural log of the evidence's total weight, or -inf: in a DGM, log P(evidence)."""
        solver, _, evidence = self._read(None, given, likelihood)
        return solver.log_partition(evidence)

    def argmax(
        self,
        names: Names = None,
        given: Given = None,
        likelihood: Likelihood = None,
        *,
        time_limit: float | None = None,
    ) -> GraphExplanation:
        """The likeliest states of all unobserved variables, or of `names` with the rest summed.

        A wide model is searched. The answer is proven, or else `TooLarge` comes after some seconds.
        With `time_limit`, in seconds, the answer is the best found by then: no assignment scores
        above its `upper_bound`, and its `gap` is zero if it is proven.
        """
        deadline = deadline_after(time_limit, self._order)
        solver, asked, evidence = self._read(names, given, likelihood)
        return best_assignments(
            solver, ArgmaxQuestion.about(asked, evidence), evidence, 1, deadline
        )[0]

    def top_k(
        self, k: int, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> list[GraphExplanation]:
        """As `argmax`, but the k best, best first; fewer if fewer have any probability."""
        solver, asked, evidence = self._read(names, given, likelihood)
        question, k = ArgmaxQuestion.about(asked, evidence), checked_count(k, "k")
        question.check_room(k, solver.network, solver.limits)
        return best_assignments(solver, question, evidence, k)

    def max_marginals(
        self, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> Marginals:
        """For each variable and state, the unnormalised weight of the best assignment with it."""
        solver, asked, evidence = self._read(names, given, likelihood)
        question = MaxMarginalsQuestion.about(asked, evidence)
        with solver.run_if_possible(question, evidence) as run:
            return question.answer(run, solver.network, evidence)

    def sample(
        self,
        n: int,
        names: Names = None,
        given: Given = None,
        likelihood: Likelihood = None,
        seed: int | np.random.Generator | None = None,
    ) -> dict[Name, NDArray[Any]]:
        """n independent draws from the exact posterior, as a column of states for each variable."""
        solver, asked, evidence = self._read(names, given, likelihood)
        question, n = SampleQuestion.about(asked, evidence), checked_count(n, "n")
        question.check_room(n, solver.network, solver.limits)
        with solver.run_if_possible(question, evidence) as run:
            return question.answer(run, solver.network, evidence, n, seeded(seed))

    def count_solutions(self, given: Given = None, likelihood: Likelihood = None) -> int:
        """How many assignments of all the variables have any weight, exactly."""
        network, _, evidence = self._numbered(None, given, likelihood)
        network, evidence = support(network, evidence)
        return count_solutions(self._solver_for(network), evidence)

    def independent(
        self,
        x: Names,
        y: Names,
        given: Names | Mapping[Name, State] = None,
        tolerance: float = 1e-9,
        *,
        context: Given = None,
        likelihood: Likelihood = None,
        seed: int | np.random.Generator | None = 0,
    ) -> Independence:
        """Whether x and y, each a name or a list, are independent in the model's numbers.

        `given` is a list of names, to test every context that can occur, or a dict, to test one;
        `context` fixes more variables beside a list. The claim holds if no probability moves by
        more than `tolerance`. A graph without any tables gets the graph's verdict, and a
        counterexample from random ones.
        """
        return settle(self, x, y, given, tolerance, context, likelihood, seed)

    def rank_observations(
        self, target: Names, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> dict[Name, float]:
        """What to observe next: each candidate's information about the target in nats, most first.

        The candidates are `names`, or else every unobserved variable but the target.
        """
        given, likelihood = sets_as_likelihoods(self._model, given, likelihood)
        seen, targets = self._model.observed(given), as_names(target)
        others = [
            name for name in self._model.variables if name not in seen and name not in targets
        ]
        return information(
            self, targets, others if names is None else as_names(names), seen, likelihood
        )

    def plan(
        self,
        question: str = "marginals",
        names: Names = None,
        given: Given = None,
        likelihood: Likelihood = None,
    ) -> PlanReport:
        """How the method called `question` would answer, and at what cost. Nothing is run.

        For an argmax this is the plan without a search, which may need far less.
        """
        solver, own, evidence = self._posed(question, names, given, likelihood)
        return PlanReport(solver.network, question, solver.job_for(own, evidence).plan)

    def trace(
        self,
        question: str = "marginals",
        names: Names = None,
        given: Given = None,
        likelihood: Likelihood = None,
    ) -> Trace:
        """The steps of that plan's forward sweep, with the factors that go in and come out."""
        return trace(*self._posed(question, names, given, likelihood))

    def sensitivity(
        self, event: Given, given: Given = None, likelihood: Likelihood = None
    ) -> Sensitivity:
        """The derivative of an event's posterior in every entry of every table.

        An event is a dict, as `given` is. A gate of more than 2^20 entries is left out.
        """
        network, _, evidence = self._numbered(None, given, likelihood)
        solver = self._solver_for(network.with_modest_gates_written_out)
        return sensitivity(solver, read_evidence(network, event, None), evidence)

    def explain(self, event: Given, given: Given = None, likelihood: Likelihood = None) -> Findings:
        """What each finding does to an event's posterior, and which conflict with the rest."""
        solver, _, evidence = self._read(None, given, likelihood)
        return explain(solver, read_evidence(solver.network, event, None), evidence)

    def effect(
        self, names: Names, do: Given, given: Given = None, *, hidden: Names = None
    ) -> Effect:
        """The distribution of `names` under an intervention, from that of the observable variables.

        If that does not determine it, this raises `Unidentifiable`. By default, `hidden` has the
        variables that no row showed when the model was fitted.
        """
        net = causal(self._model)
        settings, seen = net.observed(do, "do"), net.observed(given)
        estimand = net.estimand(names, list(settings), list(seen), hidden)
        within = partial(eliminate, max_memory=self._limits.memory, max_work=self._limits.work)
        joint = ObservedJoints(self._solver_for(self._network), estimand, self.marginal)
        return effect(estimand, settings | seen, joint, within)

    def counterfactual(
        self, names: Names, do: Given, given: Given = None, likelihood: Likelihood = None
    ) -> Factor:
        """The distribution that `names` would have had under an intervention, given what happened.

        Every variable that the intervention reaches must be a function of its parents.
        """
        net = causal(self._model)
        net.check_complete()
        net.check_known(listed := as_names(names))
        doubled, twins = twin_network(net, net.observed(do, "do"))
        other = self._like_this_for(doubled)
        order = self._order.order if isinstance(self._order, PlanReport) else self._order
        if isinstance(order, list):
            other._order = [*(twins[name] for name in order if name in twins), *order]
        given, likelihood = sets_as_likelihoods(net, given, likelihood)
        found = other.marginal([twins.get(name, name) for name in listed], given, likelihood)
        return renamed(found, tuple(net.variables[name] for name in listed))

    def _posed(
        self, question: str, names: Names, given: Given, likelihood: Likelihood
    ) -> tuple[Solver, Question, Evidence]:
        if (kind := _PLANNED.get(question)) is None:
            raise InvalidQuestion(
                f"no question is called {question!r}; the questions are {listing(_PLANNED)}"
            )
        if kind is JointQuestion and names is None:
            raise InvalidQuestion("the plan for a marginal needs the names of its variables")
        if kind in (LogPartitionQuestion, TableMarginalsQuestion) and names is not None:
            raise InvalidQuestion(f"{question} is about all the variables, so it takes no names")
        solver, asked, evidence = self._read(names, given, likelihood)
        if question == "count_solutions":
            network, evidence = support(solver.network, evidence)
            solver = self._solver_for(network)
        elif question == "entropy":
            solver = self._solver_for(solver.network.without_noisy_helpers)
        return solver, kind.about(asked, evidence), evidence

    def _read(
        self, names: Names, given: Given, likelihood: Likelihood
    ) -> tuple[Solver, Asked, Evidence]:
        network, asked, evidence = self._numbered(names, given, likelihood)
        solver = self._solver
        if solver is None:
            solver = self._solver = Solver(network, self._order, self._limits, self._hardware)
        elif solver.network is not network:
            solver = self._solver = solver.renewed(network)
        return solver, asked, evidence

    def decide(self, given: Given = None, likelihood: Likelihood = None) -> Strategy:
        """An influence diagram's best policies, and their expected utility.

        Every decision knows the evidence, and one that is `given` has been taken.
        """
        return Decider(as_diagram(self._model), self._like_this_for, given, likelihood).strategy()

    def expected_utility(
        self, policies: Mapping[Name, Any], given: Given = None, likelihood: Likelihood = None
    ) -> float:
        """Of following these policies, which are as in `InfluenceDiagram.with_policies`."""
        diagram = as_diagram(self._model)
        terms = [(each.names, each.values) for each in diagram.utilities.values()]
        return self._like_this_for(diagram.with_policies(policies)).expectation(
            terms, given, likelihood
        )

    def value_of_information(
        self, names: Names, before: Name, given: Given = None, likelihood: Likelihood = None
    ) -> float:
        """What the best expected utility gains if these variables are known `before` a decision."""
        (diagram := as_diagram(self._model)).check_decisions([before])
        informed = self._like_this_for(diagram.informed(before, as_names(names)))
        best, usual = (each.decide(given, likelihood).expected_utility for each in (informed, self))
        return max(best - usual, 0.0)

    def _like_this_for(self, model: Model) -> VariableElimination:
        other = copy.copy(self)
        other._model, other._solver, other._other_solver = model, None, None
        return other

    def _solver_for(self, network: Network) -> Solver:
        """For the model's own network, or for one that a question has made of it."""
        if network is self._network:
            return self._read(None, None, None)[0]
        other = self._other_solver or Solver(network, self._order, self._limits, self._hardware)
        other = self._other_solver = other if other.network is network else other.renewed(network)
        return other

    def _table_marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> TableMarginals:
        return self._solver_for(network).table_marginals(asked, evidence)

    def _answers_for(self, network: Network, asked: Asked, rows: EvidenceRows) -> Batch:
        return Batch(self._solver_for(network), asked, rows)

    def __getstate__(self) -> dict[str, Any]:
        hardware = self._hardware._replace(executor=None)
        return {**vars(self), "_solver": None, "_other_solver": None, "_hardware": hardware}
