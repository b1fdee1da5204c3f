"""Choosing one state from its weights: the best, a prescribed one, or one at random."""

import math

from pgm.engine.semirings import PLAIN_SUM
from pgm.runtime.jit import helper
from pgm.runtime.ragged import Floats, Ints, first_above


@helper(inline=True)
def greatest(values: Floats) -> int:
    best, top = 0, values[0]
    for position in range(1, len(values)):
        best, top = (position, values[position]) if values[position] > top else (best, top)
    return best


@helper(inline=True)
def decide(scores: Floats, choices: Ints, decision: int, regrets: Floats) -> int:
    """The choice laid down for a decision, or else the best. `regrets` gets what each loses."""
    best = greatest(scores)
    top = scores[best]
    for choice in range(len(scores)):
        regrets[choice] = top - scores[choice]
    if choices[decision] < 0:
        choices[decision] = best
    return int(choices[decision])


@helper(inline=True)
def running_totals(weights: Floats, semiring: int) -> None:
    top = 0.0 if semiring == PLAIN_SUM else weights[greatest(weights)]
    total = 0.0
    for choice in range(len(weights)):
        total += weights[choice] if semiring == PLAIN_SUM else math.exp(weights[choice] - top)
        weights[choice] = total


@helper(inline=True)
def draw(totals: Floats, uniform: float) -> int:
    """The first choice whose running total is above a level. One of weight zero never is."""
    return first_above(totals, uniform * totals[-1])
