"""Directed graphical models, also known as Bayesian networks."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.factor import Factor, Structured, adopt, stored_form, wrap
from pgm.factors.variable import Name, Names, State, Variable, as_mapping, as_names, is_mapping
from pgm.models import markov
from pgm.models.adjustment import Adjustment, smallest_adjustment_set
from pgm.models.conditional import Table, conditional_factor, implied_states
from pgm.models.editing import Draft
from pgm.models.gates import Gate, Rule
from pgm.models.identification import Estimand, identify
from pgm.models.model import Edges, Graph, Model, StatesByName, edge_list
from pgm.models.structure import Claim, Structure
from pgm.models.undirected import MRF, FactorGraph, U, convert

if TYPE_CHECKING:
    import networkx as nx

_MOST_ENTRIES_WRITTEN_OUT = 2**20


class DGM(Model):
    """An acyclic directed graph with a table P(variable | its parents) for each variable."""

    def __init__(self) -> None:
        super().__init__()
        self._parents: dict[Name, tuple[Name, ...]] = {}  # parents come before their children
        self._tables: dict[Name, Factor] = {}
        self._rules: dict[Name, Rule] = {}  # of the tables that came from gates

    @classmethod
    def from_graph(cls, edges: Edges, states: StatesByName | None = None) -> Self:
        """A structure without tables, from (parent, child) pairs or a networkx DiGraph.

        A variable's parents are in the order of their edges. `states` may give each name's states.
        """
        import networkx as nx

        if isinstance(edges, nx.Graph) and not edges.is_directed():
            raise InvalidModel("a DGM needs a directed graph; for this one, use MRF.from_graph")
        names, pairs = edge_list(edges)
        parents: dict[Name, list[Name]] = {name: [] for name in names}
        for parent, child in dict.fromkeys(pairs):
            parents[child].append(parent)
        return cls.from_parents(parents, states)

    @classmethod
    def from_parents(
        cls, parents: Mapping[Name, Sequence[Name]], states: StatesByName | None = None
    ) -> Self:
        """A structure without tables, from a dict that lists every name's parents."""
        net = cls()
        net._take_structure(parents, states)
        net._parents = _parents_first(
            {name: net._checked_parents(name, parents[name]) for name in net._nodes}
        )
        return net

    def add(
        self,
        name: Name,
        states: int | Iterable[State],
        table: Table | Gate | None = None,
        parents: Name | Iterable[Name] = None,
    ) -> None:
        """Add a variable whose parents are in the model already.

        `table` has an axis for each parent and then one for the variable. It may also be a dict
        from the parents' states to rows, a pandas object, a Factor, or a gate. Without it,
        `set_table` can fill it in later.
        """
        variable = Variable(name, states)
        with self._lock:
            if variable.name in self._nodes:
                raise InvalidModel(f"the model has {name!r} already; set_table replaces its table")
            listed = self._checked_parents(variable.name, [] if parents is None else parents)
            if table is None:
                self._declare([variable])
            else:
                self._fill(variable.name, listed, table, variable)
            self._parents[variable.name] = listed

    def set_table(
        self, name: Name, table: Table | Gate, states: int | Iterable[State] | None = None
    ) -> None:
        """Fill or replace a variable's table.

        A variable without states gets `states`, or else the table's: its labels, or 0, 1, ...
        """
        self.check_known([name])
        variable = self._variables.get(name)
        if states is not None and (declared := Variable(name, states)) != variable:
            if variable is not None:
                raise InvalidModel(
                    f"{name!r} has the states {listing(variable.states)} already; "
                    "give states to from_graph, or set parents' tables before their children's"
                )
            variable = declared
        with self._lock:
            self._fill(name, self._parents[name], table, variable)

    def _checked_parents(self, name: Name, parents: Name | Iterable[Name]) -> tuple[Name, ...]:
        try:
            listed = tuple(as_names(parents))
        except InvalidQuestion as error:
            raise InvalidModel(f"among the parents of {name!r}, {error}") from None
        if name in listed:
            raise InvalidModel(f"{name!r} cannot be its own parent: that is a directed cycle")
        self.check_known(listed)
        return listed

    def _fill(
        self, name: Name, parents: tuple[Name, ...], table: Table | Gate, variable: Variable | None
    ) -> None:
        family = [*map(self._variables.get, parents), variable]
        if not all(family):
            names = [*parents, name]
            if isinstance(table, Gate):
                unknown = (each for each, known in zip(names, family, strict=True) if not known)
                raise InvalidModel(f"a gate needs to know the states of {listing(unknown)}")
            implied = zip(family, names, implied_states(names, table), strict=True)
            family = [known or Variable(each, states) for known, each, states in implied]
        scope = cast("tuple[Variable, ...]", tuple(family))
        self._keep(
            table.rule_for(scope) if isinstance(table, Gate) else conditional_factor(scope, table)
        )

    def _keep(self, table: Factor | Rule) -> None:
        name = table.variables[-1].name
        kept = table if isinstance(table, Factor) else table.as_kept()
        self._declare(table.variables)
        self._tables[name] = kept
        self._rules.pop(name, None)
        if not isinstance(table, Factor):
            self._rules[name] = table

    def table(self, name: Name) -> Factor:
        """A variable's table, with that variable on the last axis."""
        self.check_known([name])
        if name not in self._tables:
            raise InvalidModel(f"the model has no table for {name!r}; set_table gives it one")
        return self._tables[name]

    def set_row(self, name: Name, given: Mapping[Name, State], row: Table) -> None:
        """Replace a variable's distribution for one state of each of its parents."""
        with self._draft(name) as draft:
            draft.set_row(name, as_mapping(given, "the parents' states"), row)

    def add_arc(self, parent: Name, child: Name) -> None:
        """The child's table is the same for each state of its new parent, until it is set."""
        with self._draft(parent, child) as draft:
            draft.add_arc(parent, child)

    def remove_arc(self, parent: Name, child: Name, weights: Table | None = None) -> None:
        """The child's table is averaged over the parent's states: evenly, or by a distribution."""
        with self._draft(parent, child) as draft:
            draft.remove_arc(parent, child, weights)

    def reverse_arc(self, parent: Name, child: Name) -> None:
        """The distribution stays the same, for which both take each other's parents."""
        with self._draft(parent, child) as draft:
            draft.reverse_arc(parent, child)

    def remove_variable(self, name: Name) -> None:
        """Sum a variable out. The others keep their distribution, for which they may gain arcs."""
        with self._draft(name) as draft:
            draft.remove_variable(name, self.topological_order())

    def rename_variable(self, name: Name, new: Name) -> None:
        """Tables and gates stay as they are."""
        with self._draft(name) as draft:
            draft.rename_variable(name, new)

    def rename_state(self, name: Name, state: State, new: State) -> None:
        """Tables and gates stay as they are."""
        with self._draft(name) as draft:
            draft.rename_state(name, state, new)

    def remove_state(self, name: Name, state: State) -> None:
        """Each of the variable's rows is rescaled, and its children lose that state's rows."""
        with self._draft(name) as draft:
            draft.remove_state(name, state)

    @contextmanager
    def _draft(self, *names: Name) -> Iterator[Draft]:
        with self._lock:
            self.check_known(names)
            tables: dict[Name, Factor | Rule] = {**self._tables, **self._rules}
            draft = Draft(self.declared, dict(self._parents), tables, dict(self.descriptions))
            yield draft
            net = DGM.from_parents({name: list(draft.parents[name]) for name in draft.variables})
            net._declare(filter(None, draft.variables.values()))
            for table in draft.tables.values():
                net._keep(table)
            net.keep_descriptions(draft.descriptions)
            if hidden := getattr(self.report, "hidden", ()):  # all else in it is out of date
                names_now = (draft.new_names.get(name, name) for name in hidden)
                net.report = replace(
                    self.report, hidden=tuple(filter(net._nodes.__contains__, names_now))
                )
            vars(self).update(vars(net), _lock=self._lock)

    def parents(self, name: Name) -> list[Name]:
        """A variable's parents, in the order of its table's axes."""
        self.check_known([name])
        return list(self._parents[name])

    def topological_order(self) -> list[Name]:
        """The names, with parents before their children."""
        return list(self._parents)

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The tables in the order of `variables`, each with its variable on the last axis.

        A gate's table is written out when it is first read, which raises `TooLarge` if it has too
        many parents.
        """
        return self.derived(
            "factors",
            lambda: tuple(self._tables[name] for name in self._nodes if name in self._tables),
        )

    @property
    def rules(self) -> Mapping[Name, Rule]:
        """The gates among the tables, by their child's name."""
        return dict(self._rules)

    @property
    def _n_factors(self) -> int:
        return len(self._tables)

    @property
    def graph(self) -> "nx.DiGraph[Any]":
        """The model's structure as it stands, as a read-only networkx graph."""
        return cast("nx.DiGraph[Any]", super().graph)

    def do(self, settings: Mapping[Name, State]) -> Self:
        """A new model with these variables cut off from their parents and set to these states."""
        settings = as_mapping(settings, "an intervention")
        self.check_known(settings)
        result = copy.copy(self)
        for name, state in settings.items():
            result._parents[name] = ()
            if variable := self._variables.get(name):
                certain = np.zeros(variable.size)
                certain[variable.index(state)] = 1.0
                result._keep(adopt((variable,), certain))
        return result

    def check_adjustment(self, x: Names, y: Names, given: Names = None) -> Adjustment:
        """Whether adjusting for the variables `given` yields the effect of x on y, and why."""
        return Adjustment(self.structure, self.claim(x, y, given))

    def adjustment_set(self, x: Names, y: Names, hidden: Names = None) -> list[Name] | None:
        """The fewest variables to adjust for, or None if none will do.

        `hidden` ones cannot be used. By default they are those that no row showed in a fit.
        """
        return smallest_adjustment_set(self.structure, self.claim(x, y), self._hidden(hidden))

    def effect_formula(self, y: Names, do: Names, given: Names = None, hidden: Names = None) -> str:
        """P(y | do, given) in terms of the observable variables, or else `Unidentifiable`.

        It needs only the graph.
        """
        return str(self.estimand(y, do, given, hidden))

    def estimand(self, y: Names, do: Names, given: Names, hidden: Names) -> Estimand:
        if do is None or not as_names(list(do) if is_mapping(do) else do):
            raise InvalidQuestion("an effect needs at least one variable to intervene on")
        causes, outcomes, conditions = self.claim(list(do) if is_mapping(do) else do, y, given)
        unseen = self._hidden(hidden)
        if both := [name for name in (*causes, *outcomes, *conditions) if name in unseen]:
            raise InvalidQuestion(f"{listing(both)} cannot be both hidden and part of the effect")
        return identify(self.structure, outcomes, causes, conditions, unseen)

    def _hidden(self, hidden: Names) -> set[Name]:
        names = as_names(list(getattr(self.report, "hidden", ())) if hidden is None else hidden)
        self.check_known(names)
        return set(names)

    def to_mrf(self) -> MRF:
        """The MRF of the same tables.

        Its graph is the moral graph, in which co-parents are joined.
        """
        return self._undirected(MRF)

    def to_factor_graph(self) -> FactorGraph:
        """The factor graph with a factor for each table."""
        return self._undirected(FactorGraph)

    def _undirected(self, kind: type[U]) -> U:
        if len(self._tables) == len(self._nodes):
            return convert(self, kind, map(_for_a_search, self.factors), [])
        # A missing table would pass for a uniform one, so only the structure carries over.
        result = convert(self, kind, [], [(*self._parents[name], name) for name in self._nodes])
        result._variables.clear()
        return result

    def check_complete(self) -> None:
        if len(self._tables) < len(self._nodes):
            missing = (name for name in self._nodes if name not in self._tables)
            raise InvalidModel(
                f"the model has no table for {listing(missing)}; set_table gives a variable one"
            )

    def markov_equivalent(self, other: "DGM") -> markov.Equivalence:
        """Whether both graphs guarantee the same independencies.

        The answer prints a difference if not.
        """
        if not isinstance(other, DGM):
            raise InvalidQuestion(
                f"Markov equivalence compares two DGMs, not a DGM and a {type(other).__name__}"
            )
        return markov.equivalence(self.structure, other.structure)

    def reversible_arcs(self) -> list[tuple[Name, Name]]:
        """The arcs that some equivalent graph has the other way, which no data can direct."""
        return markov.reversible_arcs(self.structure)

    def difference(self, other: "DGM") -> markov.Difference:
        """The arcs in which the graphs differ, up to Markov equivalence."""
        if not isinstance(other, DGM):
            raise InvalidQuestion(f"a difference is of two DGMs, not of a {type(other).__name__}")
        return markov.difference(self.structure, other.structure)

    def lost_independencies(self) -> list[Claim]:
        """For each edge that `to_mrf` adds, an independence that is lost with it."""
        return markov.lost_by_moralising(self.structure)

    def _build_structure(self) -> Structure:
        return Structure(
            list(self._nodes),
            [(*parents, name) for name, parents in self._parents.items()],
            is_directed=True,
        )

    def _build_graph(self) -> Graph:
        import networkx as nx

        graph: Graph = nx.DiGraph()
        graph.add_nodes_from(self._nodes)
        graph.add_edges_from(
            (parent, name) for name in self._nodes for parent in self._parents[name]
        )
        return graph


