"""A model frozen into the engine's integers."""

import copy
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.evidence import Evidence
from pgm.engine.tables import PackedTables, logs_of, over_each_table, pack, pack_stacks
from pgm.engine.task import Skeleton
from pgm.factors.expansions import Expansion
from pgm.factors.factor import Factor, Part, Structured, stored_form, wrap
from pgm.factors.variable import Name, Variable, as_names, like, unknown_variable
from pgm.models.blocks import FactorBlock
from pgm.models.dgm import DGM
from pgm.models.model import Model
from pgm.runtime.ragged import Floats, Ints, Ragged, ints, starts_of


class Snapshot(NamedTuple):
    """A model as it stood."""

    variables: Sequence[Variable]
    tables: Sequence[Factor | FactorBlock]
    parents_first: list[Name] | None  # of a directed one
    extras: Sequence[Factor] = ()  # tables of ones, for the sake of their marginals

    @classmethod
    def of(cls, model: Model) -> "Snapshot":
        model.check_complete()
        order = model.topological_order() if isinstance(model, DGM) else None
        return cls(list(model.variables.values()), model.tables, order)


class Expanded(NamedTuple):
    """A factor that has become several tables."""

    factor: Structured
    expansion: Expansion
    variables: list[int]  # its own, and then its helpers
    tables: list[int]  # one for each piece

    @property
    def own(self) -> list[int]:
        return self.variables[: len(self.expansion.sizes)]

    @property
    def helpers(self) -> list[int]:
        return self.variables[len(self.expansion.sizes) :]


class _Places(NamedTuple):
    """Of some variables, whose marginals lie end to end but for those of the observed."""

    names: dict[Name, Any]
    free: list[Part]
    observed: list[int]


