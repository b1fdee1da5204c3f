"""How damping rises while belief propagation makes no progress."""

import math

import numpy as np

from pgm.runtime.jit import helper
from pgm.runtime.ragged import FloatRows, Floats

RISING = -1.0  # in place of a fixed damping
_PATIENCE = 20  # iterations in which the residual must halve, or damping rises
_DAMPINGS = (0.0, 0.3, 0.6, 0.8)

# A course is a row of these numbers.
ITERATIONS, RESIDUAL, _LEVEL, _BEST, _EARLIER_BEST = range(5)


def new_courses(n: int) -> FloatRows:
    return np.array([[0.0, math.inf, 0.0, math.inf, math.inf]]).repeat(n, axis=0)


@helper(inline=True)
def damping_of(course: Floats, fixed: float) -> float:
    """For the next iteration. The first has no earlier messages to keep."""
    if course[ITERATIONS] == 0.0:
        return 0.0
    return _DAMPINGS[int(course[_LEVEL])] if fixed == RISING else fixed


@helper(inline=True)
def note_iteration(course: Floats, moved: float, fixed: float) -> None:
    """`moved` is the most that a belief did."""
    course[RESIDUAL] = moved / (1.0 - damping_of(course, fixed))
    course[ITERATIONS] += 1.0
    course[_BEST] = min(course[_BEST], course[RESIDUAL])
    if course[ITERATIONS] % _PATIENCE == 0.0:
        is_stuck = course[_BEST] > course[_EARLIER_BEST] / 2
        course[_LEVEL] = min(course[_LEVEL] + is_stuck, len(_DAMPINGS) - 1.0)
        course[_BEST], course[_EARLIER_BEST] = math.inf, course[_BEST]
