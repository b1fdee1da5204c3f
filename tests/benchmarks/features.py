"""The jobs of the whole-product benchmark.

Each takes a size, and gives our call and its peer's or None.

At the usual size, a network has 200 variables, a table 10,000 rows, a sequence 100,000 steps, a
corpus 1,000 sentences, a grid 10,000 cells, and a neural batch 32 rows.
"""

import math
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum as gum

import pgm
import pgm.nn
from tests.benchmarks.networks import as_pyagrum

SIZES = (0.02, 1, 10)
VE, FEATURES = pgm.VariableElimination, {}


class Command(list):
    """The arguments of a Python process."""


def feature(name):
    return lambda function: FEATURES.setdefault(name, function)


def scaled(usual, size, least=1):
    return max(least, round(usual * size))


def command(line):
    return Command(["-m", "pgm", *line.split()])


# Factors and networks


@cache
def families(size):
    """Each variable has up to three parents among the six before it."""
    random, n = np.random.default_rng(0), scaled(200, size, 12)
    parents = [
        sorted(set(random.integers(max(0, child - 6), child, 3).tolist())) if child else []
        for child in range(n)
    ]
    return [
        (
            f"v{child}",
            ["a", "b", "c"],
            random.dirichlet([1] * 3, [3] * len(own)),
            [f"v{each}" for each in own],
        )
        for child, own in enumerate(parents)
    ]


def built(size):
    net = pgm.DGM()
    for family in families(size):
        net.add(*family)
    return net


@cache
def network(size):
    """A network, the same in pyAgrum, and evidence on a tenth of it in each one's terms."""
    net = built(size)
    observed = list(net.variables)[::-10]
    return net, as_pyagrum(net), dict.fromkeys(observed, "a"), dict.fromkeys(observed, 0)


def lazy(peer, seen):
    engine = gum.LazyPropagation(peer)
    engine.setNumberOfThreads(1)
    engine.setEvidence(seen)
    return engine


@feature("Factor product and sum")
def _(size):
    sizes = {"a": scaled(100, size, 2), "b": 30, "c": 30} if size >= 1 else dict.fromkeys("abc", 3)
    random = np.random.default_rng(0)
    ours = [
        pgm.Factor(
            [pgm.Variable(each, sizes[each]) for each in scope],
            random.random([sizes[each] for each in scope]),
        )
        for scope in ("ab", "bc")
    ]
    variables = {name: gum.RangeVariable(name, "", 0, n - 1) for name, n in sizes.items()}
    theirs = [gum.Tensor().add(variables[a]).add(variables[b]).random() for a, b in ("ab", "bc")]
    return lambda: (ours[0] * ours[1]).sum_out(
        "b"
    ), lambda: variables and (theirs[0] * theirs[1]).sumOut(["b"])


@feature("building a DGM")
def _(size):
    return partial(built, size), partial(as_pyagrum, network(size)[0])


@feature("to_mrf and its graph")
def _(size):
    net = network(size)[0]
    return lambda: net.to_mrf().graph, None


for _name, _ours, _theirs in [
    (
        "marginals",
        lambda ve, seen: ve.marginals(given=seen),
        lambda ie: [ie.posterior(each) for each in ie.BN().nodes()],
    ),
    ("marginal", lambda ve, seen: ve.marginal("v5", seen), lambda ie: ie.posterior("v5")),
    ("log_partition", lambda ve, seen: ve.log_partition(seen), lambda ie: ie.evidenceProbability()),
    ("argmax", lambda ve, seen: ve.argmax(given=seen), None),
    ("top_k of 10", lambda ve, seen: ve.top_k(10, given=seen), None),
    ("max_marginals", lambda ve, seen: ve.max_marginals(given=seen), None),
    ("1,000 samples", lambda ve, seen: ve.sample(1000, given=seen), None),
    ("plan, printed", lambda ve, seen: str(ve.plan(given=seen)), None),
    ("independent", lambda ve, seen: ve.independent("v0", next(iter(seen)), ["v3"]), None),
    ("entropy", lambda ve, seen: ve.entropy(seen), None),
    ("factor_marginals", lambda ve, seen: ve.factor_marginals(seen), None),
    ("count_solutions", lambda ve, seen: ve.count_solutions(seen), None),
    ("trace", lambda ve, seen: list(ve.trace("marginal", "v5", seen)), None),
    ("explain", lambda ve, seen: ve.explain({"v5": "a"}, seen), None),
    ("sensitivity", lambda ve, seen: ve.sensitivity({"v5": "a"}, seen), None),
    ("effect", lambda ve, seen: ve.effect(next(iter(seen)), {"v0": "a"}), None),
    ("rank_observations", lambda ve, seen: ve.rank_observations("v5", given=seen), None),
]:

    @feature(f"{_name}, new engine")
    def _(size, ours=_ours, theirs=_theirs):
        net, peer, seen, numbered = network(size)
        return lambda: ours(VE(net), seen), theirs and (lambda: theirs(lazy(peer, numbered)))


