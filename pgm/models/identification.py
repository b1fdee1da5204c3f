"""Whether observations alone determine a causal effect, and by what formula.

This is the algorithm of Tian and Pearl (2002), which finds a formula wherever there is one. A
*district* is a set of observable variables that hidden common causes join. Q[S] is the distribution
of the variables S when all others are set from outside. It is known for each whole district, and
is narrowed from there to the parts that the effect needs.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from pgm.errors import Unidentifiable
from pgm.factors.variable import Name
from pgm.models.adjustment import without_edges
from pgm.models.formulas import Conditional, Product, conditional_of, free_in, summed, written
from pgm.models.separation import Separation
from pgm.models.structure import Claim, Structure, spelt


class Estimand(NamedTuple):
    """P(outcomes, conditions | do(causes)) is the product of the terms.

    The effect that was asked for is that, given the conditions.
    """

    asked: str
    terms: Product
    outcomes: list[Name]
    causes: list[Name]
    conditions: list[Name]

    @property
    def arbitrary(self) -> list[Name]:
        """The variables that the formula has, and that its value does not depend on."""
        return sorted(
            free_in(self.terms) - {*self.outcomes, *self.causes, *self.conditions}, key=str
        )

    def __str__(self) -> str:
        text = written(
            self.terms, {*self.outcomes, *self.causes, *self.conditions, *self.arbitrary}
        )
        relation = "is in proportion to" if self.conditions else "="
        note = f", for any {spelt(self.arbitrary)}" if self.arbitrary else ""
        return f"{self.asked} {relation} {text}{note}"


def identify(
    structure: Structure,
    outcomes: list[Name],
    causes: list[Name],
    conditions: list[Name],
    hidden: Collection[Name],
) -> Estimand:
    given = [f"do({spelt(causes)})"] * bool(causes) + [spelt(conditions)] * bool(conditions)
    asked = f"P({spelt(outcomes)}{' | ' * bool(given)}{', '.join(given)})"
    while (name := _as_good_as_set(structure, outcomes, causes, conditions)) is not None:
        causes, conditions = [*causes, name], [each for each in conditions if each != name]
    graph = _Observables(structure, [*outcomes, *conditions], hidden, asked)
    needed = graph.ancestors([*outcomes, *conditions], set(graph.names) - set(causes))
    terms = tuple(term for part in graph.districts(needed) for term in graph.q_of(part))
    terms = summed((each for each in needed if each not in (*outcomes, *conditions)), terms)
    return Estimand(asked, terms, outcomes, causes, conditions)


def _as_good_as_set(
    structure: Structure, outcomes: list[Name], causes: list[Name], conditions: list[Name]
) -> Name | None:
    """A condition that no open back door joins to the outcomes (Shpitser and Pearl, 2006)."""
    for name in conditions:
        graph = without_edges(structure, lambda parent, child: child in causes or parent == name)  # noqa: B023
        others = [each for each in conditions if each != name]
        if Separation(graph, Claim([name], outcomes, [*causes, *others])):
            return name
    return None


class _Observables:
    """The observable ancestors of the outcomes, parents first, with hidden variables bridged."""

    def __init__(
        self, structure: Structure, outcomes: list[Name], hidden: Collection[Name], asked: str
    ) -> None:
        relevant, self._asked = structure.ancestors(outcomes), asked
        self.names: list[Name] = []
        self._parents: dict[Name, set[Name]] = {}
        self._sources: dict[Name, set[Name]] = {}  # hidden variables, by hidden ones alone
        for *parents, name in (scope for scope in structure.scopes if scope[-1] in relevant):
            unseen = [each for each in parents if each in hidden]
            self._parents[name] = (
                set(parents).difference(unseen).union(*map(self._parents.__getitem__, unseen))
            )
            self._sources[name] = set(unseen).union(*map(self._sources.__getitem__, unseen))
            self.names += [name] * (name not in hidden)
        self._rank = {name: rank for rank, name in enumerate(self.names)}
        self._whole = {name: each for each in self.districts(self.names) for name in each}

    def _in_order(self, names: Iterable[Name]) -> list[Name]:
        return sorted(names, key=self._rank.__getitem__)

    def ancestors(self, names: Collection[Name], among: Collection[Name]) -> list[Name]:
        found = set(names)
        for name in reversed(self._in_order(among)):
            if name in found:
                found |= self._parents[name].intersection(among)
        return self._in_order(found)

    def districts(self, names: list[Name]) -> list[list[Name]]:
        from networkx.utils import UnionFind

        groups = UnionFind(names)
        for name in names:
            groups.union(name, *self._sources[name])
        parts: dict[Name, list[Name]] = {}
        for name in names:
            parts.setdefault(groups[name], []).append(name)
        return list(parts.values())

    def _district_with(self, name: Name, names: list[Name]) -> list[Name]:
        return next(each for each in self.districts(names) if name in each)

    def q_of(self, part: list[Name]) -> Product:
        """For variables that are one district among themselves."""
        whole = self._whole[part[0]]
        terms: Product = tuple(self._given_the_earlier(name, whole) for name in whole)
        while (above := self.ancestors(part, whole)) != part:
            if above == whole:
                raise Unidentifiable(self._why_not(part, whole))
            terms = summed((each for each in whole if each not in above), terms)
            whole = self._district_with(part[0], above)
            terms = tuple(
                conditional_of(name, summed(above[above.index(name) + 1 :], terms))
                for name in whole
            )
        return summed((each for each in whole if each not in part), terms)

    def _given_the_earlier(self, name: Name, district: list[Name]) -> Conditional:
        """Of those, only its district among them, and the parents of that, tell anything."""
        own = self._district_with(name, district[: district.index(name) + 1])
        given = set(own).union(*map(self._parents.__getitem__, own)) - {name}
        return Conditional(name, tuple(self._in_order(given)))

    def _why_not(self, part: list[Name], whole: list[Name]) -> str:
        others = [each for each in whole if each not in part]
        sources = [source for name in whole for source in self._sources[name]]
        shared = sorted({each for each in sources if sources.count(each) > 1}, key=str)
        return (
            f"{self._asked} cannot be identified: {spelt(others)} may cause {spelt(part)}, and the "
            f"hidden {spelt(shared)} may confound them, so models that agree on all that can be "
            "observed differ on this effect"
        )
