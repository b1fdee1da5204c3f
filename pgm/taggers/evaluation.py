"""How good some predicted labels are: by token, and by entity as conlleval counts them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, repeat
from operator import eq, is_not
from typing import Any, NamedTuple

import numpy as np

from pgm.chains.entities import Tag, entities_in, is_well_formed, marks_ends, tags_of
from pgm.errors import InvalidQuestion, listing
from pgm.factors.display import columns
from pgm.runtime.ragged import Bools
from pgm.taggers.attributes.features import Sentences
from pgm.taggers.training.gold import check_aligned, read_weights

LabelRows = Iterable[Iterable[Any]]


class EntityCounts(NamedTuple):
    """Entities in the gold labels, in the predicted ones, and in both.

    A share of nothing is zero.
    """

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
    """`accuracy` over `n_tokens`, and the `entities` in all and `by_kind`.

    Labels such as parts of speech mark no entities.

    Each of those has `precision`, `recall` and `f1`, and counts the `gold`, `predicted` and
    `correct` ones.
    """

    n_tokens: int
    accuracy: float
    entities: EntityCounts
    by_kind: dict[str, EntityCounts]

    def __repr__(self) -> str:
        rows = [
            [
                kind,
                *(f"{100 * share:.2f}" for share in (each.precision, each.recall, each.f1)),
                *map(str, each),
            ]
            for kind, each in [("all", self.entities), *self.by_kind.items()]
            if kind or len(self.by_kind) > 1
        ]
        table = columns(
            [["entities", "precision", "recall", "F1", "gold", "predicted", "correct"], *rows]
        )
        return (
            f"accuracy {100 * self.accuracy:.2f}% of {self.n_tokens:,} tokens"
            + f"\n{table}" * bool(self.by_kind)
        )


def evaluate(y_true: LabelRows, y_pred: LabelRows, *, strict: bool = False) -> Evaluation:
    """Token accuracy, and entity precision, recall and F1.

    An entity is right if its kind and both ends are.

    As in conlleval, an entity may start with any letter. With `strict`, as in seqeval's strict
    mode, it counts only if it is well formed in IOB2, or in BIOES where the labels mark ends. A
    gold label of None is unknown, and its token is not scored.
    """
    gold, predicted = aligned(y_true, y_pred)
    tags = _entity_tags(gold, predicted, must_have_entities=strict)
    wanted, found = (_entities(each, tags, strict) if tags else set() for each in (gold, predicted))
    counters = [Counter(kind for kind, _, _ in each) for each in (wanted, found, wanted & found)]
    by_kind = {
        kind: EntityCounts(*(each[kind] for each in counters))
        for kind in sorted(counters[0] | counters[1])
    }
    is_right, is_known = _judged(gold, predicted)
    accuracy = float(is_right[is_known].mean())
    return Evaluation(
        int(is_known.sum()), accuracy, EntityCounts(*(each.total() for each in counters)), by_kind
    )


def _entity_tags(gold: Sentences, predicted: Sentences, must_have_entities: bool) -> dict[Any, Tag]:
    """Empty where the labels mark no entities, even if some are called E or S."""
    tags = tags_of({*gold.items, *predicted.items})
    known = {label: tag for label, tag in tags.items() if tag}
    if len(known) == len(tags):
        return known
    letters = {tag.letter for tag in known.values()}
    has_entities = any(tag.kind and tag.letter in "BI" for tag in known.values())
    if must_have_entities or has_entities or (letters >= set("BE") and 2 * len(known) > len(tags)):
        raise InvalidQuestion(
            f"the labels {listing(sorted(tags.keys() - known.keys(), key=str))} are "
            "neither O nor part of an entity, "
            "as B-X, I-X, E-X and S-X are; "
            "rename them, or score tokens alone with flat_accuracy_score"
        )
    return {}


def _entities(labels: Sentences, tags: dict[Any, Tag], strict: bool) -> set[tuple[str, int, int]]:
    row = list(map(tags.__getitem__, labels.items))
    has_ends = marks_ends(tags.values())
    return {
        (kind, first + start, first + stop)
        for first, last in pairwise(labels.starts.tolist())
        for kind, start, stop in entities_in(row[first:last])
        if not strict or is_well_formed(row[first + start : first + stop], has_ends)
    }


def _judged(gold: Sentences, predicted: Sentences) -> tuple[Bools, Bools]:
    """Whether each token is right, and whether its gold label is known."""
    is_known = np.fromiter(map(is_not, gold.items, repeat(None)), np.bool_)
    if not is_known.any():
        raise InvalidQuestion("no token has a gold label")
    return np.fromiter(map(eq, gold.items, predicted.items), np.bool_), is_known


def entity_f1_score(y_true: LabelRows, y_pred: LabelRows, *, strict: bool = False) -> float:
    """The F1 of `evaluate` over all entities, as a scorer takes it.

    The labels must mark entities.
    """
    gold, predicted = aligned(y_true, y_pred)
    tags = _entity_tags(gold, predicted, must_have_entities=True)
    wanted, found = (_entities(each, tags, strict) for each in (gold, predicted))
    return EntityCounts(len(wanted), len(found), len(wanted & found)).f1


def flat_accuracy_score(y_true: LabelRows, y_pred: LabelRows, sample_weight: Any = None) -> float:
    """The share of tokens that are right. The weights are the sentences'."""
    gold, predicted = aligned(y_true, y_pred)
    weights = read_weights(sample_weight, len(gold.starts) - 1).repeat(np.diff(gold.starts))
    is_right, is_known = _judged(gold, predicted)
    return float(np.average(is_right, weights=weights * is_known))


def sequence_accuracy_score(y_true: LabelRows, y_pred: LabelRows) -> float:
    """The share of sentences that are right throughout."""
    gold, predicted = aligned(y_true, y_pred)
    is_right, is_known = _judged(gold, predicted)
    wrong = np.flatnonzero(is_known & ~is_right)
    return 1.0 - len(np.unique(gold.starts.searchsorted(wrong, side="right"))) / (
        len(gold.starts) - 1
    )


def aligned(y_true: LabelRows, y_pred: LabelRows) -> tuple[Sentences, Sentences]:
    gold = Sentences.of(y_true, "y_true")
    predicted = Sentences.of(y_pred, "y_pred")
    check_aligned(gold, predicted, "the gold labels", "the prediction")
    if not gold.items:
        raise InvalidQuestion("there are no tokens to score")
    return gold, predicted
