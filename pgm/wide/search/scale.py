"""How large a problem's numbers are, and how close two different scores can be."""

import math
from functools import cached_property

import numpy as np

from pgm.runtime.ragged import Floats, Ints
from pgm.wide.search.problem import Problem

ROUNDING = 1e-12  # of a bound, as a share of the numbers that went into it
_WIDEST_RANGE = 1e4  # of the greatest entries over those of an assignment that a bound can prove
_MOST_UNITS = 1e5  # in a table's span


class Scale:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._tables = places, lengths, same_as = problem.distinct_tables()
        self._tops, self._lows = _extremes(problem.logs, places, lengths)
        self._own_tops, own_lows = _extremes(
            problem.unary, problem.state_starts[:-1], problem.sizes
        )
        tops = np.concatenate([self._own_tops, self._tops[same_as]])
        lows = np.concatenate([own_lows, self._lows[same_as]])
        self._magnitude, self._spans = float(abs(tops).sum()), tops - lows
        self.lowest_entry, self.lowest_score = float(lows.min()), float(lows.sum())
        self.highest_score, n = float(tops.sum()), len(problem.sizes)
        at_stake = np.bincount(problem.scopes.items, self._spans[n:][problem.owners], n)
        self.most_at_stake = float((at_stake + self._spans[:n]).max())  # for one variable

    def floor_above(self, score: float) -> float:
        """Whatever is better than the score by more than rounding is above this."""
        return max(self.rounded_up(score), score + 0.999 * self.unit)

    def floor_below(self, bound: float, step: float) -> float:
        """One that is lower by the step, and by enough to let in another score."""
        return min(bound - max(step, self.unit), 2 * bound - self.rounded_up(bound) - ROUNDING)

    def rounded_up(self, score: float) -> float:
        return score + ROUNDING * (self._magnitude + abs(score)) if score > -math.inf else score

    def can_prove(self, states: Ints) -> bool:
        """Not if the assignment's terms are lost in the rounding of far greater entries."""
        if self._magnitude <= _WIDEST_RANGE:
            return True
        own = sum(abs(terms).sum() for terms in self._problem.terms(states))
        return bool(self._magnitude <= _WIDEST_RANGE * (1.0 + own))

    @cached_property
    def unit(self) -> float:
        """Scores differ by whole multiples of this, as where costs are integers; or it is zero."""
        problem = self._problem
        if not _common_unit(self._spans[:: 1 + len(self._spans) // 100]) and self._spans.any():
            return 0.0
        of_tables = self._tops.repeat(self._tables.lengths) - self._tables.end_to_end(problem.logs)
        of_states = self._own_tops.repeat(problem.sizes) - problem.unary
        unit = _common_unit(np.concatenate([of_tables, of_states]))
        return unit if 1e-4 * unit > ROUNDING * (1.0 + self._spans).sum() else 0.0


def _extremes(values: Floats, starts: Ints, lengths: Ints) -> tuple[Floats, Floats]:
    """The greatest and the least finite value of each piece, or zeros."""
    if not len(starts):
        return values[:0], values[:0]
    cuts = np.column_stack([starts, starts + lengths]).ravel()
    values = values[: cuts[-1]]
    tops = np.maximum.reduceat(values, cuts[:-1])[::2]
    lows = np.minimum.reduceat(values, cuts[:-1])[::2]
    if lows.min() == -np.inf:
        lows = np.minimum.reduceat(np.where(values > -np.inf, values, np.inf), cuts[:-1])[::2]
    return np.where(tops > -np.inf, tops, 0.0), np.where(tops > -np.inf, lows, 0.0)


def _common_unit(amounts: Floats) -> float:
    """The greatest that divides all the finite ones but for rounding, by Euclid's algorithm."""
    amounts = amounts[(amounts > 0.0) & (amounts < np.inf)]
    unit = largest = float(amounts.max(initial=0.0))
    while unit > largest / _MOST_UNITS:
        unit = largest / round(largest / unit)
        remainders = abs(amounts - unit * np.rint(amounts / unit))
        remainders = remainders[remainders > ROUNDING * (1.0 + amounts)]
        if not len(remainders):
            return unit
        unit = min(float(remainders.min()), unit / 2)
    return 0.0
