"""What every engine does before it answers, and the questions that follow from others."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pgm.cases.rows import Cases, Reading, Rows, read_cases
from pgm.engine.evidence import Evidence
from pgm.errors import InvalidModel, InvalidQuestion, listing, warn_caller
from pgm.factors.coding import Missing
from pgm.factors.variable import Name, Names
from pgm.inference.lowering.findings import Given, Likelihood, read_evidence, split_by_rows
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.rows import EvidenceRows
from pgm.inference.lowering.terms import Terms, read_terms
from pgm.inference.questions import Asked
from pgm.inference.questions.averages import entropy_of, expected_sum, marginals_of_factors
from pgm.inference.questions.table_marginals import TableMarginals
from pgm.models.model import Model
from pgm.results import BatchExplanation, BatchMarginals, FactorMarginals
from pgm.runtime.ragged import Floats


class RowAnswers(Protocol):
    def marginals(self) -> BatchMarginals: ...

    def argmax(self) -> BatchExplanation: ...

    def log_partitions(self) -> Floats: ...


class Engine(ABC):
    """Answers always come from the model as it is when asked."""

    _has_joints = False  # of variables that share no factor

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise InvalidModel(
                f"expected a DGM, an MRF or a FactorGraph, not a {type(model).__name__}"
            )
        self._model = model

    @property
    def model(self) -> Model:
        """The model that is asked."""
        return self._model

    @abstractmethod
    def _table_marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> TableMarginals:
        """At least of the tables that have only these variables and their ancestors."""

    @abstractmethod
    def _answers_for(self, network: Network, asked: Asked, rows: EvidenceRows) -> RowAnswers: ...

    def factor_marginals(
        self, given: Given = None, likelihood: Likelihood = None
    ) -> FactorMarginals:
        """The posterior of each factor's variables, in the order of the model's `factors`.

        That of a large constraint or gate is worked out only if its table is read.
        """
        network, _, evidence = self._numbered(None, given, likelihood)
        return marginals_of_factors(network, partial(self._table_marginals, evidence=evidence))

    def expectation(
        self, terms: Terms, given: Given = None, likelihood: Likelihood = None
    ) -> float:
        """The posterior mean of a sum of terms, each a pair of names and a table over them.

        A table's numbers may be negative, and a function of the states may stand for it.
        """
        network, _, evidence = self._numbered(None, given, likelihood)
        marginals_of = partial(self._table_marginals, evidence=evidence)
        return expected_sum(network, read_terms(network, terms), marginals_of, self._has_joints)

    def entropy(self, given: Given = None, likelihood: Likelihood = None) -> float:
        """Of the joint posterior of all the variables, in nats."""
        network, _, evidence = self._numbered(None, given, likelihood)
        return entropy_of(network, evidence, partial(self._table_marginals, evidence=evidence))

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
    ) -> BatchMarginals:
        """For each name, its posterior in each row of evidence, as rows x states.

        `rows` and the options after `likelihood` are those of [every table of cases](cases.md). An
        impossible row gets NaN, and its number is in the result's `impossible`. A likelihood may be
        rows x states, and then `rows` may be None.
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
    ) -> BatchExplanation:
        """Each row's argmax: a column of states for each name, seen or not, and a score."""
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

    def _batch(
        self, rows: Rows, reading: Reading, names: Names, given: Given, likelihood: Likelihood
    ) -> RowAnswers:
        network = self._network
        common, by_row = split_by_rows(network, likelihood)
        asked = None if names is None else network.numbered(names)
        if reading.listed_weights is not None:
            raise InvalidQuestion(
                "each row is answered alone, so weights can only name a column that is no evidence"
            )
        if rows is not None:
            cases = read_cases(rows, self._model.variables, reading)
        elif by_row is None or any(each is not None for each in reading):
            raise InvalidQuestion(
                "without rows, a batch needs a likelihood of rows x states, "
                "and takes no options for reading rows"
            )
        else:
            cases = Cases(len(by_row.logs), {}, {})
        if by_row and len(by_row.logs) != cases.n_rows:
            raise InvalidQuestion(
                f"there are {cases.n_rows:,} rows, but the likelihoods have {len(by_row.logs):,}"
            )
        if cases.n_rows and cases.columns and asked is not None:
            warn_if_shown([name for name in network.named(asked) if cases.shows(name).all()])
        evidence = read_evidence(network, given, common)
        return self._answers_for(network, asked, EvidenceRows.of(network, cases, evidence, by_row))

    @property
    def _network(self) -> Network:
        return self._model.derived("network", lambda: Network(self._model))

    def _numbered(
        self, names: Names, given: Given, likelihood: Likelihood
    ) -> tuple[Network, Asked, Evidence]:
        network = self._network
        asked = None if names is None else network.numbered(names)
        return network, asked, read_evidence(network, given, likelihood)


def warn_if_shown(names: list[Name]) -> None:
    """For variables that are asked about, although every row has their state."""
    if names:
        warn_caller(
            f"every row shows {listing(names)}, so the answer only repeats the data; "
            "to predict a variable, leave its column out with ignore= (--ignore)"
        )
