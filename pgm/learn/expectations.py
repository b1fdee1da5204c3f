"""The counts of each table's entries that a model expects, given some cases."""

from typing import Any

import numpy as np

from pgm.cases.counting import distinct_rows
from pgm.cases.rows import Cases
from pgm.engine.evidence import Evidence
from pgm.errors import ImpossibleEvidence
from pgm.inference.batches import Batch
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.rows import EvidenceRows
from pgm.inference.solver import Solver
from pgm.limits import Limits
from pgm.models.model import Model
from pgm.runtime.hardware import Hardware
from pgm.runtime.ragged import Floats
from pgm.runtime.workers import Shared, map_on, parts_of


class _RowShard:
    """Some weighted rows, and their plans for models of one shape."""

    def __init__(self, cases: Cases, limits: Limits, n_jobs: int | None) -> None:
        self._cases, self._limits, self._hardware = cases, limits, Hardware(n_jobs)
        self._solver: Solver | None = None

    def counts(self, network: Network) -> tuple[Floats, Floats]:
        self._solver = self._solver or Solver(network, "auto", self._limits, self._hardware)
        solver = self._solver.with_tables(network)
        rows = EvidenceRows.of(network, self._cases)
        return Batch(solver, None, rows).expected_counts(self._cases.row_weights)


class Expectations:
    """Expected counts for models of one shape. With an executor, the rows stay on its workers."""

    def __init__(self, cases: Cases, limits: Limits, executor: Any = None) -> None:
        self._firsts, self._rows = distinct_rows(cases)
        parts, n_jobs = (
            ([slice(None)], None) if executor is None else (parts_of(len(self._firsts)), 1)
        )
        self._shards = [
            Shared(_RowShard(self._rows.of_rows(part), limits, n_jobs)) for part in parts
        ]
        self._limits, self._executor = limits, executor

    def __call__(self, model: Model) -> tuple[list[Floats], float]:
        """A table of counts for each factor, and the sum of the rows' log partitions."""
        shared = Shared(network := Network(model))
        results = map_on(
            self._executor, _RowShard.counts, [(shard, shared) for shard in self._shards]
        )
        counts = np.sum([each for each, _ in results], axis=0)
        scores = np.concatenate([each for _, each in results])
        if len(impossible := (scores == -np.inf).nonzero()[0]):
            raise self._impossible(network, impossible[self._firsts[impossible].argmin()])
        return network.by_table(counts), float(scores @ self._rows.row_weights)

    def _impossible(self, network: Network, row: int) -> ImpossibleEvidence:
        columns = self._rows.columns.items()
        seen = {
            network.numbers[name]: int(column[row])
            for name, column in columns
            if self._rows.shows(name)[row]
        }
        error = Solver(network, "auto", self._limits).impossible(Evidence(seen, {}), 0.0)
        return ImpossibleEvidence(
            f"row {self._firsts[row]} contradicts a gate, a constraint, "
            f"or the tables that the fit starts from: {error}",
            error.conflict,
        )
