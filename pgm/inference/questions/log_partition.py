"""log Z: the log of the sum, over every assignment that fits the evidence, of its weight."""

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.engine.task import Task
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Question


class LogPartitionQuestion(Question):
    def task(self, network: Network) -> Task:
        return self.task_over(network, self.relevant_to(network, []))

    def answer(self, run: Outcome, evidence: Evidence) -> float:
        return float(run.log_total + evidence.log_constant)
