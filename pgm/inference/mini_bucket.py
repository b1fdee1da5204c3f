"""Guaranteed bounds, from an elimination whose buckets are split to fit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgm.arguments import checked_count
from pgm.engine.evidence import Evidence
from pgm.engine.inputs import Inputs, inputs_of
from pgm.engine.planning.greedy import HEURISTICS, MIN_FILL, WEIGHTED_MIN_FILL
from pgm.engine.planning.search import greedy
from pgm.engine.task import KEPT, Task
from pgm.errors import InvalidQuestion
from pgm.inference.approximate import Approximation, Guess, guess_at
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.ordering import Order, checked_order, users_order
from pgm.inference.questions import Asked, Question
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.questions.marginals import MarginalsQuestion
from pgm.limits import Memory, read_limits
from pgm.models.model import Model
from pgm.results import Tightening
from pgm.runtime.ragged import Floats, Ints
from pgm.wide.bounding import Bounding
from pgm.wide.splitting import Split, split

_USUAL_WORK = 1.5e8  # of one pass, when the size is ours to choose: about a quarter of a second
_USUAL_ENTRIES = 2**22
_BYTES_PER_ENTRY = 24
_LEAST_GAIN = 1e-5  # of a pass that lowers the bound, for another to follow


class _Pass(NamedTuple):
    run: Bounding
    bound: float
    report: Tightening  # so far


class MiniBucket(Approximation):
    """Elimination in which no table passes `max_entries`, which gives an upper bound.

    `log_partition` is that bound, and an argmax has an `upper_bound` and a `gap`. By default the
    size is chosen for an answer in seconds. Up to `max_iterations` passes tighten the bound.
    `order` is as in `VariableElimination`, and `report` says how the latest question went.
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
        has_entries = max_entries is None or checked_count(max_entries, "max_entries")
        if not (checked_count(max_iterations, "max_iterations") and has_entries):
            raise InvalidQuestion("max_entries and max_iterations must be at least 1")

    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Tightening]:
        passes = list(self._passes(network, LogPartitionQuestion.about(None, evidence), evidence))
        bound = min(each.bound for each in passes)
        if network.is_directed and not evidence.weighted:  # Z is a probability
            bound = min(bound, 0.0)
        return bound, passes[-1].report

    def _marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> tuple[Floats | None, Tightening]:
        least, marginals = math.inf, None
        for latest in self._passes(network, MarginalsQuestion.about(asked, evidence), evidence):
            if latest.bound < least:
                least = latest.bound
                marginals = latest.run.marginals() if latest.bound > -math.inf else None
        return marginals, latest.report

    def _argmax(self, network: Network, evidence: Evidence) -> tuple[Guess | None, Tightening]:
        least, found = math.inf, []
        for latest in self._passes(network, ArgmaxQuestion.about(None, evidence), evidence):
            found.append(guess_at(network, network.conditioned_on(evidence), latest.run.decoded()))
            least = min(least, latest.bound)
        best = max(found, key=lambda each: each.log_score)._replace(upper_bound=least)
        return best if least > -math.inf else None, latest.report

    def _refutes(self, network: Network, evidence: Evidence) -> bool:
        quick = MiniBucket(self._model, max_entries=256, max_iterations=2)
        return quick._log_partition(network, evidence)[0] == -math.inf

    def _passes(self, network: Network, question: Question, evidence: Evidence) -> Iterator[_Pass]:
        task = question.task(network)
        inputs = inputs_of(task)
        plan, max_entries = self._split(inputs, task, self._orders(network, task, inputs))
        need = _BYTES_PER_ENTRY * plan.entries.sum()
        self._limits.check_bytes(need, "this bound", "or lower max_entries")
        logs, offsets = network.conditioned_on(evidence).logs_for(inputs)
        run = Bounding(plan, logs, offsets, ~task.is_maximum(task.stages))
        bounds: list[float] = []
        for bound in run.bounds(self._max_iterations if plan.n_splits else 1):
            bounds.append(bound + evidence.log_constant)
            yield _Pass(run, bound, Tightening(max_entries, plan.n_splits, tuple(bounds)))
            has_settled = len(bounds) > 1 and abs(bounds[-2] - bounds[-1]) < _LEAST_GAIN
            if bound == -math.inf or has_settled:
                return

    def _orders(self, network: Network, task: Task, inputs: Inputs) -> list[Ints]:
        """Where a heuristic gives up on hopelessly large tables, the model's order takes over."""
        if not isinstance(self._order, str):
            return [users_order(network, self._order, task)]
        own = np.argsort(task.stages, kind="stable")[: np.count_nonzero(task.stages < KEPT)]
        is_uniform = len(set(task.sizes[own].tolist())) < 2
        automatic = [MIN_FILL] if is_uniform else [WEIGHTED_MIN_FILL, MIN_FILL]
        starts = [
            greedy(task, inputs, each)
            for each in (automatic if self._order == "auto" else [HEURISTICS[self._order]])
        ]
        return [np.concatenate([each, own[~np.isin(own, each)]]) for each in starts] + [own] * (
            self._order == "auto"
        )

    def _split(self, inputs: Inputs, task: Task, orders: list[Ints]) -> tuple[Split, int]:
        """By the order that needs the fewest splits."""

        def fitted(order: Ints) -> tuple[Split, int]:
            size = self._max_entries or _USUAL_ENTRIES
            while True:
                plan = split(inputs, task.sizes, order, size)
                excess = max(
                    plan.work / _USUAL_WORK,
                    _BYTES_PER_ENTRY * plan.entries.sum() / self._limits.memory,
                )
                if self._max_entries or excess <= 1.0 or size <= 16:
                    return plan, size
                size = max(16, int(min(size, plan.entries.max()) / max(excess, 1.5)))

        return min(map(fitted, orders), key=lambda each: (each[0].n_splits, each[0].work))
