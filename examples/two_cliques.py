"""An MRF of the cliques {X1, X2, X3} and {X3, X4, X5, X6}, which falls apart once X3 is known."""

import numpy as np

import pgm

x1, x2, x3, x4, x5, x6 = (pgm.Variable(f"X{number}", 2) for number in range(1, 7))


def agreement(*states):
    return 5.0 if len(set(states)) == 1 else 1.0


mrf = pgm.MRF(
    [pgm.Factor.from_function(clique, agreement) for clique in ([x1, x2, x3], [x3, x4, x5, x6])]
)
ve = pgm.VariableElimination(mrf)
print("Cliques:", mrf.maximal_cliques())
print(f"Z = {np.exp(ve.log_partition()):g}")

for given in ({}, {"X3": 1}):
    joint = ve.marginal(["X1", "X6"], given=given)
    product = ve.marginal("X1", given=given) * ve.marginal("X6", given=given)
    print(f"\nP(X1, X6) given {given or 'nothing'}:\n{joint}")
    print("Equal to the product of its marginals:", np.allclose(joint.values, product.values))
