"""The jobs of the whole-product benchmark.

Each takes a size, and gives our call and its peer's or None.

At the usual size, a network has 200 variables, a table 10,000 rows, a sequence 100,000 steps, a
corpus 1,000 sentences, a grid 10,000 cells, and a neural batch 32 rows.
"""

import math
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyagrum as gum
import pycrfsuite
import torch
import torchcrf
from hmmlearn.hmm import CategoricalHMM

import pgm
import pgm.nn
from tests.benchmarks.networks import as_pyagrum
from tests.naive import template_features

SIZES = (0.02, 1, 10)
TEMPLATE = (
    "".join(f"U{n}:%x[{n - 2},0]\n" for n in range(5))
    + "U5:%x[-1,0]/%x[0,0]\nU6:%x[0,1]\nU7:%x[-1,1]/%x[0,1]\nB\n"
)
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
feature("MiniBucket bound, 64 entries")(
    lambda size: (pgm.MiniBucket(grid(size), max_entries=64).log_partition, None)
)


# Chains of 12 states


@cache
def hidden_markov(size):
    random = np.random.default_rng(0)
    peer = CategoricalHMM(12, implementation="scaling", init_params="", n_iter=1)
    tables = (
        random.dirichlet([1] * 12),
        random.dirichlet([1] * 12, 12),
        random.dirichlet([1] * 40, 12),
    )
    peer.startprob_, peer.transmat_, peer.emissionprob_ = tables
    return (
        pgm.HMM(*tables),
        peer,
        random.permutation(np.arange(scaled(100_000, size) // (1 if size >= 1 else 10)) % 40),
    )


for _name, _theirs in [
    ("log_likelihood", "score"),
    ("marginals", "predict_proba"),
    ("argmax", "decode"),
    ("filter", None),
]:

    @feature(f"HMM {_name}")
    def _(size, ours=_name, theirs=_theirs):
        hmm, peer, x = hidden_markov(size)
        return partial(getattr(hmm, ours), x), theirs and partial(getattr(peer, theirs), x[:, None])


@feature("HMM sample, a tenth the size")
def _(size):
    hmm, peer, x = hidden_markov(size)
    return partial(hmm.sample, len(x) // 10), partial(peer.sample, len(x) // 10)


@feature("HMM fit, one step")
def _(size):
    hmm, peer, x = hidden_markov(size)
    return partial(pgm.fit, hmm, x, max_iterations=1, tolerance=None), partial(peer.fit, x[:, None])


for _name, _arguments in {
    "top_k": [10],
    "sample": [10],
    "entropy": [],
    "marginal_decode": [],
    "max_marginals": [],
}.items():

    @feature(f"Chain {_name}")
    def _(size, name=_name, arguments=_arguments):
        hmm, _, x = hidden_markov(size)
        return lambda: getattr(hmm.chain(x), name)(*arguments), None


# Taggers


@cache
def text(size):
    """Sentences of 20 tokens with a word and a class, whose words follow Zipf's law."""
    random, n = np.random.default_rng(0), scaled(1000, size)
    kinds = random.choice(5, (n, 20), p=[0.4, 0.25, 0.15, 0.1, 0.1]).cumsum(axis=1) % 9
    ranks, noise = random.zipf(1.3, (n, 20)) % 20_000, random.integers(0, 3, (n, 20))
    x = [
        [[f"w{a * 3 + k // 3}", f"c{k + b}"] for k, a, b in zip(*row, strict=True)]
        for row in zip(kinds, ranks, noise, strict=True)
    ]
    y = [["O" if k == 8 else f"{'BI'[k % 2]}-{k // 2}" for k in row] for row in kinds]
    lines = (
        "".join(f"{a} {b} {label}\n" for (a, b), label in zip(*each, strict=True))
        for each in zip(x, y, strict=True)
    )
    Path(f"text{size}").write_text("\n".join(lines))
    return (
        x,
        y,
        [template_features(TEMPLATE, each) for each in x],
        [[word for word, _ in each] for each in x],
    )


def crfsuite(size):
    _, y, lists, _ = text(size)
    trainer = pycrfsuite.Trainer(verbose=False)
    for each in zip(lists, y, strict=True):
        trainer.append(*each)
    trainer.train("peer")


feature("CRF fit, lists")(
    lambda size: (partial(pgm.CRF().fit, text(size)[2], text(size)[1]), partial(crfsuite, size))
)
feature("CRF fit, template, L1")(
    lambda size: (partial(pgm.CRF(1, 0, template=TEMPLATE).fit, *text(size)[:2]), None)
)
for _kind in (pgm.MEMM, pgm.HMMTagger):
    feature(f"{_kind.__name__} fit, words")(
        lambda size, kind=_kind: (partial(kind().fit, text(size)[3], text(size)[1]), None)
    )
for _kind in (pgm.CRF, pgm.MEMM, pgm.HMMTagger):

    @feature(f"{_kind.__name__} predict, words")
    def _(size, kind=_kind):
        return partial(kind().fit(text(0.1)[3], text(0.1)[1]).predict, text(size)[3]), None


def _peer_marginals(tagger, lists):
    labels, results = tagger.labels(), []
    for sentence in lists:
        tagger.set(sentence)
        results.append(
            [{label: tagger.marginal(label, t) for label in labels} for t in range(len(sentence))]
        )
    return results


for _name, _theirs in {
    "predict": lambda tagger, lists: list(map(tagger.tag, lists)),
    "predict_marginals": _peer_marginals,
}.items():

    @feature(f"CRF {_name}, lists")
    def _(size, name=_name, theirs=_theirs):
        crfsuite(0.1)
        (tagger := pycrfsuite.Tagger()).open("peer")
        lists = text(size)[2]
        return partial(getattr(pgm.CRF().fit(text(0.1)[2], text(0.1)[1]), name), lists), partial(
            theirs, tagger, lists
        )


feature("metrics.evaluate")(
    lambda size: (partial(pgm.metrics.evaluate, text(size)[1], text(size)[1][::-1]), None)
)


@feature("save and load a CRF")
def _(size):
    tagger = pgm.CRF(delta=0.5).fit(text(size)[3], text(size)[1])
    return lambda: (pgm.save(tagger, "tagger"), pgm.load("tagger")), None


# PyTorch, on rows of 100 tokens with 13 tags


@feature("nn.CRF loss and gradient")
def _(size):
    emissions = torch.randn(100, scaled(32, size), 13, requires_grad=True)
    tags = emissions.argmax(-1)
    layers = [layer(13) for layer in (pgm.nn.CRF, torchcrf.CRF)]
    return [lambda crf=crf: crf(emissions, tags).backward() for crf in layers]


@feature("nn.CRF decode")
def _(size):
    emissions = torch.randn(100, scaled(32, size), 13)
    return [
        partial(torch.no_grad(layer(13).decode), emissions) for layer in (pgm.nn.CRF, torchcrf.CRF)
    ]


@feature("nn.log_partition and gradient")
def _(size):
    factors = [
        (each.names, torch.tensor(each.log_values, requires_grad=True))
        for each in network(size)[0].factors
    ]
    return lambda: pgm.nn.log_partition(factors).backward(), None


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
}.items():
    feature(f"`pgm {_name}`")(lambda size, line=_line: _on_a_network(line(size))(0.2))
for _line in (
    "train text{} --template template -o out",
    "tag tagger text{}",
    "score text{} --model tagger",
):

    @feature(f"`pgm {_line.split()[0]}`")
    def _(size, line=_line):
        Path("template").write_text(TEMPLATE)
        pgm.save(pgm.CRF(template=TEMPLATE).fit(*text(0.1)[:2]), "tagger")
        return text(size) and command(line.format(size)), None
