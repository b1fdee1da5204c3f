"""The posterior of each table's variables. Summed over rows, these are EM's expected counts."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.engine.tables import PackedTables
from pgm.engine.task import Task
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.relevance import Relevant
from pgm.inference.questions import Question
from pgm.runtime.ragged import Floats, Ints


@dataclass(frozen=True)
class TableMarginals:
    entries: Floats  # laid out as the stored tables are
    in_logs: bool
    log_partition: float
    errors: Floats | None = None  # standard errors, of an estimate

    def __post_init__(self) -> None:
        self.entries.setflags(write=False)

    @cached_property
    def probabilities(self) -> Floats:
        return np.exp(self.entries) if self.in_logs else self.entries


class TableMarginalsQuestion(Question):
    normalises = True

    def task(self, network: Network) -> Task:
        tables, variables = self.relevant_to(network, self.listed(network))
        extras = range(network.n_tables - len(network.snapshot.extras), network.n_tables)
        relevant = Relevant({*tables, *extras}, variables)
        return self.task_over(network, relevant, wants_table_marginals=True)

    def answer(self, run: Outcome, network: Network, evidence: Evidence) -> TableMarginals:
        entries = np.full(network.stored.starts[-2], -np.inf if run.in_logs else 0.0)
        places = run.plan.unsliced.stored_places(network.stored, evidence.states)
        entries[places] = run.results[: len(places)]
        return TableMarginals(entries, run.in_logs, run.log_total + evidence.log_constant)


class ExpectedCounts:
    """`totals` is laid out as the stored tables are.

    Rows are added in order, whichever thread is first, so that the bits repeat.
    """

    def __init__(self, stored: PackedTables) -> None:
        self.totals, self._stored = np.zeros(stored.starts[-2]), stored
        self._waiting: dict[int, tuple[int, Ints, Floats]] = {}  # by their first row
        self._n_added, self._lock = 0, threading.Lock()

    def add(self, rows: slice, run: Outcome, evidence: Evidence, row_weights: Floats) -> None:
        places = run.plan.unsliced.stored_places(self._stored, evidence.states)
        amounts = run.table_marginals(row_weights)
        with self._lock:
            self._waiting[rows.start] = (rows.stop, places, amounts)
            while self._n_added in self._waiting:
                self._n_added, places, amounts = self._waiting.pop(self._n_added)
                self.totals[places] += amounts
