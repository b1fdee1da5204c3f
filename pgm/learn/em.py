"""What every fit shares: its settings, and the loop of expectation-maximisation."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pgm.limits import Limits
from pgm.results import FitReport
from pgm.runtime.progress import counted

M = TypeVar("M")
Report = FitReport  # as the pickles of release 0.1 name it


class Settings(NamedTuple):
    pseudocount: float
    max_iterations: int
    tolerance: float | None
    random: np.random.Generator
    limits: Limits
    executor: Any = None

    def least_gain(self, n_observations: float) -> float | None:
        return None if self.tolerance is None else self.tolerance * n_observations


def run_em(
    step: Callable[[M], tuple[M, float]], model: M, max_iterations: int, least_gain: float | None
) -> tuple[M, FitReport]:
    """Repeat `step`, which gives a better model and the old objective, until it gains little."""
    history: list[float] = []
    for _ in counted(max_iterations, "is fitting"):
        model, objective = step(model)
        history.append(objective)
        if least_gain is not None and len(history) > 1 and history[-1] - history[-2] <= least_gain:
            return model, FitReport(tuple(history), True)
    return model, FitReport(tuple(history), False)
