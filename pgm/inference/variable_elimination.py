"""Exact answers about a model."""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm.cases.rows import Reading, Rows, read_cases
from pgm.engine.hardware import Hardware
from pgm.engine.workers import checked_executor
from pgm.errors import InvalidQuestion, listing
from pgm.factors.checks import checked_shape
from pgm.factors.coding import Missing, decode
from pgm.factors.factor import Factor
from pgm.factors.variable import Name, Names, State, as_mapping, as_names, is_mapping
from pgm.inference import answers, batches, independence
from pgm.inference.answers import Explanation
from pgm.inference.evidence import Evidence, Given, Likelihood
from pgm.inference.independence import Independence
from pgm.inference.limits import MAX_WORK, Memory, read_limits
from pgm.inference.ordering import Order, checked_order
from pgm.inference.questions import Engine, listed_in
from pgm.inference.report import PlanReport
from pgm.inference.settings import checked_amount, checked_count, checked_device, checked_jobs, seeded
from pgm.inference.solver import Solver
from pgm.inference.tasks import QUESTIONS, Asked
from pgm.models.model import Model
from pgm.models.random_tables import random_model
from pgm.models.separation import Separation


class VariableElimination(Engine):
    """Exact inference on a DGM, an MRF or a factor graph.

    Every question takes `given`, a dict from names to observed states, and `likelihood`, a dict from
    names to a weight for each state. Answers always come from the model as it is when asked.

    `order` is "auto", "min_fill", "weighted_min_fill", "min_degree", a list of names, or a function from
    the question's graph to such a list. A plan is made to fit `max_memory` (bytes, or a size like "512MB";
    by default 4 GB, or half of the memory if that is less) where it can be; if it then needs more than
    `max_work` multiply-adds, it raises `TooLarge` before it allocates anything.

    Large steps run on `n_jobs` threads, by default one a core, or on a PyTorch `device`
    such as "cuda". An `executor` takes the slices of a plan, and the rows of a batch.
    """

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
        self._hardware = Hardware(checked_jobs(n_jobs), checked_device(device), checked_executor(executor))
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
        asked = solver.network.numbered(names)
        checked_shape([solver.network.variables[each] for each in asked])
        with solver.run(solver.plan("marginal", asked, evidence), evidence, normalise=True) as run:
            solver.check_possible(run, evidence)
        return answers.joint(solver.network, asked, evidence, run)

    def marginals(self, names: Names = None, given: Given = None, likelihood: Likelihood = None) -> dict[Name, Factor]:
        """The posterior of every variable, or of each of `names`, from one pair of sweeps."""
        solver, asked, evidence = self._read(names, given, likelihood)
        groups, found = solver.marginal_groups(asked, evidence), []
        for group in groups:
            with solver.run(solver.plan("marginals", group, evidence), evidence, normalise=True) as run:
                solver.check_possible(run, evidence)
            found.append(answers.each_marginal(solver.network, listed_in(solver.network, group), evidence, run))
        if len(groups) == 1:
            return found[0]
        merged = {name: marginal for part in found for name, marginal in part.items()}
        return {name: merged[name] for name in solver.network.named(listed_in(solver.network, asked))}

    def log_partition(self, given: Given = None, likelihood: Likelihood = None) -> float:
        """The natural log of the evidence's total weight: log P(evidence) in a DGM, and -inf if impossible."""
        solver, _, evidence = self._read(None, given, likelihood)
        return solver.log_partition(evidence)

    def argmax(self, names: Names = None, given: Given = None, likelihood: Likelihood = None) -> Explanation:
        """The most probable states of all unobserved variables, or of `names` with the others summed out."""
        return self.top_k(1, names, given, likelihood)[0]

    def top_k(
        self, k: int, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> list[Explanation]:
        """As `argmax`, but the k best, best first. There are fewer if fewer have any probability."""
        solver, asked, evidence = self._read(names, given, likelihood)
        network, k = solver.network, checked_count(k, "k")
        log_partition = cache(lambda: solver.log_partition(evidence))
        listed = listed_in(solver.network, asked)
        with solver.run(solver.plan("argmax", asked, evidence), evidence) as run:
            solver.check_possible(run, evidence)
            if k > 1:
                n_assignments = min(k, 2 ** min(np.log2(network.structure.sizes[list(listed)]).sum(), 100))
                solver.limits.check_bytes(n_assignments * (500 + 100 * len(listed)), f"a list of {k:,}", "or lower k")
            return [
                Explanation(
                    answers.assignment(network, listed, evidence, states), score + evidence.log_constant, log_partition
                )
                for score, states in (run.best(k) if k else ())
            ]

    def max_marginals(
        self, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> dict[Name, Factor]:
        """For each variable and state, the unnormalised weight of the best full assignment that has it."""
        solver, asked, evidence = self._read(names, given, likelihood)
        with solver.run(solver.plan("max_marginals", asked, evidence), evidence) as run:
            solver.check_possible(run, evidence)
        run.results += evidence.log_constant
        best = run.log_total + evidence.log_constant
        return answers.each_marginal(solver.network, listed_in(solver.network, asked), evidence, run, best)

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
        n, listed = checked_count(n, "n"), listed_in(solver.network, asked)
        solver.limits.check_bytes(12.0 * n * len(listed), f"a table of {n:,} samples", "or draw fewer at a time")
        drawn = np.empty((len(listed), n), np.int32)
        with solver.run(solver.plan("sample", asked, evidence), evidence) as run:
            solver.check_possible(run, evidence)
            for places, states in run.samples(n, seeded(seed)):
                states[:, evidence.observed] = evidence.states
                drawn[:, places] = states.T[listed]
        variables = (solver.network.variables[number] for number in listed)
        return {each.name: decode(each, column) for each, column in zip(variables, drawn, strict=True)}

    def marginals_batch(
        self,
        rows: Rows,
        names: Names = None,
        given: Given = None,
        likelihood: Likelihood = None,
        *,
        missing: Missing = None,
        encoding: str | None = None,
        header: int | None = None,
        ignore: Names = None,
        weights: Name = None,
    ) -> batches.BatchMarginals:
        """For each name, its posterior in each row of evidence, as rows x states.

        `rows` and the options after `likelihood` are those of [every table of cases](cases.md). An
        impossible row gets NaN, and its number is in the result's `impossible`.
        """
        reading = Reading(missing, encoding, header, ignore, weights)
        return self._batch(rows, reading, names, given, likelihood).marginals()

    def argmax_batch(
        self,
        rows: Rows,
        names: Names = None,
        given: Given = None,
        likelihood: Likelihood = None,
        *,
        missing: Missing = None,
        encoding: str | None = None,
        header: int | None = None,
        ignore: Names = None,
        weights: Name = None,
    ) -> Explanation:
        """Each row's argmax: a column of states for each name, observed or not, and a score for each row."""
        reading = Reading(missing, encoding, header, ignore, weights)
        return self._batch(rows, reading, names, given, likelihood).argmax()

    def log_partition_batch(
        self,
        rows: Rows,
        given: Given = None,
        likelihood: Likelihood = None,
        *,
        missing: Missing = None,
        encoding: str | None = None,
        header: int | None = None,
        ignore: Names = None,
        weights: Name = None,
    ) -> NDArray[np.float64]:
        """Each row's log partition: in a DGM, its log-likelihood. An impossible row has -inf."""
        reading = Reading(missing, encoding, header, ignore, weights)
        return self._batch(rows, reading, None, given, likelihood).log_partitions()

    def _batch(self, rows: Rows, reading: Reading, names: Names, given: Given, likelihood: Likelihood) -> batches.Batch:
        solver, asked, evidence = self._read(names, given, likelihood)
        if reading.listed_weights is not None:
            raise InvalidQuestion("each row is answered alone, so weights can only name a column that is no evidence")
        visible = solver.network.variables[: solver.network.n_visible]
        cases = read_cases(rows, {each.name: each for each in visible}, reading)
        if cases.n_rows and asked is not None:
            batches.warn_if_shown([name for name in solver.network.named(asked) if cases.shows(name).all()])
        return batches.Batch(solver, asked, evidence, cases)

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
        """Whether x and y, each a name or a list taken jointly, are independent in the model's numbers.

        `given` is a list of names, to test every context that can occur, or a dict, to test one; `context`
        fixes more variables beside a list. The claim holds if no probability moves by more than `tolerance`.
        A graph without any tables gets the graph's verdict, and a counterexample from random ones.
        """
        model, tolerance = self._model, checked_amount(tolerance, "tolerance")
        fixed, weights = model.observed(context, "context"), as_mapping(likelihood, "likelihood")
        if is_mapping(given):
            seen, given = model.observed(given), None
            if disputed := [name for name in seen if fixed.get(name, seen[name]) != seen[name]]:
                raise InvalidQuestion(f"given and context have different states for {listing(disputed)}")
            fixed = seen | fixed
        claim = model.claim(x, y, [*as_names([] if given is None else given), *fixed])
        model.check_known(weights)
        separation = Separation(model.structure, claim, weights)
        if model.is_bare:
            if separation:
                return Independence(True, 0.0, 0.0, None, separation, fixed, model)
            example = VariableElimination(random_model(separation, seeded(seed)), max_memory=self.max_memory)
            measured = independence.measure(example, separation, {}, dict.fromkeys(weights, (1.0, 4.0)))
            return Independence(False, *measured, separation, fixed, example.model, is_random=True)
        model.check_complete()
        gap, information, worst = independence.measure(self, separation, fixed, weights)
        holds = gap <= tolerance or bool(separation)  # what is left of a guaranteed gap is rounding
        return Independence(holds, gap, information, None if holds else worst, separation, fixed, model)

    def rank_observations(
        self, target: Names, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> dict[Name, float]:
        """What to observe next: each candidate's expected information about the target in nats, most first.

        The candidates are `names`, or else every unobserved variable but the target.
        """
        seen, targets = self._model.observed(given), as_names(target)
        others = [name for name in self._model.variables if name not in seen and name not in targets]
        return independence.information(self, targets, others if names is None else as_names(names), seen, likelihood)

    def plan(
        self, question: str = "marginals", names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> PlanReport:
        """How the method called `question` would answer, and at what cost. Nothing is run."""
        if question not in QUESTIONS:
            raise InvalidQuestion(f"no question is called {question!r}; the questions are {listing(QUESTIONS)}")
        if question == "marginal" and names is None:
            raise InvalidQuestion("the plan for a marginal needs the names of its variables")
        if question == "log_partition" and names is not None:
            raise InvalidQuestion("log_partition is about all the variables, so it takes no names")
        solver, asked, evidence = self._read(names, given, likelihood)
        plan = solver.plan("argmax" if question == "top_k" else question, asked, evidence)
        return PlanReport(solver.network, question, plan.plan)

    def _read(self, names: Names, given: Given, likelihood: Likelihood) -> tuple[Solver, Asked, Evidence]:
        (network, asked, evidence), solver = self._numbered(names, given, likelihood), self._solver
        if solver is None or solver.network is not network:
            solver = self._solver = Solver(network, self._order, self._limits, self._hardware)
        return solver, asked, evidence

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_solver": None, "_hardware": self._hardware._replace(executor=None)}
