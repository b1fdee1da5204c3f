"""The jobs of the whole-product benchmark that are about sequences."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pycrfsuite
import torch
import torchcrf
from hmmlearn.hmm import CategoricalHMM

import pgm
import pgm.nn
from tests.benchmarks.dynamic import coupled, readings
from tests.benchmarks.features import command, feature, network, scaled
from tests.naive import template_features

TEMPLATE = (
    "".join(f"U{n}:%x[{n - 2},0]\n" for n in range(5))
    + "U5:%x[-1,0]/%x[0,0]\nU6:%x[0,1]\nU7:%x[-1,1]/%x[0,1]\nB\n"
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


@cache
def signal(size, kind):
    """An HMM of 12 states with such emissions or transitions, and a sequence from it."""
    random, levels = np.random.default_rng(0), 2.0 + 3.0 * np.arange(12)
    moves, options = random.dirichlet([1] * 12, 12), {}
    emissions = {
        "Poisson": pgm.Poisson(levels),
        "Bernoulli": pgm.Bernoulli(random.random((12, 8))),
        "mixture": pgm.GaussianMixture([[0.5] * 2] * 12, levels[:, None] + [0, 1], [[1, 2]] * 12),
        "tracks": pgm.Independent([pgm.Poisson(levels), pgm.Gaussian(levels, np.ones(12))]),
    }.get(kind, pgm.Gaussian(levels, np.ones(12)))
    if kind == "left to right":
        moves = 0.999 * np.eye(12) + 0.001 * np.eye(12)[np.minimum(np.arange(1, 13), 11)]
    elif kind == "durations":
        options["durations"] = random.dirichlet([1] * 10, 12)
    hmm = pgm.HMM(np.ones(12) / 12, moves, emissions, **options)
    return hmm, hmm.sample(scaled(100_000, size), seed=0)[0]


for _kind in ("Poisson", "Bernoulli", "mixture", "tracks", "left to right", "durations"):

    @feature(f"HMM fit, one step, {_kind}")
    def _(size, kind=_kind):
        return partial(pgm.fit, *signal(size, kind), max_iterations=1, tolerance=None), None


for _name in ("argmax", "filter"):

    @feature(f"HMM {_name}, durations")
    def _(size, name=_name):
        hmm, x = signal(size, "durations")
        return partial(getattr(hmm, name), x), None


feature("HMM sample, durations")(
    lambda size: (partial(signal(size, "durations")[0].sample, scaled(100_000, size)), None)
)
for _name, _arguments in {"marginals": [], "argmax": [], "sample": [10]}.items():

    @feature(f"SegmentChain {_name}, a tenth the size")
    def _(size, name=_name, arguments=_arguments):
        random = np.random.default_rng(0)
        scores = random.normal(size=(scaled(10_000, size), 8, 12)), random.normal(size=(12, 12))
        return lambda: getattr(pgm.SegmentChain(*scores), name)(*arguments), None


# Dynamic networks of three coupled variables and their sensors, over 10,000 steps

for _name, _call in {
    "filter": lambda net, rows: net.filter(rows),
    "marginals": lambda net, rows: net.marginals(rows),
    "argmax": lambda net, rows: net.argmax(rows),
    "sample": lambda net, rows: net.sample(len(rows["y0"])),
    "sample, given rows": lambda net, rows: net.sample(rows),
    "fit, one step": partial(pgm.fit, max_iterations=1, tolerance=None),
    "tracker, a tenth the size": lambda net, rows: list(
        map(net.tracker().update, [{"y0": state} for state in rows["y0"][::10].tolist()])
    ),
}.items():

    @feature(f"DynamicNetwork {_name}")
    def _(size, call=_call):
        return partial(call, net := coupled(3), readings(net, scaled(10_000, size))), None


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


@feature("semi-Markov CRF fit, a tenth the size")
def _(size):
    _, y, _, words = text(size / 10)
    return partial(pgm.CRF(max_segment=4).fit, words, y), None


@feature("semi-Markov CRF predict, words")
def _(size):
    tagger = pgm.CRF(max_segment=4).fit(text(0.1)[3], text(0.1)[1])
    return partial(tagger.predict, text(size)[3]), None


@feature("load CRFsuite's model")
def _(size):
    pgm.save(pgm.CRF(delta=0.5).fit(text(size)[2], text(size)[1]), "m.crfsuite")
    return partial(pgm.load, "m.crfsuite"), lambda: pycrfsuite.Tagger().open("m.crfsuite")


@feature("save CRFsuite's model")
def _(size):
    tagger = pgm.CRF(delta=0.5).fit(text(size)[2], text(size)[1])
    return partial(pgm.save, tagger, "m.crfsuite"), None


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


@feature("nn.SemiCRF loss and gradient")
def _(size):
    emissions = torch.randn(100, scaled(32, size), 6, 13, requires_grad=True)
    layer, tags = pgm.nn.SemiCRF(13, 6), emissions[:, :, 0].argmax(-1)
    return lambda: layer(emissions, tags).backward(), None


@feature("nn.log_partition and gradient")
def _(size):
    factors = [
        (each.names, torch.tensor(each.log_values, requires_grad=True))
        for each in network(size)[0].factors
    ]
    return lambda: pgm.nn.log_partition(factors).backward(), None


# Whole processes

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
