"""Hard and soft evidence, on numbered variables and states."""

import copy
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import numpy as np

from pgm.runtime.ragged import Floats, Ints, starts_of

_NO_WEIGHTS, _INTEGER = np.empty(0), np.dtype(np.int64)


class Likelihoods(Mapping[int, Floats]):
    """The log likelihoods of many variables, end to end along the last axis of one array."""

    def __init__(self, variables: Ints, sizes: Ints, logs: Floats) -> None:
        self.variables, self.sizes, self.logs = variables, sizes, logs  # the variables ascend

    @cached_property
    def _spans(self) -> dict[int, slice]:
        starts = starts_of(self.sizes).tolist()
        return dict(zip(self.variables.tolist(), map(slice, starts, starts[1:]), strict=True))

    def of_rows(self, rows: int | slice) -> "Likelihoods":
        return Likelihoods(self.variables, self.sizes, self.logs[rows])

    def __getitem__(self, variable: int) -> Floats:
        return self.logs[..., self._spans[variable]]

    def __iter__(self) -> Iterator[int]:
        variables: list[int] = self.variables.tolist()
        return iter(variables)

    def __len__(self) -> int:
        return len(self.variables)


class Evidence:
    """The observed state of some variables, and the log likelihood of each state of others.

    A plan depends on `observed` and `weighted` alone. A run takes their `states` and
    `log_weights`, and leaves out `log_constant`.
    """

    __slots__ = ("hard", "log_constant", "log_weights", "observed", "soft", "states", "weighted")

    def __init__(self, hard: dict[int, int], soft: Mapping[int, Floats]) -> None:
        self.hard, self.soft = hard, soft
        self.observed = tuple(sorted(hard))
        self.states = np.array([hard[each] for each in self.observed], _INTEGER)
        self.weighted: tuple[int, ...] = ()
        self.log_weights, self.log_constant = _NO_WEIGHTS, 0.0
        if type(soft) is Likelihoods and hard.keys().isdisjoint(weighted := tuple(soft)):
            self.weighted, self.log_weights = weighted, soft.logs
        elif soft:
            self.weighted = tuple(sorted(soft.keys() - hard.keys()))
            weights = [soft[variable] for variable in self.weighted]
            self.log_weights = np.concatenate([_NO_WEIGHTS, *weights])
            # The likelihood of a variable that is also observed comes down to one number.
            both = [variable for variable in self.observed if variable in soft]
            self.log_constant = sum(float(soft[variable][hard[variable]]) for variable in both)

    def is_same_as(self, other: "Evidence") -> bool:
        return (
            self.hard == other.hard
            and (self.weighted, self.log_constant) == (other.weighted, other.log_constant)
            and np.array_equal(self.log_weights, other.log_weights)
        )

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
