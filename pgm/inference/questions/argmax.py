"""The most probable states of some variables, with the others summed out; and the next best."""

from collections.abc import Callable

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.engine.task import Task
from pgm.inference.lowering.naming import named_states
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Question
from pgm.limits import Limits
from pgm.results import Explanation, GraphExplanation


class ArgmaxQuestion(Question):
    def task(self, network: Network) -> Task:
        maximised = self.unobserved(network.maximisable if self.asked is None else self.asked)
        relevant = self.relevant_to(network, maximised)
        if self.asked and network.expanded:
            # Summing a helper first would join all the variables that it keeps apart.
            determined = network.helpers_determined_by({*maximised, *self.observed})
            maximised += (
                each for each in self.unobserved(determined) if each in relevant.variables
            )
        return self.task_over(network, relevant, maximised, traced=bool(maximised))

    def check_room(self, k: int, network: Network, limits: Limits) -> None:
        if k > 1:
            listed = list(self.listed(network))
            n_assignments = min(k, 2 ** min(np.log2(network.skeleton.sizes[listed]).sum(), 100))
            need = n_assignments * (500 + 100 * len(listed))
            limits.check_bytes(need, f"a list of {k:,}", "or lower k")

    def answer(
        self,
        run: Outcome,
        network: Network,
        evidence: Evidence,
        k: int,
        log_partition: Callable[[], float],
    ) -> list[GraphExplanation]:
        listed, found = self.listed(network), []
        for score, states in run.best(k) if k else ():
            assignment = named_states(network, listed, evidence, states)
            found.append(Explanation(assignment, score + evidence.log_constant, log_partition))
        return found