class Network:
    """Variables and tables, numbered in the model's order.

    In a directed one, table i is variable i's. An expanded factor's last piece has its number. Its
    helpers come after the `n_visible` variables that the user knows, and its other pieces after
    the `n_factors` tables.
    """

    for_propagation: Any = None  # what loopy belief propagation keeps of it
    _latest_places: tuple[object, _Places | None] = None, None

    def __init__(self, model: Model | Snapshot) -> None:
        self.snapshot = snapshot = Snapshot.of(model) if isinstance(model, Model) else model
        self.variables = list(snapshot.variables)
        self.n_visible = len(self.variables)
        self.numbers = {variable.name: number for number, variable in enumerate(self.variables)}
        self.is_directed = snapshot.parents_first is not None
        self.expanded: dict[int, Expanded] = {}

        tables, pieces = _Tables(self.numbers), _Tables(self.numbers)
        self.n_factors = sum(
            len(each.scopes) if isinstance(each, FactorBlock) else 1 for each in snapshot.tables
        )
        for table in snapshot.tables:
            if isinstance(table, Structured):
                self._expand(table, tables, pieces)
            else:
                tables.add(table)
        for table in snapshot.extras:
            pieces.add(table)
        scopes, self.stored = tables.packed_with(pieces)
        self.skeleton = Skeleton(ints([variable.size for variable in self.variables]), scopes)
        self.n_tables = len(scopes.starts) - 1

    def _expand(self, factor: Structured, tables: "_Tables", pieces: "_Tables") -> None:
        expansion = factor.expansion.as_kept()
        numbers = [self.numbers[variable.name] for variable in factor.variables]
        *earlier, last = expansion.pieces
        label = factor.variables[-1].name if self.is_directed else factor.name or f"f{tables.count}"
        for place, size in enumerate(expansion.helper_sizes, 1):
            numbers.append(len(self.variables))
            self.variables.append(like(_helper_of_size(size), f"{label}[:{place}]"))
        if earlier or last.scope != tuple(range(len(factor.variables))):
            first = self.n_factors + pieces.count
            own = [*range(first, first + len(earlier)), tables.count]
            self.expanded[tables.count] = Expanded(factor, expansion, numbers, own)
        for piece in expansion.pieces:
            scope = [numbers[axis] for axis in piece.scope]
            (tables if piece is last else pieces).add_array(scope, piece.table, piece.in_logs)

    def written_out(self, is_wanted: Callable[[Expanded], bool]) -> "Network":
        """The same model, with these of the expanded factors as one table each."""
        if not (wanted := {id(each.factor) for each in filter(is_wanted, self.expanded.values())}):
            return self
        tables = [
            wrap(each.variables, *stored_form(each)).named(each.name)
            if isinstance(each, Factor) and id(each) in wanted
            else each
            for each in self.snapshot.tables
        ]
        return Network(self.snapshot._replace(tables=tables))

    @cached_property
    def with_modest_gates_written_out(self) -> "Network":
        return self.written_out(lambda each: math.prod(each.expansion.sizes) <= 2**20)

    @cached_property
    def without_noisy_helpers(self) -> "Network":
        """One whose assignments match those of the model one to one."""
        return self.written_out(lambda each: not each.expansion.is_deterministic)

    def with_stored(self, stored: PackedTables) -> "Network":
        """The same graph with other numbers, which need not be conditional tables."""
        other = copy.copy(self)
        other.stored, other.is_directed = stored, False
        for name in ("tables_with_zeros", "without_noisy_helpers", "with_modest_gates_written_out"):
            vars(other).pop(name, None)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """A copy may get other numbers."""
        return {**vars(self), "for_propagation": None}

    def has_shape_of(self, other: "Network") -> bool:
        """Whether only their numbers differ."""
        ours, theirs = (
            (each.skeleton.sizes, *each.skeleton.scopes, ints(each.maximisable))
            for each in (self, other)
        )
        return (
            self.is_directed == other.is_directed
            and self.numbers == other.numbers
            and all(np.array_equal(*pair) for pair in zip(ours, theirs, strict=True))
        )

    @cached_property
    def maximisable(self) -> list[int]:
        """A noisy gate's helpers stand for a sum within its table, so they are never maximised."""
        exact = (each for each in self.expanded.values() if each.expansion.is_deterministic)
        return [*range(self.n_visible), *chain.from_iterable(each.helpers for each in exact)]

    def helpers_determined_by(self, fixed: Collection[int]) -> list[int]:
        return [
            each.variables[helper]
            for each in self.expanded.values()
            for helper in each.expansion.determined_by([own in fixed for own in each.own])
        ]

    @cached_property
    def scopes(self) -> list[list[int]]:
        return self.skeleton.scopes.tolist()

    def visible_scope(self, factor: int) -> list[int]:
        """As the user sees it, with all its variables and no helper."""
        return self.expanded[factor].own if factor in self.expanded else self.scopes[factor]

    @cached_property
    def labels(self) -> list[str]:
        """Of each table: its factor's name, or else f and that factor's position."""
        names: list[str | None] = []
        for each in self.snapshot.tables:
            names += [each.name] if isinstance(each, Factor) else [None] * len(each.scopes)
        labels = [name or f"f{number}" for number, name in enumerate(names)]
        labels += ["ones"] * (self.n_tables - len(labels))
        for number, expanded in self.expanded.items():
            for table in expanded.tables:
                labels[table] = labels[number]
        return labels

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        sizes, scopes = self.skeleton
        return list(map(tuple, Ragged(scopes.starts, sizes[scopes.items]).tolist()))

    def by_table(self, entries: Floats) -> list[Floats]:
        """Views of results that are laid out as the stored tables are."""
        spans = zip(self.stored.starts.tolist(), self.stored.starts[1:].tolist(), strict=False)
        return [
            entries[a:b].reshape(shape) for shape, (a, b) in zip(self.shapes, spans, strict=False)
        ]

    @cached_property
    def state_starts(self) -> Ints:
        return starts_of(self.skeleton.sizes)

    @cached_property
    def parents_first(self) -> list[int]:
        order = []
        for number in map(self.numbers.__getitem__, self.snapshot.parents_first or ()):
            order += [*(self.expanded[number].helpers if number in self.expanded else ()), number]
        return order

    def conditioned_on(self, evidence: Evidence) -> ConditionedModel:
        return ConditionedModel(self.skeleton, self.stored, evidence)

    def number(self, name: Name) -> int:
        try:
            return self.numbers[name]
        except (KeyError, TypeError):
            if isinstance(name, Variable):
                return self.number(name.name)
            raise unknown_variable(name, self.numbers) from None

    def numbered(self, names: Name | Iterable[Name]) -> tuple[int, ...]:
        if type(names) is str:
            return (self.number(names),)
        if type(names) is list:
            with suppress(KeyError, TypeError):  # anything unusual takes the long way
                numbers = tuple([self.numbers[name] for name in names])
                if len(set(numbers)) == len(numbers):
                    return numbers
        return tuple(map(self.number, as_names(names)))

    def named(self, numbers: Iterable[int]) -> list[Name]:
        return [self.variables[number].name for number in numbers]

    @cached_property
    def visible(self) -> dict[Name, Variable]:
        return {variable.name: variable for variable in self.variables[: self.n_visible]}

    @cached_property
    def singles(self) -> list[tuple[Name, tuple[Variable], int]]:
        """Each variable's name, scope and size. Small models spend their time on these."""
        return [(each.name, (each,), each.size) for each in self.snapshot.variables]

    def places_of_marginals(self, asked: Iterable[int], observed: tuple[int, ...]) -> "_Places":
        """The latest are kept, since a question mostly comes again with other states."""
        question, places = self._latest_places
        if places is None or question != (asked, observed):
            places, is_observed, start = _Places({}, [], []), set(observed), 0
            for number in asked:
                name, scope, size = self.singles[number]
                places.names[name] = None
                if number in is_observed:
                    places.observed.append(number)
                else:
                    places.free.append((name, scope, slice(start, start := start + size)))
            self._latest_places = (asked, observed), places
        return places

    @cached_property
    def lone_scopes(self) -> list[tuple[Variable]]:
        return [scope for _, scope, _ in self.singles]

    @cached_property
    def common_size(self) -> int | None:
        """Of the visible variables, if they have but one."""
        sizes = set(self.skeleton.sizes[: self.n_visible].tolist())
        return sizes.pop() if len(sizes) == 1 else None

    @cached_property
    def tables_of(self) -> list[list[int]]:
        """The tables that have each variable."""
        tables: list[list[int]] = [[] for _ in self.variables]
        for table, scope in enumerate(self.scopes):
            for variable in scope:
                tables[variable].append(table)
        return tables

    @cached_property
    def tables_with_zeros(self) -> list[int]:
        lowest = over_each_table(self.stored, np.minimum, logs_of(self.stored))
        tables: list[int] = (lowest == -np.inf).nonzero()[0].tolist()
        return tables


