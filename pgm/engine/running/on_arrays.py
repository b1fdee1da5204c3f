"""Running a plan's forward sweep on an array library, in a user's own semiring."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from pgm.engine import arrays
from pgm.engine.conditioned import ConditionedModel
from pgm.engine.planning.plan import BYTES, Plan
from pgm.engine.semirings import Semiring
from pgm.limits import Limits
from pgm.runtime.ragged import Floats


def check_room_on_arrays(plan: Plan, limits: Limits, entry_bytes: float = BYTES) -> None:
    """Here, a step holds its whole product before it adds anything up."""
    plan.check(limits)
    n_entries = plan.peak_bytes / BYTES + 1.5 * plan.costs.work.max()
    limits.check_bytes(entry_bytes * n_entries, "this elimination", "or try another order")


def input_logs(plan: Plan, model: ConditionedModel) -> Callable[[int], Floats]:
    """From the number of one of the plan's inputs, to a copy of its logs."""
    inputs = plan.inputs
    logs, starts = model.logs_for(inputs)

    def logs_of(table: int) -> Floats:
        axes = slice(inputs.scopes.starts[table], inputs.scopes.starts[table + 1])
        shape, strides = plan.task.sizes[inputs.scopes.items[axes]], inputs.strides[axes]
        return as_strided(logs[starts[table] :], shape, strides * logs.itemsize).copy()

    return logs_of


def run_on_arrays(plan: Plan, model: ConditionedModel, semiring: Semiring) -> NDArray[Any]:
    """The logs of the result of a plan, in any semiring."""
    logs_of, scopes = input_logs(plan, model), plan.steps.scopes.tolist()
    scopes[plan.root] = plan.task.kept.tolist()
    tables: dict[int, arrays.Labelled] = {}

    def take(table: int) -> arrays.Labelled:
        if table >= plan.n_inputs:
            return tables.pop(table)
        return arrays.Labelled(np.asarray(semiring.from_log(logs_of(table))), scopes[table])

    operands = zip(plan.steps.left, plan.steps.right, strict=True)
    for table, (left, right) in enumerate(operands, plan.n_inputs):
        tables[table] = arrays.contract(semiring, [take(left), take(right)], scopes[table])
    with np.errstate(divide="ignore"):
        return np.asarray(semiring.to_log(tables[plan.root].array))
