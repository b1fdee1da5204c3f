"""What questions and fits return."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from operator import is_
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from pgm.errors import InvalidQuestion, TooLarge, listing
from pgm.factors.factor import Factor
from pgm.factors.frames import pandas, states_of
from pgm.factors.variable import Name, State, Variable
from pgm.runtime.ragged import Floats, Ints

A = TypeVar("A")
S = TypeVar("S")


@dataclass(frozen=True)
class Convergence:
    """How loopy belief propagation went.

    `residual` is the most that the last sweeps would move a belief undamped, as a share of its
    greatest entry. `satisfied` says that it stopped because the likeliest states broke no factor.
    """

    iterations: int
    residual: float
    converged: bool
    satisfied: bool = False

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "did not converge"
        outcome = "satisfied every factor" if self.satisfied else outcome
        residual = f"at a residual of {self.residual:.2g}"
        return f"<{outcome} in {self.iterations:,} iterations, {residual}>"


@dataclass(frozen=True)
class Tightening:
    """How mini-bucket elimination went. `bounds` has one for each pass."""

    max_entries: int
    n_splits: int
    bounds: tuple[float, ...]

    @property
    def exact(self) -> bool:
        """Whether no bucket was split, so that the answer is exact."""
        return not self.n_splits

    @property
    def iterations(self) -> int:
        """The number of passes."""
        return len(self.bounds)

    def __repr__(self) -> str:
        if self.exact:
            return "<exact: no bucket was split>"
        return (
            f"<{self.n_splits:,} splits for tables of up to {self.max_entries:,} entries; "
            f"the upper bound is {min(self.bounds):.8g} after {self.iterations} iterations>"
        )


@dataclass(frozen=True)
class SearchReport:
    """How a search for the argmax went.

    `proven` says that no assignment is better. `score_is_exact` is false only where even the sum
    over the variables that were not asked about is too wide: `log_score` is then a lower bound.
    """

    proven: bool
    score_is_exact: bool = True

    def __repr__(self) -> str:
        outcome = "proven to be the best" if self.proven else "the best found, and not proven"
        return f"<{outcome}{'' if self.score_is_exact else '; its score is a lower bound'}>"


@dataclass(frozen=True)
class Precision:
    """How Monte Carlo went. `n_samples` is zero if the answer is exact.

    `mean_error` is the mean over the variables of the least certain state's standard error, and
    `n_effective` the number of independent draws that would do as well. `converged` says that
    independent runs agree, to a `mean_error` of 0.01. `log_partition` has a standard error, and
    lies between `lower_bound` and `upper_bound` about 99 times in 100.
    """

    converged: bool
    n_samples: int
    n_effective: float
    mean_error: float
    log_partition: float
    log_partition_error: float
    lower_bound: float
    upper_bound: float

    @property
    def exact(self) -> bool:
        """Whether the model was eliminated, and nothing was drawn."""
        return not self.n_samples

    def __repr__(self) -> str:
        if self.exact:
            return "<exact: the model is narrow enough to eliminate>"
        outcome = "converged" if self.converged else "did not converge"
        error = f", at a mean standard error of {self.mean_error:.2g}" if self.mean_error else ""
        interval = f"log Z is between {self.lower_bound:.8g} and {self.upper_bound:.8g}"
        return f"<{outcome} in {self.n_samples:,} samples{error}; {interval}>"


Diagnostics: TypeAlias = Convergence | Tightening | SearchReport | Precision


@dataclass(frozen=True)
class FitReport:
    """How a fit went. `history` has the log-likelihood plus log prior before each update.

    `hidden` has the variables that no row shows, and `marks` the cells, such as "NA", that were
    taken for missing values without being named.
    """

    history: tuple[float, ...]
    converged: bool
    hidden: tuple[Name, ...] = ()
    marks: tuple[str, ...] = ()

    @property
    def iterations(self) -> int:
        """The number of updates."""
        return len(self.history)

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "did not converge"
        iterations = f"{self.iterations} iteration{'s' * (self.iterations != 1)}"
        objective = f", at an objective of {self.history[-1]:.8g}" if self.history else ""
        hidden = f"; hidden: {listing(self.hidden)}" if self.hidden else ""
        marks = f"; read as missing: {listing(self.marks)}" if self.marks else ""
        return f"<{outcome} in {iterations}{objective}{hidden}{marks}>"


@dataclass(frozen=True)
class StructureReport:
    """How learning a graph went. `fit` is the report of its tables.

    `reversible` has the arcs whose direction the data cannot tell, and `left_out` the reason for
    each column that is no variable. After a bootstrap, `confidence` has for each arc the share of
    resamples whose graph joins its ends.
    """

    score: float
    reversible: tuple[tuple[Name, Name], ...]
    left_out: dict[Name, str]
    confidence: dict[tuple[Name, Name], float]
    fit: FitReport

    def __repr__(self) -> str:
        n_arcs = f"{len(self.reversible):,} arc{'s' * (len(self.reversible) != 1)}"
        left_out = f"; left out: {listing(self.left_out)}" if self.left_out else ""
        return f"<a score of {self.score:.8g}; the data cannot direct {n_arcs}{left_out}>"


class _ByName(dict[Name, A]):
    """Its values may be views of one array, which then need not be put together again."""

    _whole: tuple[Floats, list[A]] | None = None

    def _as_one(self, tables: Iterable[Floats], leading: tuple[int, ...]) -> Floats:
        array, parts = self._whole or (np.empty(0), [])
        if parts and len(parts) == len(self) and all(map(is_, parts, self.values())):
            return array
        return _padded(list(tables), leading)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_whole"}


class Marginals(_ByName[Factor]):
    """A dict with a Factor for each name. From an approximate engine, `report` says how it went.

    From `MonteCarlo`, `errors` has each name's standard errors, as an array.
    """

    report: Diagnostics | None = None
    errors: dict[Name, Floats] | None = None

    def to_array(self) -> Floats:
        """Variables x states, in this dict's order. Zeros pad a variable that has fewer states."""
        return self._as_one((each.values for each in self.values()), ())

    def to_frame(self) -> Any:
        """A pandas frame with a row for each variable and state, and any `errors` as a column."""
        columns = {"probability": [each.values for each in self.values()]}
        if self.errors is not None:
            columns["error"] = [self.errors[name] for name in self]
        index = states_of([each.variables[0] for each in self.values()])
        return pandas().DataFrame(
            {key: np.concatenate([[], *own]) for key, own in columns.items()}, index
        )


