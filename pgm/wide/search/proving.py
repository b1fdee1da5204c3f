"""The search for a maximum, in rounds of growing effort.

A `Search` eliminates what is cheap, and splits the rest into independent parts. A `Part` tightens
its bound, which suggests assignments and strikes out states. When enough are gone, it hands what is
left to a new `Search`. When the bound stalls, the engine eliminates the part if that costs about as
much as has been spent on it. Until then it branches, while other threads improve its assignment.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pgm.engine.eliminator import Eliminator
from pgm.runtime.jit import KERNELS, foresee
from pgm.runtime.ragged import Bools, Ints, row
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING
from pgm.wide.search.aiming import Attempts
from pgm.wide.search.allowance import CALL_EFFORT, Allowance
from pgm.wide.search.cuts import MinimumCut
from pgm.wide.search.dual import bytes_of_dual
from pgm.wide.search.flipping import Flipping
from pgm.wide.search.improving import Improver
from pgm.wide.search.narrow import Elimination, is_affordable
from pgm.wide.search.problem import Problem
from pgm.wide.search.ranking import Ranking
from pgm.wide.search.reducing import Reduction
from pgm.wide.search.scale import Scale
from pgm.wide.search.sweeping import Relaxation

_LONGEST_ROUND = 2.5e8
_LEAST_GAIN = 0.1  # as a share of the gap, from half as many sweeps again; or the bound has stalled
_WORTH_SHRINKING = 0.3  # what is left of a sweep's effort
_LONG_PROOF, _LONG_PROOF_SHARE = 1.5e9, 0.3  # after this effort, of one thread until the deadline
_IMPROVING_SHARE = 0.35  # of a round, where only a proof will do
_COPIES_IN_BRANCHING, _MOST_BRANCHING_BYTES = 6, 2.5e8


class Means(NamedTuple):
    """What a search may use."""

    engine: Eliminator
    n_threads: int  # pieces of work in a round, which share whatever cores there are


class Search:
    """For the k best assignments of the kept states. Any `starts` must have no others."""

    def __init__(
        self,
        problem: Problem,
        is_kept: Bools,
        starts: list[Ints],
        means: Means,
        allowance: Allowance,
        k: int = 1,
    ) -> None:
        # Eliminating and splitting keep only the best.
        largest_bucket = TUNING.largest_cheap_bucket if k == 1 else 0
        self._reduction = reduction = Reduction(problem, is_kept, largest_bucket)
        allowance.spend(reduction.effort + 30 * CALL_EFFORT)
        n = len(reduction.variables)
        starts = list(map(reduction.projected, starts)) or [np.zeros(n, np.int64)]
        self._parts = [
            (variables, Part(own, [states[variables] for states in starts], means, k))
            for variables, own in _parts_of(reduction.problem, may_split=k == 1)
        ]

    @property
    def assignments(self) -> list[Ints]:
        """Best first."""
        of_parts = [part.assignments for _, part in self._parts]
        found = np.empty((max(map(len, of_parts), default=1), len(self._reduction.variables)), int)
        for (variables, _), own in zip(self._parts, of_parts, strict=True):
            found[:, variables] = own
        return list(map(self._reduction.lifted, found))

    @property
    def score(self) -> float:
        return self._reduction.constant + sum(part.score for _, part in self._parts)

    @property
    def bound(self) -> float:
        return self._reduction.constant + sum(part.bound for _, part in self._parts)

    @property
    def open_parts(self) -> list["Part"]:
        """None, once all is proven."""
        if self.bound == -math.inf:
            return []
        return [each for _, part in self._parts for each in part.open_parts]

    def run(self, allowance: Allowance, after_round: Callable[[], object] = lambda: None) -> None:
        while self.open_parts and allowance.lasts():
            self.play_round(allowance)
            after_round()

    def play_round(self, allowance: Allowance) -> None:
        for part in self.open_parts:
            if allowance.lasts():
                part.play_round(allowance)

    def polish(self, effort: float = 0.0) -> None:
        """Improve for this effort, and leave nothing that one variable's change would improve."""
        parts = self.open_parts
        for part in parts:
            part.polish(Allowance(effort / len(parts)))

    def eliminate_the_rest(self, most_effort: float) -> None:
        """If its plans are within the limits, and take no more than this."""
        if sum(part.elimination.effort for part in self.open_parts) <= most_effort:
            for part in self.open_parts:
                part.eliminate(Allowance())


