"""Means and standard errors, from groups of independent runs."""

import math
from typing import NamedTuple

import numpy as np

from pgm.engine.numerics import log_totals
from pgm.runtime.ragged import Floats
from pgm.wide.sampling.choosing import Choice

N_GROUPS = 32
_ENOUGH_GROUPS, _FEW_GROUPS = 12.0, 4.0  # in effect: for their spread to be believed, or used
_WIDTH = 3.3  # of an interval, in standard errors
_MOST_UNSEEN = 5.0  # draws that a region may have been due, if none has met it
_NEAR = 1.5  # in log Z
_LOG_RARE = math.log(100.0)


class Means(NamedTuple):
    values: Floats
    errors: Floats
    is_weighted: bool
    n_effective: float  # draws that are exact and independent, and would do as well


class Interval(NamedTuple):
    estimate: float
    error: float
    lower: float
    upper: float
    is_tight: bool  # whether it rests on the error, and not on bounds


class Groups:
    """A run counts by its number of draws, and by its estimate of Z or else not."""

    def __init__(self, n_values: int) -> None:
        self._n_draws, self._n_successes = np.zeros((2, N_GROUPS))
        self._log_weights = np.full(N_GROUPS, -np.inf)
        self._weighted, self._unweighted = np.zeros((2, N_GROUPS, n_values))
        self._squares = np.zeros(n_values)

    @property
    def has_draws(self) -> bool:
        return bool(self._n_successes.any())

    def add(self, group: int, n_draws: int, log_partition: float, values: Floats) -> None:
        self._n_draws[group] += n_draws
        if log_partition == -math.inf:
            return
        self._n_successes[group] += n_draws
        self._squares += n_draws * values[: len(self._squares)] ** 2
        log_weight = log_partition + math.log(n_draws)
        self._log_weights[group] = np.logaddexp(self._log_weights[group], log_weight)
        for means, share in [
            (self._weighted[group], math.exp(log_weight - self._log_weights[group])),
            (self._unweighted[group], n_draws / self._n_successes[group]),
        ]:
            means[:] = (1.0 - share) * means + share * values[: len(means)]

    @property
    def _weights(self) -> Floats:
        weights: Floats = np.exp(self._log_weights - self._log_weights.max())
        return weights

    @property
    def n_effective(self) -> float:
        return float(self._weights.sum() ** 2 / (self._weights**2).sum())

    def means(self, is_confirmed: bool) -> Means:
        """Of probabilities.

        Weights make the mean right in the end, but in a large model one run gets them all. Without
        them it is right only as far as each run mixes by itself.
        """
        used = self._n_successes > 0.0
        values, variances = _jackknife(self._weighted[used], self._weights[used])
        variances *= max(_ENOUGH_GROUPS / self.n_effective, 1.0)
        is_weighted = is_confirmed and self.n_effective >= _ENOUGH_GROUPS
        if not is_weighted:
            plain, noise = _jackknife(self._unweighted[used], self._n_successes[used])
            noise += self._doubts(plain)
            if self.n_effective > _FEW_GROUPS and is_confirmed:  # the weights can show a bias
                noise += np.maximum((plain - values) ** 2 - 4.0 * variances, 0.0)
                is_weighted = np.sqrt(variances).sum() < np.sqrt(noise).sum()
            values, variances = (values, variances) if is_weighted else (plain, noise)
        n_effective = float((values * (1.0 - values)).sum() / max(variances.sum(), 1e-300))
        # A state that no run has met may have about this much.
        unseen = 1.0 / max(self._n_successes.sum(), 1.0) ** 2
        return Means(
            values, np.sqrt(np.minimum(variances + unseen, 0.25)), is_weighted, n_effective
        )

    def _doubts(self, means: Floats) -> Floats:
        """The squared bias that runs may share, from the variance that lies between them.

        Where that is most of it, even what they all agree on may be wrong.
        """
        between = np.maximum(self._squares / self._n_successes.sum() - means**2, 0.0)
        whole = np.maximum(means * (1.0 - means), 1e-12)
        doubts: Floats = between * np.minimum(between / whole, 1.0) / 4
        stuck_share = float(between.sum() / max(whole.sum(), 1e-12))
        return doubts + (0.5 * stuck_share**2) ** 2

    @property
    def log_estimate(self) -> float:
        return float(log_totals(self._log_weights)[0] - math.log(self._n_draws.sum()))

    def is_confirmed(self, choice: Choice) -> bool:
        """Runs that agree may all have missed the same mode.

        That is unlikely if the bound leaves little room for one, or another sampler finds as much.
        """
        estimate = self.log_estimate
        has_little_room = choice.log_bound - estimate < math.log(self._n_draws.sum())
        is_seconded = choice.second_opinion > estimate - _NEAR
        return estimate > choice.least_log_partition and (has_little_room or is_seconded)

    def log_partition(self, is_confirmed: bool, least: float, bound: float) -> Interval:
        """Where the runs do not agree, it rests on Markov's inequality and on the upper bound."""
        used = self._n_draws > 0.0
        estimate = self.log_estimate
        ratios = self._weights[used] / self._n_draws[used]
        mean, variance = _jackknife(ratios[:, None], self._n_draws[used])
        error = float(np.sqrt(variance[0]) / mean[0])
        is_tight = self.n_effective >= _ENOUGH_GROUPS and is_confirmed
        lower, upper = max(estimate - _LOG_RARE, least), bound
        if is_tight:
            unseen = _MOST_UNSEEN / self._n_draws.sum()
            reach = _WIDTH * error + unseen + 1e-12 * abs(estimate)
            # What is left of a heavy tail lies above, and a draw can weigh as much as the bound.
            tail = 10.0 * error * reach + min(unseen * math.exp(min(bound - estimate, 50.0)), 0.03)
            lower, upper = estimate - reach, min(estimate + reach + tail, bound)
        else:
            logs = self._log_weights[self._log_weights > -np.inf]
            error = max(error, float(logs.std()))
        return Interval(min(max(estimate, lower), upper), error, min(lower, upper), upper, is_tight)


def _jackknife(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of the rows, and its variance by leaving each out in turn."""
    n, mean = len(weights), weights @ values / weights.sum()
    if n < 2:
        return mean, np.ones(len(mean))
    others = 1.0 - np.eye(n)
    others *= np.maximum(weights, 1e-300)
    without = (others / others.sum(axis=1, keepdims=True)) @ values
    return mean, (n - 1) * without.var(axis=0)
