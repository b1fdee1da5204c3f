"""Plain steps for a message whose entries lie too far apart for one scale.

In a left-to-right model, a state that was left behind falls further at every step. So each entry
gets a scale of its own: message(j) = plain(j) * exp(gauge(j)). With table(i, j) multiplied by
exp(gauge(i) - gauge(j)), the usual step serves until some entry has drifted from its scale.
"""

import math

import numpy as np

from pgm.runtime.jit import helper
from pgm.runtime.lanes import WIDTH, load, store
from pgm.runtime.ragged import Floats, Ragged
from pgm.runtime.vectors import logarithm

# Within these, whatever underflows in a step is below 2^-60 of its result.
LEAST_ENTRY, GREATEST_ENTRY = 2.0**-600, 2.0**250
_LEAST_LOG, _GREATEST_LOG = -700.0, 69.0  # of an entry of the table


@helper()
def gauge_table(logs: Floats, is_sparse: bool, edges: Ragged, gauge: Floats, out: Floats) -> bool:
    """Say whether it could be done. It cannot while states that had no weight are gaining some."""
    n = len(gauge)
    for label in range(n):
        first = edges.starts[label] if is_sparse else 0
        for way in range(first, edges.starts[label + 1] if is_sparse else n):
            place = np.uint64(way if is_sparse else way * n + label)
            arriving = gauge[np.uint64(edges.items[way] if is_sparse else way)] + logs[place]
            gap = arriving - gauge[label] if arriving > -math.inf else -math.inf
            if gap > _GREATEST_LOG:
                return False
            out[place] = math.exp(gap) if gap > _LEAST_LOG else 0.0
    return True


@helper()
def to_logs(rows: Floats, gauge: Floats) -> None:
    """For messages that lie end to end."""
    n_vectorised = len(rows) - len(rows) % WIDTH
    for position in range(0, n_vectorised, WIDTH):
        store(rows, position, logarithm(load(rows, position)))
    for position in range(n_vectorised, len(rows)):
        rows[position] = math.log(rows[position])
    for first in range(0, len(rows), len(gauge)):
        for state in range(len(gauge)):
            rows[np.uint64(first + state)] += gauge[state]
