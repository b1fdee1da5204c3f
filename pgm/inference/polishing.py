"""The true score of an approximate engine's assignment, and a better one near it."""

import math
from typing import NamedTuple

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.eliminator import Eliminator
from pgm.engine.evidence import Evidence
from pgm.inference.lowering.network import Network
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.solver import Solver
from pgm.limits import read_limits
from pgm.runtime.hardware import Hardware
from pgm.runtime.ragged import Ints
from pgm.wide.search.allowance import Allowance
from pgm.wide.search.problem import Problem
from pgm.wide.search.proving import Means, Search

_EFFORT_PER_AXIS = 2500.0  # about forty sweeps
_PATIENCE_WITH_ZEROS = 100  # times that, to find any assignment at all
_LEAST_GAIN = 1e-12  # as a share of the score


class Guess(NamedTuple):
    states: Ints
    log_score: float
    upper_bound: float = math.inf


def guess_at(
    network: Network, model: ConditionedModel, states: Ints, solver: Solver | None = None
) -> Guess:
    """An assignment with its score, in which a gate's helpers are summed out."""
    if len(network.variables) == network.n_visible:
        return Guess(states, model.log_score(states))
    visible = model.completed(states)[: network.n_visible]
    seen = Evidence(dict(enumerate(visible.tolist())), {})
    log_weight = (solver or Solver(network, "auto", read_limits())).log_partition(seen)
    return Guess(states, model.log_likelihood(states) + log_weight)


def polished(network: Network, evidence: Evidence, guess: Guess) -> Guess:
    """After a brief search that starts from it. No change of one variable improves the result."""
    model = network.conditioned_on(evidence)
    problem = Problem.posed_by(ArgmaxQuestion.about(None, evidence).task(network), model)
    start, effort = model.completed(guess.states), _EFFORT_PER_AXIS * len(problem.owners)
    means = Means(Eliminator(read_limits(), Hardware()), n_threads=1)
    search = Search(
        problem, problem.unfixed_states() | problem.only(start), [start], means, Allowance()
    )
    search.run(Allowance(effort))
    for _ in range(_PATIENCE_WITH_ZEROS):
        if search.score == -math.inf:
            search.run(Allowance(effort))
    search.polish(3 * effort)
    found = guess_at(network, model, search.assignments[0])
    if len(network.maximisable) < len(network.variables):
        found = _flipped(network, model, max(found, guess, key=lambda each: each.log_score))
    return found._replace(upper_bound=guess.upper_bound)


def _flipped(network: Network, model: ConditionedModel, best: Guess) -> Guess:
    """By true scores, for noisy gates, whose helpers a search maximises where they should sum."""
    solver, before = Solver(network, "auto", read_limits()), math.nan
    free = [each for each in range(network.n_visible) if each not in model.evidence.hard]
    while best.log_score != before:
        before = best.log_score
        for variable in free:
            for state in range(network.variables[variable].size):
                states = best.states.copy()
                states[variable] = state
                other = guess_at(network, model, states, solver)
                if other.log_score - _LEAST_GAIN * abs(other.log_score) > best.log_score:
                    best = other
    return best
