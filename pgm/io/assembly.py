"""What every reader of a DGM does: collect variables and tables, and place each error."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pgm.cases.formulas import is_number
from pgm.errors import FormatError, InvalidModel, PGMError, listing
from pgm.factors.checks import checked_shape
from pgm.factors.factor import Factor
from pgm.factors.variable import Variable, repeated, unknown_variable
from pgm.io.describing import attach
from pgm.io.extremes import SMALLEST, exact, factor_of, may_have_tiny
from pgm.io.source import Source
from pgm.models.conditional import ROUNDING, conditional_factor, conditional_factors
from pgm.models.dgm import dgm_of
from pgm.models.gates import AtLeast, Deterministic, Family, Gate, Rule
from pgm.models.influence import diagram_of
from pgm.models.model import Model
from pgm.models.noisy_max import entries_of_chain
from pgm.runtime.ragged import Floats

MOST_FILE_ENTRIES = 100_000_000  # in all the tables that one file declares

Place = tuple[int, int]  # an offset into the text, and a number of lines after that


class Assembly:
    """A reader keeps `place` at what it is reading, where `placing_errors` puts any error."""

    def __init__(self, source: Source) -> None:
        self.source, self.place = source, (0, 0)
        self.variables: dict[str, Variable] = {}
        self._declared_at: dict[str, Place] = {}
        self._tables: dict[str, tuple[Family, Floats | list[float], Place]] = {}
        self._finished: dict[str, Factor | Rule] = {}
        self._decisions: dict[str, list[str]] = {}  # with their parents
        self._utilities: set[str] = set()
        self.utility_weights: dict[str, float] = {}
        self.descriptions: dict[str | None, dict[str, Any]] = {}  # their parts
        self.finish: Callable[[Model], Any] = lambda model: model
        self._have_extremes: set[str] = set()
        self._entries_left = MOST_FILE_ENTRIES

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        try:
            yield
        except FormatError:
            raise
        except PGMError as error:
            raise self.source.error(self.place[0], error, self.place[1]) from None

    def declare(self, name: str, states: Sequence[str], kind: str = "chance") -> None:
        """A utility stands as a variable of one state, so that its table is read like any other."""
        if kind == "decision":
            self._decisions[name] = []
        if kind == "utility":
            self._utilities.add(name)
            states = [""]
        if not name or name in self.variables:
            raise InvalidModel(
                f"{name!r} is declared twice" if name else "this variable has no name"
            )
        self.variables[name], self._declared_at[name] = Variable(name, states), self.place

    def family(self, child: str, parents: Sequence[str]) -> Family:
        names = [*parents, child]
        if unknown := [name for name in names if name not in self.variables]:
            raise unknown_variable(unknown[0], self.variables)
        if len(set(names)) < len(names):
            raise InvalidModel(f"the table of {child!r} lists {repeated(names)!r} twice")
        if utilities := [name for name in parents if name in self._utilities]:
            raise InvalidModel(f"the utility {utilities[0]!r} cannot be a parent of {child!r}")
        if child in self._decisions:
            self._decisions[child] = list(parents)
        if child in self._tables or child in self._finished:
            raise InvalidModel(f"{child!r} has a second table")
        return tuple(map(self.variables.__getitem__, names))

    def has_table(self, name: str) -> bool:
        return name not in self._decisions

    def reserve(self, n_entries: int, child: Variable) -> int:
        self._entries_left -= n_entries
        if self._entries_left < 0:
            raise InvalidModel(
                f"with the table of {child.name!r}, the file passes {MOST_FILE_ENTRIES:,} entries"
            )
        return n_entries

    def reserve_table(self, family: Family) -> int:
        return self.reserve(math.prod(checked_shape(family)), family[-1])

    @cached_property
    def _may_have_tiny(self) -> bool:
        """An XML reader keeps no text to look at."""
        return not self.source.text or may_have_tiny(self.source.text)

    def numbers(self, text: str, count: int, child: Variable) -> list[Any]:
        words = text.replace(",", " ").split()
        if len(words) != count:
            raise InvalidModel(
                f"expected {count} numbers for {child.name!r} but found {len(words)}: "
                f"{listing(words, 6)}"
            )
        try:
            values = list(map(float, words))
        except ValueError:
            word = next(word for word in words if not is_number(word))
            raise InvalidModel(f"expected a number for {child.name!r} but found {word!r}") from None
        if self._may_have_tiny and min(values, default=1) < SMALLEST and may_have_tiny(text):
            self._have_extremes.add(child.name)
            return list(map(exact, words))
        return values

    def set_table(self, family: Family, entries: Any, are_weights: bool = False) -> None:
        """`entries` has the child fastest. Rows that `are_weights` are scaled to sum to one."""
        child = family[-1]
        if child.name in self._utilities:
            self._tables[child.name] = family, list(map(float, entries)), self.place
        elif child.name in self._have_extremes:
            factor = factor_of(family, np.reshape(np.array(entries, object), checked_shape(family)))
            factor = factor / factor.sum_out(child.name) if are_weights else factor
            self._finished[child.name] = conditional_factor(family, factor)
        else:
            table = _scaled(entries, child.size) if are_weights else entries
            self._tables[child.name] = family, table, self.place

    def set_gate(self, family: Family, gate: Gate) -> None:
        if family[-1].name in self._have_extremes:
            raise InvalidModel(
                f"the gate of {family[-1].name!r} has a probability that is too small for a float"
            )
        self.reserve_gate(family, gate)
        self._finished[family[-1].name] = gate.rule_for(family)

    def reserve_gate(self, family: Family, gate: Gate) -> None:
        if isinstance(gate, Deterministic):
            self.reserve_table(family)
        elif isinstance(gate, AtLeast):
            self.reserve(gate.rule_for(family).as_kept().expansion.n_stored, family[-1])
        else:
            self.reserve(entries_of_chain(family), family[-1])

    def network(self) -> Model:
        model = self._numbers()
        for name, parts in self.descriptions.items():
            attach(model, name, parts)
        return model

    def _numbers(self) -> Model:
        with self.placing_errors():
            if not self.variables:
                raise InvalidModel("no variable is declared")
            for name, place in self._declared_at.items():
                if self.has_table(name) and name not in self._tables and name not in self._finished:
                    self.place = place
                    raise InvalidModel(f"{name!r} has no table")
            utilities = {
                name: self._tables.pop(name) for name in self.variables if name in self._utilities
            }
            tables, found = dict(self._finished), self._tables.values()
            checked = conditional_factors(
                [each[0] for each in found], np.concatenate([[], *(each[1] for each in found)])
            )
            for name, (_, _, place) in self._tables.items():
                self.place = place
                tables[name] = next(checked)
        try:
            if not utilities and not self._decisions:
                return dgm_of(map(tables.__getitem__, self.variables))
            variables = {
                name: each for name, each in self.variables.items() if name not in utilities
            }
            diagram = diagram_of(variables, self._decisions, tables.values())
        except InvalidModel as error:
            raise FormatError(f"{self.source.name}: {error}") from None
        with self.placing_errors():
            for name, ((*parents, _), entries, self.place) in utilities.items():
                table = np.reshape(entries, [each.size for each in parents])
                diagram.add_utility(name, table * self.utility_weights.get(name, 1.0), parents)
        return diagram


def _scaled(entries: list[float], size: int) -> Floats:
    """A row that cannot be scaled is left for the usual checks."""
    rows = np.reshape(entries, (-1, size))
    with np.errstate(all="ignore"):
        sums = rows.sum(axis=1, keepdims=True)
    needs_scaling = (sums > 0.0) & (sums < math.inf) & (abs(sums - 1.0) > ROUNDING)
    scaled: Floats = (rows / np.where(needs_scaling, sums, 1.0)).ravel()
    return scaled


def listed_outcomes(family: Family, outcomes: Sequence[Any]) -> Deterministic:
    """The gate whose child takes these states in turn, with the last parent fastest."""
    if len(outcomes) != (n_rows := math.prod(each.size for each in family[:-1])):
        raise InvalidModel(
            f"{family[-1].name!r} needs {n_rows} resulting states but has {len(outcomes)}"
        )
    remaining = iter(outcomes)
    return Deterministic(lambda *_: next(remaining))


def interval_labels(edges: Sequence[str]) -> list[str]:
    return [f"{low} - {high}" for low, high in pairwise(edges)]
