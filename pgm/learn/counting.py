"""Counts of each table's entries in a set of cases: as seen, or as expected under a model."""

import math
from typing import Any

import numpy as np

from pgm.cases.rows import Cases
from pgm.engine.hardware import Hardware
from pgm.engine.ragged import Floats, Ints
from pgm.engine.workers import Shared, map_on
from pgm.errors import ImpossibleEvidence
from pgm.factors.variable import Variable
from pgm.inference.batches import Batch, parts_of
from pgm.inference.evidence import Evidence
from pgm.inference.limits import MAX_MEMORY, MAX_WORK, read_limits
from pgm.inference.network import Network
from pgm.inference.solver import Solver
from pgm.models.model import Model

Scope = tuple[Variable, ...]


def seen_counts(cases: Cases, scope: Scope) -> Floats:
    """From the rows that show all of these variables."""
    shape = [variable.size for variable in scope]
    if not all(variable.name in cases.columns for variable in scope):
        return np.zeros(shape)
    cells, is_whole = np.zeros(cases.n_rows, np.int64), np.ones(cases.n_rows, np.bool_)
    for variable in scope:
        cells *= variable.size
        cells += cases.columns[variable.name]
        is_whole &= cases.columns[variable.name] < variable.size
    return np.bincount(cells[is_whole], minlength=math.prod(shape)).reshape(shape).astype(np.float64)


class _Shard:
    """Some weighted rows, and their plans for models of one shape."""

    def __init__(self, cases: Cases, weights: Floats, n_jobs: int | None) -> None:
        self._cases, self._weights, self._hardware = cases, weights, Hardware(n_jobs)
        self._solver: Solver | None = None

    def counts(self, network: Network) -> tuple[Floats, Floats]:
        self._solver = self._solver or Solver(network, "auto", read_limits(MAX_MEMORY, MAX_WORK), self._hardware)
        return Batch(self._solver.on(network), None, Evidence({}, {}), self._cases).expected_counts(self._weights)


class Expectations:
    """Expected counts for models of one shape. With an executor, the rows stay on its workers."""

    def __init__(self, cases: Cases, executor: Any = None) -> None:
        self._firsts, self._weights = _distinct_rows(cases)
        parts, n_jobs = ([slice(None)], None) if executor is None else (parts_of(len(self._firsts)), 1)
        self._shards = [
            Shared(_Shard(cases.of_rows(self._firsts[part]), self._weights[part], n_jobs)) for part in parts
        ]
        self._executor = executor

    def __call__(self, model: Model) -> tuple[list[Floats], float]:
        """A table of counts for each factor, and the sum of the rows' log partitions."""
        shared = Shared(network := Network(model))
        results = map_on(self._executor, _Shard.counts, [(shard, shared) for shard in self._shards])
        counts, scores = np.sum([each for each, _ in results], axis=0), np.concatenate([each for _, each in results])
        if scores.min() == -np.inf:
            row = self._firsts[scores == -np.inf].min()
            raise ImpossibleEvidence(f"row {row} is impossible under the tables that the fit starts from")
        tables = zip(np.split(counts, network.stored.starts[1:-2]), network.factors, strict=True)
        return [table.reshape(factor.values.shape) for table, factor in tables], float(scores @ self._weights)


def _distinct_rows(cases: Cases) -> tuple[Ints, Floats]:
    """Where each distinct row first stands, and how often it does."""
    keys, n_keys = np.zeros(cases.n_rows, np.int64), 1
    for name, column in cases.columns.items():
        if n_keys * (base := cases.variables[name].size + 1) >= 2**63:
            keys, n_keys = np.unique(keys, return_inverse=True)[1], cases.n_rows
        keys, n_keys = keys * base + column, n_keys * base
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    return firsts, counts.astype(np.float64)
