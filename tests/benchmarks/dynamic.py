"""Eight coupled variables of three states, each with a sensor: growth, and beside pyAgrum."""

import resource
import time

import numpy as np
import pyagrum as gum

import pgm
from tests.benchmarks.timing import Ratios, duration, peak_growth, seconds


def coupled(n=8):
    """Each depends on its own last state and on its neighbour's, in a ring."""
    random, net = np.random.default_rng(0), pgm.DynamicNetwork()
    for i in range(n):
        parents = [pgm.Previous(f"x{i}"), pgm.Previous(f"x{(i + 1) % n}")][:n]
        table = random.dirichlet([1] * 3, [3] * len(parents))
        net.add(f"x{i}", 3, table, parents, random.dirichlet([1] * 3))
        net.add(f"y{i}", 3, random.dirichlet([1] * 3, 3), [f"x{i}"])
    return net


def readings(net, n_steps):
    random = np.random.default_rng(1)
    return {name: random.integers(3, size=n_steps) for name in net.variables if name[0] == "y"}


def by_pyagrum(net, rows, n_steps):
    theirs, tables = gum.BayesNet(), net.unroll(n_steps).factors
    for table in tables:
        *parents, child = ("{}_{}".format(*name) for name in table.names)
        theirs.add(child, 3)
        for parent in reversed(parents):
            theirs.addArc(parent, child)
        theirs.cpt(child).fillWith(table.values.ravel().tolist())
    start, inference = time.perf_counter(), gum.LazyPropagation(theirs)
    inference.setEvidence(
        {f"{name}_{t}": int(each) for name in rows for t, each in enumerate(rows[name])}
    )
    inference.makeInference()
    found = [[inference.posterior(f"{name}_{t}") for t in range(n_steps)] for name in net.variables]
    return time.perf_counter() - start, found[0][0].toarray()


def compare(table, n, n_steps):
    rows, case = readings(net := coupled(n), n_steps), f"{n} variables, {n_steps:,} steps"
    ours = seconds(lambda _: coupled(n).marginals(rows), 0, 0.2, 1)
    try:
        theirs, first = by_pyagrum(net, rows, n_steps)
    except Exception as error:  # it has no class of its own for a lack of memory
        table.add(case, ours, None, str(error))
    else:
        difference = abs(first - net.marginals(rows)["x0"][0]).max()
        table.add(case, ours, theirs, f"they differ by {difference:.1g}")


if __name__ == "__main__":
    pgm.warm("exact")
    for net in (coupled(1), coupled(8)):
        for n_steps in (10_000, 100_000):
            rows = readings(net, n_steps)
            for question in (net.filter, net.marginals)[: 1 + (n_steps < 100_000)]:
                taken = seconds(lambda _, ask=question, rows=rows: ask(rows, "x0"), 0, 0.0, 1)
                print(
                    f"{net}, {question.__name__} of {n_steps:,} steps: {duration(taken)}",
                    flush=True,
                )
    for n_steps in (2000, 20_000):
        peak = peak_growth(lambda n=n_steps: net.filter(readings(net, n), "x0"))
        print(f"filtering {n_steps:,} steps holds {peak / 1e6:.1f} MB")
    resource.setrlimit(resource.RLIMIT_AS, (7 * 10**9,) * 2)
    table = Ratios("Smoothing, planning included", "pyAgrum")
    for n, n_steps in [(1, 1000), (3, 1000), (5, 1000), (8, 10), (8, 1000)]:
        compare(table, n, n_steps)
