"""A trigram language model as a DGM, in which each word has the two before it as parents."""

import numpy as np

import pgm

SENTENCES = [
    "the cat sat down .",
    "the cat sat up .",
    "the dog ran off .",
    "a dog sat down .",
    "the cat ran off .",
]
words = sorted({word for sentence in SENTENCES for word in sentence.split()})
codes = np.array([[words.index(word) for word in sentence.split()] for sentence in SENTENCES])


def conditional(ngrams):
    counts = np.full((len(words),) * ngrams.shape[1], 0.001)
    np.add.at(counts, tuple(ngrams.T), 1)
    return counts / counts.sum(axis=-1, keepdims=True)


trigram = conditional(np.concatenate([codes[:, t : t + 3] for t in range(3)]))
net = pgm.DGM()
net.add(0, words, conditional(codes[:, :1]))
net.add(1, words, conditional(codes[:, :2]), parents=[0])
for t in range(2, 5):
    net.add(t, words, trigram, parents=[t - 2, t - 1])

ve = pgm.VariableElimination(net)
for best in ve.top_k(3):
    print(f"{np.exp(best.log_probability):.3f}", *best.assignment.values())
print("the _ sat:", ve.argmax([1], given={0: "the", 2: "sat"}).assignment[1])
print(
    "A sample that ends in 'off .':",
    *(column[0] for column in ve.sample(1, given={3: "off"}, seed=0).values()),
)