def foresee_search(seconds: float) -> None:
    """Let its kernels be compiled now, if they would be within this time."""
    foresee([each for each in KERNELS if each.source.name.startswith("wide.search.")], seconds)


def _parts_of(problem: Problem, may_split: bool) -> list[tuple[Ints, Problem]]:
    n = len(problem.sizes)
    components = problem.components(np.ones(n, np.bool_))
    n_parts = len(components.starts) - 1
    if n_parts == 1 or (n_parts and not may_split):
        return [(np.arange(n), problem)]
    parts = (np.sort(row(components, each)) for each in range(n_parts))
    return [(own, problem.among(own, problem.tables_of(own))) for own in parts]


def _solve(
    means: Means, problem: Problem, is_kept: Bools, start: Ints, allowance: Allowance
) -> tuple[Ints, bool]:
    search = Search(problem, is_kept, [start], means._replace(n_threads=1), allowance)
    search.run(allowance)
    return search.assignments[0], not search.open_parts


class Part:
    """A problem, its best known assignments, and a bound on any other."""

    def __init__(self, problem: Problem, starts: list[Ints], means: Means, k: int) -> None:
        self._problem, self._means = problem, means
        self._scale = scale = Scale(problem)
        self._ranking, self._flipping = Ranking(problem, scale, k, starts), Flipping(problem, scale)
        self._bound, self._is_proven = scale.highest_score, False
        self._spent = 0.0
        self._rest: Search | None = None  # which takes over when states have been struck out
        self._relaxation: Relaxation | None = None
        self._is_stalled = False
        self._likeliest: Bools | None = None  # states that are waiting to be searched by themselves
        self._attempts: Attempts | None = None
        self.elimination = Elimination(problem, means.engine)
        self._cut = MinimumCut.of(problem) if k == 1 and TUNING.cuts_graphs else None

    @property
    def assignments(self) -> list[Ints]:
        return self._rest.assignments if self._rest else [each for _, each in self._ranking.entries]

    @property
    def score(self) -> float:
        return (self._rest or self._ranking).score

    @property
    def bound(self) -> float:
        if self._is_proven:
            return self.score
        own = self._scale.rounded_up(max(self._bound, self._ranking.score))
        return max(self.score, min(own, self._rest.bound) if self._rest else own)

    @property
    def open_parts(self) -> list["Part"]:
        return self._rest.open_parts if self._rest else [] if self._is_proven else [self]

    def polish(self, allowance: Allowance) -> None:
        if allowance.lasts():
            self._ranking.offer(self._improvers[0].improved(self._ranking.states, allowance))
        self._ranking.offer(self._flipping.polished(self._ranking.states, Allowance()))

    def eliminate(self, allowance: Allowance) -> None:
        allowance.spend(self.elimination.effort)
        for states in self.elimination.best(self._ranking.k):
            self._ranking.offer(states)
        self._is_proven = True

    def play_round(self, whole: Allowance) -> None:
        effort = min(max(self._spent / 2, TUNING.first_round_effort), _LONGEST_ROUND)
        own = whole.share(effort)
        whole.spend(20 * CALL_EFFORT)
        if self._cut:
            self._cut_graph(self._cut, own)
        elif self._is_narrow(own):
            self.eliminate(own)
        else:
            self._work_side_by_side(own)
        self._spent += own.spent
        if self._relaxation and not self._is_proven:
            self._shrink(self._relaxation, whole)

    def _cut_graph(self, cut: MinimumCut, allowance: Allowance) -> None:
        if (states := cut.best(allowance)) is not None:
            self._ranking.offer(states)
            self._is_proven = True

    def _is_narrow(self, allowance: Allowance) -> bool:
        if not self._is_stalled or not TUNING.eliminates_parts:
            return False
        self.elimination.plan_within(self._spent, allowance)
        return is_affordable(self.elimination.effort, self._spent, allowance)

    def _work_side_by_side(self, allowance: Allowance) -> None:
        """Each job has its own allowance and they meet only at the end, so a round repeats."""
        jobs: list[Callable[[], Ints | None]] = [partial(self._prove, allowance)]
        start, is_kept, self._likeliest = self._ranking.states, self._likeliest, None
        if is_kept is not None:
            is_kept |= self._ranking.used_states()
            own = Allowance(2 * allowance.effort, allowance.deadline)
            jobs.append(lambda: _solve(self._means, self._problem, is_kept, start, own)[0])
        elif self._is_worth_improving(allowance):
            for improver in self._improvers[1:]:
                share = 1.0 if allowance.deadline < math.inf else _IMPROVING_SHARE
                own = Allowance(share * allowance.effort, allowance.deadline)
                jobs.append(partial(improver.improved, start, own))
        for states in map_in_threads(lambda job: job(), jobs, self._means.engine.hardware.n_jobs):
            if states is not None:
                self._ranking.offer(states)
        self._lower_bound(self._bound)

    def _is_worth_improving(self, allowance: Allowance) -> bool:
        """Most proofs end before it would help, but a deadline may come at any time."""
        if allowance.deadline < math.inf:
            return self._spent >= TUNING.effort_worth_improving / 10
        return self._is_stalled and self._spent >= TUNING.effort_worth_improving

    @cached_property
    def _improvers(self) -> list[Improver]:
        solve, n = partial(_solve, self._means), self._means.n_threads
        return [Improver(self._problem, self._flipping, solve, seed) for seed in range(n)]

    def _prove(self, allowance: Allowance) -> Ints | None:
        """With a deadline, a proof that has taken long leaves most of its thread to improving."""
        if self._relaxation is None:
            self._relaxation = Relaxation(
                self._problem, allowance, self._means.engine.hardware.n_jobs
            )
        is_long = self._is_stalled and self._spent > _LONG_PROOF and allowance.deadline < math.inf
        own = allowance.share(allowance.effort * (_LONG_PROOF_SHARE if is_long else 1.0))
        if self._is_stalled and self._can_branch:
            self._branch(self._relaxation, own)
        else:
            self._tighten(self._relaxation, own)
        if is_long and not self._is_proven:
            return self._improvers[0].improved(self._ranking.states, allowance)
        return None

    @property
    def _can_branch(self) -> bool:
        most = min(self._means.engine.limits.memory, _MOST_BRANCHING_BYTES)
        has_room = _COPIES_IN_BRANCHING * bytes_of_dual(self._problem) <= most
        has_room &= self._attempts is None or self._attempts.has_room
        return has_room and self._ranking.can_be_proven

    def _lower_bound(self, bound: float) -> None:
        self._bound = min(self._bound, bound)
        if self._bound <= self._ranking.floor and self._ranking.can_be_proven:
            self._is_proven = True

    def _tighten(self, relaxation: Relaxation, allowance: Allowance) -> None:
        ranking, before, n_before = self._ranking, relaxation.bound, relaxation.n_sweeps
        relaxation.tighten(ranking.floor, allowance)
        if relaxation.bound > ranking.floor:
            self._take_assignments(relaxation, allowance)
        self._lower_bound(relaxation.bound)
        gain = (before - relaxation.bound) * n_before / 2 / max(relaxation.n_sweeps - n_before, 1)
        gap = relaxation.bound - ranking.entries[-1][0]
        is_spent = relaxation.bound <= ranking.floor
        self._is_stalled = is_spent or (relaxation.is_settling and not gain > _LEAST_GAIN * gap)

    def _take_assignments(self, relaxation: Relaxation, allowance: Allowance) -> None:
        ranking = self._ranking
        if relaxation.has_many_states and ranking.k == 1 and self._means.n_threads > 1:
            if not relaxation.is_settling or ranking.score == -math.inf:
                ranking.offer(relaxation.decoded(allowance))
            self._likeliest = relaxation.likeliest_states()
            return
        ranking.offer(self._flipping.polished(relaxation.decoded(allowance), allowance))
        for neighbour in self._flipping.best_neighbours(ranking.states, ranking.k - 1, allowance):
            ranking.offer(neighbour)

    def _branch(self, relaxation: Relaxation, allowance: Allowance) -> None:
        self._attempts = self._attempts or Attempts(relaxation, self._ranking, self._scale)
        self._attempts.run(allowance, self._means.engine.limits.memory)
        self._lower_bound(self._attempts.bound)

    def _shrink(self, relaxation: Relaxation, allowance: Allowance) -> None:
        ranking = self._ranking
        if relaxation.share_left() < _WORTH_SHRINKING and ranking.can_be_proven:
            is_kept = relaxation.states_above(-np.inf) | ranking.used_states()
            if not is_kept.all():
                self._relaxation = self._attempts = None
                starts = self.assignments
                self._rest = Search(
                    self._problem, is_kept, starts, self._means, allowance, ranking.k
                )
