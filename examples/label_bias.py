"""Label bias: a state with one way out passes on all its probability, whatever the next letter is.

Two words share a first letter. The MEMM must choose between them there, and cannot change its mind.
"""

from itertools import pairwise

import pgm

paths = {"rob": ["rob1", "rob2", "rob3"], "rib": ["rib1", "rib2", "rib3"]}
steps = [pair for path in paths.values() for pair in pairwise(path)]
words = ["rob"] * 30 + ["rib"] * 10
X = [[[letter] for letter in word] for word in words]
y = [paths[word] for word in words]

for model in (pgm.MEMM, pgm.CRF):
    tagger = model(c2=0.1, constraints=steps).fit(X, y)
    best = tagger.chain([["r"], ["i"], ["b"]]).argmax()
    print(f"{model.__name__}: r i b is read as {best.assignment[0][:3]}")
