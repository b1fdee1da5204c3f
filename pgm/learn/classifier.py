"""A learnt network as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm.arguments import checked_amount, checked_jobs, seeded
from pgm.cases.frames import Frame
from pgm.cases.rows import Reading, read_cases
from pgm.errors import ImpossibleEvidence, InvalidQuestion, UnknownName, extra, listing, warn_caller
from pgm.factors.coding import Column, Marks, Missing, position_of
from pgm.factors.spelling import is_missing
from pgm.factors.variable import Name, Variable
from pgm.inference.variable_elimination import VariableElimination
from pgm.learn.bins import Bins, prepared
from pgm.learn.estimator import Estimator
from pgm.learn.structure.learning import Search, telling_rows
from pgm.learn.structure.rules import rules_for
from pgm.learn.structure.scoring import BIC
from pgm.models.dgm import DGM
from pgm.runtime.ragged import Floats

_MOST_PARENTS = {"naive": 1, "tree": 2, "learnt": None}  # the class among them


class Classifier(Estimator):
    """A scikit-learn estimator for columns of text or numbers, with gaps.

    In a "naive" `structure` each column depends on the class alone, in a "tree" on one other column
    too where BIC gains by it, and a "learnt" one is the graph of `learn_network`. Numbers are cut
    where that tells most about the class, unless `bins` says otherwise. After `fit`, `network_` is
    the DGM and `target_` the class's name in it.
    """

    network_: DGM
    target_: Name

    def __init__(
        self,
        structure: str = "learnt",
        *,
        bins: Bins = None,
        pseudocount: float = 1.0,
        missing: Missing = None,
        effort: float = 1,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.structure, self.bins, self.pseudocount = structure, bins, pseudocount
        self.missing, self.effort = missing, effort
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`X` is a frame, or an array whose columns are then named x0, x1..."""
        if self.structure not in list(_MOST_PARENTS):
            raise InvalidQuestion(
                f"structure is one of {listing(_MOST_PARENTS)}, not {self.structure!r}"
            )
        effort, n_jobs = checked_amount(self.effort, "effort"), checked_jobs(self.n_jobs)
        search = Search(BIC, effort, seeded(self.random_state), n_jobs)
        table, labels = self._table(X, is_new=True), _labels(y)
        target = _target_name(y, list(table.columns if hasattr(table, "columns") else table))
        raw = read_cases(table, None, Reading(self.missing, weights=_as_list(sample_weight)))
        if len(labels) != raw.n_rows:
            raise InvalidQuestion(f"X has {raw.n_rows:,} rows, but y has {len(labels):,}")
        if not raw.total_weight:
            raise InvalidQuestion("every sample weight is zero")
        classes, codes = np.unique(labels, return_inverse=True)
        variables = {target: Variable(target, classes), **raw.variables}
        raw = replace(raw, variables=variables, columns={target: codes, **raw.columns})
        cases, left_out = prepared(telling_rows(raw), self.bins, (), target)
        arcs = [(target, name) for name in cases.variables if name != target]
        required = [] if self.structure == "learnt" else arcs
        rules = rules_for(
            cases.variables, left_out, required, max_parents=_MOST_PARENTS[self.structure]
        )
        self.network_ = search.network(cases, left_out, rules, self.pseudocount)
        self.classes_, self.target_, self._names = classes, target, Frame(table).headings
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Rows x `classes_`. A category that `fit` never saw is a gap, with a warning."""
        _sklearn("utils.validation").check_is_fitted(self)
        frame, marks = Frame(self._table(X, is_new=False)), Marks.in_cases(self.missing)
        variables = self.network_.variables
        columns = {
            name: _without_unseen(variables[name], frame.column(place), marks)
            for place, name in enumerate(self._names)
            if name in variables
        }
        columns[self.target_] = [None] * len(frame.column(0))
        engine = VariableElimination(self.network_, n_jobs=self.n_jobs)
        posteriors = engine.marginals_batch(columns, [self.target_], missing=self.missing)
        if rows := posteriors.impossible:
            raise ImpossibleEvidence(f"no class allows the rows {listing(rows)}; raise pseudocount")
        return np.array(posteriors[self.target_])

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        accuracy = _sklearn("metrics").accuracy_score
        return float(accuracy(y, self.predict(X), sample_weight=sample_weight))

    def _table(self, X: Any, is_new: bool) -> Any:
        validation = _sklearn("utils.validation")
        if not hasattr(X, "columns"):
            kind = object if isinstance(X, list | tuple) else None  # or numbers become text
            X = validation.check_array(X, dtype=kind, ensure_all_finite=False)
        validation.validate_data(self, X, reset=is_new, skip_check_array=True)
        return X if hasattr(X, "columns") else {f"x{n}": column for n, column in enumerate(X.T)}

    def __sklearn_tags__(self) -> Any:
        utils = _sklearn("utils")
        return utils.Tags(
            "classifier",
            utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags(),
            input_tags=utils.InputTags(string=True, allow_nan=True),
        )


def _sklearn(module: str) -> Any:
    return extra(f"sklearn.{module}", "Classifier", "sklearn")


def _as_list(weights: Any) -> Any:
    """By position, as scikit-learn takes them."""
    return None if weights is None else np.asarray(weights).tolist()


def _labels(y: Any) -> Any:
    if y is None:
        raise InvalidQuestion("Classifier requires y to be passed, but the target y is None")
    labels = _sklearn("utils").column_or_1d(y, warn=True)
    if gaps := [row for row, label in enumerate(labels.tolist()) if is_missing(label)]:
        raise InvalidQuestion(f"y has no class in the rows {listing(gaps)}; leave them out")
    _sklearn("utils").assert_all_finite(labels, input_name="y")
    _sklearn("utils.multiclass").check_classification_targets(labels)
    return labels


def _target_name(y: Any, taken: list[Name]) -> Name:
    name = getattr(y, "name", None)
    if not isinstance(name, str) or not name:
        name = "class"
        while name in taken:
            name += "_"
    if name in taken:
        raise InvalidQuestion(f"{name!r} is both the class and a column of X; drop that column")
    return name


def _without_unseen(variable: Variable, column: Column, marks: Marks) -> Column:
    if variable.intervals is not None:
        return column
    cells = column.tolist() if isinstance(column, np.ndarray) else column
    unseen: dict[Any, None] = {}
    for cell in dict.fromkeys(cells):
        try:
            position_of(variable, cell, marks)
        except UnknownName:
            unseen[cell] = None
    if unseen:
        warn_caller(f"fit never saw {listing(unseen)} in {variable.name!r}, so they count as gaps")
    return [unseen.get(cell, cell) for cell in cells]
