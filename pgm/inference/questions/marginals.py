"""Each variable's posterior, from a forward and a reverse sweep."""

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import Self

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.engine.task import Task
from pgm.inference.lowering.naming import named_marginals
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.relevance import ancestral
from pgm.inference.questions import Question
from pgm.results import Marginals
from pgm.runtime.ragged import ints
from pgm.tuning import TUNING

_PLANNING_WORK = 1e7  # about what making one more plan costs, in multiply-adds


class MarginalsQuestion(Question):
    normalises = True

    def task(self, network: Network) -> Task:
        free = self.unobserved(self.listed(network))
        relevant = self.relevant_to_posterior(network, free)
        return self.task_over(network, relevant, targets=ints(free))

    def answer(self, run: Outcome, network: Network, evidence: Evidence) -> Marginals:
        return named_marginals(network, self.listed(network), evidence, run.results, run.in_logs)

    def in_parts(
        self, network: Network, work_of: Callable[[Question], float], max_work: float
    ) -> list[Self]:
        """This question, or several that answer it for far less work.

        In a DGM, a variable with no observed descendants joins its parents only in a plan that
        has it. If the plan for all such variables is expensive, each may be cheap alone.
        """
        if not network.is_directed or (work := work_of(self)) < TUNING.work_worth_simplifying:
            return [self]
        above = ancestral(network, [*self.observed, *self.weighted])
        listed = set(self.listed(network))
        # The deepest come first, being the likeliest to show that this is no use.
        below = [each for each in network.parents_first if each in listed and each not in above]
        alone = [replace(self, asked=(each,)) for each in reversed(below)]
        allowed = min(work / 2, max_work)
        totals = accumulate(work_of(question) + _PLANNING_WORK for question in alone)
        if len(alone) > 1 and all(total <= allowed for total in totals):
            return [replace(self, asked=tuple(sorted(listed & above))), *alone]
        return [self]
