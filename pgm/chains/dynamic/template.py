"""One step of a dynamic network."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

from pgm.errors import InvalidModel
from pgm.factors.factor import Factor, stored_form, wrap
from pgm.factors.variable import Name, Variable, checked_name, like
from pgm.runtime.ragged import Ints, ints, starts_of

MOST_LAG = 1000


@dataclass(frozen=True)
class Previous:
    """Among a dynamic network's parents: a variable as it was `lag` steps earlier."""

    name: Name
    lag: int = 1

    def __post_init__(self) -> None:
        checked_name(self.name)
        if not isinstance(self.lag, Integral) or not 1 <= int(self.lag) <= MOST_LAG:
            raise InvalidModel(f"a lag is a whole number from 1 to {MOST_LAG:,}, not {self.lag!r}")


class Stage(NamedTuple):
    """A variable's table for the steps from `start` up to that of its next stage."""

    name: Name
    start: int
    parents: tuple[tuple[Name, int], ...]  # each with its lag
    table: Factor

    def at(self, step: int) -> Factor:
        """Over variables named (name, step)."""
        names = [(name, step - lag) for name, lag in (*self.parents, (self.name, 0))]
        return wrap(tuple(map(like, self.table.variables, names)), *stored_form(self.table))


@dataclass(frozen=True)
class Template:
    variables: dict[Name, Variable]
    stages: list[Stage]  # each variable's, earliest first

    @cached_property
    def reach(self) -> dict[Name, int]:
        """For how many later steps each variable is needed."""
        reach = dict.fromkeys(self.variables, 0)
        for name, lag in (parent for stage in self.stages for parent in stage.parents):
            reach[name] = max(reach[name], lag)
        return reach

    @cached_property
    def state_starts(self) -> Ints:
        return starts_of(ints([each.size for each in self.variables.values()]))

    @cached_property
    def spans(self) -> dict[Name, slice]:
        """Of each variable's states, among all of them."""
        starts = self.state_starts.tolist()
        return dict(zip(self.variables, map(slice, starts, starts[1:]), strict=True))

    @cached_property
    def n_early(self) -> int:
        """From this step on, all are alike."""
        return max(self.reach.values())

    def stages_at(self, step: int) -> list[int]:
        """The number of each variable's stage."""
        return list(
            {each.name: n for n, each in enumerate(self.stages) if each.start <= step}.values()
        )

    def needed_after(self, step: int) -> Iterator[tuple[Name, int]]:
        """What this step and those after it need of earlier ones, with its lag."""
        for name, reach in self.reach.items():
            yield from ((name, lag) for lag in range(min(reach, step), 0, -1))
