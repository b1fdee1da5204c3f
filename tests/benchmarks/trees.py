"""Building, planning and solving chains and trees of growing size.

python -m tests.benchmarks.trees
"""

import time
from itertools import pairwise

import pgm

SHAPES = {
    "chain": lambda child: child - 1,
    "binary tree": lambda child: child // 2,
    "star": lambda child: 0,
}


def phases(n, parent):
    marks = [time.perf_counter()]
    net = pgm.DGM()
    net.add(0, 2, [0.6, 0.4])
    for child in range(1, n):
        net.add(child, 2, [[0.9, 0.1], [0.2, 0.8]], parents=[parent(child)])
    marks.append(time.perf_counter())
    ve = pgm.VariableElimination(net)
    for question in (ve.plan, ve.marginals, ve.argmax):
        question(given={n - 1: 1})
        marks.append(time.perf_counter())
    return [later - earlier for earlier, later in pairwise(marks)]


if __name__ == "__main__":
    pgm.warm()
    phases(5000, SHAPES["chain"])
    print(
        "| shape | variables | build | plan | marginals | argmax, planned too |\n"
        "|---|---|---|---|---|---|"
    )
    for shape, parent in SHAPES.items():
        for n in (10_000, 100_000):
            print(
                f"| {shape} | {n:,} |",
                *(f"{taken:.2f} s |" for taken in phases(n, parent)),
                flush=True,
            )
