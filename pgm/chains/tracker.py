"""Filtering, as observations arrive or a block of them at a time."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm.chains.chain import filtered
from pgm.chains.emissions.observed import Observed
from pgm.engine.chain.checkpoints import spans_of
from pgm.errors import ImpossibleEvidence, InvalidQuestion
from pgm.limits import read_limits
from pgm.runtime.ragged import Floats, Ints, ints
from pgm.tuning import TUNING

if TYPE_CHECKING:
    from pgm.chains.hmm import HMM


class Tracker:
    """What an HMM believes after the observations so far, in constant memory."""

    def __init__(self, hmm: "HMM", log_start: Floats) -> None:
        self._hmm = hmm
        self._log_next = log_start  # in logs, since a state too unlikely for a float may come back
        self.log_likelihood = 0.0
        self.n_seen = 0

    def update(self, observation: Any) -> Floats:
        """Take one observation, and return the probability of each state at its position."""
        belief: Floats = self.extend([observation])[0]
        return belief

    def extend(self, x: Any) -> Floats:
        """Take several observations, and return a row for each. Impossible ones change nothing."""
        hmm, log_next, gain = self._hmm, self._log_next, 0.0
        observed = hmm.read(x)
        unary, beliefs = unary_reader(hmm, observed), _room_for(hmm, len(observed))
        for first in range(0, len(observed), length := _block_length(hmm)):
            own = unary(first, first + length)
            beliefs[first : first + length], log_next, log_total = _stretch(hmm, own, log_next)
            gain += log_total
        _check_possible(beliefs, self.n_seen)
        self._log_next, self.n_seen = log_next, self.n_seen + len(observed)
        self.log_likelihood += gain
        return beliefs

    def next_state(self) -> Floats:
        """The probability of each state coming next.

        With `stop`, what is left is that of the end.
        """
        return self._hmm.by_state(self._log_next)

    def next_symbol(self) -> Floats:
        """The probability of each symbol coming next."""
        if not self._hmm.symbols:
            raise InvalidQuestion(
                "only a table of emissions has symbols; a tracker's next_state works for any"
            )
        symbols: Floats = self.next_state() @ self._hmm.emissions
        return symbols


def filter_in_blocks(hmm: "HMM", observed: Observed, starts: Ints, is_batch: bool) -> Floats:
    """With durations, a position has many more entries than its answer does."""
    unary, beliefs = unary_reader(hmm, observed), _room_for(hmm, len(observed))
    for sequences, cuts in spans_of(starts, _block_length(hmm)):
        if len(cuts) == 2:
            own = starts[sequences.start : sequences.stop + 1] - cuts[0]
            chain = hmm.plain_chain(hmm.forward_scores(unary(*cuts), own), is_batch)
            beliefs[slice(*cuts)] = hmm.by_state(filtered(chain)[0])
            continue
        log_next = hmm.tracker()._log_next
        for first, last in pairwise(cuts):
            beliefs[first:last], log_next, _ = _stretch(hmm, unary(first, last), log_next)
    if not is_batch:
        _check_possible(beliefs, 0)
    return beliefs


def unary_reader(hmm: "HMM", observed: Observed) -> Callable[[int, int], Floats]:
    """From a first and a last position to their log-likelihoods."""
    rows, numbers = hmm.unary(observed)
    if numbers is None:
        return lambda first, last: rows[first:last]
    table = rows[:]
    return lambda first, last: table[numbers[first:last]]


def _stretch(hmm: "HMM", unary: Floats, log_start: Floats) -> tuple[Floats, Floats, float]:
    """The beliefs, the log prediction for the position after them, and the log-likelihood."""
    # One more position, with nothing seen at it, has the prediction for its forward message.
    unary = np.vstack([unary, np.zeros(unary.shape[1])])
    scores = hmm.forward_scores(unary, ints([0, len(unary)]))
    scores = replace(scores, opening={1: log_start}, closing={})
    logs, log_totals = filtered(hmm.plain_chain(scores, is_batch=True))
    log_next = np.full(scores.n_labels, -np.inf)
    if log_totals[-1] > -np.inf:
        log_next = logs[-1] + log_totals[-1] - log_totals[-2]
    return hmm.by_state(logs[:-1]), log_next, float(log_totals[-2])


def _block_length(hmm: "HMM") -> int:
    return max(TUNING.chain_entries_per_block // hmm._no_scores.n_labels, 1)


def _room_for(hmm: "HMM", length: int) -> Floats:
    limits = read_limits(hmm.settings["max_memory"])
    limits.check_bytes(8.0 * length * hmm.hidden.size, "filtering", "or feed a tracker in pieces")
    return np.empty((length, hmm.hidden.size))


def _check_possible(beliefs: Floats, n_before: int) -> None:
    if (is_impossible := np.isnan(beliefs[:, 0])).any():
        position = n_before + int(is_impossible.argmax())
        raise ImpossibleEvidence(
            f"the observation at position {position} is impossible", [position]
        )
