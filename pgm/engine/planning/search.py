"""Choosing the forward steps: by a given order, by a heuristic, or by a search."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgm.engine.inputs import Inputs
from pgm.engine.planning.annealing import Cooling, anneal
from pgm.engine.planning.greedy import (
    HOPELESS_BITS,
    MIN_FILL,
    MIN_SIZE,
    WEIGHTED_MIN_FILL,
    greedy_order,
)
from pgm.engine.planning.steps import ENTRY_COST, Costs, Steps, bucket_steps, costs_of
from pgm.engine.task import KEPT, Task
from pgm.errors import TooLarge
from pgm.limits import Limits
from pgm.runtime.jit import foresee
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Floats, Ints, Ragged
from pgm.runtime.signals import deferred_if_brief
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING

# Effort is counted, never timed, so that a search repeats exactly. Its unit is one multiply-add.
_TRIAL_COST_PER_AXIS = 6000
_ROTATION_COST = 400
_ROTATION_SECONDS = 1.8e-5  # uncompiled
_EFFORT_PER_RUN = 2.0  # a search may cost this many runs of the plan that it has found
_MOST_TRIALS = 12
_FIRST_SWEEPS = 24
# The hottest and the coolest temperature, for rounds of up to so many sweeps.
_TEMPERATURES = [(50, (0.05, 0.01)), (200, (0.3, 0.03)), (math.inf, (1.0, 0.04))]
_EFFORT_PER_CALL = 1e10
_N_ANNEALERS = 2  # on any number of cores
BRIEF_EFFORT, FULL_EFFORT = 4e9, 4e11  # about a third of a second, and half a minute
_MOST_IN_VAIN = 3e10  # on a plan that is past the limit on work, or may be once it is sliced


class Budget(NamedTuple):
    """What a plan may take, and what finding it may."""

    limits: Limits
    effort: float = FULL_EFFORT
    n_jobs: int | None = None


class Forward(NamedTuple):
    """A forward sweep, and the order in which it eliminates."""

    steps: Steps
    costs: Costs
    order: Ints


Strategy = Callable[[Task, Inputs, Budget], Forward]


def seconds_to_interpret(scopes: Ragged) -> float:
    """About how long one pass of the planner over these tables takes uncompiled."""
    return 5e-6 * (len(scopes.starts) + len(scopes.items))


def following(order: Ints) -> Strategy:
    return lambda task, inputs, budget: _or_refuse(
        _bucketed(task, inputs, order, eager=False), budget
    )


def greedily(heuristic: int) -> Strategy:
    return lambda task, inputs, budget: following(greedy(task, inputs, heuristic))(
        task, inputs, budget
    )


def search(task: Task, inputs: Inputs, budget: Budget) -> Forward:
    """Greedy trials and then annealing, for as long as the cost of the run makes them worth it."""
    with deferred_if_brief(seconds_to_interpret(inputs.scopes)):
        order = greedy(task, inputs, MIN_SIZE)
        best = _or_refuse(_bucketed(task, inputs, order, eager=True), budget)
    trial_cost = _TRIAL_COST_PER_AXIS * len(inputs.scopes.items)
    if _cost(task, best, budget) * _EFFORT_PER_RUN >= trial_cost:
        best = _annealed(task, _best_trial(task, inputs, best, budget), budget)
    if TUNING.shaking:
        best = _cooled(task, best, Cooling(9, TUNING.shaking, TUNING.shaking, math.inf, 1))
    return in_its_own_order(best)


def refined(task: Task, forward: Forward, budget: Budget) -> Forward:
    """A short search from a sweep that slicing has changed."""
    return in_its_own_order(_annealed(task, forward, budget._replace(effort=budget.effort / 20)))


def in_its_own_order(forward: Forward) -> Forward:
    steps, costs, order = forward
    return Forward(steps, costs, order[costs.eliminated_at[order].argsort(kind="stable")])


def _cost(task: Task, forward: Forward, budget: Budget) -> float:
    """Of the run, in multiply-adds.

    A table past the memory limit counts for more, since it must be sliced.
    """
    costs = forward.costs
    one_sweep = costs.total_work + ENTRY_COST * costs.total_entries
    return one_sweep * _n_sweeps(task) * math.pow(_excess(task, forward, budget), 0.3)


def _n_sweeps(task: Task) -> int:
    return 3 if task.has_reverse_sweep else 1


def _excess(task: Task, forward: Forward, budget: Budget) -> float:
    """How many times too large the largest table is."""
    return max(1.0, float(forward.costs.most_entries) / _most_entries(task, budget))


def _most_entries(task: Task, budget: Budget) -> float:
    """Of one table, given that several are held at once."""
    return budget.limits.memory / 8 / (16 if task.has_reverse_sweep or task.traced else 4)


def _best_trial(task: Task, inputs: Inputs, best: Forward, budget: Budget) -> Forward:
    trial_cost = _TRIAL_COST_PER_AXIS * (len(inputs.scopes.items) + 1)
    for trial in range(_MOST_TRIALS):
        # Annealing makes better use of time, so trials past the first two get little of it.
        allowed = min(_EFFORT_PER_RUN * _cost(task, best, budget), budget.effort) / (
            1 if trial < 2 else 8
        )
        if trial and (trial + 1) * trial_cost > allowed:
            break
        if trial == 2:
            # Models often list their variables in a good order: grids by row, DBNs by time.
            order = np.argsort(task.stages, kind="stable")[: len(best.order)]
        else:
            noise = np.random.default_rng(trial).random(len(task.stages)) if trial > 2 else None
            order = greedy(task, inputs, MIN_FILL if trial % 2 else WEIGHTED_MIN_FILL, noise)
        candidate = _bucketed(task, inputs, order, eager=True)
        if candidate and _cost(task, candidate, budget) < _cost(task, best, budget):
            best = candidate
    return best


def _annealed(task: Task, best: Forward, budget: Budget) -> Forward:
    """Rounds of annealing, each three times as long as the last. The first only goes downhill."""
    n_sweeps, spent, n_fruitless = _FIRST_SWEEPS, 0.0, 0
    most_effort = min(_EFFORT_PER_RUN * _cost(task, best, budget), budget.effort)
    most_in_vain = min(max(budget.limits.work, BRIEF_EFFORT), _MOST_IN_VAIN)
    with Progress(most_effort, "is planning") as progress:
        while True:
            cost = _cost(task, best, budget)
            effort = _ROTATION_COST * len(best.steps.left) * n_sweeps
            spent += effort
            is_stuck = n_fruitless >= 4 and spent > BRIEF_EFFORT
            # A plan that is far past the limit, and not getting better, is refused soon.
            is_far_past = best.costs.total_work > 100 * budget.limits.work
            at_worst = best.costs.total_work * _n_sweeps(task) * _excess(task, best, budget)
            is_past = at_worst > budget.limits.work
            is_lost = (is_far_past and n_fruitless >= 2) or (is_past and spent > most_in_vain)
            if spent > min(_EFFORT_PER_RUN * cost, budget.effort) or is_stuck or is_lost:
                return best
            candidates = [best, *_round(task, best, n_sweeps, effort, budget, progress)]
            best = min(candidates, key=lambda each: _cost(task, each, budget))
            n_fruitless = n_fruitless + 1 if _cost(task, best, budget) > 0.9 * cost else 0
            n_sweeps *= 3


def _round(
    task: Task, start: Forward, n_sweeps: int, effort: float, budget: Budget, progress: Progress
) -> list[Forward]:
    """Cool a few copies side by side. A long round has several calls, so as to heed Ctrl-C."""
    hottest, coolest = next(span for most, span in _TEMPERATURES if n_sweeps < most)
    n_calls = math.ceil(effort / _EFFORT_PER_CALL)
    most_entries = _most_entries(task, budget)
    levels = [hottest * (coolest / hottest) ** (call / n_calls) for call in range(n_calls + 1)]
    copies = [start] * (_N_ANNEALERS if effort > 1e7 else 1)
    foresee([anneal], len(copies) * effort / _ROTATION_COST * _ROTATION_SECONDS)
    for call, (hot, cool) in enumerate(pairwise(levels)):
        jobs = [
            (each, Cooling(n_sweeps // n_calls, hot, cool, most_entries, seed))
            for seed, each in enumerate(copies, n_sweeps + call * len(copies))
        ]
        copies = map_in_threads(lambda job: _cooled(task, *job), jobs, budget.n_jobs)
        progress.advance(effort / n_calls)
    return copies


def _cooled(task: Task, forward: Forward, cooling: Cooling) -> Forward:
    steps, costs, order = forward
    seconds = seconds_to_interpret(steps.scopes)
    run = anneal.compiled_if_slower_than(
        seconds + _ROTATION_SECONDS * len(steps.left) * cooling.n_sweeps
    )
    steps = run(steps, costs.entries, costs.work, task.sizes, task.stages, cooling)
    return Forward(steps, costs_of.compiled_if_slower_than(seconds)(steps, task.sizes), order)


def greedy(
    task: Task,
    inputs: Inputs,
    heuristic: int,
    noise: Floats | None = None,
    most_work: float = math.inf,
) -> Ints:
    active = Ragged(inputs.scopes.starts[: inputs.n_active + 1], inputs.scopes.items)
    noise = np.zeros(len(task.stages)) if noise is None else noise
    n_passes = 2 if heuristic == MIN_SIZE else 5
    run = greedy_order.compiled_if_slower_than(n_passes * seconds_to_interpret(active))
    return run(active, task.sizes, task.stages, heuristic, noise, float(most_work))


def beyond(task: Task, inputs: Inputs, most_work: float) -> Ints:
    """The variables that are left when the quickest greedy order has used up this much work."""
    is_left = task.stages < KEPT
    is_left[greedy(task, inputs, MIN_SIZE, most_work=most_work)] = False
    return is_left.nonzero()[0]


def _bucketed(task: Task, inputs: Inputs, order: Ints, eager: bool) -> Forward | None:
    if len(order) < np.count_nonzero(task.stages < KEPT):
        return None
    sizes, seconds = task.sizes, seconds_to_interpret(inputs.scopes)
    steps = bucket_steps.compiled_if_slower_than(seconds)(
        inputs.scopes, inputs.n_active, sizes, task.stages, order, eager
    )
    return (
        Forward(steps, costs_of.compiled_if_slower_than(seconds)(steps, sizes), order)
        if len(steps.left)
        else None
    )


def _or_refuse(forward: Forward | None, budget: Budget) -> Forward:
    if forward is None:
        raise TooLarge(
            f"this elimination needs a table of more than 2^{HOPELESS_BITS} entries, "
            "which is past any limit; "
            f"{budget.limits.ways_out}"
        )
    return forward
