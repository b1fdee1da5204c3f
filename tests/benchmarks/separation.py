"""Separation queries beside pyAgrum, and on networks of ten and a hundred Munins joined in a row.

python -m tests.benchmarks.separation
"""

import numpy as np

import pgm
from tests.benchmarks.networks import as_pyagrum
from tests.benchmarks.timing import Ratios, duration, seconds
from tests.data import DATA


def beside_pyagrum(table, name):
    net, random = pgm.load(DATA / f"bnlearn/{name}.bif.gz"), np.random.default_rng(0)
    peer, names = as_pyagrum(net), list(net.variables)
    drawn = [random.choice(names, 5, replace=False).tolist() for _ in range(50)]
    claims = [([x], [y], given) for x, y, *given in drawn]
    ours, theirs = (
        lambda _, ask=ask: [bool(ask(*claim)) for claim in claims]
        for ask in (net.separated, peer.isIndependent)
    )
    assert ours(0) == theirs(0)
    table.add(name, seconds(ours) / len(claims), seconds(theirs) / len(claims))


if __name__ == "__main__":
    pgm.warm("exact")
    ratios = Ratios("Random claims with three variables given", "pyAgrum")
    for network in ("asia", "alarm", "win95pts", "andes", "pigs", "munin"):
        beside_pyagrum(ratios, network)
    ratios.close()
    munin, random = pgm.load(DATA / "bnlearn/munin.bif.gz"), np.random.default_rng(0)
    names = munin.topological_order()
    leaves = [name for name, degree in munin.graph.out_degree if degree == 0]
    print("| variables | a random claim | a search of the whole graph |\n|---|---|---|")
    for copies in (1, 10, 100):
        edges = [((copy, a), (copy, b)) for copy in range(copies) for a, b in munin.graph.edges]
        edges += [((copy - 1, names[0]), (copy, names[0])) for copy in range(1, copies)]
        net = pgm.DGM.from_graph([*edges, ("apart", "too")])
        every = list(net.graph)
        claims = [
            [every[place] for place in random.choice(len(every), 7, replace=False)]
            for _ in range(50)
        ]
        seen = [(copy, leaf) for copy in range(copies) for leaf in leaves]
        usual = seconds(
            lambda turn, net=net, claims=claims: net.separated(
                *claims[turn % 50][:2], claims[turn % 50][2:]
            )
        )
        worst = seconds(lambda _, net=net, seen=seen: net.separated((0, names[0]), "apart", seen))
        print(f"| {len(every) - 2:,} | {duration(usual)} | {duration(worst)} |")
