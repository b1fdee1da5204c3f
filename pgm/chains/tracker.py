"""Filtering as observations arrive."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm.chains.chain import filtered
from pgm.errors import ImpossibleEvidence, InvalidQuestion
from pgm.runtime.ragged import Floats, ints

if TYPE_CHECKING:
    from pgm.chains.hmm import HMM


class Tracker:
    """What an HMM believes after the observations so far, in constant memory."""

    def __init__(self, hmm: "HMM", log_start: Floats) -> None:
        self._hmm = hmm
        self._log_next = (
            log_start  # kept in logs, since a state too unlikely for a float may come back
        )
        self.log_likelihood = 0.0
        self.n_seen = 0

    def update(self, observation: Any) -> Floats:
        """Take one observation, and return the probability of each state at its position."""
        belief: Floats = self.extend([observation])[0]
        return belief

    def extend(self, x: Any) -> Floats:
        """Take several observations, and return a row for each. Impossible ones change nothing."""
        hmm = self._hmm
        observed = hmm.read(x)
        # One more position, with nothing seen at it, has the prediction for its forward message.
        scores = hmm.forward_scores(observed, ints([0, len(observed) + 1]))
        unary = np.vstack([scores.unary_at(), np.zeros(scores.n_labels)])
        scores = replace(
            scores, unary=unary, row_numbers=None, opening={1: self._log_next}, closing={}
        )
        beliefs, log_totals = filtered(hmm.plain_chain(scores, is_batch=True))
        if len(observed):
            if (is_impossible := log_totals[:-1] == -np.inf).any():
                position = self.n_seen + int(is_impossible.argmax())
                raise ImpossibleEvidence(
                    f"the observation at position {position} is impossible", [position]
                )
            may_go_on = log_totals[-1] > -np.inf
            self._log_next = (
                beliefs[-1] + log_totals[-1] - log_totals[-2]
                if may_go_on
                else np.full(scores.n_labels, -np.inf)
            )
            self.log_likelihood += float(log_totals[-2])
            self.n_seen += len(observed)
        return hmm.by_state(beliefs[:-1])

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
