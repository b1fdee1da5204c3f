"""What chains of labels and chains of segments share: sequences that lie end to end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm.arguments import checked_jobs
from pgm.errors import ImpossibleEvidence
from pgm.factors.coding import decode
from pgm.factors.variable import State, Variable
from pgm.limits import Memory, read_limits
from pgm.runtime.ragged import Floats, Ints


class Sequences(ABC):
    _refusal: Callable[[int], Exception] | None = None

    def _take(
        self, labels: Variable, is_batch: bool, max_memory: Memory, n_jobs: int | None
    ) -> None:
        self._labels, self._is_batch = labels, is_batch
        self._limits, self._n_jobs = read_limits(max_memory), checked_jobs(n_jobs)

    @property
    @abstractmethod
    def _starts(self) -> Ints: ...

    @property
    def labels(self) -> tuple[State, ...]:
        """In the order of the columns."""
        return self._labels.states

    @property
    def lengths(self) -> Ints:
        """Of each sequence."""
        return self._starts[1:] - self._starts[:-1]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _per_sequence(self, values: Floats) -> Any:
        return values.copy() if self._is_batch else float(values[0])

    def _decoded(self, paths: Ints, totals: Floats) -> NDArray[Any]:
        is_impossible = totals == -np.inf
        void = is_impossible.repeat(self.lengths) if is_impossible.any() else None
        return decode(self._labels, paths, void)

    def _check_possible(self, totals: Floats) -> None:
        if self._refusal is not None and totals.min(initial=0.0) == -np.inf:
            raise self._refusal(int(totals.argmin()))
        if not self._is_batch and totals[0] == -np.inf:
            raise impossible_sequence(self, 0)

    def _dead_end(self, sequence: int) -> tuple[str, list[int]]:
        """Why a sequence has no path, and any position at fault."""
        return "no path through it has any weight", []


def impossible_sequence(chain: Sequences, sequence: int) -> ImpossibleEvidence:
    which = f"sequence {sequence}" if chain._is_batch else "the sequence"
    cause, positions = chain._dead_end(sequence)
    return ImpossibleEvidence(f"{which} is impossible: {cause}", positions)


def refuse_impossible(batch: Sequences, error_for: Callable[[int], Exception]) -> None:
    """From now on, a question that meets an impossible sequence raises the first one's error."""
    batch._refusal = error_for
