"""The argmax: by one plan where that is cheap, and otherwise by a search."""

import math
import time
from contextlib import suppress
from functools import cache, partial

from pgm.arguments import checked_seconds
from pgm.engine.evidence import Evidence
from pgm.errors import Interrupted, InvalidQuestion, TooLarge, warn_caller
from pgm.inference.lowering.naming import named_states
from pgm.inference.lowering.ordering import Order
from pgm.inference.marginal_map import MarginalMap
from pgm.inference.pursuit import Pursuit
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.solver import Solver
from pgm.results import Explanation, GraphExplanation, SearchReport

_WORK_PER_SECOND, _PLANNING_PER_SECOND = 6e8, 1e9  # that a single plan may take of a time limit
_LEAST_SECONDS = 0.01


def deadline_after(time_limit: float | None, order: Order) -> float:
    if time_limit is None:
        return math.inf
    seconds = checked_seconds(time_limit)
    if order != "auto":
        raise InvalidQuestion(
            'time_limit is for a search, which needs order="auto"; '
            "any other order is followed to its end"
        )
    return time.monotonic() + seconds


def best_assignments(
    solver: Solver, question: ArgmaxQuestion, evidence: Evidence, k: int, deadline: float = math.inf
) -> list[GraphExplanation]:
    is_narrow = solver.order != "auto" or not k or not solver.is_wide(question)
    if is_narrow and deadline == math.inf:
        return _by_plan(solver, solver, question, evidence, k)
    seconds = max(deadline - time.monotonic(), _LEAST_SECONDS)
    if is_narrow and solver.work_of(question) <= _WORK_PER_SECOND * seconds:
        with suppress(TooLarge):
            return _by_plan(solver, solver, question, evidence, k)
    task = question.task(solver.network)
    if not task.sums_anything:
        pursuit = Pursuit(solver, question, task, evidence, deadline)
    elif deadline == math.inf:
        return _by_plan(solver, solver, question, evidence, k)
    else:
        hurried = solver.hurried(_WORK_PER_SECOND * seconds, _PLANNING_PER_SECOND * seconds)
        with suppress(TooLarge):
            return _by_plan(solver, hurried, question, evidence, k)
        pursuit = MarginalMap(solver, question, task, evidence, deadline)
    try:
        pursuit.run(k)
        if pursuit.is_proven or (deadline < math.inf and not pursuit.planner):
            return _explained(solver, question, evidence, pursuit)
        return _by_plan(solver, pursuit.planner or solver, question, evidence, k)
    except TooLarge as refusal:
        raise TooLarge(f"{pursuit.shortfall}{refusal}") from None
    except KeyboardInterrupt:
        if not pursuit.has_answer:
            raise
        raise Interrupted(_explained(solver, question, evidence, pursuit)[0]) from None


def _by_plan(
    solver: Solver, runner: Solver, question: ArgmaxQuestion, evidence: Evidence, k: int
) -> list[GraphExplanation]:
    log_partition = partial(solver.log_partition, evidence)
    with runner.run_if_possible(question, evidence) as run:
        shared = cache(log_partition) if k > 1 else log_partition
        return question.answer(run, solver.network, evidence, k, shared)


def _explained(
    solver: Solver, question: ArgmaxQuestion, evidence: Evidence, pursuit: Pursuit
) -> list[GraphExplanation]:
    if pursuit.bound == -math.inf:
        raise pursuit.impossible()
    network, found = solver.network, pursuit.found()
    if found[0][0] == -math.inf:
        warn_caller(
            "no assignment of nonzero probability was found in time; "
            "this one has a log_score of -inf"
        )
    log_partition = cache(partial(solver.log_partition, evidence))
    return [
        Explanation(
            named_states(network, question.listed(network), evidence, states),
            score,
            log_partition,
            score if pursuit.is_proven else max(score, pursuit.bound),
            SearchReport(pursuit.is_proven, pursuit.score_is_exact),
        )
        for score, states in found
    ]
