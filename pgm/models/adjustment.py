"""Which variables to adjust for, so that an association is a causal effect.

A set will do if it has nothing on or below a causal path from x to y, and blocks every other path.
This criterion is complete (Shpitser, VanderWeele and Robins, 2010), and it is a separation in the
graph that lacks the first edge of each causal path.
"""

from collections.abc import Callable, Collection

from pgm.factors.display import as_html
from pgm.factors.variable import Name
from pgm.models import markov
from pgm.models.separation import Separation
from pgm.models.structure import Claim, Structure, spelt


def without_edges(structure: Structure, is_cut: Callable[[Name, Name], bool]) -> Structure:
    """`is_cut` takes a parent and its child."""
    scopes = [
        (*(parent for parent in parents if not is_cut(parent, child)), child)
        for *parents, child in structure.scopes
    ]
    return Structure(structure.names, scopes, is_directed=True)


def descendants(structure: Structure, names: Collection[Name]) -> set[Name]:
    """With the variables themselves. A DGM's scopes come parents first."""
    found = set(names)
    for *parents, child in structure.scopes:
        if not found.isdisjoint(parents):
            found.add(child)
    return found


def _back_doors(structure: Structure, claim: Claim) -> tuple[Structure, set[Name], set[Name]]:
    """The graph of the paths that are not causal; what is on a causal one; and what is below."""
    causes = set(claim.x)
    forced = without_edges(structure, lambda _, child: child in causes)
    on_paths = (descendants(forced, causes) - causes) & forced.ancestors(claim.y).keys()
    graph = without_edges(structure, lambda parent, child: parent in causes and child in on_paths)
    return graph, on_paths, descendants(forced, on_paths)


class Adjustment:
    """Whether adjusting for some variables gives an effect. It is truthy if so, and prints why.

    `forbidden` has those of them that are on or below a causal path. `path` is a path that is not
    causal and that they leave open, or None.
    """

    def __init__(self, structure: Structure, claim: Claim) -> None:
        graph, self._on_paths, below = _back_doors(structure, claim)
        self._claim, self._separation = claim, Separation(graph, claim)
        self.forbidden = [name for name in claim.given if name in below]
        self.path = self._separation.path

    def __bool__(self) -> bool:
        return self.path is None and not self.forbidden

    def reasons(self) -> list[str]:
        """In words."""
        if self.forbidden:
            return [
                f"{name} is {'on' if name in self._on_paths else 'below'} a causal path, "
                "so adjusting for it would change the effect"
                for name in self.forbidden
            ]
        first, *others = self._separation.reasons()
        if self.path:
            return [f"{first}, and is not causal", *others]
        return (
            [first, *others] if self._separation.blockers else ["no path is open but causal ones"]
        )

    def __repr__(self) -> str:
        x, y, given = map(spelt, self._claim)
        verdict = f"{'gives' if self else 'does not give'} the effect of {x} on {y}"
        return "\n  ".join([f"adjusting for {given or 'nothing'} {verdict}", *self.reasons()])

    def _repr_html_(self) -> str:
        return as_html(repr(self))


def smallest_adjustment_set(
    structure: Structure, claim: Claim, hidden: Collection[Name]
) -> list[Name] | None:
    graph, _, below = _back_doors(structure, claim)
    return markov.smallest_separator(graph, claim, {*hidden, *below})
