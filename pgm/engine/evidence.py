"""Hard and soft evidence, on numbered variables and states."""

import copy
from collections.abc import Collection

import numpy as np

from pgm.runtime.ragged import Floats

_NO_WEIGHTS = np.empty(0)


class Evidence:
    """The observed state of some variables, and the log likelihood of each state of others.

    A plan depends on `observed` and `weighted` alone. A run takes their `states` and
    `log_weights`, and leaves out `log_constant`.
    """

    __slots__ = ("hard", "log_constant", "log_weights", "observed", "soft", "states", "weighted")

    def __init__(self, hard: dict[int, int], soft: dict[int, Floats]) -> None:
        self.hard, self.soft = hard, soft
        self.observed = tuple(sorted(hard))
        self.states = np.fromiter(map(hard.get, self.observed), np.int64, len(hard))
        self.weighted: tuple[int, ...] = ()
        self.log_weights, self.log_constant = _NO_WEIGHTS, 0.0
        if soft:
            self.weighted = tuple(sorted(soft.keys() - hard.keys()))
            weights = [soft[variable] for variable in self.weighted]
            self.log_weights = np.concatenate([_NO_WEIGHTS, *weights])
            # The likelihood of a variable that is also observed comes down to one number.
            both = [variable for variable in self.observed if variable in soft]
            self.log_constant = sum(float(soft[variable][hard[variable]]) for variable in both)

    def only(self, variables: Collection[int]) -> "Evidence":
        """The part of the evidence that is about these variables."""
        return Evidence(
            {variable: self.hard[variable] for variable in variables if variable in self.hard},
            {variable: self.soft[variable] for variable in variables if variable in self.soft},
        )

    def with_log_weights(self, log_weights: Floats) -> "Evidence":
        """For a run in which the weighted variables have fewer states, or an axis of rows."""
        other = copy.copy(self)
        other.log_weights = log_weights
        return other


NO_EVIDENCE = Evidence({}, {})
