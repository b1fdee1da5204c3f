"""The questions that both approximate engines answer."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from pgm.engine.ragged import Floats, Ints, Ragged, ints, starts_of
from pgm.engine.run import Outcome
from pgm.engine.tables import logs_of
from pgm.engine.task import strides_of
from pgm.errors import ImpossibleEvidence, InvalidQuestion, warn_caller
from pgm.factors.factor import Factor
from pgm.factors.variable import Names, as_names
from pgm.inference import answers
from pgm.inference.answers import Explanation, Marginals
from pgm.inference.conflicts import explain_conflict
from pgm.inference.evidence import Evidence, Given, Likelihood
from pgm.inference.limits import read_limits
from pgm.inference.network import Network
from pgm.inference.questions import Engine, listed_in
from pgm.inference.solver import Solver
from pgm.inference.tasks import Asked


class Guess(NamedTuple):
    states: Ints
    log_score: float
    upper_bound: float = math.inf


class Approximation(Engine, ABC):
    """Each inner method gives its answer and a report of how it went, and changes nothing."""

    report: Any = None  # of the latest question

    @abstractmethod
    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Any]:
        """Without the evidence's constant; -inf only on proof."""

    @abstractmethod
    def _marginals(self, network: Network, asked: Asked, evidence: Evidence) -> tuple[Floats | None, Any]:
        """Weights for each state of every variable, or None on proof that the evidence is impossible."""

    @abstractmethod
    def _argmax(self, network: Network, evidence: Evidence) -> tuple[Guess | None, Any]: ...

    @abstractmethod
    def _refutes(self, network: Network, evidence: Evidence) -> bool: ...

    def marginal(self, names: Names, given: Given = None, likelihood: Likelihood = None) -> Factor:
        """The approximate posterior of one variable."""
        if len(listed := as_names(names)) != 1:
            raise InvalidQuestion("an approximate engine has no joint posteriors; ask for marginals, or one name")
        return self.marginals(listed, given, likelihood)[listed[0]]

    def marginals(self, names: Names = None, given: Given = None, likelihood: Likelihood = None) -> Marginals:
        """The approximate posterior of every variable, or of each of `names`."""
        network, asked, evidence = self._numbered(names, given, likelihood)
        weights, report = self._marginals(network, asked, evidence)
        self.report, sizes = report, network.structure.sizes
        if weights is None or evidence.log_constant == -math.inf:
            raise self._impossible(network, evidence)
        listed, found, starts = listed_in(network, asked), Outcome(), network.state_starts
        if asked is None:  # a small model spends its time here
            is_free = np.ones(len(sizes), np.bool_)
            is_free[[*evidence.hard, *range(network.n_visible, len(sizes))]] = False
            places: Any = is_free.repeat(sizes)
        else:
            places = Ragged(starts, sizes).positions(ints([each for each in asked if each not in evidence.hard])).items
        found.results, found.in_logs = (
            weights[places] / np.add.reduceat(weights, starts[:-1]).repeat(sizes)[places],
            False,
        )
        marginals = answers.each_marginal(network, listed, evidence, found)
        marginals.report = report
        return marginals

    def log_partition(self, given: Given = None, likelihood: Likelihood = None) -> float:
        """The natural log of the evidence's total weight: Bethe's estimate, or the mini-buckets' upper bound."""
        network, _, evidence = self._numbered(None, given, likelihood)
        log_partition, self.report = self._log_partition(network, evidence)
        return log_partition + evidence.log_constant

    def argmax(self, names: Names = None, given: Given = None, likelihood: Likelihood = None) -> Explanation:
        """Good states for all unobserved variables, with their true `log_score`."""
        network, asked, evidence = self._numbered(names, given, likelihood)
        listed = listed_in(network, asked)
        if len({*listed, *evidence.hard}) < network.n_visible:
            raise InvalidQuestion("an approximate engine's argmax is over all variables; it cannot sum others out")
        found, report = self._argmax(network, evidence)
        self.report = report
        if found is None or evidence.log_constant == -math.inf:
            raise self._impossible(network, evidence)
        states, score, bound = found
        if score == -math.inf:
            warn_caller("no assignment of nonzero probability was found; this one has a log_score of -inf")
        return Explanation(
            answers.assignment(network, listed, evidence, states),
            score + evidence.log_constant,
            lambda: self._log_partition(network, evidence)[0] + evidence.log_constant,
            max(bound, score) + evidence.log_constant,
            report,
        )

    def _impossible(self, network: Network, evidence: Evidence) -> ImpossibleEvidence:
        return explain_conflict(
            network, evidence, lambda part: part.log_constant == -math.inf or self._refutes(network, part)
        )


def log_score(network: Network, evidence: Evidence, states: Ints) -> float:
    """Of some states of all variables, without the evidence's constant. Observed ones are set here."""
    (sizes, scopes), stored, weighted = network.structure, network.stored, ints(evidence.weighted)
    states[ints(evidence.observed)] = evidence.states
    likelihood = float(evidence.log_weights[starts_of(sizes[weighted])[:-1] + states[weighted]].sum())
    if len(sizes) > network.n_visible:  # a gate's helpers are summed out
        seen = Evidence(dict(enumerate(states[: network.n_visible].tolist())), {})
        return likelihood + Solver(network, "auto", read_limits()).log_partition(seen)
    offsets = starts_of(states[scopes.items] * strides_of(Ragged(scopes.starts, sizes[scopes.items])))
    return likelihood + float(logs_of(stored)[stored.starts[:-2] + np.diff(offsets[scopes.starts])].sum())