class FactorMarginals(list[Factor]):
    """A list with the posterior of each factor's variables.

    From `MonteCarlo`, `errors` has an array of standard errors for each, or None for a large
    constraint or gate.
    """

    errors: list[Floats | None] | None = None


class BatchMarginals(_ByName[Floats]):
    """A dict with each name's posteriors, as rows x states.

    `impossible` has the numbers of the rows that are NaN. From an approximate engine, `reports`
    says how each row went, and from `MonteCarlo`, `errors` has each name's standard errors.
    """

    impossible: list[int]
    variables: Mapping[Name, Variable]
    reports: list[Diagnostics] | None = None
    errors: dict[Name, Floats] | None = None

    def to_array(self) -> Floats:
        """Rows x variables x states. Zeros pad a variable that has fewer states."""
        return self._as_one(self.values(), (0,)).swapaxes(0, 1)

    def to_frame(self) -> Any:
        """A pandas frame with a column for each variable and state."""
        table = np.hstack(list(self.values())) if self else None
        return pandas().DataFrame(table, columns=states_of([self.variables[name] for name in self]))


def _padded(tables: list[Floats], leading: tuple[int, ...]) -> Floats:
    sizes = {each.shape[-1] for each in tables}
    if len(sizes) == 1:
        return np.array(tables)
    array = np.zeros(
        (len(tables), *(tables[0].shape[:-1] if tables else leading), max(sizes, default=0))
    )
    for row, table in zip(array, tables, strict=True):
        row[..., : table.shape[-1]] = table
    return array


class Segment(NamedTuple):
    """The positions from `start` up to `stop`."""

    label: State
    start: int
    stop: int


