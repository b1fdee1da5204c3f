"""What every fit shares: its settings, its report, and the loop of expectation-maximisation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pgm.errors import listing
from pgm.factors.variable import Name
from pgm.inference.limits import Limits

M = TypeVar("M")


class Settings(NamedTuple):
    pseudocount: float
    max_iterations: int
    tolerance: float | None
    random: np.random.Generator
    limits: Limits
    executor: Any = None

    def least_gain(self, n_observations: float) -> float | None:
        return None if self.tolerance is None else self.tolerance * n_observations


@dataclass(frozen=True)
class Report:
    """How a fit went. `history` has the objective (log-likelihood plus log prior) before each update.

    `hidden` has the variables that no row shows, and `marks` the cells, such as "NA", that were taken for
    missing values without being named.
    """

    history: tuple[float, ...]
    converged: bool
    hidden: tuple[Name, ...] = ()
    marks: tuple[str, ...] = ()

    @property
    def iterations(self) -> int:
        return len(self.history)

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "did not converge"
        objective = f", at an objective of {self.history[-1]:.8g}" if self.history else ""
        hidden = f"; hidden: {listing(self.hidden)}" if self.hidden else ""
        marks = f"; read as missing: {listing(self.marks)}" if self.marks else ""
        return f"<{outcome} in {self.iterations} iteration{'s' * (self.iterations != 1)}{objective}{hidden}{marks}>"


def run_em(
    step: Callable[[M], tuple[M, float]], model: M, max_iterations: int, least_gain: float | None
) -> tuple[M, Report]:
    """Repeat `step`, which returns a better model and the old one's objective, until it gains too little."""
    history: list[float] = []
    for _ in range(max_iterations):
        model, objective = step(model)
        history.append(objective)
        if least_gain is not None and len(history) > 1 and history[-1] - history[-2] <= least_gain:
            return model, Report(tuple(history), True)
    return model, Report(tuple(history), False)
