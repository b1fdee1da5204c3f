"""Choosing the forward steps: by a given order, by a heuristic, or by a search."""

import math
from collections.abc import Callable
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from pgm.engine.annealing import Schedule, anneal
from pgm.engine.orders import HOPELESS_BITS, MIN_FILL, MIN_SIZE, WEIGHTED_MIN_FILL, greedy_order
from pgm.engine.ragged import Floats, Ints, Ragged
from pgm.engine.steps import ENTRY_COST, Costs, Steps, bucket_steps, costs_of
from pgm.engine.task import KEPT, Inputs, Task
from pgm.engine.threads import map_in_threads
from pgm.errors import TooLarge

# Effort is counted, never timed, so that a search repeats exactly. Its unit is one multiply-add.
_TRIAL_COST_PER_AXIS = 6000
_ROTATION_COST = 400
_EFFORT_PER_RUN = 2.0  # a search may cost this many runs of the plan that it has found
_MOST_TRIALS = 12
_FIRST_SWEEPS = 24
_EFFORT_PER_CALL = 1e10
_N_ANNEALERS = 2  # on any number of cores
BRIEF_EFFORT, FULL_EFFORT = 4e9, 4e11  # about a third of a second, and half a minute
WAYS_OUT = (
    "observe more variables, ask about fewer, or try another order; for one case's marginals, argmax or log Z, "
    "you can approximate with pgm.LoopyBP or pgm.MiniBucket (pgm query --method loopy-bp or mini-bucket)"
)


class Budget(NamedTuple):
    """What a plan may take, and what finding it may."""

    memory: float = math.inf  # bytes
    work: float = math.inf  # multiply-adds
    effort: float = FULL_EFFORT
    n_jobs: int | None = None
    ways_out: str = WAYS_OUT  # what a refusal advises


class Forward(NamedTuple):
    """A forward sweep, and the order in which it eliminates."""

    steps: Steps
    costs: Costs
    order: Ints


Strategy = Callable[[Task, Inputs, Budget], Forward]


def seconds_to_interpret(scopes: Ragged) -> float:
    """About how long one pass of the planner over these tables takes uncompiled."""
    return 1e-5 * (len(scopes.starts) + len(scopes.items))


def following(order: Ints) -> Strategy:
    return lambda task, inputs, budget: _or_refuse(_bucketed(task, inputs, order, eager=False), budget)


def greedily(heuristic: int) -> Strategy:
    return lambda task, inputs, budget: following(greedy(task, inputs, heuristic))(task, inputs, budget)


def search(task: Task, inputs: Inputs, budget: Budget) -> Forward:
    """Greedy trials and then annealing, for as long as the cost of the run makes them worth it."""
    best = _or_refuse(_bucketed(task, inputs, greedy(task, inputs, MIN_SIZE), eager=True), budget)
    if _cost(task, best, budget) * _EFFORT_PER_RUN >= _TRIAL_COST_PER_AXIS * len(inputs.scopes.items):
        best = _annealed(task, _best_trial(task, inputs, best, budget), budget)
    return _in_its_own_order(best)


def refined(task: Task, forward: Forward, budget: Budget) -> Forward:
    """A short search from a sweep that slicing has changed."""
    return _in_its_own_order(_annealed(task, forward, budget._replace(effort=budget.effort / 20)))


def _in_its_own_order(forward: Forward) -> Forward:
    steps, costs, order = forward
    return Forward(steps, costs, order[costs.eliminated_at[order].argsort(kind="stable")])


def _cost(task: Task, forward: Forward, budget: Budget) -> float:
    """Of the run, in multiply-adds. A table past the memory limit counts for more, since it must be sliced."""
    costs = forward.costs
    one_sweep = costs.total_work + ENTRY_COST * costs.total_entries
    excess = max(1.0, costs.most_entries / _most_entries(task, budget))
    return one_sweep * (3 if len(task.targets) or task.families else 1) * math.pow(excess, 0.3)


def _most_entries(task: Task, budget: Budget) -> float:
    """Of one table, given that several are held at once."""
    return budget.memory / 8 / (16 if len(task.targets) or task.traced else 4)


