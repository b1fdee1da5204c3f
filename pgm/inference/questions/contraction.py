"""The product of all the tables, with every variable but some eliminated. It is not normalised."""

from pgm.engine.task import Task
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Question


class SumOutQuestion(Question):
    def task(self, network: Network) -> Task:
        kept = self.listed(network)
        return self.task_over(network, self.relevant_to(network, kept), kept=kept)


class MaxOutQuestion(Question):
    def task(self, network: Network) -> Task:
        kept = self.listed(network)
        maximised = sorted(set(network.maximisable) - set(kept))
        return self.task_over(network, self.relevant_to(network, maximised), maximised, kept)
