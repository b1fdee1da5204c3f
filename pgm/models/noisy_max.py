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
from pgm.factors.checks import MOST_ENTRIES, frozen
from pgm.factors.expansions import Expansion, Piece, chain
from pgm.factors.factor import Factor, Structured, stored_form, without_loss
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
    logic: str = "max"  # what it is called if it has no noise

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

    @property
    def title(self) -> str:
        if not self.is_deterministic:
            return "noisy max" if self.off is None else "noisy or"
        return self.logic if self.off is None else "or"

    def as_kept(self) -> Factor:
        """A small gate is quicker to use as one table."""
        expansion = self._expansion()
        kept = expansion.written_out if _is_kept_in_full(self.variables) else expansion
        return Structured(self.variables, kept, self.title, self)

    def _expansion(self) -> Expansion:
        """Helper i is the greatest of the leak and the first i effects. The last is the child."""
        by_state = np.argsort(self.levels)
        if not self.effects:
            return Expansion((len(by_state),), (), (Piece((0,), self.leak[by_state]),))
        first, *later = self.effects
        links = [self._first_link(first), *((_later_link(effect), False) for effect in later)]
        last, in_logs = links.pop()
        return chain([*links, (frozen(last[..., by_state]), in_logs)], self.is_deterministic)

    def _first_link(self, effect: Floats) -> tuple[Floats, bool]:
        """P(level) = P(leak = level) P(effect <= level) + P(leak < level) P(effect = level)."""
        lower_leak = np.append(0.0, self.leak.cumsum()[:-1])
        terms = [self.leak, effect.cumsum(axis=1), lower_leak, effect]

        def compute(in_logs: bool) -> Floats:
            with np.errstate(divide="ignore"):
                a, b, c, d = map(np.log, terms) if in_logs else terms
            table: Floats = np.logaddexp(a + b, c + d) if in_logs else a * b + c * d
            return table

        return stored_form(without_loss((), compute, []))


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