@feature("eliminate")
def _(size):
    return partial(pgm.eliminate, network(size)[0].factors, ["v5"]), None


@feature("separated")
def _(size):
    net, peer, seen, _ = network(size)
    last, *given = seen
    return lambda: bool(net.separated("v0", last, given)), lambda: peer.isIndependent(
        ["v0"], [last], given
    )


@feature("smallest_separator")
def _(size):
    net, _, seen, _ = network(size)
    return lambda: net.smallest_separator("v0", next(iter(seen))), None


@feature("adjustment_set")
def _(size):
    net, _, seen, _ = network(size)
    return lambda: net.adjustment_set("v5", next(iter(seen))), None


@feature("a Count constraint's marginals")
def _(size):
    bits = [pgm.Variable(name, ["off", "on"]) for name in range(scaled(200, size, 12))]
    return lambda: VE(pgm.FactorGraph([pgm.Count(bits, at_most=5)])).marginals(), None


def diagram(size):
    """The network, with a decision for every twenty variables. The first four see one."""
    choice, earlier = pgm.InfluenceDiagram(), []
    for family in families(size):
        choice.add(*family)
    for n in range(0, len(families(size)) - 5, 20):
        choice.add_decision(f"d{n}", 2, parents=earlier + [f"v{n}"] * (n < 80))
        choice.add_utility(f"u{n}", [[1, 0, 2], [0, 2, 1]], parents=[f"d{n}", f"v{n + 5}"])
        earlier = [f"d{n}"]
    return choice


feature("decide, new engine")(
    lambda size: (partial(lambda own: VE(own).decide(), diagram(size)), None)
)


@feature("draw, a tenth the size")
def _(size):
    return lambda: pgm.draw(network(size / 10)[0], posteriors=True).svg, None


for _suffix in ("bif", "net", "xdsl", "bifxml", "json", "uai"):

    @feature(f"save .{_suffix}")
    def _(size, path=f"m.{_suffix}"):
        net, peer, _, _ = network(size)
        return partial(pgm.save, net, path), None if path.endswith(("json", "uai")) else partial(
            gum.saveBN, peer, path
        )

    @feature(f"load .{_suffix}")
    def _(size, path=f"m.{_suffix}"):
        pgm.save(network(size)[0], path)
        return partial(pgm.load, path), None if path.endswith(("json", "uai")) else partial(
            gum.loadBN, path
        )


# Tables of cases, over a network of 40 variables


@cache
def table(size, gaps):
    """The file's name, and its columns."""
    n, path = scaled(10_000, size), f"cases{size}_{gaps}.csv"
    columns, random = VE(network(0.2)[0]).sample(n, seed=0), np.random.default_rng(0)
    columns = {
        name: np.where(random.random(n) < gaps, None, column) for name, column in columns.items()
    }
    rows = (",".join(cell or "?" for cell in row) for row in zip(*columns.values(), strict=True))
    Path(path).write_text("\n".join([",".join(columns), *rows, ""]))
    return path, columns


for _name in ("marginals_batch", "argmax_batch", "log_partition_batch"):
    feature(_name)(
        lambda size, name=_name: (
            partial(getattr(VE(network(0.2)[0]), name), table(size, 0.5)[1]),
            None,
        )
    )


