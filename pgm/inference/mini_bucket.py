"""Guaranteed bounds, from an elimination whose buckets are split to fit."""

import math

import numpy as np

from pgm.arguments import checked_count
from pgm.engine.evidence import Evidence
from pgm.errors import InvalidQuestion
from pgm.inference.approximate import Approximation
from pgm.inference.bucket_passes import BucketPasses
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.ordering import Order, checked_order
from pgm.inference.polishing import Guess, guess_at, polished
from pgm.inference.questions import Asked
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.questions.marginals import MarginalsQuestion
from pgm.inference.questions.table_marginals import TableMarginals, TableMarginalsQuestion
from pgm.limits import Memory, read_limits
from pgm.models.model import Model
from pgm.results import Tightening
from pgm.runtime.ragged import Floats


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
        order = checked_order(order)
        self._buckets = BucketPasses(read_limits(max_memory), order, max_entries, max_iterations)
        if isinstance(order, list):
            model.check_known(order)
        has_entries = max_entries is None or checked_count(max_entries, "max_entries")
        if not (checked_count(max_iterations, "max_iterations") and has_entries):
            raise InvalidQuestion("max_entries and max_iterations must be at least 1")

    def _log_partition(self, network: Network, evidence: Evidence) -> tuple[float, Tightening]:
        passes = list(
            self._buckets.passes(network, LogPartitionQuestion.about(None, evidence), evidence)
        )
        bound = min(each.bound for each in passes)
        if network.is_directed and not evidence.weighted:  # Z is a probability
            bound = min(bound, 0.0)
        return bound, passes[-1].report

    def _marginals(
        self, network: Network, asked: Asked, evidence: Evidence
    ) -> tuple[Floats | None, Tightening]:
        least, marginals = math.inf, None
        for latest in self._buckets.passes(
            network, MarginalsQuestion.about(asked, evidence), evidence
        ):
            if latest.bound < least:
                least = latest.bound
                marginals = latest.run.marginals() if latest.bound > -math.inf else None
        return marginals, latest.report

    def _marginals_of_tables(
        self, network: Network, evidence: Evidence
    ) -> tuple[TableMarginals | None, Tightening]:
        least, found, starts = math.inf, None, network.stored.starts
        question = TableMarginalsQuestion.about(None, evidence)
        for latest in self._buckets.passes(network, question, evidence):
            if latest.bound == -math.inf:
                return None, latest.report
            if latest.bound < least:
                least, sources = latest.bound, latest.inputs.sources
                firsts = np.where(
                    sources < 0, -1, starts[sources] + latest.inputs.shifts(evidence.states)
                )
                entries = latest.run.table_marginals(firsts, starts[-2])
                found = TableMarginals(entries, False, least + evidence.log_constant)
        return found, latest.report

    def _argmax(self, network: Network, evidence: Evidence) -> tuple[Guess | None, Tightening]:
        least, found = math.inf, []
        for latest in self._buckets.passes(network, ArgmaxQuestion.about(None, evidence), evidence):
            found.append(guess_at(network, network.conditioned_on(evidence), latest.run.decoded()))
            least = min(least, latest.bound)
        best = max(found, key=lambda each: each.log_score)._replace(upper_bound=least)
        if least == -math.inf:
            return None, latest.report
        is_best = latest.report.exact and len(network.variables) == len(network.maximisable)
        return best if is_best else polished(network, evidence, best), latest.report

    def _refutes(self, network: Network, evidence: Evidence) -> bool:
        return refutes(network, evidence)


def refutes(network: Network, evidence: Evidence) -> bool:
    """Whether a quick bound shows that the evidence is impossible."""
    quick = BucketPasses(read_limits(), max_entries=256, max_iterations=2)
    passes = quick.passes(network, LogPartitionQuestion.about(None, evidence), evidence)
    return any(each.bound == -math.inf for each in passes)
