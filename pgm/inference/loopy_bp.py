"""Approximate answers by loopy belief propagation."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from pgm.arguments import checked_amount, checked_count, checked_jobs
from pgm.engine.evidence import Evidence
from pgm.errors import InvalidQuestion, listing, warn_caller
from pgm.inference.approximate import Approximation, RowPosteriors
from pgm.inference.iterations import Iteration, iteration_of
from pgm.inference.lowering.findings import Given, Likelihood
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.rows import EvidenceRows
from pgm.inference.polishing import Guess, guess_at, polished
from pgm.inference.questions import Asked
from pgm.inference.questions.table_marginals import TableMarginals
from pgm.models.model import Model
from pgm.results import Convergence, Diagnostics
from pgm.runtime.lanes import WIDTH
from pgm.runtime.machine import n_cores
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Floats, ints
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING
from pgm.wide.damping import ITERATIONS, RESIDUAL, RISING
from pgm.wide.in_lanes import rows as in_lanes
from pgm.wide.in_lanes.graph import Layout, laid_out
from pgm.wide.propagation import Loopy, Propagation, Stopping

_MOST_SPACE = 2**24  # entries of a lane, past which eight of them take too much memory


class _Prepared:
    """All that propagation needs of a model, whatever the evidence."""

    def __init__(self, network: Network) -> None:
        self.loopy = Loopy(network.skeleton, network.stored)
        self._skeleton, self._stored = network.skeleton, network.stored
        self.chains = [
            each.tables[chain.start : chain.stop]
            for each in network.expanded.values()
            for chain in each.expansion.chains
            if len(chain) > 1
        ]
        self._schedules: dict[Stopping, in_lanes.Schedule] = {}

    @cached_property
    def layout(self) -> Layout | None:
        """For lanes, if plain numbers can hold the model."""
        if self.loopy.has_zero_constant or not TUNING.propagates_in_lanes:
            return None
        return laid_out(self._skeleton, self._stored, self.chains)

    def schedule(self, layout: Layout, stopping: Stopping) -> in_lanes.Schedule:
        if stopping not in self._schedules:
            tables, is_forest = self.loopy.schedule.tables, self.loopy.is_forest
            self._schedules[stopping] = in_lanes.schedule_for(layout, tables, is_forest, stopping)
        return self._schedules[stopping]


def _prepared(network: Network) -> _Prepared:
    if network.for_propagation is None:
        network.for_propagation = _Prepared(network)
    prepared: _Prepared = network.for_propagation
    return prepared


class LoopyBP(Approximation):
    """Belief propagation: exact on a tree, and otherwise an estimate without a guarantee.

    Iteration ends when no belief moves by more than `tolerance`, or with a warning after
    `max_iterations`. With `until_satisfied` it also ends, as a decoder does, once the variables'
    likeliest states make no factor zero. `damping`, from 0 up to 1, is the share of a message that
    an update keeps; by default it starts at zero and rises while there is no progress. `report`
    says how the latest question went. A batch's marginals run on `n_jobs` threads.
    """

    report: Convergence | None

    def __init__(
        self,
        model: Model,
        *,
        damping: float | None = None,
        tolerance: float = 1e-8,
        max_iterations: int = 500,
        until_satisfied: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(model)
        damping = RISING if damping is None else checked_amount(damping, "damping")
        if damping >= 1.0 or not (most := checked_count(max_iterations, "max_iterations")):
            raise InvalidQuestion("damping must be under 1, and max_iterations at least 1")
        if until_satisfied not in (False, True):
            raise InvalidQuestion(f"until_satisfied must be True or False, not {until_satisfied!r}")
        tolerance = checked_amount(tolerance, "tolerance")
        self._stopping = Stopping(damping, tolerance, min(most, 2**53), bool(until_satisfied))
        self._n_jobs = checked_jobs(n_jobs)

    def trace(
        self, question: str = "marginals", given: Given = None, likelihood: Likelihood = None
    ) -> Iterator[Iteration]:
        """The messages and beliefs after each iteration, for "marginals" or for "argmax"."""
        if question not in ("marginals", "argmax"):
            raise InvalidQuestion(f'a trace is of "marginals" or "argmax", not {question!r}')
        network, _, evidence = self._numbered(None, given, likelihood)
        run = self._started(network, evidence, question == "argmax")

        def after_an_iteration(_: None) -> Iteration:
            if run.has_contradiction() or evidence.log_constant == -math.inf:
                raise self._impossible(network, evidence)
            return iteration_of(run, network)

        return map(after_an_iteration, run.iterate(self._stopping))

    def _started(self, network: Network, evidence: Evidence, maximise: bool) -> Propagation:
        priors = network.conditioned_on(evidence).log_priors()
        return Propagation(_prepared(network).loopy, priors, maximise)

    def _finished(
        self, run: Propagation, each_iteration: Callable[[], object] = lambda: None
    ) -> Convergence:
        for _ in run.iterate(self._stopping):
            each_iteration()
        # A contradiction is a proof, and no more iterations would change it.
        is_settled = run.converged or run.has_contradiction()
        return Convergence(run.iterations, run.residual, is_settled, run.satisfied)

    def _heed(self, reports: Sequence[Diagnostics], is_batch: bool) -> None:
        unsettled = [
            row
            for row, each in enumerate(reports)
            if isinstance(each, Convergence) and not (each.converged or each.satisfied)
        ]
        if unsettled and is_batch:
            warn_caller(
                f"loopy belief propagation did not converge in the rows {listing(unsettled)}; "
                "their answers may be far off"
            )
        elif unsettled:
            outcome = repr(reports[0]).strip("<>")
            warn_caller(f"loopy belief propagation {outcome}; its answer may be far off")

    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Convergence]:
        run = self._started(network, evidence, False)
        report = self._finished(run)
        return -math.inf if run.has_contradiction() else run.log_partition(), report

    def _marginals_of_tables(
        self, network: Network, evidence: Evidence
    ) -> tuple[TableMarginals | None, Convergence]:
        run = self._started(network, evidence, False)
        report = self._finished(run)
        if run.has_contradiction():
            return None, report
        log_partition = run.log_partition() + evidence.log_constant
        return TableMarginals(run.table_marginals(), False, log_partition), report

    def _marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> tuple[Floats | None, Convergence]:
        """Logs skip the tables that have settled, but a chain is far quicker on plain numbers."""
        prepared = _prepared(network)
        if (prepared.chains or self._stopping.until_satisfied) and (layout := prepared.layout):
            priors = _log_priors(network, evidence, evidence.log_weights[None])
            schedule = prepared.schedule(layout, self._stopping)
            with Progress(in_lanes.cycles_of_a_row(layout)) as progress:
                answers = in_lanes.propagate(layout, schedule, priors, progress)
            if report := self._reports_of(answers)[0]:
                return answers.probabilities[0], report
        return self._marginals_on_logs(network, evidence)

    def _marginals_on_logs(
        self, network: Network, evidence: Evidence
    ) -> tuple[Floats | None, Convergence]:
        """Beliefs that never settle mostly circle the truth, so the second half is averaged."""
        run = self._started(network, evidence, False)
        total = np.zeros(len(run.beliefs))

        def note() -> None:
            if 2 * run.iterations > self._stopping.max_iterations:
                total[:] += run.probabilities()

        report = self._finished(run, note)
        if run.has_contradiction():
            return None, report
        return run.beliefs if run.converged or run.satisfied else total, report

    def _marginals_of_rows(
        self, network: Network, asked: Asked, rows: EvidenceRows
    ) -> RowPosteriors:
        prepared, n_rows = _prepared(network), rows.n_rows
        layout = prepared.layout
        if not (layout and n_rows) or layout.units.messages[-1] > _MOST_SPACE:
            return super()._marginals_of_rows(network, asked, rows)
        schedule = prepared.schedule(layout, self._stopping)
        found = RowPosteriors.for_rows(network, asked, rows)

        def of_part(first: int) -> None:
            part = slice(first, min(first + n_at_once, n_rows))
            priors = _log_priors(network, rows.blank, rows.log_weights(part))
            answers = in_lanes.propagate(layout, schedule, priors, progress)
            found.table[part] = answers.probabilities[:, found.places]
            for row, report in enumerate(self._reports_of(answers), first):
                found.reports[row] = report
                if report is None:
                    evidence = rows.of_row(row)
                    found.note(row, *self._marginals_on_logs(network, evidence), evidence)

        n_threads = self._n_jobs or n_cores()
        n_that_fit = max(TUNING.prior_entries_at_once // (layout.n_entries + 1), 4 * WIDTH)
        n_at_once = max(min(n_that_fit, math.ceil(n_rows / n_threads)), WIDTH)
        with Progress(n_rows * in_lanes.cycles_of_a_row(layout)) as progress:
            map_in_threads(of_part, range(0, n_rows, n_at_once), n_threads)
        return found

    def _reports_of(self, answers: in_lanes.Answers) -> list[Convergence | None]:
        """None for a row that must be run on logs."""
        tolerance = self._stopping.tolerance
        return [
            None
            if ending == in_lanes.UNSAFE
            else Convergence(
                int(course[ITERATIONS]),
                course[RESIDUAL],
                course[RESIDUAL] <= tolerance,
                ending == in_lanes.SATISFIED,
            )
            for course, ending in zip(
                answers.courses.tolist(), answers.endings.tolist(), strict=True
            )
        ]

    def _argmax(self, network: Network, evidence: Evidence) -> tuple[Guess | None, Convergence]:
        """Max-product often does not settle, so the best of several decodings is kept."""
        run, found = self._started(network, evidence, True), []

        def note() -> None:
            is_last = (
                run.converged or run.satisfied or run.iterations == self._stopping.max_iterations
            )
            if is_last or (run.iterations > 3 and run.iterations.bit_count() == 1):
                found.append(guess_at(network, network.conditioned_on(evidence), run.decoded()))

        report = self._finished(run, note)
        if run.has_contradiction():
            return None, report
        best = max(found, key=lambda each: each.log_score)
        has_sums = len(network.maximisable) < len(network.variables)
        is_exact = _prepared(network).loopy.is_forest and not has_sums
        return best if is_exact else polished(network, evidence, best), report

    def _refutes(self, network: Network, evidence: Evidence) -> bool:
        run = self._started(network, evidence, False)
        briefly = Stopping(0.0, self._stopping.tolerance, 20, False)
        return any(run.has_contradiction() for _ in run.iterate(briefly))


def _log_priors(network: Network, evidence: Evidence, log_weights: Floats) -> Floats:
    """Rows x the states of the visible variables, from those of the weighted."""
    if len(evidence.weighted) == network.n_visible:
        return np.ascontiguousarray(log_weights)
    model = network.conditioned_on(evidence)
    shared = model.log_priors()[: network.state_starts[network.n_visible]]
    priors = np.tile(shared, (len(log_weights), 1))
    priors[:, model.states_of(ints(evidence.weighted))] = log_weights
    return priors
