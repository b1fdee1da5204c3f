"""Exact samples: a forward sweep, and then each variable drawn given those eliminated after it."""

from __future__ import annotations  # or naming np.random would import it

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm.engine.evidence import Evidence
from pgm.engine.running.outcome import Outcome
from pgm.engine.task import Task
from pgm.factors.coding import decode
from pgm.factors.variable import Name
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.relevance import ancestral
from pgm.inference.questions import Question
from pgm.limits import Limits
from pgm.runtime.ragged import ints


class SampleQuestion(Question):
    def task(self, network: Network) -> Task:
        relevant, barren = self.relevant_to(network, []), []
        if network.is_directed:  # variables below the evidence are drawn from their own tables
            later = ancestral(network, self.listed(network)) - set(relevant.variables)
            barren = [each for each in network.parents_first if each in later]
            barren = [each for each in barren if network.variables[each].size > 1]
        return self.task_over(network, relevant, traced=True, barren=ints(barren))

    def check_room(self, n: int, network: Network, limits: Limits) -> None:
        need = 12.0 * n * len(self.listed(network))
        limits.check_bytes(need, f"a table of {n:,} samples", "or draw fewer at a time")

    def answer(
        self,
        run: Outcome,
        network: Network,
        evidence: Evidence,
        n: int,
        random: np.random.Generator,
    ) -> dict[Name, NDArray[Any]]:
        listed = self.listed(network)
        drawn = np.empty((len(listed), n), np.int32)
        for places, states in run.samples(n, random):
            states[:, evidence.observed] = evidence.states
            drawn[:, places] = states.T[listed]
        columns = zip((network.variables[number] for number in listed), drawn, strict=True)
        return {variable.name: decode(variable, column) for variable, column in columns}
