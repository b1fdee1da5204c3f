"""The exact number of assignments that have any weight."""

import math

import numpy as np

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.evidence import Evidence
from pgm.engine.running.on_arrays import check_room_on_arrays, run_on_arrays
from pgm.engine.semirings import Semiring
from pgm.engine.tables import support_of
from pgm.inference.lowering.network import Network
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.solver import Solver

_BYTES_OF_AN_INTEGER = 40  # of Python's, beside its digits


def support(network: Network, evidence: Evidence) -> tuple[Network, Evidence]:
    """The same model and evidence, with one in place of every weight that is not zero."""
    network = network.without_noisy_helpers
    masks = {each: np.where(logs > -np.inf, 0.0, -np.inf) for each, logs in evidence.soft.items()}
    return network.with_stored(support_of(network.stored)), Evidence(evidence.hard, masks)


def count_solutions(solver: Solver, evidence: Evidence) -> int:
    """Floats settle a count that is small. The same plan counts a large one in integers."""
    log_count = solver.log_partition(evidence)
    if log_count == -math.inf:
        return 0
    plan, simplified = solver.job_for(LogPartitionQuestion.about(None, evidence), evidence)
    # Each step rounds a sum, and a log scale that has a term for every table.
    n_terms = plan.n_inputs + np.log(plan.task.sizes).sum()
    error = np.finfo(float).eps * (4 * plan.n_steps * n_terms + plan.work**0.5 + plan.n_slices)
    if log_count + math.log(error) < math.log(0.25):
        return round(math.exp(log_count))

    # Unsigned words wrap around, which harms no result that fits in one.
    fits_a_word = log_count < 63 * math.log(2.0)
    kind = np.uint64 if fits_a_word else object
    integers = Semiring(
        np.add, np.multiply, lambda logs: np.where(logs > -np.inf, 1, 0).astype(kind)
    )
    entry_bytes = 8 if fits_a_word else _BYTES_OF_AN_INTEGER + log_count / 5
    check_room_on_arrays(plan.unsliced, solver.limits, entry_bytes)
    stored = solver.network.stored
    if simplified:
        surviving = evidence.log_weights[simplified.surviving(plan.task.weighted)]
        stored, evidence = simplified.stored, evidence.with_log_weights(surviving)
    model = ConditionedModel(plan.task.skeleton, stored, evidence)
    with np.errstate(over="ignore"):
        return int(run_on_arrays(plan.unsliced, model, integers))