@feature("fit by counts")
def _(size):
    net, path = network(0.2)[0], table(size, 0)[0]
    pgm.save(net, "m.bif")
    peer = gum.loadBN("m.bif")

    def theirs():
        learner = gum.BNLearner(path, peer)
        learner.useSmoothingPrior(1)
        return learner.learnParameters(peer.dag())

    return partial(pgm.fit, net, path, pseudocount=1), theirs


@feature("fit by EM, 3 iterations")
def _(size):
    return partial(
        pgm.fit, network(0.2)[0], table(size, 0.2)[1], max_iterations=3, tolerance=None
    ), None


@feature("fit an MRF, 10 iterations")
def _(size):
    return partial(
        pgm.fit, network(0.2)[0].to_mrf(), table(size, 0)[1], max_iterations=10, pseudocount=1
    ), None


@feature("learn_network")
def _(size):
    path = table(size, 0)[0]
    return partial(pgm.learn_network, path, effort=0), lambda: gum.BNLearner(path).learnDAG()


@feature("Classifier fit and predict")
def _(size):
    x = pd.DataFrame(table(size, 0)[1])
    y = x.pop("v20")
    return lambda: pgm.Classifier().fit(x, y).predict_proba(x), None


@feature("g_tests")
def _(size):
    return partial(pgm.g_tests, network(0.2)[0], table(size, 0)[1]), None


# Grids


def grid(size):
    side, mrf = scaled(100, math.sqrt(size)), pgm.MRF()
    cells, random = np.arange(side * side).reshape(side, side), np.random.default_rng(0)
    for one, other in [(cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])]:
        mrf.add_factors(
            np.column_stack([one.ravel(), other.ravel()]),
            random.lognormal(0, 0.5, (one.size, 2, 2)),
        )
    return mrf


feature("add_factors")(lambda size: (partial(grid, size), None))
feature("LoopyBP marginals")(lambda size: (pgm.LoopyBP(grid(size)).marginals, None))
feature("LoopyBP argmax, 20 iterations")(
    lambda size: (pgm.LoopyBP(grid(size), max_iterations=20).argmax, None)
)
feature("MonteCarlo marginals, 200 samples")(
    lambda size: (pgm.MonteCarlo(grid(size), n_samples=200).marginals, None)
)
feature("MiniBucket bound, 64 entries")(
    lambda size: (pgm.MiniBucket(grid(size), max_entries=64).log_partition, None)
)


# Whole processes


def _on_a_network(line):
    def job(size):
        pgm.save(network(size)[0], "m.bif")
        return command(line), None

    return job


@feature("`pgm query`")
def _(size):
    peer = (
        "import pyagrum as g; e = g.LazyPropagation(n := g.loadBN('m.bif')); e.setEvidence({'v9': "
        "'a'})"
    )
    peer += "; [print(e.posterior(v)) for v in n.nodes()]"
    return _on_a_network("query m.bif --given v9=a")(size)[0], Command(["-c", peer])


for _line in [
    "query m.bif --method loopy-bp",
    "query m.bif --method mini-bucket",
    "plan m.bif",
    "check m.bif v0_|_v9|v4",
    "info m.bif",
    "explain m.bif v5=a --given v9=a --given v11=b",
    "sensitivity m.bif v5=a --given v9=a",
    "convert m.bif m.net",
    "uai m.bif --task MAP",
]:
    feature(
        f"`pgm {_line.split()[0]}{' --method ' + _line.split()[-1] if 'method' in _line else ''}`"
    )(_on_a_network(_line))
feature("`pgm draw`, a tenth the size")(
    lambda size: _on_a_network("draw m.bif -o m.svg")(size / 10)
)
for _name, _line in {
    "sample": lambda size: f"sample m.bif -n {scaled(10_000, size)} -o out.csv",
    "query --rows": lambda size: (
        f"query m.bif v5 --rows {table(size, 0.5)[0]} --missing ? -o out.csv"
    ),
    "fit": lambda size: f"fit m.bif {table(size, 0)[0]} -o out.bif",
    "learn": lambda size: f"learn {table(size, 0)[0]} -o out.bif",
}.items():
    feature(f"`pgm {_name}`")(lambda size, line=_line: _on_a_network(line(size))(0.2))


@feature("`pgm decide`")
def _(size):
    pgm.save(diagram(size), "m.xdsl")
    return command("decide m.xdsl"), None
