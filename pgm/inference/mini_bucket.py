"""Guaranteed bounds, from an elimination whose buckets are split to fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgm.engine.approximate.bounding import Bounding
from pgm.engine.approximate.splitting import Split, split
from pgm.engine.orders import HEURISTICS, MIN_FILL, WEIGHTED_MIN_FILL
from pgm.engine.ragged import Floats, Ints, starts_of
from pgm.engine.search import greedy
from pgm.engine.tables import logs_of
from pgm.engine.task import KEPT, MAXIMISED, PER_RUN, Inputs, Task, inputs_of
from pgm.errors import InvalidQuestion
from pgm.inference.approximate import Approximation, Guess, log_score
from pgm.inference.evidence import Evidence
from pgm.inference.limits import Memory, read_limits
from pgm.inference.network import Network
from pgm.inference.ordering import Order, checked_order, users_order
from pgm.inference.settings import checked_count
from pgm.inference.tasks import Asked, task_for
from pgm.models.model import Model

_USUAL_WORK = 1.5e8  # of one pass, when the size is ours to choose: about a quarter of a second
_USUAL_ENTRIES = 2**22
_BYTES_PER_ENTRY = 24
_LEAST_GAIN = 1e-5  # of a pass that lowers the bound, for another to follow


@dataclass(frozen=True)
class Tightening:
    """`bounds` has one for each pass. With no split, the answer is exact."""

    max_entries: int
    n_splits: int
    bounds: tuple[float, ...]

    @property
    def exact(self) -> bool:
        return not self.n_splits

    @property
    def iterations(self) -> int:
        return len(self.bounds)

    def __repr__(self) -> str:
        if self.exact:
            return "<exact: no bucket was split>"
        return (
            f"<{self.n_splits:,} splits for tables of up to {self.max_entries:,} entries; "
            f"the upper bound is {min(self.bounds):.8g} after {self.iterations} iterations>"
        )


class _Pass(NamedTuple):
    run: Bounding
    bound: float
    report: Tightening  # so far


class MiniBucket(Approximation):
    """Elimination in which no table passes `max_entries`, at the price of an upper bound in place of the truth.

    `log_partition` is that bound, and an argmax has an `upper_bound` and a `gap`. By default the size is chosen
    for an answer in seconds. Up to `max_iterations` passes tighten the bound. `order` is as in
    `VariableElimination`, and `report` says how the latest question went.
    """

    report: Tightening | None

    def __init__(
        self,
        model: Model,
        order: Order = "auto",
        *,
        max_entries: int | None = None,
        max_iterations: int = 10,
        max_memory: Memory = None,
    ) -> None:
        super().__init__(model)
        self._order, self._limits = checked_order(order), read_limits(max_memory)
        self._max_entries, self._max_iterations = max_entries, max_iterations
        if isinstance(self._order, list):
            model.check_known(self._order)
        if not checked_count(max_iterations, "max_iterations") or not checked_count(
            1 if max_entries is None else max_entries, "max_entries"
        ):
            raise InvalidQuestion("max_entries and max_iterations must be at least 1")

    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Tightening]:
        passes = list(self._passes(network, "log_partition", None, evidence))
        bound = min(each.bound for each in passes)
        return min(bound, 0.0) if network.is_directed and not evidence.weighted else bound, passes[-1].report

    def _marginals(self, network: Network, asked: Asked, evidence: Evidence) -> tuple[Floats | None, Tightening]:
        least, marginals = math.inf, None
        for latest in self._passes(network, "marginals", asked, evidence):
            if latest.bound < least:
                least, marginals = latest.bound, latest.run.marginals() if latest.bound > -math.inf else None
        return marginals, latest.report

    def _argmax(self, network: Network, evidence: Evidence) -> tuple[Guess | None, Tightening]:
        least, found = math.inf, []
        for latest in self._passes(network, "argmax", None, evidence):
            states = latest.run.decoded()
            found.append(Guess(states, log_score(network, evidence, states)))
            least = min(least, latest.bound)
        best = max(found, key=lambda each: each.log_score)._replace(upper_bound=least)
        return best if least > -math.inf else None, latest.report

    def _refutes(self, network: Network, evidence: Evidence) -> bool:
        quick = MiniBucket(self._model, max_entries=256, max_iterations=2)
        return quick._log_partition(network, evidence)[0] == -math.inf

    def _passes(self, network: Network, question: str, asked: Asked, evidence: Evidence) -> Iterator[_Pass]:
        task = task_for(network, question, asked, evidence)
        inputs, stored = inputs_of(task), network.stored
        plan, max_entries = self._split(inputs, task, self._orders(network, question, task, inputs, evidence))
        self._limits.check_bytes(_BYTES_PER_ENTRY * plan.entries.sum(), "this bound", "or lower max_entries")
        offsets, is_weights = stored.starts[:-1].take(inputs.sources, mode="wrap"), inputs.sources == PER_RUN
        offsets[is_weights] = stored.starts[-1] + starts_of(task.structure.sizes[task.weighted])[:-1]
        offsets += inputs.shifts(evidence.states)
        run = Bounding(plan, np.concatenate([logs_of(stored), evidence.log_weights]), offsets, task.roles != MAXIMISED)
        bounds: list[float] = []
        for bound in run.bounds(self._max_iterations if plan.n_splits else 1):
            bounds.append(bound + evidence.log_constant)
            yield _Pass(run, bound, Tightening(max_entries, plan.n_splits, tuple(bounds)))
            if bound == -math.inf or (len(bounds) > 1 and abs(bounds[-2] - bounds[-1]) < _LEAST_GAIN):
                return

    def _orders(self, network: Network, question: str, task: Task, inputs: Inputs, evidence: Evidence) -> list[Ints]:
        """A heuristic gives up where tables would be hopelessly large, and the model's own order takes over."""
        if not isinstance(self._order, str):
            return [users_order(network, self._order, question, None, evidence, task)]
        own = np.argsort(task.roles, kind="stable")[: np.count_nonzero(task.roles < KEPT)]
        is_uniform = len(set(task.structure.sizes[own].tolist())) < 2
        automatic = [MIN_FILL] if is_uniform else [WEIGHTED_MIN_FILL, MIN_FILL]
        starts = [
            greedy(task, inputs, each) for each in (automatic if self._order == "auto" else [HEURISTICS[self._order]])
        ]
        return [np.concatenate([each, own[~np.isin(own, each)]]) for each in starts] + [own] * (self._order == "auto")

    def _split(self, inputs: Inputs, task: Task, orders: list[Ints]) -> tuple[Split, int]:
        """By the order that needs the fewest splits."""

        def fitted(order: Ints) -> tuple[Split, int]:
            size = self._max_entries or _USUAL_ENTRIES
            while True:
                plan = split(inputs, task.structure.sizes, order, size)
                excess = max(plan.work / _USUAL_WORK, _BYTES_PER_ENTRY * plan.entries.sum() / self._limits.memory)
                if self._max_entries or excess <= 1.0 or size <= 16:
                    return plan, size
                size = max(16, int(min(size, plan.entries.max()) / max(excess, 1.5)))

        return min(map(fitted, orders), key=lambda each: (each[0].n_splits, each[0].work))
