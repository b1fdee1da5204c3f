"""How good some predicted labels are: by token, and by entity as conlleval counts them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from operator import eq
from typing import Any, NamedTuple

import numpy as np

from pgm.chains.constraints import entities_in, tag_parts
from pgm.errors import InvalidQuestion
from pgm.factors.display import columns
from pgm.taggers.features import Sentences
from pgm.taggers.gold import check_aligned, read_weights

Labels = Iterable[Iterable[Any]]


class Counts(NamedTuple):
    """Entities in the gold labels, in the predicted ones, and in both. A share of nothing is zero."""

    gold: int
    predicted: int
    correct: int

    @property
    def precision(self) -> float:
        return self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 2 * self.correct / max(self.gold + self.predicted, 1)


@dataclass(frozen=True)
class Evaluation:
    """`accuracy` over `n_tokens`, and the `entities` in all and `by_kind`; labels such as parts of speech mark none.

    Each of those has `precision`, `recall` and `f1`, and counts the `gold`, `predicted` and `correct` ones.
    """

    n_tokens: int
    accuracy: float
    entities: Counts
    by_kind: dict[str, Counts]

    def __repr__(self) -> str:
        rows = [
            [kind, *(f"{100 * share:.2f}" for share in (each.precision, each.recall, each.f1)), *map(str, each)]
            for kind, each in [("all", self.entities), *self.by_kind.items()]
        ]
        table = columns([["entities", "precision", "recall", "F1", "gold", "predicted", "correct"], *rows])
        return f"accuracy {100 * self.accuracy:.2f}% of {self.n_tokens:,} tokens" + f"\n{table}" * bool(self.by_kind)


def evaluate(y_true: Labels, y_pred: Labels) -> Evaluation:
    """Token accuracy, and entity precision, recall and F1. An entity is right if its kind and both ends are."""
    gold, predicted = aligned(y_true, y_pred)
    parts = {label: tag_parts(label) for label in {*gold.items, *predicted.items}}
    # Among parts of speech, "E" or "S" is no prefix.
    has_entities = all(parts.values()) or any(each and each[1] for each in parts.values())
    wanted, found = (_entities(each, parts) if has_entities else set() for each in (gold, predicted))
    counters = [Counter(kind for kind, _, _ in each) for each in (wanted, found, wanted & found)]
    by_kind = {kind: Counts(*(each[kind] for each in counters)) for kind in sorted(counters[0] | counters[1])}
    accuracy = sum(map(eq, gold.items, predicted.items)) / len(gold.items)
    return Evaluation(len(gold.items), accuracy, Counts(*(each.total() for each in counters)), by_kind)


def _entities(labels: Sentences, parts: dict[Any, tuple[str, str] | None]) -> set[tuple[str, int, int]]:
    tags = list(map(parts.__getitem__, labels.items))
    return {
        (kind, first + start, first + stop)
        for first, last in pairwise(labels.starts.tolist())
        for kind, start, stop in entities_in(tags[first:last])
    }


def entity_f1_score(y_true: Labels, y_pred: Labels) -> float:
    """The F1 of `evaluate` over all entities, as a scorer takes it."""
    return evaluate(y_true, y_pred).entities.f1


def flat_accuracy_score(y_true: Labels, y_pred: Labels, sample_weight: Any = None) -> float:
    """The share of tokens that are right. The weights are the sentences'."""
    gold, predicted = aligned(y_true, y_pred)
    weights = read_weights(sample_weight, len(gold.starts) - 1).repeat(np.diff(gold.starts))
    return float(np.average(list(map(eq, gold.items, predicted.items)), weights=weights))


def sequence_accuracy_score(y_true: Labels, y_pred: Labels) -> float:
    """The share of sentences that are right throughout."""
    gold, predicted = aligned(y_true, y_pred)
    wrong = np.flatnonzero(~np.fromiter(map(eq, gold.items, predicted.items), np.bool_))
    return 1.0 - len(np.unique(gold.starts.searchsorted(wrong, side="right"))) / (len(gold.starts) - 1)


def aligned(y_true: Labels, y_pred: Labels) -> tuple[Sentences, Sentences]:
    gold, predicted = Sentences.of(y_true, "y_true"), Sentences.of(y_pred, "y_pred")
    check_aligned(gold, predicted, "the gold labels", "the prediction")
    if not gold.items:
        raise InvalidQuestion("there are no tokens to score")
    return gold, predicted
