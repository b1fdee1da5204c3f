"""The posterior of each table's variables. Summed over rows, these are EM's expected counts."""

import threading

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.engine.tables import PackedTables
from pgm.engine.task import Task
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Question
from pgm.runtime.ragged import Floats, Ints


class TableMarginalsQuestion(Question):
    normalises = True

    def task(self, network: Network) -> Task:
        everything = self.relevant_to(network, self.listed(network))
        return self.task_over(network, everything, wants_table_marginals=True)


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
