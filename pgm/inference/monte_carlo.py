"""Estimates with standard errors, for models that are too wide to eliminate."""

from __future__ import annotations  # or naming np.random would import it

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from pgm.arguments import checked_count, checked_executor, checked_jobs, checked_seconds, seeded
from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.errors import InvalidQuestion, TooLarge, listing, warn_caller
from pgm.factors.coding import decode
from pgm.factors.variable import Name, Names
from pgm.inference.approximate import Approximation
from pgm.inference.estimating import Estimation, Settings
from pgm.inference.lowering.findings import Given, Likelihood
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.relevance import Relevant
from pgm.inference.mini_bucket import refutes
from pgm.inference.questions import Asked, Question
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.questions.marginals import MarginalsQuestion
from pgm.inference.questions.sampling import SampleQuestion
from pgm.inference.questions.table_marginals import TableMarginals, TableMarginalsQuestion
from pgm.inference.solver import Solver
from pgm.limits import Memory, read_limits
from pgm.models.model import Model
from pgm.results import Diagnostics, Precision
from pgm.runtime.hardware import Hardware
from pgm.runtime.ragged import Floats, ints
from pgm.tuning import TUNING
from pgm.wide.sampling.sampler import Wish

# For each second of a time limit, what an exact answer may take: work, and effort of planning.
_WORK_PER_SECOND, _PLANNING_PER_SECOND = 1e9, 4e8
_USUAL_SECONDS = 10.0

T = TypeVar("T")


