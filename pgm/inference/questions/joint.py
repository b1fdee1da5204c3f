"""The joint posterior of some variables: they are kept, and the rest are summed out."""

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.engine.task import Task
from pgm.factors.factor import Factor
from pgm.inference.lowering.naming import named_joint
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Question


class JointQuestion(Question):
    normalises = True

    def task(self, network: Network) -> Task:
        free = self.unobserved(self.listed(network))
        return self.task_over(network, self.relevant_to_posterior(network, free), kept=free)

    def answer(self, run: Outcome, network: Network, evidence: Evidence) -> Factor:
        return named_joint(network, self.asked or (), evidence, run)
