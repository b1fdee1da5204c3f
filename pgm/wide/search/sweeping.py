"""Tightening the bound of a whole problem, and reading an assignment from it."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import part, rest
from pgm.runtime.ragged import Bools, Floats, Ints, row
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING
from pgm.wide.distances import SAME
from pgm.wide.search.allowance import CALL_EFFORT, Allowance
from pgm.wide.search.dual import Dual, contents, new_dual, pass_on, widen, with_own_scratch
from pgm.wide.search.problem import STEP_SECONDS, Problem

_UNCHOSEN = -1
_N_REGIONS = 2  # of a large problem, which are swept side by side, on any number of cores
_SAMPLE, _GOLDEN_RATIO = 20_000, 0.6180339887  # states, spread evenly and without a period
_TABLE_EFFORT = 30.0  # beside its entries
_HELD_BACK = 0.001  # so that a variable's beliefs can still be read after it has lent them


class _Turns(NamedTuple):
    tables: list[Ints]  # inside each region of the variables, and then those that cross
    shares: Floats  # of its variable's remaining beliefs, that each edge borrows
    held_back: Floats  # the share that each variable has left at the end


class Relaxation:
    """A dual and its bound, which holds for all assignments whose states are live."""

    def __init__(self, problem: Problem, allowance: Allowance, n_jobs: int | None) -> None:
        self.problem, self._n_jobs = problem, n_jobs
        self.dual, self.bound = new_dual(problem)
        self.n_sweeps = 0  # there and back
        self._sweep_effort = 60.0 * len(problem.places) + 2.0 * len(self.dual.values)
        n_regions = _N_REGIONS if self._sweep_effort > TUNING.sweep_effort_worth_threads else 1
        self._turns = [_directed_turns(problem, *each, n_regions) for each in _payees(problem)]
        self._duals = [self.dual, *(with_own_scratch(self.dual) for _ in range(n_regions - 1))]
        allowance.spend(self._sweep_effort + 30 * CALL_EFFORT)
        self._sweep(-math.inf, allowance)

    def tighten(self, floor: float, allowance: Allowance) -> None:
        """Sweep a few times, and strike out states that cannot pass the floor."""
        for turn in range(max(TUNING.least_sweeps, self.n_sweeps // 2)):
            may_go_on = (
                allowance.lasts() if turn >= TUNING.least_sweeps else not allowance.is_overdue()
            )
            if may_go_on and self.bound > floor:
                self._sweep(floor, allowance)
        allowance.spend(CALL_EFFORT)

    def _sweep(self, floor: float, allowance: Allowance) -> None:
        run = _sweep.compiled_if_slower_than(2 * STEP_SECONDS * self._sweep_effort)
        for (*regions, crossing), shares, _ in self._turns:
            self._sweep_effort = 0.0
            for pieces in (regions, [crossing]):
                gap = self.bound - floor
                jobs = [
                    partial(run, self.problem, dual, tables, shares, gap)
                    for dual, tables in zip(self._duals, pieces, strict=False)
                    if len(tables) and gap > 0.0
                ]
                for change, effort in map_in_threads(lambda job: job(), jobs, self._n_jobs):
                    self.bound += change
                    self._sweep_effort += effort
            allowance.spend(self._sweep_effort + CALL_EFFORT)
        self.n_sweeps += 1

    @property
    def is_settling(self) -> bool:
        """Whether it has swept enough for its pace to tell anything."""
        return self.n_sweeps > 2 * TUNING.least_sweeps

    @property
    def has_many_states(self) -> bool:
        """So many that a problem of only the likeliest is far quicker to solve."""
        n_states, n_variables = len(self.problem.unary), len(self.problem.sizes)
        return n_states >= max(4 * n_variables, TUNING.states_worth_thinning)

    def likeliest_states(self) -> Bools:
        """About one and a half for each variable."""
        problem, n_states = self.problem, len(self.problem.unary)
        sample = (np.arange(_SAMPLE) * _GOLDEN_RATIO % 1.0 * n_states).astype(np.int64)
        variables = problem.state_starts.searchsorted(sample, "right") - 1
        beliefs = self.dual.values[sample + variables + 1] / self._turns[-1].held_back[variables]
        n_kept = int(1.5 * _SAMPLE * len(problem.sizes) / n_states)
        return self.states_above(np.sort(beliefs)[-1 - n_kept])

    def states_above(self, level: float) -> Bools:
        """By their beliefs as the latest sweep paid them. Above -inf are all that are live."""
        is_above = np.empty(len(self.problem.unary), np.bool_)
        run = _mark_above.compiled_if_slower_than(STEP_SECONDS * len(is_above))
        run(self.problem.state_starts, self.dual, level * self._turns[-1].held_back, is_above)
        return is_above

    def share_left(self) -> float:
        """Of a sweep's effort, if the states that are struck out were gone."""
        problem, firsts = self.problem, self.problem.scopes.starts[:-1]
        n_live = self.dual.values[self.dual.records[: len(problem.sizes)]].astype(np.int64)
        is_open = np.add.reduceat(n_live[problem.scopes.items] > 1, firsts) > 1
        n_loans = np.add.reduceat(problem.sizes[problem.scopes.items], firsts)
        is_plain = np.isnan(self.dual.profiles[:, SAME])
        now = np.where(is_plain, problem.n_entries(problem.sizes), n_loans) + _TABLE_EFFORT
        return float((problem.n_entries(n_live) + _TABLE_EFFORT) @ is_open / (1.0 + now.sum()))

    def decoded(self, allowance: Allowance) -> Ints:
        """Each variable's best state in turn, given those before it."""
        states = np.full(len(self.problem.sizes), _UNCHOSEN)
        run = _decode.compiled_if_slower_than(STEP_SECONDS * self._sweep_effort)
        run(self.problem, self.dual, np.empty(self.problem.sizes.max()), states)
        allowance.spend(self._sweep_effort + 20 * CALL_EFFORT)
        return states


