"""What a CRF or an MEMM has learnt: attributes, labels, and the weights that are not zero."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from pgm.chains.scores import Scores
from pgm.documents import Document, Reader
from pgm.errors import InvalidModel
from pgm.factors.coding import decode
from pgm.factors.variable import Variable
from pgm.results import FitReport
from pgm.runtime.ragged import Floats, Ints
from pgm.taggers.attributes.features import Features
from pgm.taggers.attributes.occurrences import Occurrences
from pgm.taggers.attributes.vocabulary import Vocabulary
from pgm.taggers.groups import EDGES, GROUPS, N_LABELS_SEEN, STATES, GroupScores, step_tables
from pgm.taggers.products import WeightRows

LARGEST_WEIGHT = 1e100
_MOST_TRANSITIONS = 100_000_000


@dataclass
class Weights:
    labels: Variable
    order: int
    features: Features
    keys: list[Ints]  # of each group, ascending
    values: list[Floats]
    n_trained: int  # with those that came out as zero
    report: FitReport

    document_keys: ClassVar = (
        "markov_order",
        "tokens",
        "template",
        "training",
        "attributes",
        *GROUPS,
    )

    def as_document(self) -> Document:
        features, report = self.features, self.report
        groups = zip(GROUPS, self.keys, self.values, strict=True)
        return {
            "markov_order": self.order,
            "tokens": features.kind,
            "template": features.template and features.template.text,
            "training": {
                "n_weights": self.n_trained,
                "history": report.history,
                "converged": report.converged,
            },
            "attributes": features.attributes,
            **{name: {"keys": keys, "weights": values} for name, keys, values in groups},
        }

    @classmethod
    def from_document(cls, document: Document, reader: Reader, labels: Variable) -> Self:
        order, training = document["markov_order"], document["training"]
        is_known = type(order) is int and order in range(3)
        if not is_known or labels.size ** (order + 1) > _MOST_TRANSITIONS:
            raise InvalidModel(
                f"markov_order is 0, 1 or 2, with at most {_MOST_TRANSITIONS:,} transitions"
            )
        report = FitReport(tuple(map(float, training["history"])), bool(training["converged"]))
        features = Features.from_document(document)
        weights = cls(labels, order, features, [], [], int(training["n_weights"]), report)
        for group, name in enumerate(GROUPS):
            with reader.at(name):
                keys = reader.array(document[name]["keys"], np.int64)
                weights._add_group(group, keys, reader.array(document[name]["weights"]))
        return weights

    def _add_group(self, group: int, keys: Ints, values: Floats) -> None:
        if keys.ndim != 1 or keys.shape != values.shape or not (abs(values) < LARGEST_WEIGHT).all():
            raise InvalidModel("each key needs one finite weight")
        n_rows = len(self.features.vocabulary) if group <= EDGES else 1
        n_keys = n_rows * self.width(group) if N_LABELS_SEEN[group] <= self.order + 1 else 0
        bounded = np.concatenate([[-1], keys, [n_keys]])
        if not (bounded[1:] > bounded[:-1]).all():
            raise InvalidModel(f"the keys must ascend from 0, and stay below {n_keys:,}")
        self.keys.append(keys)
        self.values.append(values)

    def without_zeros(self) -> "Weights":
        keys = [each[values != 0.0] for each, values in zip(self.keys, self.values, strict=True)]
        is_used = np.zeros(len(self.features.vocabulary), np.bool_)
        for group in (STATES, EDGES):
            is_used[keys[group] // self.width(group)] = True
        features, numbers = self.features, is_used.cumsum() - 1
        if not is_used.all():
            features = replace(
                features, vocabulary=Vocabulary(features.vocabulary.names.where(is_used))
            )
            for group in (STATES, EDGES):
                attributes, columns = np.divmod(keys[group], self.width(group))
                keys[group] = numbers[attributes] * self.width(group) + columns
        values = [each[each != 0.0] for each in self.values]
        return Weights(self.labels, self.order, features, keys, values, self.n_trained, self.report)

    def width(self, group: int) -> int:
        return int(self.labels.size ** N_LABELS_SEEN[group])

    def scores(self, found: Occurrences, starts: Ints) -> Scores:
        states, edges, pairs, triples = self._arranged
        groups = GroupScores(states.times(found), edges and edges.times(found), pairs, triples)
        return groups.scores(starts)

    def tables(self, found: Occurrences) -> tuple[Floats, Any]:
        """The scores of STATES, and any table of PAIRS."""
        return self._arranged[0].times(found), self._arranged[2]

    @cached_property
    def _arranged(self) -> list[Any]:
        rows = [
            WeightRows.of(
                self.keys[group],
                self.values[group],
                self.width(group),
                len(self.features.vocabulary),
            )
            if group == STATES or len(self.keys[group])
            else None
            for group in (STATES, EDGES)
        ]
        return [*rows, *step_tables(self.keys, self.values, self.labels.size, self.order)]

    def _unpacked(self, group: int) -> tuple[Ints, list[Ints]]:
        """Each weight's attribute, and its labels from the oldest."""
        attributes, columns = np.divmod(self.keys[group], self.width(group))
        return attributes, list(
            np.unravel_index(columns, [self.labels.size] * N_LABELS_SEEN[group])
        )

    def named(self, group: int) -> dict[tuple[Any, ...], float]:
        attributes, labels = self._unpacked(group)
        parts = [decode(self.labels, each).tolist() for each in labels]
        if group <= EDGES:
            parts.insert(0, np.array(self.features.attributes, object)[attributes].tolist())
        return dict(zip(zip(*parts, strict=True), self.values[group].tolist(), strict=True))

    def carried_over(self, labels: Variable, features: Features, keys: list[Ints]) -> Floats:
        """Another model's weights, each starting from the one here that means the same."""
        new_attributes = features.vocabulary.find(self.features.vocabulary.names)
        new_labels = np.array([labels.positions.get(label, -1) for label in self.labels.states])
        groups = [np.zeros(len(each)) for each in keys]
        for group, values in enumerate(groups):
            attributes, old_labels = self._unpacked(group)
            wanted = new_attributes[attributes] if group <= EDGES else attributes
            for each in old_labels:
                wanted = np.where(
                    (wanted < 0) | (new_labels[each] < 0),
                    -1,
                    wanted * labels.size + new_labels[each],
                )
            places = keys[group].searchsorted(wanted)
            is_kept = np.append(keys[group], -2)[places] == wanted
            values[places[is_kept]] = self.values[group][is_kept]
        return np.concatenate(groups)
