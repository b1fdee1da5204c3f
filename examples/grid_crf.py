"""Log-linear potentials, exp(w · f), tied across a grid and learnt by maximum likelihood."""

import itertools

import torch

import pgm
from pgm.nn import log_partition

cells = list(itertools.product(range(3), range(3)))
agree, nothing = torch.eye(2), torch.zeros(2, 2)
# Each clique's features, with an axis for each of its cells and a last for the three weights.
cliques = [([cell], torch.tensor([[0.0, 0, 0], [1, 0, 0]])) for cell in cells]
cliques += [
    ([(r, c), (r, c + 1)], torch.stack([nothing, agree, nothing], -1)) for r, c in cells if c < 2
]
cliques += [
    ([(r, c), (r + 1, c)], torch.stack([nothing, nothing, agree], -1)) for r, c in cells if r < 2
]

truth = torch.tensor([-0.4, 1.0, 0.3])
mrf = pgm.MRF(
    pgm.Factor.from_log([pgm.Variable(cell, 2) for cell in scope], (features @ truth).numpy())
    for scope, features in cliques
)
samples = {
    cell: torch.tensor(column)
    for cell, column in pgm.VariableElimination(mrf).sample(300, seed=0).items()
}

weights = torch.zeros(3, requires_grad=True)
optimiser = torch.optim.LBFGS([weights], line_search_fn="strong_wolfe")


def loss():
    optimiser.zero_grad()
    factors = [(scope, features @ weights) for scope, features in cliques]
    value = log_partition(factors) - log_partition(factors, given=samples).mean()
    value.backward()
    return value


optimiser.step(loss)
for name, learnt, true in zip(
    ["bias", "across", "down"], weights.tolist(), truth.tolist(), strict=True
):
    print(f"{name:6} {learnt:+.2f} (truly {true:+.2f})")
print("Every weight is within 0.2 of the truth:", bool((weights - truth).abs().max() < 0.2))
