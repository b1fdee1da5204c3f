"""Viterbi finds the likeliest path.

Marginal decoding gets the most labels right, and may be impossible.
"""

import numpy as np

import pgm

# The probability of each path of two labels.
joint = np.array([[0.0, 0.0, 0.36], [0.22, 0.2, 0.0], [0.0, 0.0, 0.22]])
with np.errstate(divide="ignore"):
    chain = pgm.Chain(np.zeros((2, 3)), np.log(joint), labels=["a", "b", "c"])
legal = chain.constrain(transitions=joint > 0)

for name, path in [
    ("Viterbi", chain.argmax().assignment),
    ("Marginal decoding", chain.marginal_decode()),
    ("Marginal decoding among legal paths", legal.marginal_decode()),
]:
    n_right = sum(chain.span_probability(t, [label]) for t, label in enumerate(path))
    probability = np.exp(chain.log_probability(path))
    print(
        f"{name}: {' '.join(path)}, "
        f"with probability {probability:.2f} and {n_right:.2f} labels expected right"
    )