@lru_cache(maxsize=16)
def _helper_of_size(size: int) -> Variable:
    return Variable("helper", size)


class _Tables:
    """Tables on their way into one buffer. A block takes no step for each of its factors."""

    def __init__(self, numbers: dict[Name, int]) -> None:
        self._numbers, self.count = numbers, 0
        self._scopes: list[Any] = []  # a list for one table, or rows for a block
        self._stacks: list[Floats] = []
        self._in_logs: list[bool] = []

    def add(self, table: Factor | FactorBlock) -> None:
        scope = [self._numbers[variable.name] for variable in table.variables]
        if isinstance(table, Factor):
            self.add_array(scope, *stored_form(table))
        else:
            self.add_array(ints(scope)[table.scopes], table.tables, table.in_logs)
            self.count += len(table.scopes) - 1

    def add_array(self, scope: list[int] | Ints, table: Floats, in_logs: bool) -> None:
        self._scopes.append(scope)
        self._stacks.append(table)
        self._in_logs.append(in_logs)
        self.count += 1

    def packed_with(self, later: "_Tables") -> tuple[Ragged, PackedTables]:
        scopes, stacks = self._scopes + later._scopes, self._stacks + later._stacks
        in_logs = self._in_logs + later._in_logs
        if np.ndarray not in map(type, scopes):
            return Ragged.of(scopes), pack(stacks, in_logs)
        rows = [ints([each]) if isinstance(each, list) else each for each in scopes]
        counts, arities = ints([each.shape for each in rows]).T
        lengths = ints(
            [
                math.prod(each.shape[each.ndim - n :])
                for each, n in zip(stacks, arities, strict=True)
            ]
        )
        packed = pack_stacks(stacks, in_logs, lengths, counts)
        return Ragged(starts_of(arities.repeat(counts)), np.concatenate(rows, axis=None)), packed
