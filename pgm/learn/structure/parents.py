"""Each variable's best parents among any that are offered, from a list of the good sets met so far.

A set is a bit for each of the variable's *candidates*. The first set on the list that fits is tried
with each further parent that it has not yet been tried with, and whatever gains joins the list. So
every score is worked out about once, and an answer can only improve.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.learn.structure.scoring import Data, Family, begin, score_with
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import count_ones
from pgm.runtime.ragged import FloatRows, Floats, IntRows, Ints

MOST_CANDIDATES = 62
_SHRUNK = 1 << MOST_CANDIDATES  # among what a set was tried with: without each of its members
_MOST_SETS = 1024
_LOOKS_AHEAD = 3  # the parents that lose least, which are then tried with a second


class Candidates(NamedTuple):
    """A variable's required parents come first."""

    variables: IntRows
    counts: Ints
    n_required: Ints
    max_parents: int


class GoodSets(NamedTuple):
    """For each variable, best first. None has a subset that is as good."""

    sets: IntRows
    scores: FloatRows
    tried: IntRows
    counts: Ints

    @classmethod
    def empty(cls, n: int) -> "GoodSets":
        sets, tried = np.zeros((2, n, _MOST_SETS), np.int64)
        return cls(sets, np.zeros((n, _MOST_SETS)), tried, np.zeros(n, np.int64))

    def forget(self, child: int, slot: int) -> None:
        (kept,) = (self.sets[child, : self.counts[child]] >> slot & 1 == 0).nonzero()
        for each in (self.sets[child], self.scores[child], self.tried[child]):
            each[: len(kept)] = each[kept]
        self.tried[child] &= ~(1 << slot)
        self.counts[child] = len(kept)

    def thin_out(self) -> None:
        """A list that is full starts again, or the small sets that it lost would stay lost."""
        for child in (self.counts == _MOST_SETS).nonzero()[0]:
            self.sets[child, 0], self.scores[child, 0] = (
                self.sets[child, -1],
                self.scores[child, -1],
            )
            self.tried[child, 0], self.counts[child] = 0, 1

    def copy(self) -> "GoodSets":
        return GoodSets(self.sets.copy(), self.scores.copy(), self.tried.copy(), self.counts.copy())


class Judge(NamedTuple):
    data: Data
    candidates: Candidates
    good: GoodSets
    family: Family


@helper(inline=True)
def required_of(judge: Judge, child: int) -> int:
    return (1 << int(judge.candidates.n_required[child])) - 1


@helper()
def best_parents(judge: Judge, child: int, offered: int) -> int:
    """The place on the child's list. The required parents are always among those offered."""
    good, required = judge.good, required_of(judge, child)
    offered |= required
    while True:
        place = _first_within(good, child, offered)
        parents, score = int(good.sets[child, place]), good.scores[child, place]
        untried = (offered | _SHRUNK) & ~(int(good.tried[child, place]) | parents)
        if untried == 0:
            return place
        good.tried[child, place] |= untried
        has_room = count_ones(np.uint64(parents)) < judge.candidates.max_parents
        _begin(judge, child, parents)
        for slot in range(judge.candidates.counts[child] if has_room else 0):
            if untried >> slot & 1:
                own = score_with(
                    judge.data, judge.family, judge.candidates.variables[child, slot], score
                )
                if own > score:
                    _list(judge, child, parents | 1 << slot, own)
        for slot in range(judge.candidates.counts[child] if untried & _SHRUNK else 0):
            if (parents & ~required) >> slot & 1:
                consider(judge, child, parents & ~(1 << slot))


@helper(inline=True)
def _first_within(good: GoodSets, child: int, offered: int) -> int:
    sets, place = good.sets[child], 0
    while sets[np.uint64(place)] & ~offered:
        place += 1
    return place


@helper(inline=True)
def _begin(judge: Judge, child: int, parents: int) -> None:
    n_members = 0
    for slot in range(judge.candidates.counts[child]):
        if parents >> slot & 1:
            judge.family.members[n_members] = judge.candidates.variables[child, slot]
            n_members += 1
    judge.family.members[n_members] = child
    begin(judge.data, judge.family, n_members + 1)


@helper()
def consider(judge: Judge, child: int, parents: int) -> None:
    """The first set to be considered must be the required one."""
    _begin(judge, child, parents)
    _list(
        judge,
        child,
        parents,
        score_with(judge.data, judge.family, len(judge.data.sizes) - 1, -math.inf),
    )


@helper()
def _list(judge: Judge, child: int, parents: int, score: float) -> None:
    """A full list loses its worst set but the last, which fits whatever is offered."""
    good, count = judge.good, judge.good.counts[child]
    sets, scores, tried = good.sets[child], good.scores[child], good.tried[child]
    if count and scores[_first_within(good, child, parents)] >= score:
        return
    if count == len(sets):
        if score <= scores[count - 2]:
            return
        count -= 1
        sets[count - 1], scores[count - 1] = sets[count], scores[count]
        tried[count - 1] = tried[count]
    place = count
    while place and scores[place - 1] < score:
        sets[place], scores[place], tried[place] = (
            sets[place - 1],
            scores[place - 1],
            tried[place - 1],
        )
        place -= 1
    sets[place], scores[place], tried[place] = parents, score, 0
    good.counts[child] = count + 1


@kernel(1.4)
def consider_all(judge: Judge, children: Ints, sets: Ints) -> None:
    for place in range(len(children)):
        consider(judge, children[place], int(sets[place]))


@kernel(0.3)
def gains_of_others(judge: Judge, children: Ints, sets: Ints, gains: FloatRows) -> None:
    """What each variable would add to each child's set, where `gains` is not -inf to begin with."""
    for place in range(len(children)):
        _begin(judge, children[place], int(sets[place]))
        base = score_with(judge.data, judge.family, len(judge.data.sizes) - 1, -math.inf)
        for other in range(gains.shape[1]):
            if gains[place, other] > -math.inf:
                gains[place, other] = score_with(judge.data, judge.family, other, base) - base


@kernel(0.5)
def look_ahead(judge: Judge, children: Ints, sets: Ints, losses: Floats) -> None:
    """Try parents in pairs, since some gain only together."""
    candidates = judge.candidates
    for place in range(len(children)):
        child, parents = children[place], int(sets[place])
        if count_ones(np.uint64(parents)) + 2 > candidates.max_parents:
            continue
        _begin(judge, child, parents)
        base = score_with(judge.data, judge.family, len(judge.data.sizes) - 1, -math.inf)
        for slot in range(candidates.counts[child]):
            losses[slot] = math.inf
            if not parents >> slot & 1:
                losses[slot] = base - score_with(
                    judge.data, judge.family, candidates.variables[child, slot], base
                )
        for _ in range(_LOOKS_AHEAD):
            first, least = -1, math.inf
            for slot in range(candidates.counts[child]):
                if 0.0 <= losses[slot] < least:
                    first, least = slot, losses[slot]
            if first < 0:
                break
            losses[first] = math.inf
            _begin(judge, child, parents | 1 << first)
            for slot in range(candidates.counts[child]):
                if losses[slot] < math.inf:
                    own = score_with(
                        judge.data, judge.family, candidates.variables[child, slot], base
                    )
                    if own > base:
                        _list(judge, child, parents | 1 << first | 1 << slot, own)
