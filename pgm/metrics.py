"""How good a tagger's labels are.

Any other `flat_NAME` is scikit-learn's metric `NAME` over all the tokens, as in sklearn-crfsuite.
"""

from collections.abc import Callable
from itertools import compress
from typing import Any

from pgm.errors import extra
from pgm.taggers.evaluation import (
    LabelRows,
    aligned,
    entity_f1_score,
    evaluate,
    flat_accuracy_score,
    sequence_accuracy_score,
)

__all__ = ["entity_f1_score", "evaluate", "flat_accuracy_score", "sequence_accuracy_score"]


def __getattr__(name: str) -> Callable[..., Any]:
    if not name.startswith("flat_"):
        raise AttributeError(f"pgm.metrics has no attribute {name!r}")
    metric = getattr(extra("sklearn.metrics", name, "sklearn"), name.removeprefix("flat_"))

    def flat(y_true: LabelRows, y_pred: LabelRows, *args: Any, **kwargs: Any) -> Any:
        if args:  # scikit-learn takes these by name alone
            (kwargs["beta" if name == "flat_fbeta_score" else "labels"],) = args
        gold, predicted = aligned(y_true, y_pred)
        is_known = [label is not None for label in gold.items]
        return metric(
            list(compress(gold.items, is_known)),
            list(compress(predicted.items, is_known)),
            **kwargs,
        )

    flat.__name__ = flat.__qualname__ = name
    return globals().setdefault(name, flat)  # type: ignore[no-any-return]  # kept, so that pickle finds the same one
