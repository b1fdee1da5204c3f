"""How a log-linear model's four groups of weights add up to a chain's scores, and the way back."""

from typing import NamedTuple

import numpy as np

from pgm.chains.scores import Scores
from pgm.runtime.ragged import Floats, Ints, offsets_in

# Weights for an attribute with a label or with a pair of labels, and for a pair or a triple of
# labels alone.
GROUPS = ("states", "edges", "pairs", "triples")
STATES, EDGES, PAIRS, TRIPLES = range(4)
N_LABELS_SEEN = (1, 2, 2, 3)


class GroupScores(NamedTuple):
    """The scores that each group gives, or their expected uses.

    A group that plays no part is None.
    """

    states: Floats  # T x K
    edges: Floats | None  # T x K^2
    pairs: Floats | None  # K^2
    triples: Floats | None  # K^3

    def scores(self, starts: Ints) -> Scores:
        k = self.states.shape[1]
        if self.pairs is None:
            return Scores(k, 0, starts, self.states, None, None, {}, {})
        order = 1 if self.triples is None else 2
        first_pairs = pairs = self.pairs.reshape(k, k)
        if self.edges is not None:
            offsets = offsets_in(starts)
            tables = self.edges.reshape(-1, k, k) + pairs
            first_pairs, pairs = tables[offsets == 1], tables[offsets >= order]
        if self.triples is None:
            return Scores(k, 1, starts, self.states, None, pairs, {}, {})
        steps = self.triples.reshape(k, k, k) + pairs[..., None, :, :]
        return Scores(k, 2, starts, self.states, None, steps, {2: first_pairs}, {})

    def uses(self, scores: Scores, marginals: Floats, windows: Floats) -> "GroupScores":
        """The transpose of `scores`: from the chain's expected counts to those of these tables."""
        if self.pairs is None:
            return GroupScores(marginals, None, None, None)
        n_histories = scores.n_labels ** (scores.order - 1)
        pairs = windows.reshape(len(windows), n_histories, self.pairs.size).sum(axis=1)
        edges = None
        if self.edges is not None:
            edges = np.zeros(self.edges.shape)
            edges[scores.offsets > 0] = pairs
        triples = (
            None if self.triples is None else windows[scores.table_offsets >= 2].sum(axis=0).ravel()
        )
        return GroupScores(marginals, edges, pairs.sum(axis=0), triples)


def step_tables(
    keys: list[Ints], weights: list[Floats], n_labels: int, order: int
) -> list[Floats | None]:
    """The weights of PAIRS and TRIPLES as full tables, as far as the order has them."""
    tables: list[Floats | None] = [None, None]
    for n in range(order):
        tables[n] = table = np.zeros(n_labels ** (n + 2))
        table[keys[PAIRS + n]] = weights[PAIRS + n]
    return tables


def split(vector: Floats, sizes: list[int]) -> list[Floats]:
    """A view for each group."""
    a, b, c, _ = sizes
    return [vector[:a], vector[a : a + b], vector[a + b : a + b + c], vector[a + b + c :]]


def entries_per_token(n_labels: int, order: int, has_own_tables: bool) -> int:
    return int(n_labels ** (order + 1 if has_own_tables else max(order, 1)))
