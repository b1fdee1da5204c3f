"""What each question asks of the engine."""

from collections.abc import Collection

import numpy as np

from pgm.engine.ragged import ints
from pgm.engine.task import ABSENT, KEPT, MAXIMISED, SUMMED, Task
from pgm.inference.evidence import Evidence
from pgm.inference.network import Network
from pgm.inference.relevance import ancestral, connected

QUESTIONS = ("marginal", "marginals", "log_partition", "argmax", "top_k", "max_marginals", "sample")

Asked = tuple[int, ...] | None  # None stands for every variable


def task_for(network: Network, question: str, asked: Asked, evidence: Evidence) -> Task:
    everything = range(len(network.variables))
    free = [
        variable for variable in (range(network.n_visible) if asked is None else asked) if variable not in evidence.hard
    ]
    maximised = maximised_by(network, question, asked, evidence)
    tables: Collection[int] = range(network.n_tables)
    variables: Collection[int] = everything
    followers = []
    if network.is_directed:
        unsummed = [] if question in ("log_partition", "sample") else maximised or free
        tables = variables = ancestral(network, [*unsummed, *evidence.hard, *evidence.soft])
        if question == "sample":
            later = ancestral(network, free) - variables
            followers = [each for each in network.parents_first if each in later and network.variables[each].size > 1]
    if question in ("marginal", "marginals") and asked is not None:
        tables, variables = connected(network, tables, free, evidence)

    roles = np.full(len(everything), ABSENT)
    roles[list(variables)] = SUMMED
    roles[maximised] = MAXIMISED
    roles[list(evidence.observed)] = ABSENT
    kept = ints(free if question in ("marginal", "sum_out", "max_out") else [])
    roles[kept] = KEPT
    return Task(
        network.structure,
        ints(sorted(tables)),
        roles,
        kept=kept,
        observed=ints(evidence.observed),
        weighted=ints(evidence.weighted),
        targets=ints(free if question in ("marginals", "max_marginals") else []),
        families=question == "families",
        traced=question == "sample" or (question == "argmax" and bool(maximised)),
        followers=ints(followers),
    )


def maximised_by(network: Network, question: str, asked: Asked, evidence: Evidence) -> list[int]:
    """A noisy gate's helpers stand for a sum within its table, so they are never maximised."""
    if question not in ("argmax", "max_marginals", "max_out"):
        return []
    variables: Collection[int] = [*range(network.n_visible), *network.determined_helpers]
    if question == "argmax":
        variables = variables if asked is None else asked
    elif question == "max_out":
        variables = sorted(set(variables) - set(asked or ()))
    return [variable for variable in variables if variable not in evidence.hard]
