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
from pgm.engine.semirings import PLAIN_SUM
from pgm.engine.tables import PackedTables
from pgm.runtime.jit import helper
from pgm.runtime.lanes import part, rest
from pgm.runtime.ragged import Bools, Floats, Ints
from pgm.runtime.vectors import exponentiate, extremes, lower_by, mark_equal, multiply_by, take_logs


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


@helper(inline=True)
def operand(stored: PackedTables, space: Workspace, table: int, semiring: int) -> Floats:
    """The entries of a table that a step in this semiring reads, from the first one on."""
    is_view = int(space.lengths[table] == 0)
    shift = is_view * (semiring != PLAIN_SUM) * (len(stored.entries) >> 1)
    return rest(stored.entries if is_view else space.buffer, space.offsets[table] + shift)


@helper(inline=True)
def own_entries(space: Workspace, table: int) -> Floats:
    return part(space.buffer, space.offsets[table], space.lengths[table])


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
        take_logs(own_entries(space, table))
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
        multiply_by(entries, factor, entries)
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
    if low == high:  # a mask, as evidence is, needs no exponentials
        mark_equal(entries, high, entries)
        return high, 1.0
    lower_by(entries, high, entries)
    if low - high < LOG_PLAIN_SPREAD:
        return high, 0.0
    exponentiate(entries)
    return high, math.exp(low - high)
