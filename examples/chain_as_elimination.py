"""Forward, backward and Viterbi are variable elimination: the same numbers from both engines."""

import numpy as np

import pgm

random = np.random.default_rng(0)
unary, transitions = random.normal(size=(5, 3)), random.normal(size=(3, 3))
chain = pgm.Chain(unary, transitions)

y = [pgm.Variable(t, 3) for t in range(5)]
nodes = [pgm.Factor.from_log(y[t], unary[t]) for t in range(5)]
edges = [pgm.Factor.from_log(y[t : t + 2], transitions) for t in range(4)]

for name, semiring in [("sum-product", pgm.SUM_PRODUCT), ("max-product", pgm.MAX_PRODUCT)]:
    print(f"Position 2 under {name}")
    print("  forward table         ", chain.log_forward(semiring)[2])
    print(
        "  eliminating 0, 1      ",
        pgm.eliminate(nodes[:3] + edges[:2], [2], [0, 1], semiring).log_values,
    )
    print("  backward table        ", chain.log_backward(semiring)[2])
    print(
        "  eliminating 4, 3      ",
        pgm.eliminate(nodes[3:] + edges[2:], [2], [4, 3], semiring).log_values,
    )

ve = pgm.VariableElimination(chain.to_mrf(), order=[0, 1, 2, 3, 4])
print(ve.plan("argmax"))
is_same = list(ve.argmax().assignment.values()) == list(chain.argmax().assignment)
print("The Viterbi path is the general argmax:", is_same)
