"""Changing one variable at a time: downhill to polish an assignment, or by simulated annealing."""

from __future__ import annotations  # or naming np.random would import it

import math
from collections.abc import Iterator

import numpy as np

from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import part, rest
from pgm.runtime.ragged import Floats, Ints, row
from pgm.wide.search.allowance import CALL_EFFORT, Allowance
from pgm.wide.search.problem import STEP_SECONDS, Problem
from pgm.wide.search.scale import Scale

_NOISE_LENGTH, _NOISE_EFFORT = 2**13, 2e5
_COLD_SWEEPS = 3
_ROUNDING = 1e-13  # a change must gain more than this share, so that ties cannot cycle
_EFFORT_PER_CALL = 1e7


class Flipping:
    """A zero counts here as a penalty above any gain, so that moves can repair it.

    Whoever takes the result scores it truly.
    """

    def __init__(self, problem: Problem, scale: Scale) -> None:
        self._problem, self._widest = problem, int(problem.sizes.max())
        self._zero = scale.lowest_entry - (1.0 + scale.most_at_stake)
        n_fields = problem.sizes[problem.scopes.items].sum()
        self._set_up_effort = float(CALL_EFFORT + 2 * n_fields + 15 * len(problem.owners))

    def polished(self, states: Ints, allowance: Allowance) -> Ints:
        """An assignment that no change of one variable improves."""
        states, cold = states.copy(), np.zeros(_COLD_SWEEPS)
        while self._run(states, cold, np.zeros(2 * self._widest), cold, allowance)[0]:
            pass
        return states

    def annealed(
        self, states: Ints, temperatures: Floats, random: np.random.Generator, allowance: Allowance
    ) -> Ints:
        """After one sweep of Gibbs sampling at each temperature, and a few at none."""
        temperatures = np.append(temperatures, np.zeros(_COLD_SWEEPS))
        noise, states = random.gumbel(size=_NOISE_LENGTH + self._widest), states.copy()
        allowance.spend(_NOISE_EFFORT)
        n_calls = math.ceil(self.sweep_effort * len(temperatures) / _EFFORT_PER_CALL)
        for some in np.array_split(temperatures, min(n_calls, len(temperatures))):
            if not allowance.is_overdue():
                self._run(states, some, noise, _NOISE_LENGTH * random.random(len(some)), allowance)
        return states

    @property
    def sweep_effort(self) -> float:
        """If few variables change."""
        return 5.0 * len(self._problem.sizes) + 1.5 * len(self._problem.unary)

    def regrets(self, states: Ints, allowance: Allowance) -> Floats:
        """By state, what changing to it would lose. Where there are zeros, it is not finite."""
        nothing = np.empty(0)
        _, fields = self._run(states, nothing, nothing, nothing, allowance, -math.inf)
        own = fields[self._problem.state_starts[:-1] + states]
        with np.errstate(invalid="ignore"):
            regrets: Floats = own.repeat(self._problem.sizes) - fields
        return regrets

    def best_neighbours(self, states: Ints, n: int, allowance: Allowance) -> Iterator[Ints]:
        """Up to n that differ in one variable."""
        if not n:
            return
        regrets, starts = self.regrets(states, allowance), self._problem.state_starts
        regrets[starts[:-1] + states] = np.inf
        for place in regrets.argsort(kind="stable")[: min(n, np.isfinite(regrets).sum())]:
            variable, neighbour = starts.searchsorted(place, "right") - 1, states.copy()
            neighbour[variable] = place - starts[variable]
            allowance.spend(self._set_up_effort)
            yield neighbour

    def _run(
        self,
        states: Ints,
        temperatures: Floats,
        noise: Floats,
        noise_starts: Floats,
        allowance: Allowance,
        zero: float | None = None,
    ) -> tuple[int, Floats]:
        problem, zero = self._problem, self._zero if zero is None else zero
        effort = self._set_up_effort + self.sweep_effort * len(temperatures)
        fields, entries = np.empty(len(problem.unary)), np.empty(len(problem.places), np.int64)
        run = _flip.compiled_if_slower_than(STEP_SECONDS * effort)
        flipping = run(problem, zero, temperatures, noise_starts, noise, fields, entries, states)
        allowance.spend(effort + flipping)
        return flipping, fields


@kernel(0.8)
def _flip(
    problem: Problem,
    zero: float,
    temperatures: Floats,
    noise_starts: Floats,
    noise: Floats,
    fields: Floats,
    entries: Ints,
    states: Ints,
) -> int:
    """Return the effort of the changes.

    A state's *field* is what its variable's tables would add to the score with it. Gumbel noise
    turns the choice of the greatest into a draw.
    """
    for state in range(len(fields)):
        fields[state] = problem.unary[state]
    for table in range(len(entries)):
        first, last = problem.scopes.starts[table], problem.scopes.starts[table + 1]
        entries[table] = problem.places[table]
        for edge in range(first, last):
            entries[table] += states[problem.scopes.items[edge]] * problem.strides[edge]
        for edge in range(first, last):
            _add_line(problem, zero, edge, entries[table], 1.0, states, fields)
    effort = 0
    for sweep in range(len(temperatures)):
        temperature, at = temperatures[sweep], int(noise_starts[sweep])
        for variable in range(len(states)):
            own = part(fields, problem.state_starts[variable], problem.sizes[variable])
            at = at + len(own) if at + 2 * len(own) <= len(noise) else 0
            best = _draw(own, temperature, rest(noise, at), states[variable])
            if best != states[variable] and not temperature:
                # Fields keep the rounding of every entry that they have held, so make sure.
                for state in range(len(own)):
                    own[state] = problem.unary[problem.state_starts[variable] + state]
                for edge in row(problem.holders, variable):
                    entry = entries[problem.owners[edge]]
                    effort += _add_line(problem, zero, edge, entry, 1.0, states, fields)
                best = _draw(own, 0.0, noise, states[variable])
            if best != states[variable]:
                effort += _change(problem, zero, variable, best, fields, entries, states)
    return effort


@helper(inline=True)
def _draw(fields: Floats, temperature: float, kicks: Floats, old: int) -> int:
    best, top = old, fields[old] + temperature * kicks[old]
    top += _ROUNDING * abs(top) if top > -math.inf else 0.0
    for state in range(len(fields)):
        value = fields[state] + temperature * kicks[state]
        best, top = (state, value) if value > top else (best, top)
    return best


@helper(inline=True)
def _change(
    problem: Problem,
    zero: float,
    variable: int,
    state: int,
    fields: Floats,
    entries: Ints,
    states: Ints,
) -> int:
    effort = 5
    for edge in row(problem.holders, variable):
        table = problem.owners[edge]
        old = entries[table]
        entries[table] += (state - states[variable]) * problem.strides[edge]
        for other in range(problem.scopes.starts[table], problem.scopes.starts[table + 1]):
            if other != edge:
                _add_line(problem, zero, other, old, -1.0, states, fields)
                effort += _add_line(problem, zero, other, entries[table], 1.0, states, fields)
    states[variable] = state
    return effort


@helper(inline=True)
def _add_line(
    problem: Problem, zero: float, edge: int, entry: int, sign: float, states: Ints, fields: Floats
) -> int:
    """Add the table's line through the entry along this edge to its variable's fields."""
    variable, stride = problem.scopes.items[edge], problem.strides[edge]
    own = part(fields, problem.state_starts[variable], problem.sizes[variable])
    line = rest(problem.logs, entry - states[variable] * stride)
    for state in range(len(own)):
        own[state] += sign * max(line[np.uint64(state * stride)], zero)
    return 12 + 3 * len(own)
