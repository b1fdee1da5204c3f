"""A noisy-MAX as a chain of small tables.

Each parent has its own effect, and the child is the greatest of these and a leak. Taking in one
parent at a time needs a helper variable for the greatest so far, so that the size grows with the
number of parents and not exponentially.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm.errors import TooLarge
from pgm.factors.checks import MOST_ENTRIES, checked_shape
from pgm.factors.factor import Factor, adopt, stored_form, without_loss
from pgm.factors.variable import Variable
from pgm.runtime.ragged import Floats

_MOST_PARENTS_IN_FULL, _MOST_ENTRIES_IN_FULL = 4, 2**22


@dataclass(frozen=True, eq=False)
class GateChain:
    """The leak, the effects and the helpers count *levels*, from the lowest."""

    variables: tuple[Variable, ...]  # the parents, and then the child
    leak: Floats
    effects: tuple[Floats, ...]  # for each parent: its states x levels
    levels: tuple[int, ...]  # the position of the child's state for each level
    off: tuple[int, ...] | None = None  # in a noisy-OR, the position of each parent's off state

    def __post_init__(self) -> None:
        if (n_entries := entries_of_chain(self.variables)) > MOST_ENTRIES:
            raise TooLarge(
                f"the gate of {self.variables[-1].name!r} would have {n_entries:,} entries; "
                f"the limit is {MOST_ENTRIES:,}"
            )

    @cached_property
    def is_deterministic(self) -> bool:
        chances = np.concatenate([self.leak, *self.effects], axis=None)
        return bool(((chances == 0.0) | (chances == 1.0)).all())

    def as_kept(self) -> "Factor | GateChain":
        """A small gate is quicker to use as one table."""
        return self.in_full() if _is_kept_in_full(self.variables) else self

    @cached_property
    def links(self) -> tuple[Factor, ...]:
        """Link i is over helper i - 1, parent i and helper i. The last helper is the child."""
        *parents, child = self.variables
        helpers = [
            *(Variable(f"{child.name}[:{n}]", child.size) for n in range(1, len(parents))),
            child,
        ]
        links = []
        for place, (parent, effect) in enumerate(zip(parents, self.effects, strict=True)):
            columns = np.argsort(self.levels) if helpers[place] is child else slice(None)
            if place == 0:
                links.append(self._first_link((parent, helpers[0]), effect, columns))
            else:
                scope = (helpers[place - 1], parent, helpers[place])
                links.append(adopt(scope, _later_link(effect)[..., columns]))
        return tuple(links)

    def _first_link(
        self, scope: tuple[Variable, ...], effect: Floats, columns: slice | np.ndarray
    ) -> Factor:
        """P(level) = P(leak = level) P(effect <= level) + P(leak < level) P(effect = level)."""
        lower_leak = np.append(0.0, self.leak.cumsum()[:-1])
        terms = [self.leak, effect.cumsum(axis=1), lower_leak, effect]

        def compute(in_logs: bool) -> Floats:
            with np.errstate(divide="ignore"):
                a, b, c, d = map(np.log, terms) if in_logs else terms
            table: Floats = np.logaddexp(a + b, c + d) if in_logs else a * b + c * d
            return table[:, columns]

        return without_loss(scope, compute, [])

    def in_full(self) -> Factor:
        checked_shape(self.variables)
        if len(self.variables) == 1:
            return adopt(self.variables, self.leak[np.argsort(self.levels)])
        # A link's own names could clash with the user's, so the product is over numbered axes.
        n_levels, table = len(self.levels), Factor([], 1.0)
        for place, link in enumerate(self.links):
            before = Variable(("helper", place - 1), n_levels)
            after = Variable(("helper", place), n_levels)
            axes = (before, Variable(place, link.variables[-2].size), after)
            table *= adopt(axes[-len(link.variables) :], *stored_form(link))
            table = table.sum_out(before.name) if place else table
        return adopt(self.variables, *stored_form(table))


def _later_link(effect: Floats) -> Floats:
    """The level stays if the effect is no higher, and else becomes the effect.

    Nothing is subtracted.
    """
    levels = np.arange(effect.shape[1])
    link = np.where(levels[:, None, None] < levels, effect, 0.0)
    link[levels, :, levels] = effect.cumsum(axis=1).T
    return link


def entries_of_chain(family: tuple[Variable, ...]) -> int:
    """How many numbers a gate over these variables holds."""
    *parents, child = (each.size for each in family)
    in_links = child * sum(parents[:1]) + child * child * sum(parents[1:])
    return in_links + (child * math.prod(parents) if _is_kept_in_full(family) else 0)


def _is_kept_in_full(family: tuple[Variable, ...]) -> bool:
    *parents, child = (each.size for each in family)
    is_small = (
        len(parents) <= _MOST_PARENTS_IN_FULL
        and math.prod(parents) * child**2 <= _MOST_ENTRIES_IN_FULL
    )
    return is_small or len(parents) < 2
