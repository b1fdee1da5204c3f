"""Approximate answers by loopy belief propagation."""

import math
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from pgm.arguments import checked_amount, checked_count
from pgm.engine.evidence import Evidence
from pgm.errors import InvalidQuestion, warn_caller
from pgm.inference.approximate import Approximation
from pgm.inference.lowering.network import Network
from pgm.inference.polishing import Guess, guess_at, polished
from pgm.inference.questions import Asked
from pgm.models.model import Model
from pgm.results import Convergence
from pgm.runtime.ragged import Floats
from pgm.wide.propagation import Loopy, Propagation

_PREPARED: WeakKeyDictionary[Network, Loopy] = WeakKeyDictionary()


class LoopyBP(Approximation):
    """Belief propagation: exact on a tree, and otherwise an estimate without a guarantee.

    Iteration ends when no belief moves by more than `tolerance`, or with a warning after
    `max_iterations`. `damping`, from 0 up to 1, is the share of a message that an update keeps; by
    default it starts at zero and rises while there is no progress. `report` says how the latest
    question went.
    """

    report: Convergence | None

    def __init__(
        self,
        model: Model,
        *,
        damping: float | None = None,
        tolerance: float = 1e-8,
        max_iterations: int = 500,
    ) -> None:
        super().__init__(model)
        if damping is not None:
            damping = checked_amount(damping, "damping")
        if (damping or 0.0) >= 1.0 or not checked_count(max_iterations, "max_iterations"):
            raise InvalidQuestion("damping must be under 1, and max_iterations at least 1")
        self._damping, self._max_iterations = damping, max_iterations
        self._tolerance = checked_amount(tolerance, "tolerance")

    def _started(self, network: Network, evidence: Evidence, maximise: bool) -> Propagation:
        if (loopy := _PREPARED.get(network)) is None:
            loopy = _PREPARED[network] = Loopy(network.skeleton, network.stored)
        return Propagation(loopy, network.conditioned_on(evidence).log_priors(), maximise)

    def _finished(
        self, run: Propagation, each_iteration: Callable[[], object] = lambda: None
    ) -> Convergence:
        for _ in run.iterate(self._damping, self._tolerance, self._max_iterations):
            each_iteration()
        report = Convergence(run.iterations, run.residual, run.converged)
        if not run.converged and not run.has_contradiction():
            warn_caller(
                f"loopy belief propagation {repr(report).strip('<>')}; its answer may be far off"
            )
        return report

    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Convergence]:
        run = self._started(network, evidence, False)
        report = self._finished(run)
        return -math.inf if run.has_contradiction() else run.log_partition(), report

    def _marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> tuple[Floats | None, Convergence]:
        """Beliefs that never settle mostly circle the truth, so the second half is averaged."""
        run = self._started(network, evidence, False)
        total = np.zeros(len(run.beliefs))

        def note() -> None:
            if 2 * run.iterations > self._max_iterations:
                total[:] += run.probabilities()

        report = self._finished(run, note)
        if run.has_contradiction():
            return None, report
        return run.beliefs if run.converged else total, report

    def _argmax(self, network: Network, evidence: Evidence) -> tuple[Guess | None, Convergence]:
        """Max-product often does not settle, so the best of several decodings is kept."""
        run, found = self._started(network, evidence, True), []

        def note() -> None:
            is_last = run.converged or run.iterations == self._max_iterations
            if is_last or (run.iterations > 3 and run.iterations.bit_count() == 1):
                found.append(guess_at(network, network.conditioned_on(evidence), run.decoded()))

        report = self._finished(run, note)
        if run.has_contradiction():
            return None, report
        best = max(found, key=lambda each: each.log_score)
        is_exact = _PREPARED[network].is_forest and len(network.variables) == network.n_visible
        return best if is_exact else polished(network, evidence, best), report

    def _refutes(self, network: Network, evidence: Evidence) -> bool:
        run = self._started(network, evidence, False)
        return any(run.has_contradiction() for _ in run.iterate(0.0, self._tolerance, 20))
