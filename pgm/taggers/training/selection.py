"""Which weights a model has: those that the training data shows, or all."""

from typing import NamedTuple

import numpy as np

from pgm.limits import Limits
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, ints, offsets_in
from pgm.taggers.attributes.occurrences import Occurrences
from pgm.taggers.groups import EDGES, STATES
from pgm.taggers.training.gold import Gold

BYTES_PER_WEIGHT = 250  # in training: the optimiser's vectors and history, and the shards' copies
ADVICE = "raise min_freq, or keep to the pairs seen in training"
_FEWER_LABELS = "lower markov_order, or check that those are the labels"


class Selection(NamedTuple):
    order: int
    has_transitions: bool
    all_states: bool
    all_transitions: bool
    min_freq: float
    limits: Limits

    def weights(
        self, found: Occurrences, for_states: Bools, for_edges: Bools, gold: Gold
    ) -> tuple[list[Ints], Floats, Floats]:
        """Each group's sorted keys; each weight's count; and its attribute's mean square.

        A sighting counts with its sentence's weight.
        """
        k, known, offsets = gold.labels.size, gold.known, offsets_in(gold.starts)
        weights = None if (gold.weights == 1.0).all() else gold.weights.repeat(np.diff(gold.starts))
        tokens = found.tokens()

        def weights_of(tokens: Ints) -> Floats | None:
            return None if weights is None else weights[tokens]

        def windows(n: int) -> Ragged:
            """Each token's last n labels as one column, where they are known."""
            is_known, columns = offsets >= n - 1, np.zeros(len(known), np.int64)
            for back in reversed(range(n)):
                is_known &= np.roll(known, back) >= 0
                columns = columns * k + np.roll(known, back)
            return Ragged(np.arange(len(known) + 1), columns).where(is_known)

        def of_attributes(
            wanted: Bools, columns: Ragged, width: int, takes_all: bool
        ) -> tuple[Ints, Floats]:
            attributes, owners = found.attributes[wanted], tokens[wanted]
            frequent = None
            if takes_all:
                sightings = np.bincount(attributes, weights_of(owners))
                frequent = ((sightings > 0) & (sightings >= self.min_freq)).nonzero()[0]
            if (columns.lengths() == 1).all():
                seen = attributes * width + columns.items[owners]
            else:
                shown = columns.positions(owners)
                seen = attributes.repeat(shown.lengths()) * width + columns.items[shown.items]
                owners = owners.repeat(shown.lengths())
            return self._chosen(seen, weights_of(owners), frequent, width)

        def of_labels(n: int) -> tuple[Ints, Floats]:
            if n > self.order + 1 or not self.has_transitions:
                return ints([]), np.empty(0)
            # A missing label may hide any transition.
            takes_all = self.all_transitions or (known < 0).any()
            seen = windows(n)
            return self._chosen(
                seen.items, weights_of(seen.owners()), ints([0]) if takes_all else None, k**n
            )

        self.limits.check_bytes(
            64.0 * k ** (self.order + 1), f"a table of transitions for {k:,} labels", _FEWER_LABELS
        )
        is_state = for_states[found.attributes]
        is_edge = (for_edges & (self.order > 0))[found.attributes] & (offsets > 0)[tokens]
        groups = [
            of_attributes(is_state, gold.candidates, k, self.all_states),
            of_attributes(is_edge, windows(2), k * k, self.all_transitions),
            of_labels(2),
            of_labels(3),
        ]
        keys = [each for each, _ in groups]
        sightings = [each for _, each in groups]
        self._check_size(n_weights := sum(map(len, keys)))
        squares = np.ones(n_weights)
        if len(found.values):
            shares = np.ones(len(tokens)) if weights is None else weights[tokens]
            means = np.bincount(found.attributes, shares * found.values**2) / np.bincount(
                found.attributes, shares
            )
            attributes = np.concatenate([keys[STATES] // k, keys[EDGES] // k**2])
            squares[: len(attributes)] = means[attributes]
        return list(keys), np.concatenate(sightings, dtype=float), squares

    def of_states(
        self, found: Occurrences, n_attributes: int, gold: Gold
    ) -> tuple[list[Ints], Floats, Floats]:
        """As `weights`, where no attribute is for pairs of labels."""
        return self.weights(found, np.ones(n_attributes, bool), np.zeros(n_attributes, bool), gold)

    def _chosen(
        self, seen: Ints, weights: Floats | None, attributes: Ints | None, width: int
    ) -> tuple[Ints, Floats]:
        """The keys seen often enough, or else every key of some attributes; and their sightings."""
        distinct, n_times = np.unique(seen, return_counts=True)
        totals = n_times if weights is None else np.bincount(distinct.searchsorted(seen), weights)
        counts = totals.astype(float)
        if attributes is None:
            return distinct[counts >= self.min_freq], counts[counts >= self.min_freq]
        self._check_size(len(attributes) * width)
        keys = (attributes[:, None] * width + np.arange(width)).ravel()
        is_kept = np.isin(distinct // width, attributes)
        sightings = np.zeros(len(keys))
        sightings[keys.searchsorted(distinct[is_kept])] = counts[is_kept]
        return keys, sightings

    def _check_size(self, n_weights: int) -> None:
        self.limits.check_bytes(
            n_weights * BYTES_PER_WEIGHT, f"training {n_weights:,} weights", ADVICE
        )
