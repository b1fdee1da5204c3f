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
            wanted: Bools, n_before: int, columns: Ragged, width: int, takes_all: bool
        ) -> tuple[Ints, Floats]:
            tallies, sightings, lengths = [], np.zeros(len(wanted)), columns.lengths()
            for first, piece in found.in_pieces():
                owners = first + piece.tokens()
                attributes = piece.attributes
                if n_before or not wanted.all():
                    is_wanted = wanted[attributes] & (offsets[owners] >= n_before)
                    attributes, owners = attributes[is_wanted], owners[is_wanted]
                if takes_all:
                    sightings += np.bincount(attributes, weights_of(owners), len(wanted))
                if (lengths[first : first + piece.n_tokens] == 1).all():
                    seen = attributes * width + columns.items[columns.starts[owners]]
                else:
                    shown = columns.positions(owners)
                    seen = attributes.repeat(shown.lengths()) * width + columns.items[shown.items]
                    owners = owners.repeat(shown.lengths())
                tallies.append(_tally(seen, weights_of(owners)))
            frequent = ((sightings > 0) & (sightings >= self.min_freq)).nonzero()[0]
            keys, counts = map(np.concatenate, zip(*tallies, strict=True))
            keys, counts = _tally(keys, counts) if tallies[1:] else (keys, counts)
            return self._chosen(keys, counts, frequent if takes_all else None, width)

        def of_labels(n: int) -> tuple[Ints, Floats]:
            if n > self.order + 1 or not self.has_transitions:
                return ints([]), np.empty(0)
            # A missing label may hide any transition.
            takes_all = self.all_transitions or (known < 0).any()
            seen = windows(n)
            return self._chosen(
                *_tally(seen.items, weights_of(seen.owners())),
                ints([0]) if takes_all else None,
                k**n,
            )

        self.limits.check_bytes(
            64.0 * k ** (self.order + 1), f"a table of transitions for {k:,} labels", _FEWER_LABELS
        )
        has_edges = self.order > 0 and for_edges.any()
        groups = [
            of_attributes(for_states, 0, gold.candidates, k, self.all_states),
            of_attributes(for_edges, 1, windows(2), k * k, self.all_transitions)
            if has_edges
            else (ints([]), np.empty(0)),
            of_labels(2),
            of_labels(3),
        ]
        keys = [each for each, _ in groups]
        sightings = [each for _, each in groups]
        self._check_size(n_weights := sum(map(len, keys)))
        squares = np.ones(n_weights)
        if len(found.values):
            sums, totals = np.zeros((2, len(for_states)))
            for first, piece in found.in_pieces():
                shares = (
                    np.ones(len(piece.values))
                    if weights is None
                    else weights[first + piece.tokens()]
                )
                sums += np.bincount(piece.attributes, shares * piece.values**2, len(sums))
                totals += np.bincount(piece.attributes, shares, len(sums))
            means = sums / np.where(totals > 0.0, totals, 1.0)
            attributes = np.concatenate([keys[STATES] // k, keys[EDGES] // k**2])
            squares[: len(attributes)] = means[attributes]
        return list(keys), np.concatenate(sightings, dtype=float), squares

    def of_states(
        self, found: Occurrences, n_attributes: int, gold: Gold
    ) -> tuple[list[Ints], Floats, Floats]:
        """As `weights`, where no attribute is for pairs of labels."""
        return self.weights(found, np.ones(n_attributes, bool), np.zeros(n_attributes, bool), gold)

    def _chosen(
        self, distinct: Ints, counts: Floats, attributes: Ints | None, width: int
    ) -> tuple[Ints, Floats]:
        """The keys seen often enough, or else every key of some attributes; and their sightings."""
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


def _tally(keys: Ints, weights: Floats | None) -> tuple[Ints, Floats]:
    """The distinct keys, and each one's total weight."""
    distinct, n_times = np.unique(keys, return_counts=True)
    totals = n_times if weights is None else np.bincount(distinct.searchsorted(keys), weights)
    return distinct, totals.astype(float)
