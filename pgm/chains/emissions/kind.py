"""What a kind of emissions does: it turns observations into unary scores, and learns."""

from __future__ import annotations  # or naming np.random would import it

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm.chains.emissions.observed import Computed, Observed, without_gaps
from pgm.chains.scores import checked_logs
from pgm.documents import Document, Reader, Spelling, check_keys, labels_in
from pgm.engine.chain.batch import RowSource
from pgm.errors import FormatError, InvalidModel, InvalidQuestion, listing
from pgm.factors.coding import Marks
from pgm.factors.variable import State, Variable
from pgm.runtime.ragged import Floats, Ints

KINDS: dict[str, type[Emissions]] = {}  # those that a file can hold, by their `kind`


class Rules(NamedTuple):
    """What a fit asks of emissions."""

    pseudocount: float = 0.0
    fixed: frozenset[str] = frozenset()  # names of parameters
    tied: tuple[list[int], ...] = ()  # groups of states
    variance_floor: Any = None
    covariance: str | None = None
    n_components: int | None = None
    n_jobs: int | None = None


class Emissions(ABC):
    """What an HMM's states emit. A subclass needs `log_likelihoods`, and may have the others.

    Keep each of the constructor's arguments under its own name, as an array whose first axis is
    the state: then states can be tied, and parameters counted. With a `kind`, which is a name of
    its own, it is saved too, and loads in any program that has defined the class.
    """

    kind: ClassVar[str | None] = None
    states: tuple[State, ...] | None = None  # if the parameters were labelled
    options: ClassVar[frozenset[str]] = frozenset()  # the parameters that can be fixed, and rules
    is_ours: ClassVar[bool] = False  # and so safe on threads, and in no need of checks

    def __init_subclass__(cls) -> None:
        cls.is_ours = cls.__module__.startswith("pgm.")
        if (kind := vars(cls).get("kind")) is None:
            cls.kind = None
        elif kind in KINDS and KINDS[kind].is_ours:
            raise InvalidModel(f"pgm has emissions of the kind {kind!r}; choose another name")
        else:
            KINDS[kind] = cls

    @abstractmethod
    def log_likelihoods(self, x: NDArray[Any]) -> ArrayLike:
        """T x K, for an array of T observations, none of which is missing."""

    def refit(self, x: NDArray[Any], weights: Floats) -> Emissions:
        """New emissions that maximise or raise `(weights * log_likelihoods(x)).sum()`."""
        raise InvalidQuestion(
            f'{type(self).__name__} has no refit method; give it one, or pass fixed=["emissions"]'
        )

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        """An observation for each of these state numbers."""
        raise InvalidQuestion(
            f"{type(self).__name__} has no sample method; chain([None] * n) samples states"
        )

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names = _arguments_of(type(self))
        if lacking := [name for name in names if not hasattr(self, name)]:
            raise InvalidModel(f"{type(self).__name__} must keep {listing(lacking)} as attributes")
        values = {name: getattr(self, name) for name in names}
        return {
            name: np.array(each) if isinstance(each, list) else each
            for name, each in values.items()
        }

    def __repr__(self) -> str:
        given = {name: getattr(self, name, None) for name in _arguments_of(type(self))}
        shown = (
            f"{name}={each.tolist() if isinstance(each, np.ndarray) else each!r}"
            for name, each in given.items()
            if each is not None
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    # The rest is how pgm uses the above, and what its own kinds refine.

    width = 1  # columns, as one of several tracks

    def read(self, x: Any, marks: Marks) -> Observed:
        seen, present = without_gaps(x, marks)
        values = np.array(list(seen) if isinstance(seen, str) else seen)
        if values.dtype == object and not hasattr(seen, "columns"):
            values = np.array(values.tolist())
        numbers = np.where(present, present.cumsum() - 1, len(values))
        return Observed(values, None if present.all() else numbers)

    def scores(
        self, observed: Observed, n_states: int, n_jobs: int | None
    ) -> tuple[RowSource, Any]:
        """Rows of scores, and each position's row unless every position has its own."""
        rows = Computed(self.fill, observed.values, n_states, n_jobs if self.is_ours else 1)
        if observed.numbers is None:
            return rows, None
        return np.vstack([rows[:], np.zeros(n_states)]), observed.numbers

    def fill(self, values: Any, out: Floats) -> None:
        logs = self.log_likelihoods(values)
        out[:] = logs if self.is_ours else checked_scores(logs, out.shape, type(self).__name__)

    def refitted(self, tally: Any, rules: Rules) -> Emissions:
        better = self.refit(tally.observed.values, pooled(tally.weights, rules))
        if not isinstance(better, Emissions):
            raise InvalidModel(
                f"{type(self).__name__}.refit must return emissions, not {better!r:.40}"
            )
        return better

    def obeying(self, rules: Rules, n_states: int) -> Emissions:
        """Where a fit starts: tied states are as the first of their group."""
        order = np.arange(n_states)
        for group in rules.tied:
            order[group] = group[0]
        return self.of_states(order) if rules.tied else self

    def of_states(self, order: Ints) -> Emissions:
        parameters = self.parameters.items()
        return type(self)(
            **{name: each[order] if _is_table(each) else each for name, each in parameters}
        )

    def in_order_of(self, hidden: Variable) -> Emissions:
        """With parameters for each of an HMM's states, in their order."""
        return self

    def n_free(self, n_states: int, fixed: frozenset[str]) -> int:
        """How many numbers a fit chooses for this many distinct states."""
        tables = (
            each for name, each in self.parameters.items() if _is_table(each) and name not in fixed
        )
        return n_states * sum(each[0].size for each in tables)

    def log_prior(self, pseudocount: float) -> float:
        return 0.0

    @property
    def is_fitted_by_counting(self) -> bool:
        """Whether one refit is all that known states need."""
        return self.is_ours

    def takes(self) -> frozenset[str]:
        return self.options if self.is_ours else frozenset()

    @property
    def is_numbers_alone(self) -> bool:
        return self.is_ours

    @classmethod
    def guesses(
        cls, x: Any, marks: Marks, hidden: Variable, random: np.random.Generator, rules: Rules
    ) -> Iterator[Self]:
        """Random starts for a fit to these observations, without end."""
        raise InvalidQuestion(
            f"pgm cannot guess the parameters of {cls.__name__}; pass an instance"
        )

    def as_document(self, spell: Spelling) -> Document:
        if self.kind is None:
            raise FormatError(
                f"{type(self).__name__} has no `kind` to be saved under, and a file holds no code"
            )
        given = {name: each for name, each in self.parameters.items() if each is not None}
        return {
            name: each if _is_table(each) else spell((each,))[0] for name, each in given.items()
        }

    @classmethod
    def from_document(cls, document: Document, reader: Reader, hidden: Variable) -> Self:
        check_keys(document, _arguments_of(cls))

        def argument(name: str, value: Any) -> Any:
            if name == "coordinates":
                return labels_in(list(value))
            return reader.array(value) if isinstance(value, list | dict | np.ndarray) else value

        return cls(
            **{name: argument(name, each) for name, each in document.items() if name != "comment"}
        )


@cache
def _arguments_of(kind: type) -> list[str]:
    return list(inspect.signature(kind).parameters)


def _is_table(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0


def pooled(weights: Floats, rules: Rules) -> Floats:
    """Tied states share their weights evenly, and so come out alike."""
    weights = weights.copy() if rules.tied else weights
    for group in rules.tied:
        weights[:, group] = weights[:, group].mean(axis=1, keepdims=True)
    return weights


def checked_scores(logs: ArrayLike, shape: tuple[int, ...], source: str) -> Floats:
    scores = checked_logs(logs, f"{source}'s result")
    if scores.shape != shape:
        raise InvalidModel(f"{source} returned the shape {scores.shape} in place of {shape}")
    return scores


def kind_document(emissions: Emissions, spell: Spelling) -> Document:
    return {"parameters": emissions.as_document(spell), "kind": emissions.kind}


def from_kind_document(document: Document, reader: Reader, hidden: Variable) -> Emissions:
    check_keys(document, ["kind", "parameters"])
    if document["kind"] not in KINDS:
        raise InvalidModel(
            f"no emissions are of the kind {document['kind']!r}; "
            "define or import their class before loading"
        )
    return KINDS[document["kind"]].from_document(document["parameters"], reader, hidden)
