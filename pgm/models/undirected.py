"""Markov random fields and factor graphs: the same product of factors, seen through two graphs."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any, Self, TypeVar

from numpy.typing import ArrayLike

from pgm.errors import InvalidModel
from pgm.factors.factor import Factor, relabelled
from pgm.factors.variable import Name, Variable
from pgm.models.blocks import FactorBlock, read_block
from pgm.models.model import Edges, Graph, Model, StatesByName, edge_list
from pgm.models.structure import Structure


class Undirected(Model):
    """A list of factors. One that is added twice counts twice."""

    def __init__(self, factors: Iterable[Factor] = ()) -> None:
        super().__init__()
        self._factors: list[Factor | FactorBlock] = []
        self._links: list[tuple[Name, ...]] = []  # scopes of the structure that have no table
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
    return result
