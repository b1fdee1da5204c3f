"""The questions that every approximate engine answers."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.numerics import normalised
from pgm.errors import ImpossibleEvidence, InvalidQuestion, listing, warn_caller
from pgm.factors.factor import Factor
from pgm.factors.variable import Name, Names, as_names
from pgm.inference.base import Engine
from pgm.inference.conflicts import explain_conflict
from pgm.inference.lowering.findings import Given, Likelihood
from pgm.inference.lowering.naming import (
    named_best_rows,
    named_marginals,
    named_rows,
    named_states,
)
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.rows import EvidenceRows
from pgm.inference.polishing import Guess
from pgm.inference.questions import Asked
from pgm.inference.questions.table_marginals import TableMarginals
from pgm.limits import read_limits
from pgm.results import (
    BatchExplanation,
    BatchMarginals,
    Diagnostics,
    Explanation,
    GraphExplanation,
    Marginals,
)
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, ints

T = TypeVar("T")


class Approximation(Engine):
    """Each inner method gives its answer and a report of how it went, and changes nothing."""

    report: Diagnostics | None = None  # of the latest question
    _has_errors = False

    @abstractmethod
    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Diagnostics]:
        """Without the evidence's constant; -inf only on proof."""

    @abstractmethod
    def _marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> tuple[Floats | None, Diagnostics]:
        """Weights for each state of every visible variable, or None on proof of impossibility.

        With `_has_errors` they are probabilities, and a second row has their standard errors.
        """

    @abstractmethod
    def _marginals_of_tables(
        self, network: Network, evidence: Evidence
    ) -> tuple[TableMarginals | None, Diagnostics]: ...

    @abstractmethod
    def _argmax(self, network: Network, evidence: Evidence) -> tuple[Guess | None, Diagnostics]: ...

    @abstractmethod
    def _refutes(self, network: Network, evidence: Evidence) -> bool: ...

    def _heed(self, reports: Sequence[Diagnostics], is_batch: bool) -> None:
        """Warn of whatever went badly."""

    def _marginals_of_rows(
        self, network: Network, asked: Asked, rows: EvidenceRows
    ) -> "RowPosteriors":
        found = RowPosteriors.for_rows(network, asked, rows)
        for row in range(rows.n_rows):
            evidence = rows.of_row(row)
            found.note(row, *self._marginals(network, asked, evidence), evidence)
        return found

    def marginal(self, names: Names, given: Given = None, likelihood: Likelihood = None) -> Factor:
        """The approximate posterior of one variable."""
        if len(listed := as_names(names)) != 1:
            raise InvalidQuestion(
                "an approximate engine has no joint posteriors; "
                "ask for marginals, factor_marginals, or one name"
            )
        return self.marginals(listed, given, likelihood)[listed[0]]

    def marginals(
        self, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> Marginals:
        """The approximate posterior of every variable, or of each of `names`."""
        network, asked, evidence = self._numbered(names, given, likelihood)
        weights, report = self._marginals(network, asked, evidence)
        weights = self._if_possible(weights, report, network, evidence)
        listed, places = _listed(network, asked), _free_states(network, asked, evidence)
        posteriors = _posteriors(network, weights)[places]
        marginals = named_marginals(network, listed, evidence, posteriors, False)
        marginals.report = report
        if self._has_errors:
            marginals.errors = _named_errors(network, listed, weights[1])
        return marginals

    def log_partition(self, given: Given = None, likelihood: Likelihood = None) -> float:
        """log Z: Bethe's estimate, or the mini-buckets' upper bound."""
        network, _, evidence = self._numbered(None, given, likelihood)
        log_partition, self.report = self._log_partition(network, evidence)
        self._heed([self.report], False)
        return log_partition + evidence.log_constant

    def argmax(
        self, names: Names = None, given: Given = None, likelihood: Likelihood = None
    ) -> GraphExplanation:
        """Good states for all unobserved variables, with their true `log_score`."""
        network, asked, evidence = self._numbered(names, given, likelihood)
        _check_sums_nothing(network, asked, evidence)
        found, report = self._argmax(network, evidence)
        states, score, bound = self._if_possible(found, report, network, evidence)
        if score == -math.inf:
            warn_caller(
                "no assignment of nonzero probability was found; this one has a log_score of -inf"
            )

        def log_partition() -> float:
            value, own = self._log_partition(network, evidence)
            self._heed([own], False)
            return value + evidence.log_constant

        return Explanation(
            named_states(network, _listed(network, asked), evidence, states),
            score + evidence.log_constant,
            log_partition,
            max(bound, score) + evidence.log_constant,
            report,
        )

    def _table_marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> TableMarginals:
        return self._if_possible(*self._marginals_of_tables(network, evidence), network, evidence)

    def _answers_for(self, network: Network, asked: Asked, rows: EvidenceRows) -> "_RowByRow":
        return _RowByRow(self, network, asked, rows)

    def _if_possible(
        self, found: T | None, report: Diagnostics, network: Network, evidence: Evidence
    ) -> T:
        self.report = report
        if found is None or evidence.log_constant == -math.inf:
            raise self._impossible(network, evidence)
        self._heed([report], False)
        return found

    def _impossible(self, network: Network, evidence: Evidence) -> ImpossibleEvidence:
        return explain_conflict(
            network,
            evidence,
            lambda part: part.log_constant == -math.inf or self._refutes(network, part),
        )


def _listed(network: Network, asked: Asked) -> Sequence[int]:
    return range(network.n_visible) if asked is None else asked


def _posteriors(network: Network, weights: Floats) -> Floats:
    sizes = network.skeleton.sizes[: network.n_visible]
    return normalised(np.atleast_2d(weights)[0, : network.state_starts[network.n_visible]], sizes)


def _named_errors(network: Network, listed: Sequence[int], errors: Floats) -> dict[Name, Floats]:
    """From errors by state along the last axis."""
    starts = network.state_starts.tolist()
    return {
        network.variables[each].name: errors[..., starts[each] : starts[each + 1]]
        for each in listed
    }


def _free_states(network: Network, asked: Asked, evidence: Evidence) -> Any:
    """Among those of the visible variables, the states of the asked that are not observed."""
    if asked is None and not evidence.hard:
        return slice(None)
    if asked is None:  # a small model spends its time here
        is_free = np.ones(network.n_visible, np.bool_)
        is_free[list(evidence.hard)] = False
        return is_free.repeat(network.skeleton.sizes[: network.n_visible])
    free = ints([each for each in asked if each not in evidence.hard])
    return Ragged(network.state_starts, free).positions(free).items


def _check_sums_nothing(network: Network, asked: Asked, evidence: Evidence) -> None:
    if len({*_listed(network, asked), *evidence.hard}) < network.n_visible:
        raise InvalidQuestion(
            "an approximate engine's argmax is over all variables; it cannot sum others out"
        )


class RowPosteriors(NamedTuple):
    """A batch's marginals, as they come in."""

    network: Network
    places: Any  # of the table's columns, among the states of the visible variables
    table: Floats
    is_possible: Bools
    reports: list[Any]
    errors: dict[int, Floats]  # by row, and then by state

    @classmethod
    def for_rows(cls, network: Network, asked: Asked, rows: EvidenceRows) -> "RowPosteriors":
        places = _free_states(network, asked, rows.blank)
        n_states = len(np.arange(network.state_starts[network.n_visible])[places])
        read_limits().check_bytes(
            8.0 * n_states * rows.n_rows,
            f"the answer for {rows.n_rows:,} rows",
            "name fewer variables, or give fewer rows",
        )
        is_possible = np.full(rows.n_rows, rows.blank.log_constant > -math.inf)
        return cls(
            network,
            places,
            np.empty((rows.n_rows, n_states)),
            is_possible,
            [None] * rows.n_rows,
            {},
        )

    def note(
        self, row: int, weights: Floats | None, report: Diagnostics, evidence: Evidence
    ) -> None:
        self.reports[row] = report
        if weights is not None and weights.ndim == 2:
            self.errors[row] = weights[1]
        self.is_possible[row] = weights is not None and evidence.log_constant > -math.inf
        if weights is not None:
            model, seen = self.network.conditioned_on(evidence), ints(evidence.observed)
            posteriors = _posteriors(self.network, weights)
            posteriors[model.states_of(seen)] = 0.0
            posteriors[model.state_starts[seen] + evidence.states] = 1.0
            self.table[row] = posteriors[self.places]


class _RowByRow(NamedTuple):
    engine: Approximation
    network: Network
    asked: Asked
    rows: EvidenceRows

    def marginals(self) -> BatchMarginals:
        engine, network, asked, rows = self
        found = engine._marginals_of_rows(network, asked, rows)
        listed = _listed(network, asked)
        marginals = named_rows(network, listed, rows.blank.hard, found.table, found.is_possible)
        marginals.reports = self._heeded(found.reports)
        if engine._has_errors:
            errors = np.full((rows.n_rows, network.state_starts[-1]), np.nan)
            for row, own in found.errors.items():
                errors[row] = own
            marginals.errors = _named_errors(network, listed, errors)
        return marginals

    def log_partitions(self) -> Floats:
        scores, reports = np.empty(self.rows.n_rows), []
        for row, evidence in enumerate(map(self.rows.of_row, range(self.rows.n_rows))):
            score, report = self.engine._log_partition(self.network, evidence)
            scores[row] = score + evidence.log_constant
            reports.append(report)
        self._heeded(reports)
        return scores

    def argmax(self) -> BatchExplanation:
        engine, network, asked, rows = self
        listed, reports, unsolved = list(_listed(network, asked)), [], []
        states: Ints = np.zeros((len(listed), rows.n_rows), np.int64)
        scores, bounds = np.full((2, rows.n_rows), -np.inf)
        for row, evidence in enumerate(map(rows.of_row, range(rows.n_rows))):
            _check_sums_nothing(network, asked, evidence)
            found, report = engine._argmax(network, evidence)
            reports.append(report)
            if found and evidence.log_constant > -math.inf:
                states[:, row] = network.conditioned_on(evidence).completed(found.states)[listed]
                scores[row] = found.log_score + evidence.log_constant
                bounds[row] = max(found.upper_bound + evidence.log_constant, scores[row])
                unsolved += [row] * (found.log_score == -math.inf)
        self._heeded(reports)
        if unsolved:
            warn_caller(
                f"no assignment was found for these rows, though one may exist: {listing(unsolved)}"
            )
        best = named_best_rows(network, listed, states, scores, self.log_partitions)
        best.upper_bound = bounds
        return best

    def _heeded(self, reports: list[Diagnostics]) -> list[Diagnostics]:
        self.engine.report = None
        self.engine._heed(reports, True)
        return reports
