"""Gates: conditional tables given by a rule.

Noisy-OR, OR and AND are special cases of noisy-MAX.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pgm.errors import InvalidModel, listing
from pgm.factors.checks import as_floats, checked_shape
from pgm.factors.constraints import checked_number, counter
from pgm.factors.factor import Factor, Structured, adopt, fits_floats
from pgm.factors.switches import Off, off_positions, plainly_off
from pgm.factors.variable import Name, State, Variable, as_mapping, is_mapping
from pgm.models.conditional import Table, conditional_factor
from pgm.models.noisy_max import GateChain
from pgm.runtime.ragged import Floats, Ints

Family: TypeAlias = tuple[Variable, ...]  # the parents, and then the child


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The position of the child's state for each joint state of the parents, the last fastest."""

    variables: Family
    positions: Ints
    is_deterministic = True
    title = "function"

    def as_kept(self) -> Factor:
        table = np.zeros(checked_shape(self.variables))
        table.reshape(len(self.positions), -1)[np.arange(len(self.positions)), self.positions] = 1.0
        return adopt(self.variables, table)


@dataclass(frozen=True, eq=False)
class Threshold:
    variables: Family
    k: int
    off: tuple[int, ...]  # the position of each variable's off state
    is_deterministic = True

    @property
    def title(self) -> str:
        return f"at least {self.k}"

    def as_kept(self) -> Structured:
        marks = tuple(
            tuple(int(position != off) for position in range(parent.size))
            for parent, off in zip(self.variables[:-1], self.off, strict=False)
        )
        expansion = counter(marks, self.k, len(marks), self.off[-1])
        return Structured(self.variables, expansion, self.title, self)


# A gate once it knows its variables.
Rule: TypeAlias = GateChain | Outcomes | Threshold


class Gate(ABC):
    @abstractmethod
    def rule_for(self, family: Family) -> Rule:
        """The gate over these variables, checked."""


class Deterministic(Gate):
    """The child's state is `function(*parents' states)`. The table is written out in full."""

    def __init__(self, function: Callable[..., State]) -> None:
        self.function = function

    def rule_for(self, family: Family) -> Outcomes:
        *parents, child = family
        checked_shape(family)
        outcomes = (
            self.function(*states) for states in product(*(each.states for each in parents))
        )
        return Outcomes(family, np.fromiter(map(child.index, outcomes), np.int64))


class NoisyMax(Gate):
    """The child is the greatest of its parents' effects and a leak.

    `effects` has a table for each parent, in order or by name: for each of its states, the
    distribution of its effect. `leak` is the distribution of the effect of all other causes; by
    default they have none. `levels` has the child's states from lowest to highest, if they were not
    declared so.
    """

    def __init__(
        self,
        effects: Sequence[Any] | Mapping[Name, Any],
        leak: Table | None = None,
        levels: Sequence[State] | None = None,
    ) -> None:
        self.effects, self.leak, self.levels = effects, leak, levels

    def rule_for(self, family: Family) -> GateChain:
        *parents, child = family
        levels = self._levels_of(child)
        tables = zip(parents, _one_each(self.effects, family, "table of effects"), strict=True)
        effects = tuple(_chances((parent, child), table)[:, levels] for parent, table in tables)
        leak = (
            np.eye(1, child.size)[0] if self.leak is None else _chances((child,), self.leak)[levels]
        )
        return GateChain(family, leak, effects, tuple(levels))

    def _levels_of(self, child: Variable) -> list[int]:
        if self.levels is None:
            if off := plainly_off(child):
                raise InvalidModel(
                    f"the lowest level of {child.name!r} could be its first state, "
                    f"{child.states[0]!r}, or "
                    f"{child.states[off]!r}; list its states from lowest to highest in levels="
                )
            return list(range(child.size))
        levels = list(map(child.index, self.levels))
        if sorted(levels) != list(range(child.size)):
            raise InvalidModel(f"levels must list each state of {child.name!r} once")
        return levels