def _best_trial(task: Task, inputs: Inputs, best: Forward, budget: Budget) -> Forward:
    trial_cost = _TRIAL_COST_PER_AXIS * (len(inputs.scopes.items) + 1)
    for trial in range(_MOST_TRIALS):
        # Annealing makes better use of time, so trials past the first two get little of it.
        allowed = min(_EFFORT_PER_RUN * _cost(task, best, budget), budget.effort) / (1 if trial < 2 else 8)
        if trial and (trial + 1) * trial_cost > allowed:
            break
        if trial == 2:  # models often list their variables in a good order: grids by row, DBNs by time
            order = np.argsort(task.roles, kind="stable")[: len(best.order)]
        else:
            noise = np.random.default_rng(trial).random(len(task.roles)) if trial > 2 else None
            order = greedy(task, inputs, MIN_FILL if trial % 2 else WEIGHTED_MIN_FILL, noise)
        candidate = _bucketed(task, inputs, order, eager=True)
        if candidate and _cost(task, candidate, budget) < _cost(task, best, budget):
            best = candidate
    return best


def _annealed(task: Task, best: Forward, budget: Budget) -> Forward:
    """Rounds of annealing, each three times as long as the last. The first only goes downhill."""
    n_sweeps, spent, n_fruitless = _FIRST_SWEEPS, 0.0, 0
    while True:
        cost, effort = _cost(task, best, budget), _ROTATION_COST * len(best.steps.left) * n_sweeps
        spent += effort
        # A plan that is far past the limit, and not getting better, is refused soon.
        is_lost = best.costs.total_work > 100 * budget.work and (n_fruitless >= 2 or spent > 10 * BRIEF_EFFORT)
        if spent > min(_EFFORT_PER_RUN * cost, budget.effort) or is_lost or (n_fruitless >= 4 and spent > BRIEF_EFFORT):
            return best
        best = min([best, *_round(task, best, n_sweeps, effort, budget)], key=lambda each: _cost(task, each, budget))
        n_fruitless = n_fruitless + 1 if _cost(task, best, budget) > 0.9 * cost else 0
        n_sweeps *= 3


def _round(task: Task, start: Forward, n_sweeps: int, effort: float, budget: Budget) -> list[Forward]:
    """Cool a few copies side by side. A long round comes back to Python now and then, to heed Ctrl-C."""
    sizes, most_entries = task.structure.sizes, _most_entries(task, budget)
    hottest, coolest = (0.05, 0.01) if n_sweeps < 50 else (0.3, 0.03) if n_sweeps < 200 else (1.0, 0.04)
    n_stages = math.ceil(effort / _EFFORT_PER_CALL)
    temperatures = [hottest * (coolest / hottest) ** (stage / n_stages) for stage in range(n_stages + 1)]

    def cooled(job: tuple[Forward, Schedule]) -> Forward:
        (steps, costs, order), schedule = job
        steps = anneal(steps, costs.entries, costs.work, sizes, task.roles, schedule)
        return Forward(steps, costs_of(steps, sizes), order)

    copies = [start] * (_N_ANNEALERS if effort > 1e7 else 1)
    for stage, (hot, cool) in enumerate(pairwise(temperatures)):
        seeds = count(n_sweeps + stage * len(copies))
        jobs = [(each, Schedule(n_sweeps // n_stages, hot, cool, most_entries, next(seeds))) for each in copies]
        copies = map_in_threads(cooled, jobs, budget.n_jobs)
    return copies


def greedy(task: Task, inputs: Inputs, heuristic: int, noise: Floats | None = None) -> Ints:
    active = Ragged(inputs.scopes.starts[: inputs.n_active + 1], inputs.scopes.items)
    noise = np.zeros(len(task.roles)) if noise is None else noise
    run = greedy_order.costing(4 * seconds_to_interpret(active))
    return run(active, task.structure.sizes, task.roles, heuristic, noise)


def _bucketed(task: Task, inputs: Inputs, order: Ints, eager: bool) -> Forward | None:
    if len(order) < np.count_nonzero(task.roles < KEPT):
        return None
    sizes, seconds = task.structure.sizes, seconds_to_interpret(inputs.scopes)
    steps = bucket_steps.costing(seconds)(inputs.scopes, inputs.n_active, sizes, task.roles, order, eager)
    return Forward(steps, costs_of.costing(seconds)(steps, sizes), order) if len(steps.left) else None


def _or_refuse(forward: Forward | None, budget: Budget) -> Forward:
    if forward is None:
        raise TooLarge(
            f"this elimination needs a table of more than 2^{HOPELESS_BITS} entries, which is past any limit; "
            f"{budget.ways_out}"
        )
    return forward