def segments_of(path: NDArray[Any], cuts: Ints | None) -> list[Segment]:
    """A new one starts where the label changes, and at each of the `cuts`."""
    is_edge = np.ones(len(path) + 1, np.bool_)
    np.not_equal(path[1:], path[:-1], out=is_edge[1:-1])
    is_edge[[] if cuts is None else cuts] = True
    (edges,) = is_edge.nonzero()
    return list(map(Segment, path[edges[:-1]].tolist(), edges.tolist(), edges[1:].tolist()))


class Explanation(Generic[A, S]):
    """An assignment and how good it is.

    `log_score` is the log of its unnormalised weight, evidence included: in a DGM,
    log P(assignment, evidence). `log_probability` is log P(assignment | evidence); it needs log Z,
    which is computed when first read. A graph's assignment is a dict and a chain's an array; a
    batch has arrays of scores. From a search or an approximate engine, `report` says how that went.

    As a type it is `Explanation[assignment, score]`.
    """

    def __init__(
        self,
        assignment: A,
        log_score: S,
        log_partition: Callable[[], S],
        upper_bound: S | None = None,
        report: Diagnostics | None = None,
        cuts: Ints | None = None,
    ) -> None:
        self._cuts = cuts
        self.assignment = assignment
        self.log_score = log_score
        self.upper_bound = log_score if upper_bound is None else upper_bound
        self.report = report
        self._log_partition = log_partition

    @property
    def gap(self) -> S:
        """How much better than `log_score` an assignment could be: zero when it is proven."""
        bound, score = np.asarray(self.upper_bound), np.asarray(self.log_score)
        if np.array_equal(bound, score):
            return cast("S", 0.0)
        gaps = np.subtract(bound, score, out=np.zeros(score.shape), where=bound != score)
        return cast("S", gaps if gaps.ndim else float(gaps))

    @cached_property
    def log_probability(self) -> S:
        """The log of the assignment's probability, given the evidence."""
        with np.errstate(invalid="ignore"):  # an impossible sequence of a batch has none
            difference = np.minimum(np.asarray(self.log_score) - self._log_partition(), 0.0)
        return cast("S", difference if difference.ndim else float(difference))

    @property
    def segments(self) -> list[Segment]:
        """A chain's path as stretches of one label. None spans two sequences."""
        if not isinstance(self.assignment, np.ndarray):
            raise InvalidQuestion("only a chain's path has segments")
        return segments_of(self.assignment, getattr(self, "_cuts", None))

    @property
    def impossible(self) -> list[int]:
        """In a batch, the numbers of the rows or sequences that have no assignment."""
        numbers: list[int] = np.flatnonzero(np.asarray(self.log_score) == -np.inf).tolist()
        return numbers

    def to_frame(self) -> Any:
        """A graph's assignment as a pandas frame of cases, with a row for each of a batch's."""
        if not isinstance(self.assignment, dict):
            raise InvalidQuestion("a chain's assignment is one column: use pandas.Series on it")
        is_batch = np.ndim(cast("Any", self.log_score))
        columns = {name: own if is_batch else [own] for name, own in self.assignment.items()}
        frame = pandas().DataFrame(dict(enumerate(columns.values())))
        return frame.set_axis(pandas().Index(list(columns), tupleize_cols=False), axis=1)

    def __getstate__(self) -> dict[str, Any]:
        """The model stays behind, so the probability is worked out now."""
        names = ("assignment", "log_score", "upper_bound", "report")
        state = {name: getattr(self, name) for name in names}
        state["_cuts"] = getattr(self, "_cuts", None)
        try:
            return state | {"log_probability": self.log_probability}
        except TooLarge as error:
            return state | {"_log_partition": partial(_refuse, str(error))}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Explanation):
            return NotImplemented
        return _same(self.assignment, other.assignment) and _same(self.log_score, other.log_score)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"Explanation(assignment={self.assignment!r}, log_score={self.log_score!r})"


GraphExplanation: TypeAlias = Explanation[dict[Name, State], float]
BatchExplanation: TypeAlias = Explanation[dict[Name, NDArray[Any]], Floats]
# Its score is a float, or with `lengths` an array.
PathExplanation: TypeAlias = Explanation[NDArray[Any], Any]


def _refuse(reason: str) -> None:
    raise TooLarge(reason)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[name], other[name]) for name in one)
    return np.array_equal(one, other)