class MonteCarlo(Approximation):
    """Marginals, samples and log Z of a wide model, with standard errors.

    It stops after `n_samples` draws or `time_limit` seconds; with neither, after some seconds of
    counted effort. Only a time limit keeps a `seed` from repeating its answer exactly. No table
    that it makes passes `max_entries`. A model that can be eliminated within those limits is, and
    then the errors are zero. Runs go on `n_jobs` threads, by default one a core, or on an
    `executor`. `report` says how the latest question went, and has an interval for log Z.
    """

    report: Precision | None
    _has_errors = True
    _solver: Solver | None = None

    def __init__(
        self,
        model: Model,
        *,
        time_limit: float | None = None,
        n_samples: int | None = None,
        seed: int | np.random.Generator | None = 0,
        max_entries: int | None = None,
        max_memory: Memory = None,
        n_jobs: int | None = None,
        executor: Any = None,
    ) -> None:
        super().__init__(model)
        for name, count in [("n_samples", n_samples), ("max_entries", max_entries)]:
            if count is not None and not checked_count(count, name):
                raise InvalidQuestion(f"{name} must be at least 1")
        seeded(seed)
        self._seed = seed
        self._settings = Settings(
            math.inf if time_limit is None else checked_seconds(time_limit),
            n_samples or math.inf,
            max_entries,
            read_limits(max_memory),
            Hardware(checked_jobs(n_jobs), None, checked_executor(executor)),
        )

    def sample(
        self,
        n: int,
        names: Names = None,
        given: Given = None,
        likelihood: Likelihood = None,
        seed: int | np.random.Generator | None = None,
    ) -> dict[Name, NDArray[Any]]:
        """n draws from about the posterior, as a column of states for each variable.

        They need not be independent: `report.n_effective` says about how many they are worth.
        Without a `seed`, the engine's serves.
        """
        network, asked, evidence = self._numbered(names, given, likelihood)
        question, n = SampleQuestion.about(asked, evidence), checked_count(n, "n")
        question.check_room(n, network, self._settings.limits)
        random, began = seeded(self._seed if seed is None else seed), time.time()
        if run := self._exact(network, question, evidence):
            with run:
                self._if_possible(
                    _unless_impossible(run, run), _exactly(run, evidence), network, evidence
                )
                return question.answer(run, network, evidence, n, random)
        found = Estimation(self._settings, network, asked, evidence, random, began)
        found.run(Wish(n_samples=max(n, 1)), wants_marginals=True)
        states = self._if_possible(found.samples(), found.report, network, evidence)[:, :n]
        states[ints(evidence.observed)] = evidence.states[:, None]
        variables = [(network.variables[each], states[each]) for each in question.listed(network)]
        return {variable.name: decode(variable, column) for variable, column in variables}

    def _exact(self, network: Network, question: Question, evidence: Evidence) -> Outcome | None:
        """The run, if it is within the limits."""
        settings, solver = self._settings, self._solver
        if solver is None:
            seconds = _USUAL_SECONDS if settings.seconds == math.inf else settings.seconds
            solver = Solver(network, "auto", settings.limits, settings.hardware)
            solver = solver.hurried(_WORK_PER_SECOND * seconds, _PLANNING_PER_SECOND * seconds)
        elif solver.network is not network:
            solver = solver.renewed(network)
        self._solver = solver
        if TUNING.samples_narrow_models:
            return None
        with suppress(TooLarge):
            if settings.max_entries is None or solver.has_small_tables(
                question, settings.max_entries
            ):
                return solver.run(question, evidence)
        return None

    def _estimated(
        self, network: Network, asked: Asked, evidence: Evidence, began: float, wish: Wish | None
    ) -> Estimation:
        found = Estimation(self._settings, network, asked, evidence, seeded(self._seed), began)
        found.run(wish or Wish(), wants_marginals=wish is not None)
        return found

    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Precision]:
        began = time.time()
        if run := self._exact(network, LogPartitionQuestion.about(None, evidence), evidence):
            with run:
                return run.log_total, _exactly(run, evidence)
        found = self._estimated(network, (), evidence, began, None)
        return found.log_partition, found.report

    def _marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> tuple[Floats | None, Precision]:
        began, question = time.time(), _Marginals.about(asked, evidence)
        weights = np.zeros((2, network.state_starts[-1]))
        if run := self._exact(network, question, evidence):
            with run:
                free = ints(question.unobserved(question.listed(network)))
                places = network.conditioned_on(evidence).states_of(free)
                weights[0, places] = (np.exp(run.results) if run.in_logs else run.results)[
                    : len(places)
                ]
                return _unless_impossible(weights, run), _exactly(run, evidence)
        found = self._estimated(network, asked, evidence, began, Wish())
        if found.means is None:
            return None, found.report
        weights[0, network.state_starts[:-1]] = network.skeleton.sizes == 1  # never drawn
        weights[:, found.target.places] = found.means.values, found.means.errors
        return weights, found.report

    def _marginals_of_tables(
        self, network: Network, evidence: Evidence
    ) -> tuple[TableMarginals | None, Precision]:
        began, question = time.time(), TableMarginalsQuestion.about(None, evidence)
        if run := self._exact(network, question, evidence):
            with run:
                exact = question.answer(run, network, evidence)
                exact = replace(exact, errors=np.zeros(len(exact.entries)))
                return _unless_impossible(exact, run), _exactly(run, evidence)
        found = self._estimated(network, None, evidence, began, Wish(table_marginals=True))
        if (means := found.means) is None:
            return None, found.report
        return TableMarginals(
            means.values, False, found.report.log_partition, means.errors
        ), found.report

    def _argmax(self, network: Network, evidence: Evidence) -> NoReturn:
        raise InvalidQuestion(
            "sampling is no way to an argmax; ask VariableElimination, with a time_limit"
        )

    def _refutes(self, network: Network, evidence: Evidence) -> bool:
        with suppress(TooLarge):
            assert self._solver is not None
            return self._solver.hurried(1e8, 1e8).log_partition(evidence) == -math.inf
        return refutes(network, evidence)

    def _heed(self, reports: Sequence[Diagnostics], is_batch: bool) -> None:
        unsettled = [
            row
            for row, each in enumerate(reports)
            if isinstance(each, Precision) and not each.converged
        ]
        if unsettled:
            where = f" in the rows {listing(unsettled)}" if is_batch else ""
            warn_caller(
                f"Monte Carlo did not converge{where}; give it more time or samples, "
                "or take even its errors as rough"
            )

    def __getstate__(self) -> dict[str, Any]:
        hardware = self._settings.hardware._replace(executor=None)
        return {
            **vars(self),
            "_solver": None,
            "_settings": self._settings._replace(hardware=hardware),
        }


class _Marginals(MarginalsQuestion):
    """With every part of the graph, since the report has log Z."""

    def relevant_to_posterior(self, network: Network, variables: Sequence[int]) -> Relevant:
        return self.relevant_to(network, variables)


def _exactly(run: Outcome, evidence: Evidence) -> Precision:
    log_partition = float(run.log_total + evidence.log_constant)
    return Precision(True, 0, math.inf, 0.0, log_partition, 0.0, log_partition, log_partition)


def _unless_impossible(found: T, run: Outcome) -> T | None:
    return None if run.log_total == -math.inf else found
