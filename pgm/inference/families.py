"""Adding up the posterior of each table's variables over many rows: the expected counts that fitting needs."""

from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np

from pgm.engine.loops import LEFT, SIZE
from pgm.engine.plan import Plan
from pgm.engine.ragged import Floats, Ints, ints, starts_of
from pgm.engine.run import Outcome
from pgm.engine.tables import Tables
from pgm.inference.evidence import Evidence

_PLACES: WeakKeyDictionary[Plan, tuple[Ints, Ints, Ints]] = WeakKeyDictionary()


def each_normalised(weights: Floats, lengths: Ints, in_logs: bool) -> Floats:
    """Tables that lie one below another, with each column of each scaled to sum to one."""
    firsts = starts_of(lengths)[:-1]
    with np.errstate(all="ignore"):
        if in_logs:
            weights = np.exp(weights - np.maximum.reduceat(weights, firsts).repeat(lengths, axis=0))
        normalised: Floats = weights / np.add.reduceat(weights, firsts).repeat(lengths, axis=0)
    return normalised


def family_counts(run: Outcome, stored: Tables, states: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """Places among the stored tables' entries, and the posterior of each, summed over the run's weighted rows."""
    plan = run.plan
    if plan not in _PLACES:
        _PLACES[plan] = _places(plan, stored)
    entries, inputs, lengths = _PLACES[plan]
    posteriors = each_normalised(run.results.reshape(len(entries), -1)[:, : len(weights)], lengths, run.in_logs)
    return entries + plan.inputs.shifts(states)[inputs], posteriors @ weights


def _places(plan: Plan, stored: Tables) -> tuple[Ints, Ints, Ints]:
    """Where each entry of the results lies among the stored tables, its input, and the results' lengths."""
    loops, steps = plan.program.loops, plan.results - plan.n_inputs
    inputs, places = plan.steps.left[steps], []
    for step, source in zip(steps, plan.inputs.sources[inputs], strict=True):
        offsets = stored.starts[source : source + 1]
        for loop in loops.rows[loops.starts[step] : loops.splits[step] - (plan.task.row is not None)]:
            offsets = np.add.outer(offsets, loop[LEFT] * np.arange(loop[SIZE])).ravel()
        places.append(offsets)
    lengths = ints(list(map(len, places)))
    return np.concatenate(places), inputs.repeat(lengths), lengths


class Counts:
    """`totals` is laid out as the stored tables are. Rows are added in order, whichever thread is first."""

    def __init__(self, stored: Tables) -> None:
        self.totals, self._stored = np.zeros(stored.starts[-2]), stored
        self._waiting: dict[int, tuple[int, Ints, Floats]] = {}
        self._n_added, self._lock = 0, Lock()

    def add(self, rows: slice, run: Outcome, evidence: Evidence, weights: Floats) -> None:
        found = family_counts(run, self._stored, evidence.states, weights)
        with self._lock:
            self._waiting[rows.start] = (rows.stop, *found)
            while self._n_added in self._waiting:
                self._n_added, where, amounts = self._waiting.pop(self._n_added)
                self.totals[where] += amounts
