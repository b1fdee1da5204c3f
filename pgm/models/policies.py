"""What to do at each decision."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from pgm.errors import InvalidQuestion, listing
from pgm.factors.display import as_html, columns
from pgm.factors.factor import Factor, adopt
from pgm.factors.frames import table_frame
from pgm.factors.variable import Name, State, Variable, as_mapping
from pgm.runtime.ragged import Floats

_MOST_ROWS_SHOWN = 64


class Policy:
    """A decision's best option, by the variables that matter to it.

    `utilities` has an axis for each of those and one for the options: the expected sum of the
    utilities that the decision affects, or NaN in a case that cannot arise. `table` is the choice
    as a conditional table. Of options that tie, it takes the first.
    """

    def __init__(self, variables: tuple[Variable, ...], utilities: Floats) -> None:
        self.utilities = utilities
        self._choices = np.nan_to_num(utilities).argmax(axis=-1)
        is_chosen = self._choices[..., None] == np.arange(variables[-1].size)
        self.table: Factor = adopt(variables, is_chosen.astype(np.float64))

    @property
    def parents(self) -> list[Name]:
        """The variables that matter."""
        return self.table.names[:-1]

    def choice(self, given: Mapping[Name, State] | None = None) -> State:
        """The best option, given a state for each of the `parents`. Others do not matter."""
        *parents, decision = self.table.variables
        known = as_mapping(given, "given")
        if lacking := [name for name in self.parents if name not in known]:
            raise InvalidQuestion(
                f"the choice of {decision.name!r} needs to know {listing(lacking)}"
            )
        return decision.states[
            self._choices[tuple(each.index(known[each.name]) for each in parents)]
        ]

    def to_frame(self) -> Any:
        """The `utilities`, as a pandas frame."""
        return table_frame(self.table.variables, self.utilities)

    def rows(self, most: int | None = _MOST_ROWS_SHOWN) -> list[list[str]]:
        *parents, decision = self.table.variables
        rows = [[*map(str, self.table.names), "utility"]]
        cases = product(*(each.states for each in parents))
        by_case = zip(cases, self._choices.flat, self.utilities.max(axis=-1).flat, strict=True)
        for states, choice, utility in islice(by_case, most):
            outcome = (
                ["-", "-"]
                if np.isnan(utility)
                else [str(decision.states[choice]), f"{utility:.6g}"]
            )
            rows.append([*map(str, states), *outcome])
        return rows + [["..."] * len(rows[0])] * (len(rows) <= self._choices.size)

    def __repr__(self) -> str:
        return columns(self.rows())

    def _repr_html_(self) -> str:
        return as_html("", self.rows())


@dataclass(frozen=True)
class Strategy:
    """The best `expected_utility`, and the `policies` that reach it, earliest decision first."""

    expected_utility: float
    policies: dict[Name, Policy]

    def __repr__(self) -> str:
        heading = f"expected utility: {self.expected_utility:.8g}"
        return "\n\n".join([heading, *map(repr, self.policies.values())])
