"""What the engine is asked to do, in integers."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pgm.runtime.ragged import Bools, Ints, Ragged, ints

# Variables are eliminated stage by stage, from 0 up. These two come after every stage.
KEPT, ABSENT = 2**30, 2**30 + 1

# The operator of a stage.
SUM, MAX = "sum", "max"


class Skeleton(NamedTuple):
    """A model without its numbers."""

    sizes: Ints  # of each variable
    scopes: Ragged  # the variables along each stored table's axes


_NONE = ints([])


@dataclass(frozen=True)
class Task:
    """A question in integers. It says which variables are observed, but not what was seen.

    Operators do not commute, so each variable has a stage, and each stage has an operator.
    Marginal MAP has the operators (SUM, MAX); any alternation will do.
    """

    skeleton: Skeleton
    tables: Ints  # the stored tables that take part, ascending
    stages: Ints  # of each variable; the observed and the irrelevant are ABSENT
    operators: tuple[str, ...] = (SUM,)
    kept: Ints = field(default_factory=_NONE.copy)  # the axes of the result
    observed: Ints = field(default_factory=_NONE.copy)
    weighted: Ints = field(default_factory=_NONE.copy)  # variables with soft evidence
    # In a batch, the kept variable that counts rows. Soft evidence and results have its axis too.
    row: int | None = None

    # A reverse sweep gives at most one of the next three in place of the forward sweep's result.
    targets: Ints = field(default_factory=_NONE.copy)  # variables whose marginals are wanted
    wants_table_marginals: bool = False  # for each table, the marginal of its variables
    wants_outsides: bool = False  # for each table, the derivative of the total in its entries

    traced: bool = False  # whether a traceback follows, for an argmax or for samples
    # Conditional tables that sum to one and so take no part, but whose last variable is sampled
    # after the rest. Parents come first.
    barren: Ints = field(default_factory=_NONE.copy)

    @property
    def sizes(self) -> Ints:
        return self.skeleton.sizes

    @property
    def maximises(self) -> bool:
        """Whether the outermost operator is a maximum."""
        return self.operators[-1] == MAX

    @property
    def sums_anything(self) -> bool:
        is_eliminated = (self.stages < KEPT) & (self.sizes > 1)
        return not self.is_maximum(self.stages[is_eliminated]).all()

    @property
    def is_outermost(self) -> Bools:
        """For each variable, whether it is in the last stage."""
        in_last: Bools = self.stages == len(self.operators) - 1
        return in_last

    @property
    def wants_tables(self) -> bool:
        return self.wants_table_marginals or self.wants_outsides

    @property
    def has_reverse_sweep(self) -> bool:
        return len(self.targets) > 0 or self.wants_tables

    def is_maximum(self, stages: Ints) -> Bools:
        """Whether each of these stages maximises. Those past the last count as the last."""
        return np.array([each == MAX for each in self.operators]).take(stages, mode="clip")
