"""Another question, asked of several rows of soft evidence at once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pgm.engine.task import KEPT, Task
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Question
from pgm.runtime.ragged import ints


@dataclass(frozen=True, slots=True)
class AlongRowsQuestion(Question):
    """The row is one more variable, which is kept to the end."""

    inner: Question
    n_rows: int

    @classmethod
    def of(cls, inner: Question, n_rows: int) -> Self:
        return cls(inner.asked, inner.observed, inner.weighted, inner, n_rows)

    def task(self, network: Network) -> Task:
        task = self.inner.task(network)
        row = len(task.stages)
        return replace(
            task,
            skeleton=task.skeleton._replace(sizes=np.append(task.sizes, self.n_rows)),
            stages=np.append(task.stages, KEPT),
            kept=ints([row]),
            row=row,
        )
