"""A model's graph as plain lists, and independence claims about it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

from pgm.errors import InvalidQuestion, listing
from pgm.factors.variable import Name
from pgm.runtime.ragged import Ints, ints

_PLAIN_NAMES = (str, int)


class Claim(NamedTuple):
    """That the variables x are independent of the variables y, given some others."""

    x: list[Name]
    y: list[Name]
    given: list[Name]

    def __str__(self) -> str:
        return f"{spelt(self.x)} _|_ {spelt(self.y)}" + (
            f" | {spelt(self.given)}" if self.given else ""
        )


def spelt(names: Iterable[Name]) -> str:
    return ", ".join(map(str, names))


def checked_claim(x: list[Name], y: list[Name], given: list[Name]) -> Claim:
    if not x or not y:
        raise InvalidQuestion("an independence claim needs at least one variable on each side")
    for one, other in combinations((x, y, given), 2):
        if shared := set(one).intersection(other):
            raise InvalidQuestion(
                f"{listing(sorted(shared, key=str))} cannot stand in two parts of one claim"
            )
    return Claim(x, y, given)


def plain_claim(x: Any, y: Any, given: Any, structure: "Structure") -> Claim | None:
    """The usual claim, of known names in lists or alone. Full checks outlast a small search."""
    x = x.copy() if type(x) is list else [x]
    y = y.copy() if type(y) is list else [y]
    if not (x and y and (given is None or type(given) is list)):
        return None
    given = given.copy() if given else []
    names, rank = x + y + given, structure.rank
    for name in names:
        if type(name) not in _PLAIN_NAMES or name not in rank:
            return None
    return Claim(x, y, given) if len(set(names)) == len(names) else None


class Structure:
    """A graph that never changes.

    A directed one has parents and children; an undirected one, neighbours.
    """

    def __init__(
        self, names: Sequence[Name], scopes: Iterable[Sequence[Name]], is_directed: bool
    ) -> None:
        """In a directed graph, each scope is a variable's parents and then the variable."""
        self.names, self.scopes, self.is_directed = list(names), list(scopes), is_directed
        self.parents: dict[Name, Sequence[Name]] = dict.fromkeys(names, ())
        self.children: dict[Name, list[Name]] = {name: [] for name in names}
        for scope in self.scopes if is_directed else ():
            self.parents[scope[-1]] = scope[:-1]
            for parent in scope[:-1]:
                self.children[parent].append(scope[-1])

    @cached_property
    def neighbours(self) -> dict[Name, dict[Name, None]]:
        """Made only if needed, since a constraint over many variables joins every two of them."""
        neighbours: dict[Name, dict[Name, None]] = {name: {} for name in self.names}
        for scope in () if self.is_directed else self.scopes:
            for a, b in combinations(scope, 2):
                neighbours[a][b] = neighbours[b][a] = None
        return neighbours

    def adjacent(self, name: Name) -> list[Name]:
        return [*self.parents[name], *self.children[name], *self.neighbours[name]]

    def edges(self) -> Iterator[tuple[Name, Name]]:
        """Each edge once; a directed one from parent to child."""
        for name in self.names:
            yield from ((parent, name) for parent in self.parents[name])
            yield from (
                (other, name)
                for other in self.neighbours[name]
                if self.rank[other] < self.rank[name]
            )

    def ancestors(self, names: Iterable[Name]) -> Mapping[Name, Name]:
        """These variables and their ancestors, each with its child on a shortest way to one."""
        towards = dict.fromkeys(names)
        waiting = list(towards)
        for name in waiting:
            for parent in self.parents[name]:
                if parent not in towards:
                    towards[parent] = name
                    waiting.append(parent)
        return towards

    def descendants(self, names: Iterable[Name]) -> set[Name]:
        """These variables too."""
        found = set(waiting := list(names))
        for name in waiting:
            waiting += (new := [each for each in self.children[name] if each not in found])
            found.update(new)
        return found

    def in_order(self, names: Iterable[Name]) -> list[Name]:
        return sorted(names, key=self.rank.__getitem__)

    @cached_property
    def moves(self) -> list[int]:
        """By rank, where its visits one step down or sideways start, and those one step up.

        The visits follow. Each is twice a variable's rank, plus one if entered along an arrow.
        """
        rank, starts, visits = self.rank, [], list[int]()
        first = 2 * len(rank) + 1
        for name in self.names:
            starts.append(first + len(visits))
            visits += [
                2 * rank[each] + self.is_directed
                for each in self.children[name] or self.neighbours[name]
            ]
            starts.append(first + len(visits))
            visits += [2 * rank[each] for each in self.parents[name]]
        return [*starts, first + len(visits), *visits]

    @cached_property
    def packed_moves(self) -> Ints:
        return ints(self.moves)

    @cached_property
    def rank(self) -> dict[Name, int]:
        return {name: rank for rank, name in enumerate(self.names)}
