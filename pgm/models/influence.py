"""Influence diagrams: a DGM with decisions, and utilities that add."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np

from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.checks import frozen
from pgm.factors.factor import Factor, adopt
from pgm.factors.signed import check_finite, signed_table
from pgm.factors.variable import Name, Names, State, Variable, as_mapping, as_names, checked_name
from pgm.models.conditional import Table, conditional_factor
from pgm.models.dgm import DGM, dgm_of
from pgm.models.gates import Gate, Rule
from pgm.models.model import Graph, Model
from pgm.models.policies import Policy
from pgm.models.structure import Structure
from pgm.runtime.ragged import Floats


class Utility(NamedTuple):
    variables: tuple[Variable, ...]
    values: Floats

    @property
    def names(self) -> list[Name]:
        return [each.name for each in self.variables]


class InfluenceDiagram(Model):
    """Chance variables, decisions, and utilities whose sum is to be as great as can be expected.

    A decision knows its parents, and all that earlier decisions knew and did. `graph` has the
    variables and decisions, with an arc from all that each decision knows.
    """

    def __init__(self) -> None:
        super().__init__()
        self._net = DGM()  # in which a decision has no table
        self._decisions: list[Name] = []
        self._utilities: dict[Name, Utility] = {}

    def add(
        self, name: Name, states: int | Iterable[State], table: Table | Gate, parents: Names = None
    ) -> None:
        """Add a chance variable, as in a DGM."""
        if table is None:
            raise InvalidModel(f"{name!r} needs a table; add_decision adds a decision")
        self._add(name, states, table, parents)

    def add_decision(
        self, name: Name, states: int | Iterable[State], parents: Names = None
    ) -> None:
        """`states` are the options, and `parents` are known when one is chosen."""
        with self._lock:
            self._add(name, states, None, parents)
            self._decisions.append(checked_name(name))

    def add_utility(self, name: Name, table: Any, parents: Names = None) -> None:
        """`table` has an axis for each parent, or is a function of their states."""
        with self._lock:
            if (name := checked_name(name)) in self._nodes or name in self._utilities:
                raise InvalidModel(f"the model has {name!r} already")
            self.check_known(names := as_names([] if parents is None else parents))
            variables, what = [self._variables[each] for each in names], f"the utility {name!r}"
            values = signed_table(variables, table, what)
            check_finite(variables, values, what)
            self._declare([])
            self._utilities[name] = Utility(tuple(variables), frozen(np.array(values, np.float64)))

    def set_table(self, name: Name, table: Table | Gate) -> None:
        """Replace a chance variable's table."""
        if name in self._decisions:
            raise InvalidModel(f"{name!r} is a decision, which has no table")
        with self._lock:
            self._net.set_table(name, table)
            self._declare([])

    def _add(self, name: Name, states: int | Iterable[State], table: Any, parents: Names) -> None:
        with self._lock:
            if checked_name(name) in self._utilities:
                raise InvalidModel(f"the model has {name!r} already")
            self._net.add(name, states, table, parents)
            self._declare([self._net._variables[checked_name(name)]])

    @property
    def decisions(self) -> list[Name]:
        """Earlier ones come first."""
        chosen = set(self._decisions)
        return [name for name in self._net.topological_order() if name in chosen]

    @property
    def utilities(self) -> Mapping[Name, Utility]:
        """By name, each with its `variables` and its `values`."""
        return dict(self._utilities)

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The chance variables' tables."""
        return self._net.factors

    @property
    def as_declared(self) -> DGM:
        """Without tables for the decisions, or arcs from what they only remember."""
        return copy.copy(self._net)

    def known_at(self, decision: Name) -> list[Name]:
        """A decision's parents, and all that it remembers."""
        self.check_decisions([decision])
        return list(self.structure.parents[decision])

    def check_decisions(self, names: Iterable[Name]) -> None:
        for name in names:
            self.check_known([name])
            if name not in self._decisions:
                raise InvalidQuestion(
                    f"{name!r} is no decision; those are {listing(self.decisions)}"
                )

    def check_order(self) -> None:
        for one, other in pairwise(self.decisions):
            if one not in self.structure.parents[other]:
                raise InvalidModel(
                    f"the decisions {one!r} and {other!r} have no order; "
                    "make the earlier one a parent of the later"
                )

    def with_policies(self, policies: Mapping[Name, Any]) -> DGM:
        """The DGM in which each decision follows a policy, for any other question.

        That is a state, a `Policy`, or a Factor over the decision and some of what it knows.
        """
        self.check_decisions(policies := as_mapping(policies, "policies"))
        if lacking := [name for name in self._decisions if name not in policies]:
            raise InvalidQuestion(f"there is no policy for {listing(lacking)}")
        net = self.with_tables(
            {name: self._table_of(name, each) for name, each in policies.items()}
        )
        described = self.descriptions.items()
        net.keep_descriptions(
            {name: each for name, each in described if name not in self._utilities}
        )
        return net

    @property
    def at_random(self) -> DGM:
        """With each decision's options equally likely."""

        def build() -> DGM:
            chosen = (self._variables[name] for name in self._decisions)
            even = {each.name: adopt((each,), np.full(each.size, 1 / each.size)) for each in chosen}
            return self.with_tables(even)

        return self.derived("at random", build)

    def with_tables(self, of_decisions: Mapping[Name, Factor]) -> DGM:
        tables = {each.variables[-1].name: each for each in self.factors}
        every: dict[Name, Factor | Rule] = {**tables, **self._net.rules, **of_decisions}
        return dgm_of(every[name] for name in self._nodes)

    def _table_of(self, name: Name, policy: Any) -> Factor:
        variable = self._variables[name]
        table = policy.table if isinstance(policy, Policy) else policy
        if not isinstance(table, Factor):
            return adopt((variable,), np.eye(1, variable.size, variable.index(table))[0])
        parents = [each for each in table.names if each != name]
        if unknown := [each for each in parents if each not in self.structure.parents[name]]:
            raise InvalidQuestion(
                f"the policy for {name!r} uses {listing(unknown)}, which it does not know"
            )
        return conditional_factor(tuple(self._variables[each] for each in (*parents, name)), table)

    def informed(self, decision: Name, names: list[Name]) -> "InfluenceDiagram":
        """A copy in which a decision knows these variables too."""
        result = copy.copy(self)
        self.check_known(names)
        for name in names:
            if decision in self.structure.ancestors([name]):
                raise InvalidQuestion(
                    f"{name!r} depends on {decision!r}, so it cannot be known before"
                )
            if name not in self.known_at(decision):
                result._net.add_arc(name, decision)
        return result

    def check_complete(self) -> NoReturn:
        raise InvalidQuestion(
            "an influence diagram has no distribution until its decisions have policies; "
            "ask decide (pgm decide), or make a DGM by with_policies"
        )

    def to_mrf(self) -> NoReturn:
        """Refused, until `with_policies` has made a DGM."""
        self.check_complete()

    def to_factor_graph(self) -> NoReturn:
        """Refused, until `with_policies` has made a DGM."""
        self.check_complete()

    def _describable(self) -> Mapping[Name, Variable | None]:
        return self.derived("nodes", lambda: self.declared | dict.fromkeys(self._utilities))

    def _build_structure(self) -> Structure:
        declared = self._net.structure
        parents = {scope[-1]: list(scope[:-1]) for scope in declared.scopes}
        for decision in self.decisions:
            earlier = declared.ancestors(parents[decision]).keys() & self._decisions
            remembered = (each for name in earlier for each in (*parents[name], name))
            parents[decision] = declared.in_order({*parents[decision], *remembered})
        return Structure(declared.names, [(*own, name) for name, own in parents.items()], True)

    def _build_graph(self) -> Graph:
        parents = self.structure.parents
        return DGM.from_parents({name: list(own) for name, own in parents.items()}).graph

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_net": self.as_declared}

    def __repr__(self) -> str:
        return (
            f"<InfluenceDiagram with {len(self.factors)} chance variables, "
            f"{len(self._decisions)} decisions and {len(self._utilities)} utilities>"
        )


def diagram_of(
    variables: Mapping[Name, Variable],
    decisions: Mapping[Name, Sequence[Name]],
    tables: Collection[Factor | Rule],
) -> InfluenceDiagram:
    """From the decisions' parents and tables that are known to be conditional, in any order."""
    diagram = InfluenceDiagram()
    diagram._net = dgm_of(
        tables, {variables[name]: own for name, own in decisions.items()}, variables.values()
    )
    diagram._decisions = list(decisions)
    diagram._declare(variables.values())
    return diagram
