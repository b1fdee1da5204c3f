"""HMMs beside the faster of hmmlearn's two implementations, "scaling".

python -m tests.benchmarks.chains [--emissions categorical gaussian] [--states 2 4 ...]
"""

import argparse
import logging
import time
import tracemalloc
from itertools import product

import numpy as np
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

import pgm
from tests.benchmarks.timing import Ratios, seconds

POSITIONS = {2: 1_000_000, 4: 1_000_000, 16: 200_000, 45: 60_000, 256: 10_000}
N_SYMBOLS = 50


def both_models(k, emissions):
    random = np.random.default_rng(k)
    start, transitions = random.dirichlet(np.ones(k)), random.dirichlet(np.ones(k), k)
    options = {"implementation": "scaling", "init_params": "", "n_iter": 1}
    if emissions == "categorical":
        table = random.dirichlet(np.ones(N_SYMBOLS), k)
        ours, parameters = pgm.HMM(start, transitions, table), {"emissionprob_": table}
        peer = CategoricalHMM(k, n_features=N_SYMBOLS, **options)
    else:
        means, variances = random.normal(0, 2, (k, 3)), random.uniform(0.5, 2, (k, 3))
        ours = pgm.HMM(start, transitions, pgm.Gaussian(means, variances))
        parameters = {"means_": means, "covars_": variances}
        peer = GaussianHMM(k, covars_prior=0, **options)

    def fresh_peer():
        for name, value in {"startprob_": start, "transmat_": transitions, **parameters}.items():
            setattr(peer, name, value.copy())
        return peer

    return ours, fresh_peer


def calls(k, emissions, is_long):
    ours, peer = both_models(k, emissions)
    lengths = None if is_long else np.random.default_rng(0).integers(2, 9 if k > 45 else 40, 2000)
    x, _ = ours.sample(POSITIONS[k] if is_long else int(lengths.sum()), seed=0)
    column = x.reshape(len(x), -1)
    np.testing.assert_allclose(
        ours.marginals(x[:500]), peer().predict_proba(column[:500]), atol=1e-9
    )
    return {
        "posteriors": (
            lambda _: ours.marginals(x, lengths),
            lambda _: peer().predict_proba(column, lengths),
        ),
        "Viterbi": (lambda _: ours.argmax(x, lengths), lambda _: peer().decode(column, lengths)),
        "Baum-Welch step": (
            lambda _: pgm.fit(ours, x, lengths, max_iterations=1, tolerance=None),
            lambda _: peer().fit(column, lengths),
        ),
    }


def ten_million_steps():
    hmm, _ = both_models(45, "categorical")
    x = np.random.default_rng(0).integers(N_SYMBOLS, size=10_000_000)
    tracemalloc.start()
    start = time.perf_counter()
    log_likelihood = hmm.log_likelihood(x)
    taken, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    print(
        "\nTen million steps, 45 states: "
        f"log p(x) = {log_likelihood:.1f} in {taken:.1f} s and {peak / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    pgm.warm()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--emissions", nargs="+", choices=["categorical", "gaussian"], default=["categorical"]
    )
    parser.add_argument("--states", nargs="+", type=int, choices=POSITIONS, default=POSITIONS)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # hmmlearn remarks on every short fit
    for emissions in arguments.emissions:
        cases = {
            (k, is_long): calls(k, emissions, is_long)
            for is_long, k in product((True, False), arguments.states)
        }
        for work in ("posteriors", "Viterbi", "Baum-Welch step"):
            table = Ratios(f"{work}, {emissions} emissions", "hmmlearn")
            for (k, is_long), each in cases.items():
                ours, theirs = each[work]
                table.add(
                    f"{k} states, {'one long' if is_long else '2,000 short'}",
                    seconds(ours, budget=0.3),
                    seconds(theirs, 0, 0.3, 2),
                )
            table.close()
    ten_million_steps()
