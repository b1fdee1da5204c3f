"""For each variable and state, the weight of the best assignment that has it."""

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.engine.task import Task
from pgm.inference.lowering.naming import named_marginals
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Question
from pgm.results import Marginals
from pgm.runtime.ragged import ints


class MaxMarginalsQuestion(Question):
    def task(self, network: Network) -> Task:
        maximised = self.unobserved(network.maximisable)
        targets = ints(self.unobserved(self.listed(network)))
        relevant = self.relevant_to(network, maximised)
        return self.task_over(network, relevant, maximised, targets=targets)

    def answer(self, run: Outcome, network: Network, evidence: Evidence) -> Marginals:
        logs = run.results + evidence.log_constant
        best = run.log_total + evidence.log_constant
        return named_marginals(network, self.listed(network), evidence, logs, True, best)
