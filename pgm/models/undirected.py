"""Markov random fields and factor graphs: the same product of factors, seen through two graphs."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, combinations
from numbers import Integral
from typing import Any, Self, TypeVar, cast

from numpy.typing import ArrayLike

from pgm.engine.arrays import Labelled, spread
from pgm.errors import InvalidModel, listing
from pgm.factors.factor import Factor, Structured, adopt, relabelled, stored_form
from pgm.factors.variable import Name, Variable, as_names
from pgm.models.blocks import FactorBlock, read_block
from pgm.models.conditional import Table
from pgm.models.model import Edges, Graph, Model, StatesByName, edge_list
from pgm.models.structure import Structure


class Undirected(Model):
    """A list of factors. One that is added twice counts twice."""

    _may_have_blocks = True
    _places: dict[frozenset[Name], list[int]] | None = None  # of the factors over some names

    def __init__(self, factors: Iterable[Factor] = ()) -> None:
        super().__init__()
        self._factors: list[Factor | FactorBlock] = []
        self._links: list[tuple[Name, ...]] = []
        for factor in [factors] if isinstance(factors, Factor) else factors:
            self.add(factor)

    @property
    def factors(self) -> tuple[Factor, ...]:
        """In the order in which they were added."""
        pieces = (
            each.factors() if isinstance(each, FactorBlock) else [each] for each in self._factors
        )
        return self.derived("factors", lambda: tuple(chain.from_iterable(pieces)))

    @property
    def tables(self) -> tuple[Factor | FactorBlock, ...]:
        """The factors as they were added, singly or in blocks."""
        return tuple(self._factors)

    @property
    def links(self) -> list[tuple[Name, ...]]:
        """The scopes of the structure that have no table."""
        return list(self._links)

    @property
    def _n_factors(self) -> int:
        return sum(
            len(each.scopes) if isinstance(each, FactorBlock) else 1 for each in self._factors
        )

    def add(self, factor: Factor) -> None:
        """Multiply a factor in.

        Its variables join the model, with their states as first declared.
        """
        if not isinstance(factor, Factor):
            raise InvalidModel(
                f"expected a Factor, not {factor!r}; for a structure alone, use MRF.from_graph"
            )
        with self._lock:
            factor = relabelled(factor, self._variables)
            self._declare(factor.variables)
            self._factors.append(factor)
            self._places = None

    def add_factors(self, scopes: Any, tables: ArrayLike, *, in_logs: bool = False) -> None:
        """Multiply in many factors of one shape, far faster than one by one.

        `scopes` has a row of names for each, such as an array of integers. `tables` is one table
        for all, or one each along a first axis. A new name gets the states 0, 1...; a known one's
        axis follows its states' order.
        """
        with self._lock:
            if len((block := read_block(scopes, tables, in_logs, self._variables)).scopes):
                self._declare(block.variables)
                self._factors.append(block)
                self._places, self._may_have_blocks = None, True

    def set_table(self, factor: Any, table: Table, *, in_logs: bool = False) -> None:
        """Replace a factor's numbers. An engine keeps its plans, since the graph is the same.

        `factor` is its position in `factors`, the factor itself, or a list of names that only it
        has. A table's axes follow that list, or else the factor's own.
        """
        with self._lock:
            if self._may_have_blocks:
                self._factors, self._may_have_blocks = list(self.factors), False
            place = self.place_of(factor)
            old = cast("Factor", self._factors[place])
            own = old.variables
            axes = (
                tuple(map(self._variables.__getitem__, as_names(factor)))
                if isinstance(factor, list)
                else own
            )
            new = _replacement(own, axes, table, in_logs, self._variables)
            self._factors[place] = new.named((isinstance(table, Factor) and table.name) or old.name)
            self._views = {}

    def set_tables(self, scopes: Any, tables: ArrayLike, *, in_logs: bool = False) -> None:
        """Replace many factors' numbers, with arguments as those of `add_factors`.

        It is quickest if one call of that added just these.
        """
        with self._lock:
            block = read_block(scopes, tables, in_logs, self._variables)
            self.check_known(each.name for each in block.variables)
            same = [place for place, each in enumerate(self._factors) if block.has_scopes_of(each)]
            if len(same) == 1:
                self._factors[same[0]] = block
            else:
                edited = copy.copy(self)  # so that an error changes nothing
                for factor in block.factors():
                    edited.set_table(factor.names, factor)
                self._factors, self._may_have_blocks = edited._factors, edited._may_have_blocks
            self._views = {}

    def place_of(self, factor: Any) -> int:
        n_factors = len(self._factors)
        if isinstance(factor, Integral) and not isinstance(factor, bool):
            if not -n_factors <= int(factor) < n_factors:
                raise InvalidModel(f"the model has {n_factors:,} factors, and none at {factor}")
            return int(factor)
        if not isinstance(factor, Factor | list):
            raise InvalidModel(
                f"expected a factor, its position, or a list of its names, not {factor!r}"
            )
        if self._places is None:
            self._places = defaultdict(list)
            for place, each in enumerate(self.factors):
                self._places[frozenset(each.names)].append(place)
        names = factor.names if isinstance(factor, Factor) else as_names(factor)
        self.check_known(names)
        places = self._places.get(frozenset(names), [])
        if isinstance(factor, Factor):
            same = [each for each in places if self._factors[each] is factor]
            places = same or [each for each in places if self._factors[each] == factor]
        if len(places) != 1:
            found = (
                f"those at {listing(places)} all fit; give a position"
                if places
                else "there is none"
            )
            raise InvalidModel(f"expected one such factor over ({listing(names)}), but {found}")
        return places[0]

    def add_variable(self, variable: Variable) -> None:
        """Add a variable, which need not be in any factor."""
        if not isinstance(variable, Variable):
            raise InvalidModel(f"expected a Variable, not {variable!r}")
        with self._lock:
            self._variables.get(variable.name, variable).positions_in(variable)
            self._declare([variable])

    def to_mrf(self) -> "MRF":
        """An MRF with the same factors."""
        return convert(self, MRF, self._factors, self._links)

    def to_factor_graph(self) -> "FactorGraph":
        """A factor graph with the same factors."""
        return convert(self, FactorGraph, self._factors, self._links)

    def _build_structure(self) -> Structure:
        return Structure(list(self._nodes), self._scopes(), is_directed=False)

    def _scopes(self) -> list[list[Name]]:
        return [*(factor.names for factor in self.factors), *map(list, self._links)]


def _replacement(
    own: tuple[Variable, ...],
    axes: tuple[Variable, ...],
    table: Table,
    in_logs: bool,
    known: Mapping[Name, Variable],
) -> Factor:
    """Over the variables `own`, in that order unless it is a constraint."""
    if not isinstance(table, Factor):
        table = (Factor.from_log if in_logs else Factor)(axes, table)
    elif in_logs:
        raise InvalidModel("in_logs is for an array; a Factor says itself what its numbers are")
    names = [each.name for each in own]
    if set(table.names) != set(names):
        raise InvalidModel(f"the table must be over {listing(names)}, not {listing(table.names)}")
    factor = relabelled(table, known)
    if factor.names == names or isinstance(factor, Structured):
        return factor
    entries, in_logs = stored_form(factor)
    return adopt(own, spread(Labelled(entries, factor.names), names), in_logs)


class MRF(Undirected):
    """A Markov random field. Its graph joins every two variables that share a factor."""

    @classmethod
    def from_graph(cls, edges: Edges, states: StatesByName | None = None) -> Self:
        """A structure without factors, from pairs of names or an undirected networkx graph."""
        import networkx as nx

        if isinstance(edges, nx.DiGraph):
            raise InvalidModel(
                "an MRF needs an undirected graph; to moralise, use DGM.from_graph(graph).to_mrf()"
            )
        names, pairs = edge_list(edges)
        for a, b in pairs:
            if a == b:
                raise InvalidModel(f"{a!r} has an edge to itself")
        mrf = cls()
        mrf._links.extend(pairs)
        mrf._take_structure(names, states)
        return mrf

    def maximal_cliques(self) -> list[list[Name]]:
        """The maximal cliques, in the model's order."""
        import networkx as nx

        names = list(self._nodes)
        numbered = nx.relabel_nodes(self.graph, {name: number for number, name in enumerate(names)})
        return [
            [names[number] for number in clique]
            for clique in sorted(map(sorted, nx.find_cliques(numbered)))
        ]

    def _build_graph(self) -> Graph:
        import networkx as nx

        graph: Graph = nx.Graph()
        graph.add_nodes_from(self._nodes)
        graph.add_edges_from(pair for scope in self._scopes() for pair in combinations(scope, 2))
        return graph


@dataclass(frozen=True)
class FactorNode:
    """A factor's node in a factor graph. Its own type keeps it apart from any variable's name."""

    index: int  # in `factors`; scopes without a table come after those


class FactorGraph(Undirected):
    """A factor graph. Its graph joins each factor's `FactorNode` to that factor's variables."""

    def _build_graph(self) -> Graph:
        import networkx as nx

        graph: Graph = nx.Graph()
        graph.add_nodes_from(self._nodes, bipartite=0)
        for index, scope in enumerate(self._scopes()):
            graph.add_node(FactorNode(index), bipartite=1)
            graph.add_edges_from((FactorNode(index), name) for name in scope)
        return graph


U = TypeVar("U", bound=Undirected)


def convert(
    model: Model,
    kind: type[U],
    factors: Iterable[Factor | FactorBlock],
    links: Iterable[tuple[Name, ...]],
) -> U:
    """An undirected model over the same names. Factors are immutable, so both share them."""
    result = kind()
    result._nodes, result._variables = model._nodes.copy(), model._variables.copy()
    result._factors, result._links = list(factors), list(links)
    result.keep_descriptions(model.descriptions)
    return result
