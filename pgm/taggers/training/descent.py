"""Minimising the loss plus c1 * sum(abs(w)) + c2 * sum(w ** 2)."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgm.errors import warn_caller
from pgm.learn.optimise import Iterate, descend, dot
from pgm.results import FitReport
from pgm.runtime.progress import is_watched
from pgm.runtime.ragged import Floats


class Training(NamedTuple):
    c1: float
    c2: float
    max_iterations: int
    delta: float
    period: int
    epsilon: float
    num_memories: int
    verbose: bool
    n_jobs: int | None

    def run(
        self, loss: Callable[[Floats], tuple[float, Floats]], start: Floats, scales: Floats
    ) -> tuple[Floats, FitReport]:
        """The search moves in the weights divided by their `scales`."""
        from tqdm import tqdm

        def smooth(point: Floats) -> tuple[float, Floats]:
            weights = point * scales
            value, gradient = loss(weights)
            value += self.c2 * dot(weights, weights)
            weights *= 2 * self.c2
            gradient += weights
            gradient *= scales
            return value, gradient

        history: list[float] = []
        converged = True
        search = descend(
            smooth,
            start / scales,
            self.c1 * scales if self.c1 else None,
            self.num_memories,
            self.n_jobs,
        )
        shown = {
            "bar_format": "pgm: iteration {n}{postfix} [{elapsed}]",
            "leave": False,
            "initial": -1,
            "delay": 1.0,
        }
        with tqdm(disable=self.verbose or not is_watched(), **shown) as progress:  # type: ignore[call-overload]
            for reached in search:
                history.append(reached.value)
                progress.set_postfix_str(f"objective {reached.value:.8g}", refresh=False)
                progress.update()
                if self.verbose:
                    print(
                        f"iteration {len(history) - 1}: objective {reached.value:.8g}",
                        file=sys.stderr,
                    )
                if self._gain(history) <= self.delta and len(history) > self.period:
                    break
                if self.epsilon and _is_level(reached, scales, self.epsilon):
                    break
                if len(history) > self.max_iterations:
                    converged = False
                    break
        if not converged:
            warn_caller(
                f"training did not converge in {self.max_iterations:,} iterations: "
                "the objective still fell by "
                f"{100 * self._gain(history):.2g}% in the last "
                f"{min(self.period, self.max_iterations)}; "
                "raise max_iterations"
            )
        return reached.point * scales, FitReport(tuple(history[1:] or history), converged)

    def _gain(self, history: list[float]) -> float:
        """Over the last period, as a share of the objective, or of one if that nears zero."""
        earlier = history[-self.period - 1 :][0]
        return (earlier - history[-1]) / max(earlier, 1.0)


def _is_level(reached: Iterate, scales: Floats, epsilon: float) -> bool:
    """CRFsuite's test: the gradient's length, as a share of the weights' or of one."""
    slope, weights = reached.slope / scales, reached.point * scales
    return dot(slope, slope) <= epsilon**2 * max(dot(weights, weights), 1.0)


def step_scales(counts: Floats, squares: Floats) -> Floats:
    """From how often each weight was seen, and the mean square of its attribute's values.

    Dividing by the whole curvature would be worse than not at all: frequent attributes are sums of
    rarer ones, and the search would stray in the directions where only the penalty has any. This
    power saves a fifth.
    """
    curvatures = (counts * np.minimum(squares, 1.0) + 10.0) ** 0.35 * np.maximum(squares, 1.0)
    scales: Floats = curvatures**-0.5
    return scales
