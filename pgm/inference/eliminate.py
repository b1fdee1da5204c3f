"""Elimination on a bare list of factors, in any semiring."""

from collections.abc import Iterable

import numpy as np

from pgm.engine.on_arrays import run_on_arrays
from pgm.engine.search import FULL_EFFORT
from pgm.engine.semirings import MAX_PRODUCT, SUM_PRODUCT, Semiring
from pgm.errors import InvalidQuestion
from pgm.factors.checks import checked_shape
from pgm.factors.factor import Factor
from pgm.factors.variable import Name
from pgm.inference.answers import joint
from pgm.inference.evidence import Evidence
from pgm.inference.limits import MAX_WORK, Memory, read_limits
from pgm.inference.network import Network
from pgm.inference.ordering import Order, checked_order
from pgm.inference.solver import Solver
from pgm.inference.tasks import task_for
from pgm.models.undirected import FactorGraph


def eliminate(
    factors: Iterable[Factor],
    keep: Name | Iterable[Name] = None,
    order: Order = "auto",
    semiring: Semiring = SUM_PRODUCT,
    *,
    max_memory: Memory = None,
    max_work: float = MAX_WORK,
) -> Factor:
    """Multiply the factors and eliminate every variable but `keep`, whose order the axes take.

    The result is not normalised. `order` and the limits are as in `VariableElimination`.
    """
    if not isinstance(semiring, Semiring):
        raise InvalidQuestion(f"expected pgm.SUM_PRODUCT, pgm.MAX_PRODUCT or a pgm.Semiring, not {semiring!r}")
    network = Network(FactorGraph(factors))
    solver = Solver(
        network, checked_order(order), read_limits(max_memory, max_work, "keep fewer variables, or try another order")
    )
    kept, no_evidence = network.numbered([] if keep is None else keep), Evidence({}, {})
    checked_shape([network.variables[each] for each in kept])
    if semiring in (SUM_PRODUCT, MAX_PRODUCT):
        job = solver.plan("max_out" if semiring == MAX_PRODUCT else "sum_out", kept, no_evidence)
        with solver.run(job, no_evidence) as run:
            return joint(network, kept, no_evidence, run)
    # What a zero or a slice means in another semiring is not known, so the plan is taken whole.
    plan = solver.planned(
        ("sum_out", kept), task_for(network, "sum_out", kept, no_evidence), no_evidence, FULL_EFFORT
    ).plan.whole
    solver.limits.check(plan)
    # On arrays, a step holds its whole product before it adds anything up.
    largest_product = 1.5 * np.float64().itemsize * plan.costs.work.max()
    solver.limits.check_bytes(plan.peak_bytes + largest_product, "this elimination", "or try another order")
    return Factor.from_log([network.variables[each] for each in kept], run_on_arrays(plan, network.stored, semiring))
