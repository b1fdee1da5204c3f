"""Better assignments, without any proof: by annealing, and by solving blocks exactly."""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Callable

import numpy as np

from pgm.runtime.ragged import Bools, Ints, ints
from pgm.wide.search.allowance import CALL_EFFORT, Allowance
from pgm.wide.search.flipping import Flipping
from pgm.wide.search.problem import Problem

# From a problem, the states that it may use and an assignment to beat: the best that is found, and
# whether that is proven.
Solve = Callable[[Problem, Bools, Ints, Allowance], tuple[Ints, bool]]

_BLOCKS_SHARE, _BLOCK_EFFORT = 0.25, 1e7
_RIVAL_SHARE, _RIVAL_PATIENCE = 0.6, 10  # of the moves; annealings without a gain
_ANNEALING_SHARE, _LONGEST_ANNEALING = 0.02, 1e8  # of the effort so far; and at most


class Improver:
    """One of several that work side by side.

    Besides the best assignment it works on a *rival*, from a random start, which passes on every
    region where it is better.
    """

    def __init__(self, problem: Problem, flipping: Flipping, solve: Solve, seed: int) -> None:
        self._problem, self._flipping, self._solve = problem, flipping, solve
        self._random = np.random.default_rng(seed)
        self._annealing_effort = self._blocks_effort = 0.0
        self._block_size = 16.0
        self._coldest = self._hottest = 0.0
        self._rival, self._n_fruitless = ints([]), _RIVAL_PATIENCE

    def improved(self, states: Ints, allowance: Allowance) -> Ints:
        self._take_temperatures(states, allowance)
        while allowance.lasts():
            if self._random.random() < _RIVAL_SHARE:
                states = self._merged(states, self._better_rival(allowance), allowance)
            else:
                states = self._moved(states, allowance)
        return states

    def _take_temperatures(self, states: Ints, allowance: Allowance) -> None:
        """From what single changes would cost."""
        regrets = self._flipping.regrets(states, allowance)
        regrets = regrets[:: 1 + len(regrets) // 10_000]
        regrets = regrets[(regrets > 1e-9) & (regrets < np.inf)]
        low, middle = np.quantile(regrets, [0.1, 0.5]).tolist() if len(regrets) else (1.0, 1.0)
        self._coldest, self._hottest = low / 10, middle

    def _better_rival(self, allowance: Allowance) -> Ints:
        if self._n_fruitless >= _RIVAL_PATIENCE:
            self._rival, self._n_fruitless = self._random.integers(self._problem.sizes), 0
        before, annealing_effort = self._problem.score(self._rival), self._annealing_effort
        self._rival = self._moved(self._rival, allowance)
        if self._problem.score(self._rival) > before + 1e-6 * self._coldest:
            self._n_fruitless = 0
        elif self._annealing_effort > annealing_effort:
            self._n_fruitless += 1
        return self._rival

    def _moved(self, states: Ints, allowance: Allowance) -> Ints:
        before = allowance.spent
        if self._blocks_effort < _BLOCKS_SHARE * (self._annealing_effort + self._blocks_effort):
            states = self._with_block_solved(states, allowance)
            self._blocks_effort += allowance.spent - before
        else:
            states = self._merged(states, self._reheated(states, allowance), allowance)
            self._annealing_effort += allowance.spent - before
        return states

    def _merged(self, states: Ints, other: Ints, allowance: Allowance) -> Ints:
        allowance.spend(10 * CALL_EFFORT + 40.0 * len(self._problem.owners))
        return self._problem.best_of(states, other)

    def _reheated(self, states: Ints, allowance: Allowance) -> Ints:
        """To a random temperature, and cooled more slowly as the search goes on."""
        heat, length = 0.1 ** self._random.random(2)
        effort = length * min(_ANNEALING_SHARE * self._annealing_effort, _LONGEST_ANNEALING)
        n_sweeps = 10 + int(effort / self._flipping.sweep_effort)
        temperatures = np.geomspace(heat * self._hottest, self._coldest, n_sweeps)
        return self._flipping.annealed(states, temperatures, self._random, allowance)

    def _with_block_solved(self, states: Ints, allowance: Allowance) -> Ints:
        """The variables around a random one, with the rest held fixed. Easy blocks grow."""
        problem, n = self._problem, len(states)
        root = ints([self._random.integers(n)])
        block = problem.reach(root, np.ones(n, np.bool_), int(self._block_size)).items
        tables = problem.tables_of(block)
        variables = np.union1d(block, problem.scopes.of_rows(tables).items)
        around, start = problem.among(variables, tables), states[variables]
        is_kept = np.isin(variables, block).repeat(around.sizes) | around.only(start)
        allowance.spend(20 * CALL_EFFORT + 100 * len(around.owners))
        found, is_proven = self._solve(around, is_kept, start, allowance.share(_BLOCK_EFFORT))
        self._block_size = min(max(self._block_size * (1.1 if is_proven else 0.7), 2.0), n)
        states = states.copy()
        states[variables] = found
        return states
