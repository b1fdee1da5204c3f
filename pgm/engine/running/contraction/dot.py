"""A contraction in vectors along its one dropped axis, which is the fastest of both operands."""

import numpy as np

from pgm.engine.planning.loops import LEFT, RIGHT, SIZE, locate
from pgm.engine.planning.methods import DOT
from pgm.engine.running.contraction.broadcast import broadcast
from pgm.engine.running.contraction.offsets import Contraction, Scratch, share_of
from pgm.engine.semirings import LOG_MAX, PLAIN_SUM, UFUNCS, accumulate, add, zero
from pgm.runtime.jit import variants
from pgm.runtime.lanes import WIDTH, lane, load, splat
from pgm.runtime.vectors import reduce_in_order


def _in_numpy(semiring: int, step: Contraction, scratch: Scratch) -> None:
    """Each lane's sum is one of every eighth term."""
    lanes, vectors = np.zeros((2, 1, 4), np.int64)
    lanes[0, [SIZE, LEFT, RIGHT]] = WIDTH, 1, 1
    vectors[0, [SIZE, LEFT, RIGHT]] = step.dropped[0, SIZE] // WIDTH, WIDTH, WIDTH
    sums = np.empty(WIDTH * len(step.out))
    by_lane = Contraction(np.concatenate([lanes, step.kept]), vectors, *step[2:4], sums, 0, 1)
    if step.share == 0:
        broadcast(DOT, semiring, by_lane, scratch)
        step.out[:] = reduce_in_order(UFUNCS[semiring][0], sums.reshape(WIDTH, -1))


@variants({PLAIN_SUM: 0.3, LOG_MAX: 0.3}, uncompiled=_in_numpy)
def dot(semiring: int, step: Contraction, scratch: Scratch) -> None:
    first, last = share_of(len(step.out), step)
    for cell in range(first, last):
        left, right = locate(step.kept, cell)
        sums = splat(zero(semiring))
        for term in range(0, step.dropped[0, SIZE], WIDTH):
            sums = accumulate(
                semiring, sums, load(step.left, left + term), load(step.right, right + term)
            )
        total = lane(sums, 0)
        for position in range(1, WIDTH):
            total = add(semiring, total, lane(sums, position))
        step.out[cell] = total
