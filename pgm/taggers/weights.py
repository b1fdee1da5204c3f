"""What a CRF or an MEMM has learnt: attributes, labels, and the weights that are not zero."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pgm.chains.scores import Scores
from pgm.engine.ragged import Floats, Ints
from pgm.factors.coding import decode
from pgm.factors.variable import Variable
from pgm.learn.em import Report
from pgm.taggers.features import Features
from pgm.taggers.linear import EDGES, N_LABELS_SEEN, STATES, Tables, step_tables
from pgm.taggers.occurrences import Occurrences
from pgm.taggers.sparse import Rows
from pgm.taggers.vocabulary import Vocabulary


@dataclass
class Weights:
    labels: Variable
    order: int
    features: Features
    keys: list[Ints]  # of each group, ascending
    values: list[Floats]
    n_trained: int  # with those that came out as zero
    report: Report

    def without_zeros(self) -> "Weights":
        keys = [each[values != 0.0] for each, values in zip(self.keys, self.values, strict=True)]
        is_used = np.zeros(len(self.features.vocabulary), np.bool_)
        for group in (STATES, EDGES):
            is_used[keys[group] // self.width(group)] = True
        features, numbers = self.features, is_used.cumsum() - 1
        if not is_used.all():
            features = replace(features, vocabulary=Vocabulary(features.vocabulary.names.where(is_used)))
            for group in (STATES, EDGES):
                attributes, columns = np.divmod(keys[group], self.width(group))
                keys[group] = numbers[attributes] * self.width(group) + columns
        values = [each[each != 0.0] for each in self.values]
        return Weights(self.labels, self.order, features, keys, values, self.n_trained, self.report)

    def width(self, group: int) -> int:
        return int(self.labels.size ** N_LABELS_SEEN[group])

    def scores(self, found: Occurrences, starts: Ints) -> Scores:
        states, edges, pairs, triples = self._arranged
        return Tables(states.times(found), edges and edges.times(found), pairs, triples).scores(starts)

    @cached_property
    def _arranged(self) -> list[Any]:
        rows = [
            Rows.of(self.keys[group], self.values[group], self.width(group), len(self.features.vocabulary))
            if group == STATES or len(self.keys[group])
            else None
            for group in (STATES, EDGES)
        ]
        return [*rows, *step_tables(self.keys, self.values, self.labels.size, self.order)]

    def _unpacked(self, group: int) -> tuple[Ints, list[Ints]]:
        """Each weight's attribute, and its labels from the oldest."""
        attributes, columns = np.divmod(self.keys[group], self.width(group))
        return attributes, list(np.unravel_index(columns, [self.labels.size] * N_LABELS_SEEN[group]))

    def named(self, group: int) -> dict[tuple[Any, ...], float]:
        attributes, labels = self._unpacked(group)
        parts = [decode(self.labels, each).tolist() for each in labels]
        if group <= EDGES:
            parts.insert(0, np.array(self.features.attributes, object)[attributes].tolist())
        return dict(zip(zip(*parts, strict=True), self.values[group].tolist(), strict=True))

    def carried_over(self, labels: Variable, features: Features, keys: list[Ints]) -> Floats:
        """Another model's weights, each starting from the one here with the same attribute and labels."""
        new_attributes = features.vocabulary.find(self.features.vocabulary.names)
        new_labels = np.array([labels.positions.get(label, -1) for label in self.labels.states])
        groups = [np.zeros(len(each)) for each in keys]
        for group, values in enumerate(groups):
            attributes, old_labels = self._unpacked(group)
            wanted = new_attributes[attributes] if group <= EDGES else attributes
            for each in old_labels:
                wanted = np.where((wanted < 0) | (new_labels[each] < 0), -1, wanted * labels.size + new_labels[each])
            places = keys[group].searchsorted(wanted)
            is_kept = np.append(keys[group], -2)[places] == wanted
            values[places[is_kept]] = self.values[group][is_kept]
        return np.concatenate(groups)