class NoisyOr(Gate):
    """Each parent that is on turns the child on with its own strength, and so does a leak.

    `strengths` is one probability for all, or one for each parent, in order or by name. `off` is
    the state in which a variable is off: one for all, or a dict by name. It may be left out where
    the states say it plainly, as no and yes, false and true, or 0 and 1 do.
    """

    def __init__(
        self, strengths: ArrayLike | Mapping[Name, float], leak: float = 0.0, off: Off = None
    ) -> None:
        self.strengths, self.leak, self.off = strengths, leak, off

    def rule_for(self, family: Family) -> GateChain:
        *parents, child = family
        is_shared = (
            not is_mapping(self.strengths) and as_floats(self.strengths, "strengths").ndim == 0
        )
        strengths = (
            [self.strengths] * len(parents)
            if is_shared
            else _one_each(self.strengths, family, "strength")
        )
        chances = as_floats([*strengths, self.leak], f"the strengths and leak of {child.name!r}")
        if chances.ndim != 1 or not ((chances >= 0.0) & (chances <= 1.0)).all():
            raise InvalidModel(
                f"the strengths and leak of {child.name!r} must each be one number from 0 to 1"
            )
        *parents_off, child_off = _switches(family, self.off)
        effects = []
        for parent, off, strength in zip(parents, parents_off, chances, strict=False):
            on = np.where(np.arange(parent.size) == off, 0.0, strength)
            effects.append(np.column_stack([1.0 - on, on]))
        leak = np.array([1.0 - chances[-1], chances[-1]])
        return GateChain(
            family, leak, tuple(effects), (child_off, 1 - child_off), tuple(parents_off)
        )


class Or(NoisyOr):
    """The child is on if any parent is. `off` is as in `NoisyOr`."""

    def __init__(self, off: Off = None) -> None:
        super().__init__(1.0, 0.0, off)


class And(Gate):
    """The child is on if all its parents are. `off` is as in `NoisyOr`."""

    def __init__(self, off: Off = None) -> None:
        self.off = off

    def rule_for(self, family: Family) -> GateChain:
        """Off is the higher level here, and any parent that is off brings it about."""
        *parents_off, child_off = _switches(family, self.off)
        are_off = (
            1.0 * (np.arange(each.size) == off)
            for each, off in zip(family, parents_off, strict=False)
        )
        effects = tuple(np.column_stack([1.0 - is_off, is_off]) for is_off in are_off)
        levels = (1 - child_off, child_off)
        return GateChain(family, np.array([1.0, 0.0]), effects, levels, logic="and")


class AtLeast(Gate):
    """The child is on if at least `k` of its parents are. `off` is as in `NoisyOr`."""

    def __init__(self, k: int, off: Off = None) -> None:
        self.k, self.off = checked_number(k, "k"), off

    def rule_for(self, family: Family) -> Threshold:
        return Threshold(family, self.k, tuple(_switches(family, self.off)))


def _one_each(values: Any, family: Family, what: str) -> list[Any]:
    names = [parent.name for parent in family[:-1]]
    is_numbered = type(getattr(values, "index", None)).__name__ == "RangeIndex" and set(
        values.index
    ) != set(names)
    by_name = as_mapping(values, what) if is_mapping(values) and not is_numbered else None
    if len(values) != len(names) or (by_name is not None and set(by_name) != set(names)):
        raise InvalidModel(
            f"the gate of {family[-1].name!r} needs one {what} for each of its parents: "
            f"{listing(names)}"
        )
    return list(values) if by_name is None else [by_name[name] for name in names]


def _chances(family: Family, table: Table) -> Floats:
    factor = conditional_factor(family, table)
    if not fits_floats(factor):
        raise InvalidModel(
            f"the gate of {family[-1].name!r} has a probability that is too small for a float"
        )
    return factor.values


def _switches(family: Family, off: Off) -> list[int]:
    if family[-1].size != 2:
        raise InvalidModel(
            f"{family[-1].name!r} needs two states for this gate; NoisyMax allows more"
        )
    return off_positions(family, off)