def _for_a_search(factor: Factor) -> Factor:
    """A noisy gate's helpers must be summed, which rules a search out. One table has none."""
    is_noisy = isinstance(factor, Structured) and not factor.expansion.is_deterministic
    is_modest = math.prod(each.size for each in factor.variables) <= _MOST_ENTRIES_WRITTEN_OUT
    return wrap(factor.variables, *stored_form(factor)) if is_noisy and is_modest else factor


def dgm_of(
    tables: Iterable[Factor | Rule],
    without_tables: Mapping[Variable, Sequence[Name]] | None = None,
    in_order: Iterable[Variable] = (),
) -> DGM:
    """The model of tables that are known to be conditional, one a variable, with the child last.

    Variables `without_tables` come with their parents.
    """
    net = DGM()
    net._declare([*in_order, *(without_tables or ())])
    families = {table.variables[-1]: table for table in tables}
    net._declare(families)
    net._rules = {
        child.name: each for child, each in families.items() if not isinstance(each, Factor)
    }
    net._tables = {
        child.name: each if isinstance(each, Factor) else each.as_kept()
        for child, each in families.items()
    }
    net._parents = _parents_first(
        {
            child.name: tuple(each.name for each in table.variables[:-1])
            for child, table in families.items()
        }
        | {child.name: tuple(own) for child, own in (without_tables or {}).items()}
    )
    return net


def _parents_first(parents: dict[Name, tuple[Name, ...]]) -> dict[Name, tuple[Name, ...]]:
    try:
        return {name: parents[name] for name in TopologicalSorter(parents).static_order()}
    except CycleError as error:
        raise InvalidModel(
            f"the graph has a directed cycle: {' -> '.join(map(str, error.args[1]))}"
        ) from None
