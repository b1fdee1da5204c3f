"""A low-density parity-check code of rate one half, and how often it fails in Gaussian noise."""

import warnings

import numpy as np

import pgm

N_BITS, N_WORDS = 504, 400
random = np.random.default_rng(0)

bits = [pgm.Variable(name, 2) for name in range(N_BITS)]
code = pgm.FactorGraph()
for _ in range(3):  # each bit is in three checks of six
    for check in random.permutation(N_BITS).reshape(-1, 6):
        code.add(pgm.Parity([bits[each] for each in check]))
decoder = pgm.LoopyBP(code, until_satisfied=True, max_iterations=50)

print("Eb/N0   bits wrong before   words wrong after")
for decibels in (1.0, 1.5, 2.0, 2.5, 3.0, 3.5):
    # The code is linear, so the word of zeros, sent as +1, stands for any.
    variance = 10 ** (-decibels / 10)
    received = random.normal(1.0, variance**0.5, (N_BITS, N_WORDS, 1))
    likelihoods = np.exp(-((received - [1.0, -1.0]) ** 2) / (2 * variance))
    with warnings.catch_warnings(action="ignore"):  # about the words that it cannot decode
        found = decoder.marginals_batch(None, likelihood=dict(enumerate(likelihoods)))
    failures = found.to_array().argmax(axis=2).any(axis=1).mean()
    print(f"{decibels} dB {(received < 0).mean():18.1%} {failures:19.1%}", "#" * int(40 * failures))
