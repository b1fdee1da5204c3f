"""Belief propagation's messages and beliefs after an iteration, by name."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pgm.engine.numerics import log_totals
from pgm.factors.display import columns
from pgm.factors.factor import Factor, adopt
from pgm.factors.variable import Name
from pgm.inference.lowering.network import Network
from pgm.results import Marginals
from pgm.runtime.ragged import Floats
from pgm.wide.propagation import Propagation

_MOST_SHOWN = 40


@dataclass(frozen=True)
class Iteration:
    """Loopy belief propagation after a sweep each way. Every factor here sums to one.

    `to_variables` has each message by a factor's position in the model's `factors` and a variable's
    name. `to_factors` has those that go the other way, by name and position.
    """

    number: int
    residual: float
    beliefs: Marginals
    to_variables: dict[tuple[int, Name], Factor]
    to_factors: dict[tuple[Name, int], Factor]

    def __repr__(self) -> str:
        rows = [
            [
                str(name),
                "  ".join(f"{state} {chance:.4f}" for state, chance in each.to_dict().items()),
            ]
            for name, each in list(self.beliefs.items())[:_MOST_SHOWN]
        ]
        heading = f"Iteration {self.number}, at a residual of {self.residual:.2g}"
        return f"{heading}\n{columns(rows)}" + "\n..." * (len(self.beliefs) > _MOST_SHOWN)


def iteration_of(run: Propagation, network: Network) -> Iteration:
    """A constraint's message to a variable is the product of those of its pieces."""
    edges: dict[tuple[int, int], list[int]] = defaultdict(list)
    scopes = network.skeleton.scopes
    for factor in range(network.n_factors):
        for table in network.expanded[factor].tables if factor in network.expanded else [factor]:
            for edge, variable in enumerate(network.scopes[table], scopes.starts[table]):
                if variable < network.n_visible:
                    edges[factor, variable].append(edge)

    def named(variable: int, logs: Floats) -> Factor:
        total = np.nan_to_num(log_totals(logs), neginf=0.0)
        return adopt((network.variables[variable],), logs - total, in_logs=True)

    names, visible = network.named(range(network.n_visible)), range(network.n_visible)
    return Iteration(
        run.iterations,
        run.residual,
        Marginals((names[each], named(each, run.log_belief(each, []))) for each in visible),
        {
            (f, names[v]): named(v, run.log_messages(own).sum(axis=0))
            for (f, v), own in edges.items()
        },
        {(names[v], f): named(v, run.log_belief(v, own)) for (f, v), own in edges.items()},
    )
