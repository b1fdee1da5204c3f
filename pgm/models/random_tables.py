"""Numbers for a graph that has none, to show a dependence that it allows."""

from __future__ import annotations  # or naming np.random would import it

import numpy as np

from pgm.factors.factor import Factor
from pgm.factors.variable import Name, Variable
from pgm.models.dgm import DGM
from pgm.models.model import Model
from pgm.models.separation import Separation
from pgm.models.undirected import MRF


def random_model(separation: Separation, random: np.random.Generator) -> Model:
    """Binary variables with random tables that use only the edges that keep the open path open.

    Such a model obeys the whole graph. Its links are strong, so that the dependence shows even at
    the end of a long path.
    """
    structure, edges = separation.structure, separation.witness()

    def link() -> list[list[float]]:
        stray, other_stray = random.uniform(0.05, 0.3, 2) / len(edges)
        return [[1 - stray, stray], [other_stray, 1 - other_stray]]

    if not structure.is_directed:
        mrf = MRF(Factor([Variable(name, 2) for name in edge], link()) for edge in edges)
        for name in structure.names:
            mrf.add_variable(Variable(name, 2))
        return mrf
    parents: dict[Name, list[Name]] = {name: [] for name in structure.names}
    for parent, child in edges:
        parents[child].append(parent)
    net = DGM.from_parents(parents)
    for name, own in parents.items():
        net.set_table(name, link() if len(own) == 1 else random.dirichlet([2, 2], (2,) * len(own)))
    return net
