"""Running a plan's forward sweep on an array library, in a user's own semiring."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from pgm.engine import arrays
from pgm.engine.planning.plan import Plan
from pgm.engine.semirings import Semiring
from pgm.engine.tables import PackedTables, logs_of


def run_on_arrays(plan: Plan, stored: PackedTables, semiring: Semiring) -> NDArray[Any]:
    """The logs of the result of a plan without evidence, in any semiring."""
    sizes, inputs, logs = plan.task.sizes, plan.inputs, logs_of(stored)
    scopes = plan.steps.scopes.tolist()
    scopes[plan.root] = plan.task.kept.tolist()
    tables: dict[int, arrays.Labelled] = {}

    def take(table: int) -> arrays.Labelled:
        if table >= plan.n_inputs:
            return tables.pop(table)
        strides = (
            inputs.strides[inputs.scopes.starts[table] : inputs.scopes.starts[table + 1]]
            * logs.itemsize
        )
        view = as_strided(
            logs[stored.places[inputs.sources[table]] :], sizes[scopes[table]], strides
        )
        return arrays.Labelled(np.asarray(semiring.from_log(view.copy())), scopes[table])

    operands = zip(plan.steps.left, plan.steps.right, strict=True)
    for table, (left, right) in enumerate(operands, plan.n_inputs):
        tables[table] = arrays.contract(semiring, [take(left), take(right)], scopes[table])
    with np.errstate(divide="ignore"):
        return np.asarray(semiring.to_log(tables[plan.root].array))
