"""Which weights a model has: those that the training data shows, or all."""

from typing import NamedTuple

import numpy as np

from pgm.engine.ragged import Bools, Floats, Ints, Ragged, ints, offsets_in
from pgm.inference.limits import Limits
from pgm.taggers.gold import Gold
from pgm.taggers.linear import EDGES, STATES
from pgm.taggers.occurrences import Occurrences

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
        """The sorted keys of each group; and for every weight its sightings, and its attribute's mean square.

        A sentence of weight zero shows nothing.
        """
        k, known, offsets = gold.labels.size, gold.known, offsets_in(gold.starts)
        counts = np.repeat(gold.weights > 0.0, np.diff(gold.starts))
        tokens = found.tokens()

        def windows(n: int) -> Ragged:
            """Each token's last n labels as one column, where they are known."""
            is_known, columns = counts & (offsets >= n - 1), np.zeros(len(known), np.int64)
            for back in reversed(range(n)):
                is_known &= np.roll(known, back) >= 0
                columns = columns * k + np.roll(known, back)
            return Ragged(np.arange(len(known) + 1), columns).where(is_known)

        def of_attributes(wanted: Bools, columns: Ragged, width: int, takes_all: bool) -> tuple[Ints, Ints]:
            attributes, owners = found.attributes[wanted], tokens[wanted]
            if (columns.lengths() == 1).all():
                seen = attributes * width + columns.items[owners]
            else:
                shown = columns.positions(owners)
                seen = attributes.repeat(shown.lengths()) * width + columns.items[shown.items]
            frequent = (np.bincount(attributes) >= max(self.min_freq, 1)).nonzero()[0] if takes_all else None
            return self._chosen(seen, frequent, width)

        def of_labels(n: int) -> tuple[Ints, Ints]:
            if n > self.order + 1 or not self.has_transitions:
                return ints([]), ints([])
            takes_all = self.all_transitions or (known[counts] < 0).any()  # a missing label may hide any transition
            return self._chosen(windows(n).items, ints([0]) if takes_all else None, k**n)

        self.limits.check_bytes(64.0 * k ** (self.order + 1), f"a table of transitions for {k:,} labels", _FEWER_LABELS)
        is_state = for_states[found.attributes] & counts[tokens]
        is_edge = (for_edges & (self.order > 0))[found.attributes] & (counts & (offsets > 0))[tokens]
        keys, sightings = zip(
            of_attributes(is_state, gold.candidates, k, self.all_states),
            of_attributes(is_edge, windows(2), k * k, self.all_transitions),
            of_labels(2),
            of_labels(3),
            strict=True,
        )
        self._check_size(n_weights := sum(map(len, keys)))
        squares = np.ones(n_weights)
        if len(found.values):
            means = np.bincount(found.attributes, found.values**2) / np.bincount(found.attributes)
            attributes = np.concatenate([keys[STATES] // k, keys[EDGES] // k**2])
            squares[: len(attributes)] = means[attributes]
        return list(keys), np.concatenate(sightings, dtype=float), squares

    def _chosen(self, seen: Ints, attributes: Ints | None, width: int) -> tuple[Ints, Ints]:
        """The keys seen often enough, or else every key of some attributes; and their sightings."""
        distinct, counts = np.unique(seen, return_counts=True)
        if attributes is None:
            return distinct[counts >= self.min_freq], counts[counts >= self.min_freq]
        self._check_size(len(attributes) * width)
        keys, is_kept = (attributes[:, None] * width + np.arange(width)).ravel(), np.isin(distinct // width, attributes)
        sightings = np.zeros_like(keys)
        sightings[keys.searchsorted(distinct[is_kept])] = counts[is_kept]
        return keys, sightings

    def _check_size(self, n_weights: int) -> None:
        self.limits.check_bytes(n_weights * BYTES_PER_WEIGHT, f"training {n_weights:,} weights", ADVICE)
