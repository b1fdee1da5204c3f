"""HMMs beside the faster of hmmlearn's two implementations, "scaling", unless that underflows.

python -m tests.benchmarks.chains [--emissions ...] [--shapes ...] [--states ...] [--others]
"""

import argparse
import logging
import statistics
import time
import warnings
from itertools import product

import numpy as np
from hmmlearn.hmm import GMMHMM, CategoricalHMM, GaussianHMM, PoissonHMM

import pgm
from tests.benchmarks.timing import Ratios, duration, peak_growth, seconds

POSITIONS = {2: 400_000, 4: 300_000, 16: 60_000, 45: 20_000, 256: 2_000, 1200: 300}
SHAPES = {"dense": None, "banded": (-1, 0, 1), "left-to-right": (0, 1, 2)}
EMISSIONS = ["table", "gaussian", "poisson", "mixture"]
WORKS = ["posteriors", "Viterbi", "Baum-Welch step"]
ONE_STEP = {"max_iterations": 1, "tolerance": None}


def both_models(k, emissions, shape="dense"):
    random = np.random.default_rng(k)
    start, transitions = random.dirichlet(np.ones(k)), random.dirichlet(np.ones(k), k)
    if SHAPES[shape]:
        transitions = sum(np.eye(k, k, each) for each in SHAPES[shape]) * random.uniform(
            0.2, 1, (k, k)
        )
        transitions /= transitions.sum(axis=1, keepdims=True)
    start = np.eye(k)[0] if shape == "left-to-right" else start
    table, rates = random.dirichlet(np.ones(50), k), random.uniform(1, 30, (k, 1))
    means, variances = random.normal(0, 2, (k, 2, 3)), random.uniform(0.5, 2, (k, 2, 3))
    weights, options = random.dirichlet([3, 3], k), {"init_params": "", "n_iter": 1}
    ours, peer, parameters = {
        "table": (table, CategoricalHMM(k, n_features=50, **options), {"emissionprob_": table}),
        "gaussian": (
            pgm.Gaussian(means[:, 0], variances[:, 0]),
            GaussianHMM(k, covars_prior=0, **options),
            {"means_": means[:, 0], "covars_": variances[:, 0]},
        ),
        "poisson": (pgm.Poisson(rates[:, 0]), PoissonHMM(k, **options), {"lambdas_": rates}),
        "mixture": (
            pgm.GaussianMixture(weights, means, variances),
            GMMHMM(k, 2, **options),
            {"weights_": weights, "means_": means, "covars_": variances},
        ),
    }[emissions]
    if emissions == "mixture":  # which would run k-means, and then not use it
        peer._init = lambda *_, **__: (
            peer._check_and_set_n_features(_[0]),
            peer._init_covar_priors(),
            peer._fix_priors_shape(),
        )

    def fresh_peer(implementation):
        peer.implementation = implementation
        for name, value in {"startprob_": start, "transmat_": transitions, **parameters}.items():
            setattr(peer, name, value.copy())
        return peer

    return pgm.HMM(start, transitions, ours), fresh_peer


