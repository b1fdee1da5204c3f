"""Making a plan fit its memory limit, at the price of more work.

*Recomputation* lets the forward sweep forget tables that the reverse sweep can make again.
*Slicing* runs the same steps once for each state of a few variables, as if those were observed,
and combines the results.
"""

from dataclasses import replace

import numpy as np

from pgm.engine.inputs import inputs_of
from pgm.engine.planning.plan import BYTES, Plan
from pgm.engine.planning.search import (
    Budget,
    Forward,
    Strategy,
    refined,
    search,
    seconds_to_interpret,
)
from pgm.engine.planning.steps import costs_of
from pgm.engine.task import ABSENT, Task
from pgm.limits import Limits
from pgm.runtime.lanes import WIDTH
from pgm.runtime.ragged import Bools, Floats, floor_power_of_two
from pgm.tuning import TUNING

_CACHED_BYTES = 1.6e7
_MOST_SLICES = 2**22
_EFFORT_IN_DOUBT = 6e10
_SEGMENT_SHARES = (1 / 2, 1 / 4, 1 / 8)  # of the memory, for the tables between two checkpoints


def make_plan(task: Task, strategy: Strategy, budget: Budget) -> Plan:
    """A plan within the budget, or else one that shows why there is none."""
    inputs, limits = inputs_of(task), budget.limits
    plan = Plan(task, inputs, strategy(task, inputs, budget))
    if task.row is not None:  # a batch saves memory by taking fewer rows at once
        return plan
    if TUNING.least_sliced or TUNING.checkpoint_entries:
        plan = _as_tuned(plan)
    if plan.work * plan.peak_bytes / limits.memory > limits.work:  # a refusal should come soon
        budget = budget._replace(effort=min(budget.effort, _EFFORT_IN_DOUBT))
    while plan.peak_bytes > limits.memory and plan.work <= limits.work:
        if smaller := _recomputing(plan, limits.memory):
            return smaller
        variable = _best_to_slice(plan)
        if variable is None or plan.n_slices * task.sizes[variable] > _MOST_SLICES:
            return plan.unsliced
        plan = _sliced(plan, variable, budget if strategy is search else None)
    return plan


def n_rows_at_once(narrow: Plan, n_rows: int, limits: Limits) -> int:
    """As many of a batch as stay in the cache, judged by a plan for one row in each lane."""
    n_that_fit = min(_CACHED_BYTES, limits.memory / 4) / narrow.peak_bytes * WIDTH
    return max(floor_power_of_two(min(n_that_fit, TUNING.rows_at_once, 2 * n_rows - 1)), WIDTH)


def _as_tuned(plan: Plan) -> Plan:
    for variable in _can_be_sliced(plan.task).nonzero()[0][::2][: TUNING.least_sliced]:
        plan = _sliced(plan, variable, None)
    return _with_checkpoints(plan, TUNING.checkpoint_entries)


def _recomputing(plan: Plan, memory: float) -> Plan | None:
    """A plan that fits by recomputation alone. A step holds three tables however that is done."""
    if plan.task.has_reverse_sweep and 3 * BYTES * plan.costs.most_entries <= memory:
        for share in _SEGMENT_SHARES:
            smaller = _with_checkpoints(plan, share * memory / BYTES)
            if smaller.peak_bytes <= memory:
                return smaller
    return None


def _with_checkpoints(plan: Plan, most_entries: float) -> Plan:
    """Forget every forward table but those that top a subtree of about this many entries."""
    steps, entries = plan.forward.steps, plan.forward.costs.entries.tolist()
    forgotten = np.zeros(len(entries), np.bool_)
    forgotten_below = [0.0] * len(entries)  # making a table again makes all of those too
    pairs = zip(steps.left.tolist(), steps.right.tolist(), strict=True)
    for table, operands in enumerate(pairs, plan.n_inputs):
        for operand in sorted(operands, key=forgotten_below.__getitem__):
            subtree = forgotten_below[operand] + entries[operand]
            if operand >= plan.n_inputs and forgotten_below[table] + subtree <= most_entries:
                forgotten[operand] = True
                forgotten_below[table] += subtree
    return Plan(plan.task, plan.inputs, plan.forward, plan.unsliced, forgotten)


def _can_be_sliced(task: Task) -> Bools:
    """A sum cannot be taken slice by slice inside a maximum, nor a maximum inside a sum."""
    return task.is_outermost & (task.sizes > 1)


def _best_to_slice(plan: Plan) -> int | None:
    """The variable that takes the most off the large tables, for the least extra work."""
    task, (steps, costs, _) = plan.task, plan.forward
    step_of_axis = steps.scopes.owners() - plan.n_inputs
    is_made = step_of_axis >= 0

    def shares(amounts: Floats) -> Floats:
        """For each variable, the share of these amounts that is in steps whose result has it."""
        own = amounts[step_of_axis[is_made]]
        totals: Floats = (
            np.bincount(steps.scopes.items[is_made], own, len(task.stages)) / amounts.sum()
        )
        return totals

    bulk_share = shares(costs.entries[plan.n_inputs :] ** 2)
    work_share = shares(costs.work)
    candidates = (_can_be_sliced(task) & (bulk_share > 0.0)).nonzero()[0]
    if not len(candidates):
        return None
    sizes = task.sizes[candidates]
    gain = -0.5 * np.log1p(-bulk_share[candidates] * (1.0 - sizes**-2.0))
    loss = np.log(work_share[candidates] + sizes * (1.0 - work_share[candidates]))
    return int(candidates[(gain / (loss + 0.05)).argmax()])


def _sliced(plan: Plan, variable: int, budget: Budget | None) -> Plan:
    """The same steps with one more variable observed, and searched again if there is a budget."""
    task, (steps, _, order) = plan.task, plan.forward
    inputs = plan.inputs.with_clamped(variable, len(task.observed))
    stages = task.stages.copy()
    stages[variable] = ABSENT
    task = replace(
        task,
        stages=stages,
        observed=np.append(task.observed, variable),
        targets=task.targets[task.targets != variable],
    )
    steps = steps._replace(scopes=steps.scopes.where(steps.scopes.items != variable))
    costs = costs_of.compiled_if_slower_than(seconds_to_interpret(steps.scopes))(steps, task.sizes)
    forward = Forward(steps, costs, order[order != variable])
    return Plan(task, inputs, refined(task, forward, budget) if budget else forward, plan.unsliced)
