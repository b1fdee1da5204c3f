"""Which of four ways runs a step soonest. `running/contraction/` has the ways themselves.

- *Gathered* takes any shape, a number at a time.
- *Direct* needs the result's fastest axes to lie alike in the operands, and takes eight at a time.
- *Tiled* treats the step as a matrix product, and copies tiles so as to use each number often.
- *Dot* needs one dropped axis that is the fastest of both operands, as a sum over rows has.
"""

import math

from pgm.engine.planning.loops import LEFT, RIGHT, SIZE, Loops, count, dropped_by, kept_by
from pgm.engine.semirings import LOG_SUM, PLAIN_SUM
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import WIDTH
from pgm.runtime.ragged import Floats, Ints

GATHERED, DIRECT, TILED, DOT, ANY_METHOD = range(5)
StepKind = tuple[int, bool]  # a method, and whether the step maximises

LIST_LENGTH = 512  # a list of offsets is at most this long, unless one axis is longer
TILE = 128  # the terms and the rows of a tile
PANEL = 16  # the lanes that are summed at once
STRIP = 256  # the lanes that share one copy of a tile

_WORTH_CHOOSING = 100  # multiply-adds


def seconds_to_broadcast(work: float, semiring: int = PLAIN_SUM) -> float:
    """About how long this many multiply-adds take uncompiled, in NumPy."""
    return float(work) * (3e-8 if semiring == LOG_SUM else 4e-9)


@kernel(0.8)
def choose_methods(loops: Loops, forced: int, methods: Ints, cycles: Floats) -> None:
    """Fill in the quickest way to run each step, or the `forced` one, and how long it takes."""
    for step in range(len(methods)):
        kept, dropped = kept_by(loops, step), dropped_by(loops, step)
        method, least = GATHERED, 100.0 + 2.0 * count(kept) * count(dropped)
        if count(kept) * count(dropped) >= _WORTH_CHOOSING or forced != ANY_METHOD:
            direct = _direct_cycles(kept, dropped)
            tiled = _tiled_cycles(kept, dropped)
            for other, cost in (
                (DIRECT, direct),
                (TILED, tiled),
                (DOT, _dot_cycles(kept, dropped)),
            ):
                is_quicker = forced == ANY_METHOD and cost < least
                if is_quicker or (other == forced and cost < math.inf):
                    method, least = other, cost
        methods[step], cycles[step] = method, least


@helper()
def fastest_run(kept: Ints) -> tuple[int, int]:
    """How many loops lie outside the *run*, and its length.

    The run is the fastest axes that are contiguous in one operand, and contiguous or absent in
    the other.
    """
    n_outer, length = len(kept), 1
    while n_outer and (length == 1 or length * kept[n_outer - 1, SIZE] <= LIST_LENGTH):
        left, right = kept[n_outer - 1, LEFT], kept[n_outer - 1, RIGHT]
        goes_on = left == kept[-1, LEFT] * length and right == kept[-1, RIGHT] * length
        if not goes_on or max(left, right) != length:
            break
        n_outer -= 1
        length *= kept[n_outer, SIZE]
    return n_outer, length


@helper(inline=True)
def goes_in_fours(length: int) -> bool:
    """Whether a run is taken four vectors at a time."""
    return length % (4 * WIDTH) == 0 or length > 12 * WIDTH


@helper(inline=True)
def _direct_cycles(kept: Ints, dropped: Ints) -> float:
    length = fastest_run(kept)[1]
    if length < WIDTH:
        return math.inf
    n_vectors = count(kept) // length * ((length + WIDTH - 1) // WIDTH)
    per_vector = 6.0 + 3.5 * count(dropped)
    return 150.0 + n_vectors * per_vector * (0.6 if goes_in_fours(length) else 1.0)


@helper(inline=True)
def _dot_cycles(kept: Ints, dropped: Ints) -> float:
    if len(dropped) != 1 or dropped[0, LEFT] != 1 or dropped[0, RIGHT] != 1:
        return math.inf
    if dropped[0, SIZE] % WIDTH or dropped[0, SIZE] < 4 * WIDTH:
        return math.inf
    return 100.0 + count(kept) * (20.0 + 10.0 * len(kept) + 0.25 * float(dropped[0, SIZE]))


@helper(inline=True)
def cells_without(kept: Ints, operand: int) -> int:
    """The cells along the axes that one operand does not have."""
    cells = 1
    for loop in range(len(kept)):
        cells *= kept[loop, SIZE] if kept[loop, operand] == 0 else 1
    return cells


@helper(inline=True)
def _tiled_cycles(kept: Ints, dropped: Ints) -> float:
    one, other = cells_without(kept, RIGHT), cells_without(kept, LEFT)
    lanes, rows = min(max(one, other), STRIP), min(min(one, other), TILE)
    terms = min(count(dropped), TILE)
    copying = 1.2 / rows + 1.2 / lanes + 2.0 / terms + 60.0 / (lanes * rows * terms)
    padding = math.ceil(lanes / PANEL) * PANEL / lanes
    multiplying = padding * (0.14 if rows >= 4 else 0.25)
    return 300.0 + 1.0 * count(kept) * count(dropped) * (copying + multiplying)
