"""A model frozen into the engine's integers."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import cast

import numpy as np

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.evidence import Evidence
from pgm.engine.tables import PackedTables, logs_of, over_each_table, pack, pack_stacks
from pgm.engine.task import Skeleton
from pgm.factors.factor import Factor, stored_form
from pgm.factors.variable import Name, Variable, as_names, unknown_variable
from pgm.models.blocks import FactorBlock
from pgm.models.dgm import DGM
from pgm.models.model import Model
from pgm.models.noisy_max import GateChain
from pgm.models.undirected import Undirected
from pgm.runtime.ragged import Ints, Ragged, ints, starts_of


class Network:
    """Variables and tables, numbered in the model's order.

    In a directed one, table i is variable i's.

    The helpers of gates come after the `n_visible` variables that the user knows.
    """

    def __init__(self, model: Model) -> None:
        model.check_complete()
        self.variables: list[Variable] = list(model.variables.values())
        self.n_visible = len(self.variables)
        self.numbers = numbers = {name: number for number, name in enumerate(model.variables)}
        self.is_directed = isinstance(model, DGM)
        given = cast("DGM | Undirected", model).tables
        # A noisy gate's helpers stand for a sum within its table, so they are never maximised.
        self.maximisable = list(range(self.n_visible))
        self._helpers_of: dict[int, range] = {}
        self._topological_order = model.topological_order() if isinstance(model, DGM) else []
        self._tables = [
            table.links[-1] if isinstance(table, GateChain) else table for table in given
        ]
        if any(isinstance(table, FactorBlock) for table in given):
            scopes, self.stored = self._packed_with_blocks()
        else:
            self.visible_scopes = [
                [numbers[variable.name] for variable in table.variables] for table in given
            ]
            self.scopes = list(self.visible_scopes)
            for number, table in enumerate(given):
                if isinstance(table, GateChain):
                    self._unroll(number, table)
            forms = [stored_form(factor) for factor in self.factors]
            scopes = Ragged.of(self.scopes)
            self.stored = pack([table for table, _ in forms], [in_logs for _, in_logs in forms])
        self.skeleton = Skeleton(ints([variable.size for variable in self.variables]), scopes)
        self.n_tables = len(scopes.starts) - 1

    def _packed_with_blocks(self) -> tuple[Ragged, PackedTables]:
        """Without a step for each factor of a block."""
        blocks = list(map(FactorBlock.of, self._tables))
        counts = [len(each.scopes) for each in blocks]
        items = [
            ints([self.numbers[variable.name] for variable in each.variables])[each.scopes]
            for each in blocks
        ]
        scopes = Ragged(
            starts_of(np.repeat([each.shape[1] for each in items], counts)),
            np.concatenate(items, axis=None),
        )
        lengths = ints([math.prod(each.shape) for each in blocks])
        stacks, in_logs = [each.tables for each in blocks], [each.in_logs for each in blocks]
        return scopes, pack_stacks(stacks, in_logs, lengths, ints(counts))

    @cached_property
    def factors(self) -> list[Factor]:
        return [
            factor
            for each in self._tables
            for factor in (each.factors() if isinstance(each, FactorBlock) else [each])
        ]

    @cached_property
    def scopes(self) -> list[list[int]]:
        return self.skeleton.scopes.tolist()

    @cached_property
    def visible_scopes(self) -> list[list[int]]:
        """As the user sees them: a gate has all its parents, and no helper."""
        return self.scopes

    def _unroll(self, child: int, gate: GateChain) -> None:
        *parents, _ = self.visible_scopes[child]
        self._helpers_of[child] = helpers = range(
            len(self.variables), len(self.variables) + len(parents) - 1
        )
        self.variables += [link.variables[-1] for link in gate.links[:-1]]
        self._tables += gate.links[:-1]
        self.scopes += [
            [*helpers[place - 1 : place], parents[place], helper]
            for place, helper in enumerate(helpers)
        ]
        self.scopes[child] = [helpers[-1], parents[-1], child]
        self.maximisable += helpers if gate.is_deterministic else ()

    @cached_property
    def state_starts(self) -> Ints:
        return starts_of(self.skeleton.sizes)

    @cached_property
    def parents_first(self) -> list[int]:
        visible = (self.numbers[name] for name in self._topological_order)
        return [each for number in visible for each in (*self._helpers_of.get(number, ()), number)]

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
        return (
            (self.number(names),)
            if type(names) is str
            else tuple(map(self.number, as_names(names)))
        )

    def named(self, numbers: Iterable[int]) -> list[Name]:
        return [self.variables[number].name for number in numbers]

    @cached_property
    def singles(self) -> list[tuple[Name, tuple[Variable], int]]:
        """Each variable's name, scope and size. Small models spend their time on these."""
        return [(variable.name, (variable,), variable.size) for variable in self.variables]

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
