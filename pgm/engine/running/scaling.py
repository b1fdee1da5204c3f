"""The tables of one run, and how they keep clear of underflow and overflow.

Sums are fastest on plain numbers, so a table is plain numbers times a scale of its own. One scale
cannot hold entries that lie too far apart, though, and the smallest may be the one that matters
later. So each table carries bounds on its nonzero entries, and a step whose products could
underflow runs on logs. Its result returns to plain numbers as soon as they can hold it.
"""

import math
from typing import NamedTuple

from pgm.engine.numerics import LOG_PLAIN_SPREAD, SAFE_PRODUCT
from pgm.engine.running.contraction.offsets import Scratch
from pgm.engine.semirings import PLAIN_SUM, log_of
from pgm.engine.tables import PackedTables
from pgm.runtime.jit import accessor, helper
from pgm.runtime.lanes import WIDTH, lane, load, max_with_sum, min_above, splat
from pgm.runtime.ragged import Bools, Floats, Ints


class Workspace(NamedTuple):
    """The buffer of a run, and the state of each of its tables."""

    buffer: Floats
    scratch: Scratch
    offsets: Ints
    lengths: Ints  # zero for a view of a stored table
    semirings: Ints  # that each step ran in
    in_logs: Bools
    log_scales: Floats
    floors: Floats  # no nonzero plain entry is smaller
    ceilings: Floats  # and none is larger


@accessor
def operand(stored: PackedTables, space: Workspace, table: int, semiring: int) -> Floats:
    """The entries of a table that a step in this semiring reads, from the first one on."""
    is_view = int(space.lengths[table] == 0)
    shift = is_view * (semiring != PLAIN_SUM) * stored.starts[-1]
    return (space.buffer, stored.entries)[is_view][space.offsets[table] + shift :]


@accessor
def own_entries(space: Workspace, table: int) -> Floats:
    return space.buffer[space.offsets[table] : space.offsets[table] + space.lengths[table]]


@helper(inline=True)
def can_multiply(space: Workspace, left: int, right: int) -> bool:
    """Whether the two tables' plain numbers multiply without loss.

    Bounds only ever loosen, so the tables are measured and rescaled before the answer is no.
    """
    if space.in_logs[left] or space.in_logs[right]:
        return False
    if not _are_within_bounds(space, left, right):
        rescale(space, left)
        rescale(space, right)
    return not (space.in_logs[left] or space.in_logs[right]) and _are_within_bounds(
        space, left, right
    )


@helper(inline=True)
def _are_within_bounds(space: Workspace, left: int, right: int) -> bool:
    floor = space.floors[left] * space.floors[right]
    ceiling = space.ceilings[left] * space.ceilings[right]
    return bool(floor >= SAFE_PRODUCT and ceiling * SAFE_PRODUCT <= 1.0)


@helper()
def move_to_logs(space: Workspace, table: int) -> float:
    """Make a table readable as logs, and return the log scale that goes with them."""
    if space.lengths[table] == 0:
        return 0.0
    if not space.in_logs[table]:
        space.in_logs[table] = True
        entries = own_entries(space, table)
        for position in range(len(entries)):
            entries[position] = log_of(entries[position])
    return float(space.log_scales[table])


@helper()
def rescale(space: Workspace, table: int) -> None:
    """Bring the largest entry near one, and choose between plain numbers and logs."""
    if space.lengths[table] == 0:
        return
    entries = own_entries(space, table)
    if space.in_logs[table]:
        shift, floor = settle_logs(entries)
        space.log_scales[table] += shift
        space.in_logs[table], space.floors[table], space.ceilings[table] = floor == 0.0, floor, 1.0
        return
    low, high = extremes(entries, 0.0)
    if high == 0.0:
        space.floors[table] = space.ceilings[table] = 1.0
    elif low < high * SAFE_PRODUCT:
        move_to_logs(space, table)
    else:
        exponent = math.frexp(high)[1]
        factor = math.ldexp(1.0, -exponent)  # a power of two rounds nothing
        for position in range(len(entries)):
            entries[position] *= factor
        space.log_scales[table] += exponent * math.log(2.0)
        space.floors[table], space.ceilings[table] = low * factor, 1.0


@helper()
def settle_logs(entries: Floats) -> tuple[float, float]:
    """Subtract the greatest of some logs, and make them plain numbers if those can hold them.

    Return what was subtracted, and the least nonzero plain number, or zero if they are still logs.
    """
    low, high = extremes(entries, -math.inf)
    if high == -math.inf:
        low = high = 0.0
    stay = low - high < LOG_PLAIN_SPREAD
    if low == high:  # a mask, as evidence is, needs no exponentials
        for position in range(len(entries)):
            entries[position] = entries[position] == high
        return high, 1.0
    for position in range(len(entries)):
        entries[position] = entries[position] - high if stay else math.exp(entries[position] - high)
    return high, 0.0 if stay else math.exp(low - high)


@helper()
def extremes(entries: Floats, nothing: float) -> tuple[float, float]:
    """The least entry above `nothing`, and the greatest."""
    lows, highs = splat(math.inf), splat(nothing)
    n_vectorised = len(entries) - len(entries) % WIDTH
    for position in range(0, n_vectorised, WIDTH):
        lanes = load(entries, position)
        lows = min_above(lows, lanes, splat(nothing))
        highs = max_with_sum(highs, lanes, splat(0.0))
    low, high = math.inf, nothing
    for position in range(WIDTH if n_vectorised else 0):
        low = min(low, lane(lows, position))
        high = max(high, lane(highs, position))
    for entry in entries[n_vectorised:]:
        low = min(low, entry if entry > nothing else math.inf)
        high = max(high, entry)
    return low, high
