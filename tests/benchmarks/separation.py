"""Separation queries on Munin, and on networks of ten and a hundred Munins joined in a row.

python -m tests.benchmarks.separation
"""

import numpy as np

import pgm
from tests.benchmarks.timing import duration, seconds
from tests.data import DATA

if __name__ == "__main__":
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
