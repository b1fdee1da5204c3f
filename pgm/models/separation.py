"""What a graph guarantees, and why.

Dependence travels along paths. In an undirected graph, an observed variable stops it. In a directed
one, so does an observed variable in a chain (A -> B -> C) or a common cause (A <- B -> C); but a
collider (A -> B <- C) stops it *unless* it or one of its descendants is observed. Two sets are
separated if every path between them is stopped somewhere.

networkx answers with a bare yes or no, so the search is our own: breadth first, which leaves a
shortest open path or else the places where every path stopped.
"""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pgm.factors.display import as_html
from pgm.factors.variable import Name
from pgm.models.structure import Claim, Structure, spelt
from pgm.runtime.jit import kernel, pays
from pgm.runtime.ragged import Ints

_MOST_REASONS = 12
_NOTES, _NOTED = 6, 2  # for each variable; and what marks one as made
_GOAL, _OBSERVED = 1, 2


class Search:
    """Every open path from some variables.

    `weighted` ones have soft evidence, as from an observed child.
    """

    def __init__(
        self,
        structure: Structure,
        sources: list[Name],
        given: Collection[Name],
        weighted: Collection[Name],
        goals: Collection[Name],
    ) -> None:
        self._structure, self._given, rank = structure, given, structure.rank
        listed = [rank[name] for part in (sources, goals, given, weighted) for name in part]
        counts, n = (len(sources), len(goals), len(given)), len(rank)
        self._notes: Any
        if pays(_KERNELS, 2e-5 + 1e-6 * n) and _spread.compiled:
            self._notes = np.zeros(_NOTES * n, np.int64)
            self._arrival = _spread.compiled(
                structure.packed_moves, np.array(listed, np.int64), *counts, self._notes
            )
        else:  # on lists, which Python reads sooner
            self._notes = [0] * (_NOTES * n)
            self._arrival = _spread.uncompiled(structure.moves, listed, *counts, self._notes)  # type: ignore[arg-type]

    @property
    def found_a_goal(self) -> bool:
        return self._arrival >= 0

    @cached_property
    def observed(self) -> set[Name]:
        return set(self._given)

    def reached(self) -> set[Name]:
        names = self._structure.names
        visits = np.flatnonzero(self._notes[: 2 * len(names)])
        return set(map(names.__getitem__, (visits >> 1).tolist()))

    def path(self) -> list[Name] | None:
        names, visit = [], self._arrival
        while visit >= 0:
            names.append(self._structure.names[visit >> 1])
            visit = self._notes[visit] - _NOTED
        return names[::-1] or None

    def turns_back(self, collider: Name, parent: Name) -> bool:
        """Whether a path came into an observed collider, and so may go on to this parent of it."""
        was_entered = self._notes[2 * self._structure.rank[collider] + 1] > 0
        return bool(was_entered) and parent in self._structure.parents[collider]

    def is_above_evidence(self, name: Name) -> bool:
        return self._below(name) > -_NOTED

    def way_down(self, collider: Name) -> list[Name]:
        """From an open collider to the nearest evidence at or below it."""
        names = [collider]
        while (child := self._below(names[-1])) >= 0:
            names.append(self._structure.names[child])
        return names

    def _below(self, name: Name) -> int:
        return (
            int(self._notes[2 * len(self._structure.names) + self._structure.rank[name]]) - _NOTED
        )


@kernel(0.3, has_fixed_types=True)
def _spread(
    moves: Ints, listed: Ints, n_sources: int, n_goals: int, n_given: int, notes: Ints
) -> int:
    """Return the visit at which a goal is reached, or -1.

    `listed` has the sources, the goals, the given and the weighted. `notes` starts as zeros, and
    has in turn: the visit before each; each variable's child on its way down to evidence; its role;
    and the queue. The first two have `_NOTED` added, with -1 for none.
    """
    n = len(notes) // _NOTES
    below, roles, queue = 2 * n, 3 * n, 4 * n
    head = end = queue
    for place in range(n_sources, len(listed)):
        rank = listed[place]
        if place < n_sources + n_goals:
            notes[roles + rank] |= _GOAL
            continue
        notes[roles + rank] |= _OBSERVED * (place < n_sources + n_goals + n_given)
        if not notes[below + rank]:
            notes[below + rank], notes[end], end = _NOTED - 1, rank, end + 1
    while head < end:
        rank, head = notes[head], head + 1
        for move in range(moves[2 * rank + 1], moves[2 * rank + 2]):
            parent = moves[move] >> 1
            if not notes[below + parent]:
                notes[below + parent], notes[end], end = _NOTED + rank, parent, end + 1
    head = end = queue
    for place in range(n_sources):
        visit = 2 * listed[place]
        if not notes[visit]:
            notes[visit], notes[end], end = _NOTED - 1, visit, end + 1
    while head < end:
        visit, head = notes[head], head + 1
        rank, is_from_parent = visit >> 1, visit & 1
        if notes[roles + rank] & _GOAL:
            return int(visit)
        is_observed = notes[roles + rank] & _OBSERVED
        goes_up = notes[below + rank] > 0 if is_from_parent else not is_observed
        for move in range(moves[2 * rank + (is_observed > 0)], moves[2 * rank + 1 + goes_up]):
            if not notes[moves[move]]:
                notes[moves[move]], notes[end], end = _NOTED + visit, moves[move], end + 1
    return -1


