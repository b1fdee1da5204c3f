"""Where each table lies in a run's one buffer.

Space is reused once a table's last reader is done.
"""

import numpy as np

from pgm.engine.planning.steps import Steps, n_inputs
from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import Bools, Floats, filled

_WORTH_REUSING = 64  # entries; tracking smaller gaps would cost more than they hold


@kernel(0.8, allocates=True)
def allocate(steps: Steps, entries: Floats, held: Bools) -> tuple[Floats, float]:
    """Each table's offset, and the buffer's length. `held` tables stay to the end.

    `entries` is zero for a table that lies elsewhere.
    """
    first = n_inputs(steps)
    last_read = filled(len(entries), -1)
    for step in range(len(steps.left)):
        last_read[steps.left[step]] = last_read[steps.right[step]] = step
    offsets = np.zeros(len(entries))
    # Small tables lie together at the start, so that they never split a large gap.
    end = 0.0
    for table in range(len(entries)):
        if entries[table] < _WORTH_REUSING or table < first:
            offsets[table] = end
            end += entries[table]
    gaps = [(end, np.inf)]
    for step in range(len(steps.left)):
        table = first + step
        if entries[table] >= _WORTH_REUSING:
            offsets[table] = _take(gaps, entries[table])
            end = max(end, offsets[table] + entries[table])
        for operand in (steps.left[step], steps.right[step]):
            is_done_with = last_read[operand] == step and not held[operand]
            if is_done_with and entries[operand] >= _WORTH_REUSING:
                last_read[operand] = -1
                _give_back(gaps, offsets[operand], offsets[operand] + entries[operand])
    return offsets, end


@helper(allocates=True)
def _take(gaps: list[tuple[float, float]], entries: float) -> float:
    """Use the tightest gap that fits. The last gap never ends."""
    best = len(gaps) - 1
    for position in range(max(0, best - 256), best):  # a bounded search keeps planning linear
        if entries <= gaps[position][1] - gaps[position][0] < gaps[best][1] - gaps[best][0]:
            best = position
    start, stop = gaps[best]
    if start + entries < stop:
        gaps[best] = (start + entries, stop)
    else:
        gaps.pop(best)
    return start


@helper(allocates=True)
def _give_back(gaps: list[tuple[float, float]], start: float, stop: float) -> None:
    after, beyond = 0, len(gaps) - 1
    while after < beyond:
        middle = (after + beyond) // 2
        after, beyond = (middle + 1, beyond) if gaps[middle][0] < start else (after, middle)
    if gaps[after][0] == stop:
        stop = gaps.pop(after)[1]
    if after > 0 and gaps[after - 1][1] == start:
        gaps[after - 1] = (gaps[after - 1][0], stop)
    else:
        gaps.insert(after, (start, stop))
