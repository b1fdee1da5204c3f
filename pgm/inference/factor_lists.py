"""Elimination on a bare list of factors, in any semiring."""

from collections.abc import Iterable

from pgm.engine.evidence import NO_EVIDENCE
from pgm.engine.planning.search import FULL_EFFORT
from pgm.engine.running.on_arrays import check_room_on_arrays, run_on_arrays
from pgm.engine.semirings import MAX_PRODUCT, SUM_PRODUCT, Semiring
from pgm.errors import InvalidQuestion
from pgm.factors.checks import checked_shape
from pgm.factors.factor import Factor
from pgm.factors.variable import Name
from pgm.inference.lowering.naming import named_joint
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.ordering import Order, checked_order
from pgm.inference.questions.contraction import MaxOutQuestion, SumOutQuestion
from pgm.inference.solver import Solver
from pgm.limits import MAX_WORK, Memory, read_limits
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
        raise InvalidQuestion(
            f"expected pgm.SUM_PRODUCT, pgm.MAX_PRODUCT or a pgm.Semiring, not {semiring!r}"
        )
    network = Network(FactorGraph(factors))
    limits = read_limits(max_memory, max_work, "keep fewer variables, or try another order")
    solver = Solver(network, checked_order(order), limits)
    kept = network.numbered([] if keep is None else keep)
    scope = [network.variables[each] for each in kept]
    checked_shape(scope)
    kind = MaxOutQuestion if semiring == MAX_PRODUCT else SumOutQuestion
    question = kind.about(kept, NO_EVIDENCE)
    if semiring in (SUM_PRODUCT, MAX_PRODUCT):
        with solver.run(question, NO_EVIDENCE) as run:
            return named_joint(network, kept, NO_EVIDENCE, run)
    # What a zero or a slice means in another semiring is not known, so the plan is taken whole.
    plan = solver.planned(question, FULL_EFFORT).plan.unsliced
    check_room_on_arrays(plan, limits)
    return Factor.from_log(
        scope, run_on_arrays(plan, network.conditioned_on(NO_EVIDENCE), semiring)
    )
