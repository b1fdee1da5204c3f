"""The questions that both approximate engines answer."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.numerics import normalised
from pgm.errors import ImpossibleEvidence, InvalidQuestion, warn_caller
from pgm.factors.factor import Factor
from pgm.factors.variable import Names, as_names
from pgm.inference.base import Engine
from pgm.inference.conflicts import explain_conflict
from pgm.inference.lowering.findings import Given, Likelihood
from pgm.inference.lowering.naming import named_marginals, named_states
from pgm.inference.lowering.network import Network
from pgm.inference.polishing import Guess
from pgm.inference.questions import Asked
from pgm.results import Diagnostics, Explanation, GraphExplanation, Marginals
from pgm.runtime.ragged import Floats, Ragged, ints


class Approximation(Engine, ABC):
    """Each inner method gives its answer and a report of how it went, and changes nothing."""

    report: Diagnostics | None = None  # of the latest question

    @abstractmethod
    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Diagnostics]:
        """Without the evidence's constant; -inf only on proof."""

    @abstractmethod
    def _marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> tuple[Floats | None, Diagnostics]:
        """Weights for each state of every variable, or None on proof of impossibility."""

    @abstractmethod
    def _argmax(self, network: Network, evidence: Evidence) -> tuple[Guess | None, Diagnostics]: ...

    @abstractmethod
    def _refutes(self, network: Network, evidence: Evidence) -> bool: ...

    def marginal(self, names: Names, given: Given = None, likelihood: Likelihood = None) -> Factor:
        """The approximate posterior of one variable."""
        if len(listed := as_names(names)) != 1:
            raise InvalidQuestion(
                "an approximate engine has no joint posteriors; ask for marginals, or one name"
            )
        return self.marginals(listed, given, likelihood)[listed[0]]

    def marginals(
        self, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> Marginals:
        """The approximate posterior of every variable, or of each of `names`."""
        network, asked, evidence = self._numbered(names, given, likelihood)
        weights, report = self._marginals(network, asked, evidence)
        self.report, sizes = report, network.skeleton.sizes
        if weights is None or evidence.log_constant == -math.inf:
            raise self._impossible(network, evidence)
        listed = range(network.n_visible) if asked is None else asked
        if asked is None:  # a small model spends its time here
            is_free = np.ones(len(sizes), np.bool_)
            is_free[[*evidence.hard, *range(network.n_visible, len(sizes))]] = False
            places: Any = is_free.repeat(sizes)
        else:
            free = ints([each for each in asked if each not in evidence.hard])
            places = Ragged(network.state_starts, sizes).positions(free).items
        posteriors = normalised(weights, sizes)[places]
        marginals = named_marginals(network, listed, evidence, posteriors, False)
        marginals.report = report
        return marginals

    def log_partition(self, given: Given = None, likelihood: Likelihood = None) -> float:
        """log Z: Bethe's estimate, or the mini-buckets' upper bound."""
        network, _, evidence = self._numbered(None, given, likelihood)
        log_partition, self.report = self._log_partition(network, evidence)
        return log_partition + evidence.log_constant

    def argmax(
        self, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> GraphExplanation:
        """Good states for all unobserved variables, with their true `log_score`."""
        network, asked, evidence = self._numbered(names, given, likelihood)
        listed = range(network.n_visible) if asked is None else asked
        if len({*listed, *evidence.hard}) < network.n_visible:
            raise InvalidQuestion(
                "an approximate engine's argmax is over all variables; it cannot sum others out"
            )
        found, report = self._argmax(network, evidence)
        self.report = report
        if found is None or evidence.log_constant == -math.inf:
            raise self._impossible(network, evidence)
        states, score, bound = found
        if score == -math.inf:
            warn_caller(
                "no assignment of nonzero probability was found; this one has a log_score of -inf"
            )
        return Explanation(
            named_states(network, listed, evidence, states),
            score + evidence.log_constant,
            lambda: self._log_partition(network, evidence)[0] + evidence.log_constant,
            max(bound, score) + evidence.log_constant,
            report,
        )

    def _impossible(self, network: Network, evidence: Evidence) -> ImpossibleEvidence:
        return explain_conflict(
            network,
            evidence,
            lambda part: part.log_constant == -math.inf or self._refutes(network, part),
        )
