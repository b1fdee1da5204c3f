"""The bnlearn networks, beside pyAgrum at its best engine and thread count for each.

python -m tests.benchmarks.networks [--work marginals ...] [--networks alarm ...]
"""

import argparse
import gzip
import os
import tempfile
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pyagrum as gum

import pgm
from tests.benchmarks.timing import Ratios, seconds
from tests.data import DATA, read_json

ANSWERS = read_json("bnlearn/answers.json")
PAST_PYAGRUM = {"link", "munin1"}  # it needs more memory than the benchmark can count on
THREADS = sorted({1, os.cpu_count()})
BATCHED = {"alarm", "hailfinder", "win95pts"}
N_ROWS = 16


class Network:
    """One network in both libraries, with rows of evidence sampled from it."""

    def __init__(self, name):
        self.name, self.net = name, pgm.load(DATA / f"bnlearn/{name}.bif.gz")
        observed = list(ANSWERS[name][0]["given"])
        self.free = [each for each in self.net.variables if each not in observed]
        self.target = next(each for each in ANSWERS[name][0]["marginals"] if each in self.free)
        drawn = pgm.VariableElimination(self.net).sample(N_ROWS, observed, seed=0)
        self.rows = [
            dict(zip(drawn, row, strict=True)) for row in zip(*drawn.values(), strict=True)
        ]
        self.peer = None if name in PAST_PYAGRUM else as_pyagrum(self.net)
        self.numbered = [
            {key: self.net.variables[key].index(state) for key, state in row.items()}
            for row in self.rows
        ]

    def best_peer_time(
        self,
        ask,
        engines=(gum.LazyPropagation, gum.ShaferShenoyInference),
        fresh=False,
        target=None,
    ):
        def build(kind, threads):
            engine = kind(self.peer)
            engine.setNumberOfThreads(threads)
            if target:
                engine.addTarget(target)
            engine.setEvidence(self.numbered[0])
            return engine

        def time_of(kind, threads):
            built = build(kind, threads)

            def call(turn):
                engine = build(kind, threads) if fresh else built
                engine.updateEvidence(self.numbered[turn % N_ROWS])
                return ask(engine)

            return seconds(call, warm_up=1, budget=0.3, fewest=2)

        return self.peer and min(time_of(*setting) for setting in product(engines, THREADS))


def as_pyagrum(net):
    peer = gum.BayesNet()
    for name, variable in net.variables.items():
        peer.add(gum.LabelizedVariable(name, name, variable.size))
    for *parents, child in (factor.names for factor in net.factors):
        for parent in reversed(parents):  # its first axis is the parent added last
            peer.addArc(parent, child)
    for factor in net.factors:
        peer.cpt(factor.names[-1]).fillWith(factor.values.ravel().tolist())
    return peer


def marginals(case, fresh=False):
    built = pgm.VariableElimination(case.net)

    def ours(turn):
        found = (pgm.VariableElimination(case.net) if fresh else built).marginals(
            given=case.rows[turn % N_ROWS]
        )
        return [found[name].values for name in case.free]

    def theirs(engine):
        engine.makeInference()
        return [engine.posterior(name) for name in case.free]

    if case.peer:
        check = gum.LazyPropagation(case.peer)
        check.setEvidence(case.numbered[0])
        np.testing.assert_allclose(
            np.concatenate(ours(0)),
            np.concatenate([each.toarray() for each in theirs(check)]),
            atol=1e-6,
        )
    return seconds(ours), case.best_peer_time(theirs, fresh=fresh)


def new_engine(case):
    return marginals(case, fresh=True)


def one_marginal(case):
    ve = pgm.VariableElimination(case.net)
    ours = seconds(lambda turn: ve.marginal(case.target, given=case.rows[turn % N_ROWS]))
    engines = (gum.LazyPropagation, gum.ShaferShenoyInference, gum.VariableElimination)
    return ours, case.best_peer_time(
        lambda engine: engine.posterior(case.target), engines, target=case.target
    )


def argmax(case):
    ve = pgm.VariableElimination(case.net)
    ours = seconds(lambda turn: ve.argmax(given=case.rows[turn % N_ROWS]))
    try:
        return ours, case.best_peer_time(lambda engine: engine.mpe(), [gum.LazyPropagation])
    except gum.FatalError:  # "Empty tensor", on several networks
        return ours, None


def loading(case):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.bif")
        path.write_bytes(gzip.decompress((DATA / f"bnlearn/{case.name}.bif.gz").read_bytes()))
        # It cannot read Child.
        theirs = None if case.name == "child" else seconds(lambda _: gum.loadBN(str(path)))
        return seconds(lambda _: pgm.load(path)), theirs


def batch(case):
    """10,000 dicts, each variable seen half the time. pyAgrum's time is from 200 of them."""
    if case.name not in BATCHED:
        return None
    ve, random = pgm.VariableElimination(case.net), np.random.default_rng(0)
    drawn = ve.sample(10_000, seed=0)
    rows = [
        {name: column[row] for name, column in drawn.items() if random.random() < 0.5}
        for row in range(10_000)
    ]
    numbered = [
        {key: case.net.variables[key].index(state) for key, state in row.items()}
        for row in rows[:200]
    ]

    def loop(kind, threads):
        engine = kind(case.peer)
        engine.setNumberOfThreads(threads)

        def call(_):
            for row in numbered:
                engine.setEvidence(row)
                engine.makeInference()
                for name in case.net.variables.keys() - row.keys():
                    engine.posterior(name)

        return seconds(call, warm_up=1, fewest=2) * len(rows) / len(numbered)

    settings = product((gum.LazyPropagation, gum.ShaferShenoyInference), THREADS)
    return seconds(lambda _: ve.marginals_batch(rows)), min(loop(*setting) for setting in settings)


def loopy(case):
    """Each with its defaults, from a new engine.

    The errors are the mean and greatest, against exact marginals.
    """
    if not case.peer:
        return None

    def ours(turn):
        found = pgm.LoopyBP(case.net).marginals(given=case.rows[turn % N_ROWS])
        return [found[name].values for name in case.free]

    def theirs(turn):
        engine = gum.LoopyBeliefPropagation(case.peer)
        engine.setEvidence(case.numbered[turn % N_ROWS])
        engine.makeInference()
        return [engine.posterior(name) for name in case.free]

    exact = pgm.VariableElimination(case.net)
    truth = np.concatenate(
        [
            each.values
            for turn in (0, 1)
            for each in exact.marginals(case.free, case.rows[turn]).values()
        ]
    )
    answers = [ours(0) + ours(1), [each.toarray() for turn in (0, 1) for each in theirs(turn)]]
    errors = [abs(np.concatenate(each) - truth) for each in answers]
    note = "error " + " against ".join(f"{each.mean():.5f} ({each.max():.3f})" for each in errors)
    return (
        seconds(lambda turn: ours(turn % 2)),
        seconds(lambda turn: theirs(turn % 2), 0, fewest=2),
        note,
    )


WORK = {
    work.__name__: work
    for work in (marginals, new_engine, one_marginal, argmax, batch, loading, loopy)
}

if __name__ == "__main__":
    pgm.warm()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORK, default=WORK)
    parser.add_argument("--networks", nargs="+", choices=ANSWERS, default=ANSWERS)
    arguments, network = parser.parse_args(), cache(Network)
    for work in arguments.work:
        table = Ratios(work, "pyAgrum")
        for name in arguments.networks:
            if times := WORK[work](network(name)):
                table.add(name, *times)
        table.close()