def ratios(k, emissions, shape, is_long):
    ours, peer = both_models(k, emissions, shape)
    n = POSITIONS[k] // (4 if emissions == "mixture" and k < 1200 else 1)
    lengths = [n] if is_long else [20] * (min(n, 10_000) // 20)
    x = np.concatenate([ours.sample(each, seed)[0] for seed, each in enumerate(lengths)])
    column = x.reshape(len(x), -1)
    np.testing.assert_allclose(
        ours.marginals(x[:20]), peer("log").predict_proba(column[:20]), atol=1e-9
    )
    for mine, theirs in [
        (lambda _: ours.marginals(x, lengths), "predict_proba"),
        (lambda _: ours.argmax(x, lengths), "decode"),
        (lambda _: pgm.fit(ours, x, lengths, **ONE_STEP), "fit"),
    ]:
        for way in ("scaling", "log"):
            try:
                taken = seconds(
                    lambda _, way=way, name=theirs: getattr(peer(way), name)(column, lengths),
                    0,
                    0.05,
                    1,
                )
            except ValueError:  # an underflow
                continue
            time.sleep(0.15)  # for the peer's BLAS threads to stop spinning
            yield taken / seconds(mine, 1, 0.05)
            break


def beside_hmmlearn(arguments):
    print("| case |", " | ".join(f"{each} states" for each in arguments.states), "|")
    print(f"Each cell has {', '.join(WORKS)}.")
    by_group = {}
    for shape, emissions, is_long in product(arguments.shapes, arguments.emissions, (True, False)):
        cells = [list(ratios(k, emissions, shape, is_long)) for k in arguments.states]
        shown = " | ".join(" ".join(f"{each:.1f}" for each in cell) for cell in cells)
        print(
            f"| {shape}, {emissions}, {'one long' if is_long else 'many short'} | {shown} |",
            flush=True,
        )
        for group in ((shape, emissions), "all"):
            by_group.setdefault(group, []).extend(each for cell in cells for each in cell)
    for group, found in by_group.items():
        print(
            f"{group}: geometric mean {statistics.geometric_mean(found):.1f}x, "
            f"least {min(found):.1f}x"
        )


def beside_pomegranate(k=1200, length=1000):
    import torch
    from pomegranate.distributions import Categorical
    from pomegranate.hmm import SparseHMM

    ours = both_models(k, "table", "left-to-right")[0]
    x, table = ours.sample(length, seed=0)[0], Ratios(f"{k:,} states, left to right", "pomegranate")
    states = [Categorical(torch.tensor(row[None])) for row in ours.emissions]
    edges = [
        (states[a], states[b], ours.transitions[a, b])
        for a, b in zip(*ours.transitions.nonzero(), strict=True)
    ]
    peer = SparseHMM(
        states, edges, starts=ours.start, ends=np.full(k, 1 / k), max_iter=1, check_data=False
    )
    batch = torch.tensor(x)[None, :, None]
    table.add(
        "likelihood",
        seconds(lambda _: ours.log_likelihood(x)),
        seconds(lambda _: peer.log_probability(batch), 1),
    )
    step = seconds(lambda _: peer.summarize(batch), 1)  # its E-step alone
    table.add("Baum-Welch step", seconds(lambda _: pgm.fit(ours, x, **ONE_STEP)), step)


def a_genome(length=250_000_000):
    random = np.random.default_rng(0)
    hmm = pgm.HMM(
        [1 / 8] * 8, np.eye(8) * 0.92 + 0.01, random.dirichlet([3] * 4, 8), symbols=list("ACGT")
    )
    x = (
        np.frombuffer(b"ACGT", np.uint8)[random.integers(4, size=length, dtype=np.uint8)]
        .tobytes()
        .decode()
    )
    for name, job, answer in [
        ("Viterbi", lambda: hmm.argmax(x), 8 * length),
        ("a Baum-Welch step", lambda: pgm.fit(hmm, x, **ONE_STEP), 0),
    ]:
        start, peak = time.perf_counter(), peak_growth(job) - answer
        print(
            f"{name} on {length:,} symbols: {duration(time.perf_counter() - start)}, "
            f"{peak / 1e6:.0f} MB"
        )


def many_samples():
    random = np.random.default_rng(0)
    chain = pgm.Chain(random.normal(0, 1, (10, 5)), random.normal(0, 1, (5, 5)))
    engine = pgm.VariableElimination(chain.to_mrf())
    table = Ratios("100,000 samples of 10 positions", "the general engine")
    table.add(
        "5 labels",
        seconds(lambda _: chain.sample(100_000)),
        seconds(lambda _: engine.sample(100_000)),
    )


if __name__ == "__main__":
    pgm.warm("chains")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emissions", nargs="+", choices=EMISSIONS, default=EMISSIONS)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--states", nargs="+", type=int, choices=POSITIONS, default=POSITIONS)
    parser.add_argument("--others", action="store_true", help="pomegranate, samples and a genome")
    logging.disable(logging.WARNING)  # hmmlearn remarks on every short fit
    warnings.simplefilter("ignore")
    if (arguments := parser.parse_args()).others:
        many_samples(), beside_pomegranate(), a_genome()
    else:
        beside_hmmlearn(arguments)
