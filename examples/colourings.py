"""One elimination in three semirings: can a graph be coloured, how often, and how cheaply?"""

import networkx as nx
import numpy as np

import pgm

BOOLEAN = pgm.Semiring(
    np.logical_or, np.logical_and, np.isfinite, lambda truth: np.where(truth, 0.0, -np.inf)
)
COUNTING = pgm.Semiring(
    np.add, np.multiply, from_log=lambda logs: np.isfinite(logs).astype(float), to_log=np.log
)
# A cost is -log.
MIN_SUM = pgm.Semiring(np.minimum, np.add, from_log=np.negative, to_log=np.negative)

graph = nx.petersen_graph()
nodes = [pgm.Variable(node, ["red", "green", "gold"]) for node in graph]
differ = [
    pgm.Factor.from_function([nodes[a], nodes[b]], lambda one, other: one != other)
    for a, b in graph.edges
]
prices = [pgm.Factor.from_log(node, [-1, -2, -10]) for node in nodes]

print("Three colours suffice:", bool(pgm.eliminate(differ, semiring=BOOLEAN).values))
print(f"Colourings: {pgm.eliminate(differ, semiring=COUNTING).values:.0f}")
print(f"Lowest price: {-pgm.eliminate(differ + prices, semiring=MIN_SUM).log_values:.0f}")
