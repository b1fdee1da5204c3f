"""Approximate answers by loopy belief propagation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from pgm.engine.approximate.loopy import Loopy, Propagation
from pgm.engine.ragged import Floats
from pgm.errors import InvalidQuestion, warn_caller
from pgm.inference.approximate import Approximation, Guess, log_score
from pgm.inference.evidence import Evidence
from pgm.inference.network import Network
from pgm.inference.settings import checked_amount, checked_count
from pgm.inference.tasks import Asked
from pgm.models.model import Model

_PREPARED: WeakKeyDictionary[Network, Loopy] = WeakKeyDictionary()


@dataclass(frozen=True)
class Convergence:
    """`residual` is the most that the last sweeps would move a belief undamped, as a share of its greatest entry."""

    iterations: int
    residual: float
    converged: bool

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "did not converge"
        return f"<{outcome} in {self.iterations:,} iterations, at a residual of {self.residual:.2g}>"


class LoopyBP(Approximation):
    """Belief propagation: exact on a tree, and otherwise an estimate without a guarantee.

    Iteration ends when no belief moves by more than `tolerance`, or with a warning after `max_iterations`.
    `damping`, from 0 up to 1, is the share of a message that an update keeps; by default it starts at zero and
    rises while there is no progress. `report` says how the latest question went.
    """

    report: Convergence | None

    def __init__(
        self, model: Model, *, damping: float | None = None, tolerance: float = 1e-8, max_iterations: int = 500
    ) -> None:
        super().__init__(model)
        if (damping is not None and checked_amount(damping, "damping") >= 1.0) or not checked_count(
            max_iterations, "max_iterations"
        ):
            raise InvalidQuestion("damping must be under 1, and max_iterations at least 1")
        self._settings = damping and float(damping), checked_amount(tolerance, "tolerance"), max_iterations

    def _started(self, network: Network, evidence: Evidence, maximise: bool) -> Propagation:
        if (loopy := _PREPARED.get(network)) is None:
            loopy = _PREPARED[network] = Loopy(network.structure, network.stored)
        starts = loopy.graph.state_starts
        priors = np.zeros(starts[-1])
        for variable in evidence.weighted:
            priors[starts[variable] : starts[variable + 1]] = evidence.soft[variable]
        for variable, state in evidence.hard.items():
            priors[starts[variable] : starts[variable + 1]] = -np.inf
            priors[starts[variable] + state] = 0.0
        return Propagation(loopy, priors, maximise)

    def _finished(self, run: Propagation, each_iteration: Callable[[], object] = lambda: None) -> Convergence:
        for _ in run.iterate(*self._settings):
            each_iteration()
        report = Convergence(run.iterations, run.residual, run.converged)
        if not run.converged and not run.has_contradiction():
            warn_caller(f"loopy belief propagation {repr(report).strip('<>')}; its answer may be far off")
        return report

    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Convergence]:
        run = self._started(network, evidence, False)
        report = self._finished(run)
        return -math.inf if run.has_contradiction() else run.log_partition(), report

    def _marginals(self, network: Network, asked: Asked, evidence: Evidence) -> tuple[Floats | None, Convergence]:
        """Beliefs that never settle mostly circle the truth, so they are averaged over the second half."""
        run = self._started(network, evidence, False)
        total = np.zeros(len(run.beliefs))

        def note() -> None:
            if 2 * run.iterations > self._settings[2]:
                total[:] += run.probabilities()

        report = self._finished(run, note)
        if run.has_contradiction():
            return None, report
        return run.beliefs if run.converged else total, report

    def _argmax(self, network: Network, evidence: Evidence) -> tuple[Guess | None, Convergence]:
        """Max-product often does not settle, so it is also decoded on the way, and the best is kept."""
        run, found = self._started(network, evidence, True), []

        def note() -> None:
            is_last = run.converged or run.iterations == self._settings[2]
            if is_last or (run.iterations > 3 and run.iterations.bit_count() == 1):
                states = run.decoded()
                found.append(Guess(states, log_score(network, evidence, states)))

        report = self._finished(run, note)
        return None if run.has_contradiction() else max(found, key=lambda each: each.log_score), report

    def _refutes(self, network: Network, evidence: Evidence) -> bool:
        run = self._started(network, evidence, False)
        return any(run.has_contradiction() for _ in run.iterate(0.0, self._settings[1], 20))
