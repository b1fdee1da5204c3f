"""Branching for assignments near the bound first.

A search with a poor assignment to beat can strike out little, and gets lost among other poor ones.
So each *attempt* looks only above an aim just under the bound. One that finds nothing has lowered
the bound to its aim, and the next aims lower by enough to cost a few times as much.
"""

import math

from pgm.wide.search.allowance import CALL_EFFORT, Allowance
from pgm.wide.search.branching import EXHAUSTED, FOUND, OUT_OF_ROOM, Branching
from pgm.wide.search.ranking import Ranking
from pgm.wide.search.scale import Scale
from pgm.wide.search.sweeping import Relaxation

_FIRST_STEP = 1 / 64  # of the gap
_LEAST_GROWTH, _MOST_GROWTH = 2.0, 6.0  # of the effort from one attempt to the next


class Attempts:
    def __init__(self, relaxation: Relaxation, ranking: Ranking, scale: Scale) -> None:
        self._branching, self._ranking, self._scale = Branching(relaxation), ranking, scale
        self.bound = relaxation.bound  # of any assignment that would get into the ranking
        to_best, to_last = (
            abs(self.bound - max(each, scale.lowest_score))
            for each in (ranking.score, ranking.floor)
        )
        self._step = _FIRST_STEP * max(to_best, _FIRST_STEP * to_last)
        self._effort = self._last_effort = 0.0
        self._aim, self.has_room = self._next_aim(), True

    def run(self, allowance: Allowance, memory: float) -> None:
        while self.has_room and self.bound > self._ranking.floor and allowance.lasts():
            before, floor = allowance.spent, max(self._aim, self._ranking.floor)
            outcome = self._branching.advance(floor, allowance, memory)
            self.has_room = outcome != OUT_OF_ROOM
            self._effort += allowance.spent - before
            if outcome == FOUND:
                self._ranking.offer(self._branching.found)
                allowance.spend(10 * CALL_EFFORT + 40 * len(self._branching.found))
            elif outcome == EXHAUSTED:
                self.bound = floor
                self._aim_lower()

    def _next_aim(self) -> float:
        aim = self._scale.floor_below(self.bound, self._step)
        # One that is nearly the last would cost nearly as much as the last.
        is_last = aim - self._step <= max(self._scale.lowest_score, self._ranking.floor)
        return -math.inf if is_last else aim

    def _aim_lower(self) -> None:
        if not self._last_effort or self._effort < _LEAST_GROWTH * self._last_effort:
            self._step = 2.0 * max(self._step, self._scale.unit / 2)
        elif self._effort > _MOST_GROWTH * self._last_effort:
            self._step *= 0.7
        self._effort, self._last_effort = 0.0, self._effort
        self._aim = self._next_aim()
        self._branching.restart()
