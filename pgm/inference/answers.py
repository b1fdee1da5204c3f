"""The engine's numbers, given back their names."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from pgm.engine.ragged import Floats, Ints
from pgm.engine.run import Outcome
from pgm.factors.checks import checked_shape
from pgm.factors.factor import Factor, adopt, wrap
from pgm.factors.variable import Name, State
from pgm.inference.evidence import Evidence
from pgm.inference.network import Network


class Marginals(dict[Name, Factor]):
    """A Factor for each name. From an approximate engine, `report` says how that went."""

    report: Any = None


class Explanation:
    """An assignment and how good it is.

    `log_score` is the log of its unnormalised weight, evidence included: in a DGM, log P(assignment,
    evidence). `log_probability` is log P(assignment | evidence); it needs log Z, which is computed
    when first read. A graph's assignment is a dict and a chain's an array; a batch has arrays of scores.
    From an approximate engine, `report` says how that went.
    """

    def __init__(
        self,
        assignment: Any,
        log_score: Any,
        log_partition: Callable[[], Any],
        upper_bound: Any = None,
        report: Any = None,
    ) -> None:
        self.assignment = assignment
        self.log_score = log_score
        self.upper_bound = log_score if upper_bound is None else upper_bound
        self.report = report
        self._log_partition = log_partition

    @property
    def gap(self) -> float:
        """How much better than `log_score` an assignment could be: zero from an exact engine."""
        return 0.0 if np.array_equal(self.upper_bound, self.log_score) else float(self.upper_bound - self.log_score)

    @cached_property
    def log_probability(self) -> Any:
        """The log of the assignment's probability, given the evidence."""
        with np.errstate(invalid="ignore"):  # an impossible sequence of a batch has none
            difference = np.minimum(self.log_score - self._log_partition(), 0.0)
        return difference if difference.ndim else float(difference)

    @property
    def impossible(self) -> list[int]:
        """In a batch, the numbers of the rows or sequences that have no assignment."""
        numbers: list[int] = (np.atleast_1d(self.log_score) == -np.inf).nonzero()[0].tolist()
        return numbers

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("assignment", "log_score", "upper_bound", "report", "log_probability")
        }

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Explanation):
            return NotImplemented
        ours, theirs = self.assignment, other.assignment
        if isinstance(ours, dict) and isinstance(theirs, dict):
            is_same = ours.keys() == theirs.keys() and all(np.array_equal(ours[name], theirs[name]) for name in ours)
        else:
            is_same = np.array_equal(ours, theirs)
        return is_same and np.array_equal(self.log_score, other.log_score)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"Explanation(assignment={self.assignment!r}, log_score={self.log_score!r})"


def joint(network: Network, asked: Sequence[int], evidence: Evidence, run: Outcome) -> Factor:
    """The run's one result, with an axis for each asked variable even if that is observed."""
    scope = tuple(network.variables[number] for number in asked)
    shape = checked_shape(scope)
    if evidence.hard.keys().isdisjoint(asked):
        return adopt(scope, run.results.reshape(shape), run.in_logs)
    table = np.full(shape, -np.inf if run.in_logs else 0.0)
    seen = table[(*(evidence.hard.get(number, slice(None)) for number in asked), ...)]
    seen[...] = run.results.reshape(seen.shape)
    return adopt(scope, table, run.in_logs)


def each_marginal(
    network: Network, asked: Iterable[int], evidence: Evidence, run: Outcome, log_total: float | None = None
) -> Marginals:
    """The run's results by name. An observed variable has one, or else `log_total`, at its state."""
    results, in_logs, hard, singles = run.results, run.in_logs, evidence.hard, network.singles
    results.setflags(write=False)
    marginals, start = Marginals(), 0
    for number in asked:
        name, scope, size = singles[number]
        if number not in hard:
            marginals[name] = wrap(scope, results[start : start + size], in_logs)
            start += size
        elif log_total is None:
            marginals[name] = wrap(scope, _certainties(size)[size - hard[number] :][:size], False)
        else:
            marginals[name] = adopt(scope, np.where(np.arange(size) == hard[number], log_total, -np.inf), True)
    return marginals


@lru_cache(maxsize=64)
def _certainties(size: int) -> Floats:
    """A one amid zeros. Each window on it is a point mass, which saves making an array an observation."""
    line = np.zeros(2 * size)
    line[size] = 1.0
    line.setflags(write=False)
    return line


def assignment(network: Network, asked: Iterable[int], evidence: Evidence, states: Ints) -> dict[Name, State]:
    chosen, variables = states.tolist(), network.variables
    return {variables[each].name: variables[each].states[chosen[each]] for each in asked if each not in evidence.hard}
