"""Choosing one state from its weights: the best, a prescribed one, or one at random."""

import math

from pgm.engine.semirings import PLAIN_SUM
from pgm.runtime.jit import helper
from pgm.runtime.ragged import Floats, Ints, first_above
from pgm.runtime.vectors import exactly, greatest, lower_by, multiply_by


@helper(inline=True)
def decide(scores: Floats, choices: Ints, decision: int, regrets: Floats) -> int:
    """The choice laid down for a decision, or else the best. `regrets` gets what each loses."""
    best = greatest(scores)
    lower_by(scores, scores[best], regrets)
    multiply_by(regrets, -1.0, regrets)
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


def drawn_side_by_side(weights: Floats, semiring: int, uniforms: Floats) -> Ints:
    """`running_totals` and `draw` in NumPy, for each row of weights."""
    if semiring != PLAIN_SUM:
        shifted = weights - weights.max(axis=1, keepdims=True)
        weights = exactly(math.exp, shifted.ravel()).reshape(weights.shape)
    totals = weights.cumsum(axis=1)
    is_above = totals > (uniforms * totals[:, -1])[:, None]
    is_above[:, -1] = True
    choices: Ints = is_above.argmax(axis=1)
    return choices