_KERNELS = [_spread]


class Separation:
    """Whether the graph guarantees a claim. It is truthy if so, and prints why or why not."""

    def __init__(self, structure: Structure, claim: Claim, weighted: Collection[Name] = ()) -> None:
        self.structure, self.claim = structure, claim
        self._search = Search(structure, claim.x, claim.given, weighted, claim.y)

    @cached_property
    def path(self) -> list[Name] | None:
        """An open path from x to y, or None."""
        return self._search.path()

    def __bool__(self) -> bool:
        return not self._search.found_a_goal

    @property
    def blockers(self) -> list[Name]:
        """If the claim holds, the variables at which the paths from x to y are first stopped."""
        return list(self._stops)

    def witness(self) -> list[tuple[Name, Name]]:
        """The edges that keep the path open: its own, and from its colliders to evidence."""
        path, parents = self.path or [], self.structure.parents
        edges = [(b, a) if b in parents[a] else (a, b) for a, b in pairwise(path)]
        for before, name, after in zip(path, path[1:], path[2:], strict=False):
            if before in parents[name] and after in parents[name]:
                edges += pairwise(self._search.way_down(name))
        return list(dict.fromkeys(edges))

    def reasons(self) -> list[str]:
        """In words: the open path and why it is open, or what blocks the paths."""
        if self.path is not None:
            return [f"the path {self._drawn(self.path)} is open", *self._why_open(self.path)]
        stops = list(self._stops.values())
        more = [f"and {len(stops) - _MOST_REASONS:,} more"] if len(stops) > _MOST_REASONS else []
        no_path = f"no path joins {spelt(self.claim.x)} to {spelt(self.claim.y)}"
        return [*stops[:_MOST_REASONS], *more] or [no_path]

    def __repr__(self) -> str:
        verdict = "guaranteed by the graph" if self else "not guaranteed by the graph"
        return "\n  ".join([f"{self.claim}: {verdict}", *self.reasons()])

    def _repr_html_(self) -> str:
        return as_html(repr(self))

    def _drawn(self, names: list[Name]) -> str:
        parents = self.structure.parents
        links = (
            f" {'->' if a in parents[b] else '<-' if b in parents[a] else '--'} {b}"
            for a, b in pairwise(names)
        )
        return f"{names[0]}{''.join(links)}"

    def _role(self, before: Name, name: Name, after: Name) -> str:
        if not self.structure.is_directed:
            return "link"
        n_arrows_in = sum(each in self.structure.parents[name] for each in (before, after))
        return ("common cause", "chain", "collider")[n_arrows_in]

    def _why_open(self, path: list[Name]) -> Iterator[str]:
        if len(path) == 2:
            yield f"{path[0]} and {path[1]} are adjacent, so nothing can come between them"
        for before, name, after in zip(path, path[1:], path[2:], strict=False):
            role = self._role(before, name, after)
            if role != "collider":
                why = f"open, because {name} is not observed"
            elif (seen := self._search.way_down(name)[-1]) not in self._search.observed:
                why = f"opened by the likelihood of {seen}"
            else:
                why = (
                    f"opened by observing {name}"
                    if seen == name
                    else f"opened by observing its descendant {seen}"
                )
            yield f"{role} {self._drawn([before, name, after])}: {why}"

    @cached_property
    def _stops(self) -> dict[Name, str]:
        """Where the search was stopped on its way to y.

        A dead end that leads nowhere near y is no reason.
        """
        if self.path is not None:
            return {}
        search, between, stops = self._search, self._between(), {}
        passed = search.reached() - search.observed
        for name in self.structure.in_order(search.reached() & between - {*self.claim.x}):
            # An observed variable stops all but parent to parent; an unobserved one can stop only
            # that.
            is_observed = name in search.observed
            around = self.structure.adjacent(name) if is_observed else self.structure.parents[name]
            around = [each for each in around if each in between]
            entries = [each for each in around if each in passed or search.turns_back(each, name)]
            exits = sorted(around, key=lambda each: each in passed)
            ways = (
                (a, b)
                for b in exits
                for a in entries
                if a != b and (self._role(a, name, b) == "collider") != is_observed
            )
            if (is_observed or not search.is_above_evidence(name)) and (way := next(ways, None)):
                why = (
                    f"observing {name}"
                    if is_observed
                    else f"leaving {name} and its descendants unobserved"
                )
                stops[name] = (
                    f"{self._role(way[0], name, way[1])} {self._drawn([way[0], name, way[1]])}: "
                    f"blocked by {why}"
                )
        return stops

    def _between(self) -> set[Name]:
        """The variables on some path from x to y: on a cycle with an extra edge from x to y."""
        import networkx as nx

        ends = {
            **dict.fromkeys(self.claim.x, start := object()),
            **dict.fromkeys(self.claim.y, goal := object()),
        }
        graph = nx.Graph(
            [(start, goal), *((ends.get(a, a), ends.get(b, b)) for a, b in self.structure.edges())]
        )
        block = next(
            each for each in nx.biconnected_components(graph) if start in each and goal in each
        )
        return block | ends.keys()