def _payees(problem: Problem) -> list[tuple[Ints, int]]:
    """For each sweep, the variable that each table pays, and the direction."""
    variables, firsts = problem.scopes.items, problem.scopes.starts[:-1]
    first, last = (each.reduceat(variables, firsts) for each in (np.minimum, np.maximum))
    before_last = np.maximum.reduceat(
        np.where(variables < last[problem.owners], variables, -1), firsts
    )
    # An automaton's helpers come last, so only this sweep takes news back along its chain.
    is_in_two = problem.holders.lengths() == 2
    is_link = (before_last > first) & is_in_two[before_last] & is_in_two[last]
    along_chains = [(before_last, -1)] * int(4 * is_link.sum() > len(is_link))
    return [(last, 1), *along_chains, (first, -1)]


def _directed_turns(problem: Problem, payees: Ints, direction: int, n_regions: int) -> _Turns:
    """Each table pays one variable, and borrows from the others.

    A variable divides its beliefs by the number of tables that borrow, or that pay if that is more.
    """
    variables, firsts, n = problem.scopes.items, problem.scopes.starts[:-1], len(problem.sizes)
    last = direction * payees
    lends = variables != payees[problem.owners]
    n_lent = np.bincount(variables[lends], minlength=n)
    n_parts = np.maximum(n_lent, problem.holders.lengths() - n_lent) + _HELD_BACK
    order = last.argsort(kind="stable")
    edges = lends.nonzero()[0]
    edges = edges[np.lexsort((last[problem.owners[edges]], variables[edges]))]
    n_earlier = np.arange(len(edges)) - (n_lent.cumsum() - n_lent)[variables[edges]]
    shares = np.zeros(len(variables))
    shares[edges] = 1.0 / (n_parts[variables[edges]] - n_earlier)
    regions = variables * n_regions // n
    lowest, highest = (each.reduceat(regions, firsts) for each in (np.minimum, np.maximum))
    pieces = np.where(lowest == highest, lowest, n_regions)[order]
    return _Turns(
        [order[pieces == each] for each in range(n_regions + 1)], shares, 1.0 - n_lent / n_parts
    )


@kernel(2.1)
def _sweep(
    problem: Problem, dual: Dual, order: Ints, shares: Floats, gap: float
) -> tuple[float, float]:
    """Return the bound's change, and the effort."""
    total, effort = 0.0, 0.0
    for table in order:
        if total > -gap:
            own_shares = rest(shares, problem.scopes.starts[table])
            change, own = pass_on(problem, dual, table, own_shares, gap + total)
            total, effort = total + change, effort + own
    return total, effort


@kernel(0.1)
def _mark_above(state_starts: Ints, dual: Dual, levels: Floats, is_above: Bools) -> None:
    for variable in range(len(levels)):
        beliefs, own = contents(dual, variable), rest(is_above, state_starts[variable])
        for state in range(len(beliefs)):
            own[state] = beliefs[state] > levels[variable]


@kernel(0.6)
def _decode(problem: Problem, dual: Dual, totals: Floats, states: Ints) -> None:
    for variable in range(len(states)):
        beliefs = contents(dual, variable)
        for state in range(len(beliefs)):
            totals[state] = beliefs[state]
        for edge in row(problem.holders, variable):
            _add_best_terms(problem, dual, edge, states, totals)
        best = 0
        for state in range(len(beliefs)):
            if (totals[state], beliefs[state]) > (totals[best], beliefs[best]):
                best = state
        states[variable] = best


@helper(inline=True)
def _add_best_terms(problem: Problem, dual: Dual, edge: int, states: Ints, totals: Floats) -> None:
    """For each state of the edge's variable, the best that its table and loans still allow."""
    table, sums, offsets = problem.owners[edge], dual.sums, dual.offsets
    loans = contents(dual, len(states) + table)
    own, has_chosen = loans, False
    sums[0], offsets[0] = 0.0, problem.places[table]
    length, start, offset = 1, 0, 0
    for other in range(problem.scopes.starts[table], problem.scopes.starts[table + 1]):
        has_chosen |= states[problem.scopes.items[other]] != _UNCHOSEN
    if not has_chosen:
        return
    for other in range(problem.scopes.starts[table], problem.scopes.starts[table + 1]):
        variable, stride = problem.scopes.items[other], problem.strides[other]
        weights = part(loans, start, problem.sizes[variable])
        start += len(weights)
        if other == edge:
            own = weights
        elif states[variable] != _UNCHOSEN:
            offset += stride * states[variable]
        else:
            count = 0
            for weight in weights:
                count += weight > -math.inf
            length = widen(sums, offsets, length, weights, stride, count)
    for state in range(len(own)):
        top, shift = -math.inf, offset + state * problem.strides[edge]
        for entry in range(length):
            top = max(top, sums[entry] + problem.logs[np.uint64(offsets[entry] + shift)])
        totals[state] += top + own[state]
