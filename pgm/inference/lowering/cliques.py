"""The graphs of an elimination order: its fill edges, and its tree of cliques."""

from collections.abc import Sequence
from itertools import combinations

from pgm.factors.variable import Name
from pgm.models.model import Graph

INDUCED_GRAPH, JUNCTION_TREE = "induced graph", "junction tree"


def induced_graph(scopes: list[list[Name]], order: Sequence[Name], kept: Sequence[Name]) -> Graph:
    import networkx as nx

    graph: Graph = nx.Graph(name=INDUCED_GRAPH)
    graph.add_nodes_from((name, {"turn": turn}) for turn, name in enumerate(order, 1))
    graph.add_nodes_from(kept, turn=None)
    graph.add_edges_from((pair for scope in scopes for pair in combinations(scope, 2)), fill=False)
    gone = set()
    for name in order:
        gone.add(name)
        _fill(graph, [each for each in graph[name] if each not in gone])
    _fill(graph, kept)
    return graph


def _fill(graph: Graph, names: Sequence[Name]) -> None:
    missing = [pair for pair in combinations(names, 2) if not graph.has_edge(*pair)]
    graph.add_edges_from(missing, fill=True)


def junction_tree(induced: Graph) -> Graph:
    """A variable's clique hangs from that of its first later neighbour, or takes that in."""
    import networkx as nx

    rank = {name: rank for rank, name in enumerate(induced)}
    later = {name: [each for each in induced[name] if rank[each] > rank[name]] for name in rank}
    parents = {name: min(later[name], key=rank.__getitem__) for name in rank if later[name]}
    cliques: dict[Name, frozenset[Name]] = {}
    for name in rank:
        clique = cliques.setdefault(name, frozenset([name, *later[name]]))
        if name in parents and len(later[name]) == 1 + len(later[parents[name]]):
            cliques.setdefault(parents[name], clique)
    tree: Graph = nx.Graph(name=JUNCTION_TREE)
    for clique in cliques.values():
        tree.add_node(clique, names=sorted(clique, key=rank.__getitem__))
    last = next(reversed(rank), None)  # parts that share nothing hang from it
    for name, clique in cliques.items():
        if (above := cliques[parents.get(name, last)]) != clique:
            tree.add_edge(clique, above, separator=clique & above)
    return tree
