"""Mini-bucket elimination of a question: its order, its size and its passes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.inputs import Inputs, inputs_of
from pgm.engine.planning.greedy import HEURISTICS, MIN_FILL, WEIGHTED_MIN_FILL
from pgm.engine.planning.search import greedy
from pgm.engine.task import KEPT, Task
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.ordering import Order, users_order
from pgm.inference.questions import Question
from pgm.limits import Limits
from pgm.results import Tightening
from pgm.runtime.ragged import Ints
from pgm.wide.bounding import Bounding
from pgm.wide.splitting import Split, split

USUAL_WORK = 1.5e8  # of one pass, when the size is ours to choose: about a quarter of a second
_USUAL_ENTRIES = 2**22
_BYTES_PER_ENTRY = 24
_LEAST_GAIN = 1e-5  # of a pass that lowers the bound, for another to follow


class Pass(NamedTuple):
    run: Bounding
    bound: float
    report: Tightening  # so far
    inputs: Inputs


class BucketPasses(NamedTuple):
    limits: Limits
    order: Order = "auto"
    max_entries: int | None = None
    max_iterations: int = 10
    usual_work: float = USUAL_WORK
    usual_entries: int = _USUAL_ENTRIES
    keeps_order: bool = False  # of the model
    shuffle: int | None = None  # a seed, for one order with noise in it
    power: float = 1.0  # to which the tables are raised

    def passes(self, network: Network, question: Question, evidence: Evidence) -> Iterator[Pass]:
        task = question.task(network)
        inputs = inputs_of(task)
        plan, max_entries = self._split(inputs, task, self._orders(network, task, inputs))
        need = _BYTES_PER_ENTRY * plan.entries.sum()
        self.limits.check_bytes(need, "this bound", "or lower max_entries")
        logs, offsets = network.conditioned_on(evidence).logs_for(inputs)
        run = Bounding(plan, self.power * logs, offsets, ~task.is_maximum(task.stages))
        bounds: list[float] = []
        for bound in run.bounds(self.max_iterations if plan.n_splits else 1):
            bounds.append(bound + evidence.log_constant)
            yield Pass(run, bound, Tightening(max_entries, plan.n_splits, tuple(bounds)), inputs)
            has_settled = len(bounds) > 1 and abs(bounds[-2] - bounds[-1]) < _LEAST_GAIN
            if bound == -math.inf or has_settled:
                return

    def _orders(self, network: Network, task: Task, inputs: Inputs) -> list[Ints]:
        """Where a heuristic gives up on hopelessly large tables, the model's order takes over."""
        if not isinstance(self.order, str):
            return [users_order(network, self.order, task)]
        own = np.argsort(task.stages, kind="stable")[: np.count_nonzero(task.stages < KEPT)]
        if self.keeps_order:
            return [own]
        is_uniform = len(set(task.sizes[own].tolist())) < 2
        automatic = [MIN_FILL] if is_uniform else [WEIGHTED_MIN_FILL, MIN_FILL]
        heuristics, noise = automatic if self.order == "auto" else [HEURISTICS[self.order]], None
        if self.shuffle is not None:
            heuristics = [automatic[self.shuffle % len(automatic)]]
            noise = np.random.default_rng(self.shuffle).random(len(task.stages))
        starts = [greedy(task, inputs, each, noise) for each in heuristics]
        orders = [np.concatenate([each, own[~np.isin(own, each)]]) for each in starts]
        return orders + [own] * (self.order == "auto" and noise is None)

    def _split(self, inputs: Inputs, task: Task, orders: list[Ints]) -> tuple[Split, int]:
        """By the order that needs the fewest splits."""

        def fitted(order: Ints) -> tuple[Split, int]:
            size = self.max_entries or self.usual_entries
            while True:
                plan = split(inputs, task.sizes, order, size)
                excess = max(
                    plan.work / self.usual_work,
                    _BYTES_PER_ENTRY * plan.entries.sum() / self.limits.memory,
                )
                if self.max_entries or excess <= 1.0 or size <= 16:
                    return plan, size
                size = max(16, int(min(size, plan.entries.max()) / max(excess, 1.5)))

        return min(map(fitted, orders), key=lambda each: (each[0].n_splits, each[0].work))
