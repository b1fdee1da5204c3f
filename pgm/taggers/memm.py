"""The maximum-entropy Markov model: a CRF's scores, normalised at every step."""

from dataclasses import replace

import numpy as np

from pgm.chains.constraints import Constraints
from pgm.chains.scores import Scores
from pgm.engine.numerics import log_totals
from pgm.runtime.ragged import Floats, offsets_in
from pgm.taggers.attributes.occurrences import ALL_ONES, Occurrences
from pgm.taggers.groups import EDGES, PAIRS, STATES, TRIPLES, entries_per_token
from pgm.taggers.loglinear import LogLinear
from pgm.taggers.training.likelihood import Problem


class MEMM(LogLinear):
    """p(y | x) is the product of p(y_t | the labels before it, x).

    Parameters and features are the CRF's.
    """

    kind = "memm"

    def _as_trained(self, problem: Problem) -> Problem:
        """Given the true history, each weight is for an attribute and a label: order 0."""
        gold, found, keys, legal = problem.gold, problem.found, problem.keys, problem.constraints
        k, found = gold.labels.size, found.of_tokens(0, found.n_tokens)
        known = gold.all_known("an MEMM")
        offsets = offsets_in(gold.starts)
        tokens, last = found.tokens(), np.roll(known, 1)
        has_edges = np.isin(found.attributes, keys[EDGES] // k**2) & (offsets[tokens] > 0)
        edges = found.where(has_edges)
        # Dropping a key's last label leaves the rest as an attribute.
        histories = [
            (tokens, found.attributes, found.values),
            (tokens[has_edges], edges.attributes * k + last[tokens[has_edges]], edges.values),
            ((offsets > 0).nonzero()[0], last[offsets > 0], ALL_ONES),
            ((offsets > 1).nonzero()[0], (np.roll(known, 2) * k + last)[offsets > 1], ALL_ONES),
        ]
        parts, flat_keys, first = [], [], 0
        for group in (STATES, EDGES, PAIRS, TRIPLES):
            owners, attributes, values = histories[group]
            used, numbers = np.unique(keys[group] // k, return_inverse=True)
            is_used = np.isin(attributes, used)
            own = used.searchsorted(attributes[is_used]) + first
            parts.append((owners[is_used], own, values[is_used] if len(values) else values))
            flat_keys.append((numbers + first) * k + keys[group] % k)
            first += len(used)
        mask = legal.at_ends(gold.starts, k)
        if legal.pairs is not None:
            mask[offsets > 0] &= legal.pairs[last[offsets > 0]]
        no_keys = [keys[STATES][:0]] * 3
        return Problem(
            [np.concatenate(flat_keys), *no_keys],
            0,
            Occurrences.joined(len(known), parts),
            gold,
            Constraints() if mask.all() else Constraints(positions=mask),
        )

    def _entries_per_token(self) -> int:
        return entries_per_token(self.learnt.labels.size, max(self.learnt.order, 1), True)

    def _constrained(self, scores: Scores, legal: Constraints | None) -> Scores:
        """Each step shares its probability among the legal labels alone."""
        if legal is not None:
            local = Constraints(legal.pairs, legal.at_ends(scores.starts, scores.n_labels))
            scores = local.applied_to(scores)
        unary, offsets, order = scores.unary_at(), scores.offsets, scores.order

        def normalised(tables: Floats, n_before: int, where: np.ndarray) -> Floats:
            return tables - _log_totals(
                tables + unary[where].reshape(-1, *[1] * n_before, scores.n_labels)
            )

        if scores.transitions is None:
            return replace(scores, unary=unary - _log_totals(unary))
        steps = normalised(np.asarray(scores.transitions), order, offsets >= order)
        opening = {2: normalised(scores.opening[2], 1, offsets == 1)} if order == 2 else {}
        unary[offsets == 0] -= _log_totals(unary[offsets == 0])
        return replace(scores, unary=unary, transitions=steps, opening=opening)


def _log_totals(logs: Floats) -> Floats:
    """A dead end has nothing to share, and gets zero."""
    return np.nan_to_num(log_totals(logs), neginf=0.0)
