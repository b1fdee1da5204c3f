"""The best assignments of a problem that are known so far."""

import math
from bisect import insort

import numpy as np

from pgm.runtime.ragged import Bools, Ints
from pgm.wide.search.problem import Problem
from pgm.wide.search.scale import Scale


class Ranking:
    """Up to k different ones, best first. Only the first can be without any weight."""

    def __init__(self, problem: Problem, scale: Scale, k: int, starts: list[Ints]) -> None:
        self._problem, self._scale, self.k = problem, scale, k
        self.entries = [(problem.score(starts[0]), starts[0])]
        self._seen = {starts[0].tobytes()}
        for states in starts[1:]:
            self.offer(states)

    @property
    def score(self) -> float:
        return self.entries[0][0]

    @property
    def states(self) -> Ints:
        return self.entries[0][1]

    @property
    def floor(self) -> float:
        """What another assignment must pass to get in."""
        is_full = len(self.entries) == self.k
        return self._scale.floor_above(self.entries[-1][0]) if is_full else -math.inf

    @property
    def can_be_proven(self) -> bool:
        return all(self._scale.can_prove(self.entries[end][1]) for end in (0, -1))

    def offer(self, states: Ints) -> None:
        if self.k == 1:
            states = self._problem.best_of(self.states, states)
            self.entries = [(self._problem.score(states), states)]
        elif (
            states.tobytes() not in self._seen and (score := self._problem.score(states)) > -np.inf
        ):
            self._seen.add(states.tobytes())
            entries = self.entries if self.score > -math.inf else []
            insort(entries, (score, states.copy()), key=lambda entry: -entry[0])
            if len(entries) > self.k:
                self._seen.remove(entries.pop()[1].tobytes())
            self.entries = entries

    def used_states(self) -> Bools:
        return self._problem.only(*(states for _, states in self.entries))
