"""One file a question. Each says what task it sets the engine, and names what comes back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.task import ABSENT, KEPT, MAX, SUM, Task
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.relevance import Relevant, connected, without_barren
from pgm.runtime.ragged import ints

Asked = tuple[int, ...] | None  # None stands for every variable


@dataclass(frozen=True, slots=True)
class Question(ABC):
    """All that a plan depends on, and so the key that it is kept under.

    That is which variables have evidence, and not what the evidence is.
    """

    asked: Asked
    observed: tuple[int, ...]
    weighted: tuple[int, ...]

    normalises: ClassVar[bool] = False  # whether each result is divided by its total

    @classmethod
    def about(cls, asked: Asked, evidence: Evidence) -> Self:
        question: Self = _made(cls, asked, evidence.observed, evidence.weighted)
        return question

    @abstractmethod
    def task(self, network: Network) -> Task: ...

    def listed(self, network: Network) -> Sequence[int]:
        return range(network.n_visible) if self.asked is None else list(self.asked)

    def unobserved(self, variables: Iterable[int]) -> list[int]:
        observed = set(self.observed)
        return [variable for variable in variables if variable not in observed]

    def relevant_to(self, network: Network, variables: Iterable[int]) -> Relevant:
        """All that matters when these variables are not summed out."""
        return without_barren(network, [*variables, *self.observed, *self.weighted])

    def relevant_to_posterior(self, network: Network, variables: Sequence[int]) -> Relevant:
        """All that matters to these variables' posterior, where a constant factor does not."""
        relevant = self.relevant_to(network, variables)
        if self.asked is None:
            return relevant
        return connected(network, relevant.tables, variables, self.observed, self.weighted)

    def task_over(
        self,
        network: Network,
        relevant: Relevant,
        maximised: Sequence[int] = (),
        kept: Sequence[int] = (),
        **wanted: Any,
    ) -> Task:
        """The task that sums out every other relevant variable, and then takes any maxima."""
        stages = np.full(len(network.variables), ABSENT)
        stages[list(relevant.variables)] = 0
        if maximised:
            stages[list(maximised)] = 1
        observed, axes = ints(self.observed), ints(kept)
        stages[observed], stages[axes] = ABSENT, KEPT
        return Task(
            network.skeleton,
            ints(sorted(relevant.tables)),
            stages,
            (SUM, MAX) if maximised else (SUM,),
            axes,
            observed,
            ints(self.weighted),
            **wanted,
        )


@lru_cache(maxsize=16)
def _made(kind: Any, *fields: Any) -> Any:
    """A question that comes again is the same object, which spares a small one a tenth its time."""
    return kind(*fields)
