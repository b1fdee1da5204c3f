"""The independencies of a graph as a whole: blankets, separators, a basis, and equivalence."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations

from pgm.errors import InvalidQuestion, TooLarge, listing
from pgm.factors.variable import Name
from pgm.models.structure import Claim, Structure

Arc = tuple[Name, Name]

MOST_LISTED = 5000  # variables; each claim of the list can name all the others


def markov_blanket(structure: Structure, names: list[Name]) -> list[Name]:
    around = {each for name in names for each in structure.adjacent(name)}
    co_parents = {
        parent
        for name in names
        for child in structure.children[name]
        for parent in structure.parents[child]
    }
    return structure.in_order((around | co_parents) - set(names))


def smallest_separator(
    structure: Structure, claim: Claim, hidden: Collection[Name]
) -> list[Name] | None:
    """A minimum cut. In a DGM, only the moral graph of the claim's ancestors matters."""
    import networkx as nx

    taking_part = (
        structure.ancestors([*claim.x, *claim.y, *claim.given])
        if structure.is_directed
        else structure.names
    )
    free = set(taking_part) - {*claim.given}
    uncuttable = {*claim.x, *claim.y, *hidden}
    # Each variable is an edge of capacity one from its entrance to its exit; other edges are
    # unbounded.
    flows: nx.DiGraph[object] = nx.DiGraph()
    for name in structure.in_order(free):
        flows.add_edge(
            ("in", name), ("out", name), **({} if name in uncuttable else {"capacity": 1})
        )
    for number, scope in enumerate(structure.scopes):
        if not structure.is_directed or scope[-1] in taking_part:
            for name in filter(free.__contains__, scope):
                flows.add_edges_from([(("out", name), number), (number, ("in", name))])
    flows.add_edges_from(
        [*(("x", ("in", name)) for name in claim.x), *((("out", name), "y") for name in claim.y)]
    )
    try:
        _, (near, _) = nx.minimum_cut(flows, "x", "y", flow_func=nx.flow.edmonds_karp)
    except nx.NetworkXUnbounded:
        return None
    return structure.in_order(
        name for name in free if ("in", name) in near and ("out", name) not in near
    )


def independencies(structure: Structure) -> list[Claim]:
    """A DGM's scopes come parents first, so each variable is set against those before it."""
    if len(structure.names) > MOST_LISTED:
        raise TooLarge(
            f"independencies are listed for up to {MOST_LISTED:,} variables; "
            "ask about single claims"
        )
    claims: list[Claim] = []
    earlier: list[Name] = []
    names = [scope[-1] for scope in structure.scopes] if structure.is_directed else structure.names
    for name in names:
        near = {*structure.parents[name], *structure.neighbours[name]}
        far = [
            each
            for each in (earlier if structure.is_directed else structure.names)
            if each not in near and each != name
        ]
        if far:
            claims.append(Claim([name], structure.in_order(far), structure.in_order(near)))
        earlier.append(name)
    return claims


def immoralities(structure: Structure) -> list[tuple[Name, Name, Name]]:
    """Each collider a -> child <- b whose parents are not adjacent."""
    parents = {name: set(each) for name, each in structure.parents.items()}
    return [
        (a, child, b)
        for child in structure.names
        for a, b in combinations(structure.parents[child], 2)
        if a not in parents[b] and b not in parents[a]
    ]


def lost_by_moralising(structure: Structure) -> list[Claim]:
    """A variable's parents separate it from any earlier one that it is not adjacent to."""
    rank = {scope[-1]: rank for rank, scope in enumerate(structure.scopes)}
    pairs = dict.fromkeys(
        tuple(sorted((a, b), key=rank.__getitem__)) for a, _, b in immoralities(structure)
    )
    return [
        Claim([early], [late], structure.in_order(structure.parents[late])) for early, late in pairs
    ]


@dataclass(frozen=True)
class Equivalence:
    """Whether two DGMs imply the same independencies.

    It is truthy if so; `difference` says why not.
    """

    difference: str | None

    def __bool__(self) -> bool:
        return self.difference is None

    def __repr__(self) -> str:
        return (
            "equivalent: the same edges and the same unshielded colliders"
            if self
            else f"not equivalent: {self.difference}"
        )


def equivalence(one: Structure, other: Structure) -> Equivalence:
    def features(structure: Structure) -> dict[object, str]:
        return {
            **{(name,): f"the variable {name}" for name in structure.names},
            **{
                frozenset(edge): "an edge between {} and {}".format(*edge)
                for edge in structure.edges()
            },
            **{
                (c, frozenset((a, b))): f"the unshielded collider {a} -> {c} <- {b}"
                for a, c, b in immoralities(structure)
            },
        }

    first, second = features(one), features(other)
    only = [f"only the first has {text}" for key, text in first.items() if key not in second]
    only += [f"only the second has {text}" for key, text in second.items() if key not in first]
    return Equivalence(only[0] if only else None)


def reversible_arcs(structure: Structure) -> list[Arc]:
    """Those that some equivalent graph has the other way, by the rule of Chickering (1995)."""
    rank = {scope[-1]: rank for rank, scope in enumerate(structure.scopes)}
    compelled: dict[Name, set[Name]] = {}
    for child in rank:
        parents = set(structure.parents[child])
        compelled[child] = parents
        if parents:
            latest = max(parents, key=rank.__getitem__)
            if compelled[latest] <= parents <= {latest, *structure.parents[latest]}:
                compelled[child] = compelled[latest]
    return [
        (parent, child) for parent, child in structure.edges() if parent not in compelled[child]
    ]


@dataclass(frozen=True)
class Difference:
    """How two graphs' equivalence classes differ. Its length is the structural Hamming distance.

    `extra` arcs are only in the first and `missing` ones only in the second. A `turned` one is
    compelled the other way in the second, or is reversible in just one.
    """

    extra: list[Arc]
    missing: list[Arc]
    turned: list[Arc]

    def __len__(self) -> int:
        return len(self.extra) + len(self.missing) + len(self.turned)


def difference(one: Structure, other: Structure) -> Difference:
    if unshared := set(one.names) ^ set(other.names):
        raise InvalidQuestion(f"only one of the graphs has {listing(sorted(unshared, key=str))}")

    def directions(structure: Structure) -> dict[frozenset[Name], Arc | None]:
        free = set(reversible_arcs(structure))
        return {frozenset(arc): None if arc in free else arc for arc in structure.edges()}

    first, second = directions(one), directions(other)
    turned = {pair for pair in first.keys() & second.keys() if first[pair] != second[pair]}
    return Difference(
        [arc for arc in one.edges() if frozenset(arc) not in second],
        [arc for arc in other.edges() if frozenset(arc) not in first],
        [arc for arc in one.edges() if frozenset(arc) in turned],
    )
