"""The k best assignments, from one max-product sweep and k tracebacks.

Every assignment but the best departs from a better one at some decision, and is greedy from there
on. Its loss is that assignment's loss plus the regret of the departure, so a heap yields them all
in order.
"""

import heapq
from collections.abc import Callable, Iterator

import numpy as np

from pgm.runtime.ragged import Floats, Ints


def best_first(
    trace: Callable[[Ints], tuple[Ints, Floats]], starts: Ints, k: int
) -> Iterator[tuple[float, Ints]]:
    """Up to k assignments of nonzero weight, each with the log score it loses against the best.

    `trace` completes an array of choices and returns the states and regrets; the regrets of
    decision d begin at `starts[d]`.
    """
    loss, choices, first_open = 0.0, np.full(len(starts) - 1, -1), 0
    # Each assignment found so far offers its cheapest untaken departure.
    offers: list[tuple[float, int, int]] = []
    found: list[tuple[Ints, Ints, Floats]] = []
    while True:
        states, regrets = trace(choices)
        yield loss, states
        n_wanted = k - len(found) - 1
        if n_wanted == 0:
            return
        regrets[starts[:-1] + choices] = np.inf
        departures = starts[first_open] + _smallest(regrets[starts[first_open] :], n_wanted)
        found.append((choices, departures, loss + regrets[departures]))
        if len(departures):
            heapq.heappush(offers, (found[-1][2][0], len(found) - 1, 0))
        if not offers:
            return
        loss, parent, place = heapq.heappop(offers)
        choices, departures, losses = found[parent]
        if place + 1 < len(departures):
            heapq.heappush(offers, (losses[place + 1], parent, place + 1))
        first_open = int(starts.searchsorted(departures[place], side="right"))
        choices = choices.copy()
        choices[first_open - 1] = departures[place] - starts[first_open - 1]
        choices[first_open:] = -1


def _smallest(values: Floats, n: int) -> Ints:
    """Where the n smallest finite values are, smallest first."""
    places = np.argpartition(values, n)[:n] if len(values) > n else np.arange(len(values))
    places = places[values[places] < np.inf]
    return places[np.argsort(values[places], kind="stable")]
