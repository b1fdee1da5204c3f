"""Scorers of taggers for scikit-learn's `scoring=`, under sklearn-crfsuite's names."""

from pgm import metrics
from pgm.errors import extra

__all__ = ["entity_f1", "flat_accuracy", "sequence_accuracy"]

_scorer = extra("sklearn.metrics", "pgm.scorers", "sklearn").make_scorer

entity_f1 = _scorer(metrics.entity_f1_score)
flat_accuracy = _scorer(metrics.flat_accuracy_score)
sequence_accuracy = _scorer(metrics.sequence_accuracy_score)
