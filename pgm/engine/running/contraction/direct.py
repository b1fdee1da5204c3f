"""A contraction in vectors along the result's fastest axes, which lie alike in the operands."""

from functools import partial

import numpy as np

from pgm.engine.planning.loops import LEFT, RIGHT, count, locate
from pgm.engine.planning.methods import DIRECT, LIST_LENGTH, fastest_run, goes_in_fours
from pgm.engine.running.contraction.broadcast import broadcast
from pgm.engine.running.contraction.offsets import Contraction, Scratch, share_of, unroll
from pgm.engine.semirings import LOG_MAX, PLAIN_SUM, accumulate, zero
from pgm.runtime.jit import helper, variants
from pgm.runtime.lanes import WIDTH, Lanes, load, part, splat, store

_RUNS = 64  # in a block


@variants({PLAIN_SUM: 1.1, LOG_MAX: 1.1}, uncompiled=partial(broadcast, DIRECT))
def direct(semiring: int, step: Contraction, scratch: Scratch) -> None:
    kept, out = step.kept, step.out
    n_outside, length = fastest_run(kept)
    run_left, run_right = scratch.lists[0], scratch.lists[1]
    term_left, term_right = scratch.lists[2], scratch.lists[3]
    n_outer_kept, n_runs = unroll(part(kept, 0, n_outside), run_left, run_right, _RUNS)
    n_outer_dropped, n_terms = unroll(step.dropped, term_left, term_right, LIST_LENGTH)
    outer_kept, outer_dropped = part(kept, 0, n_outer_kept), part(step.dropped, 0, n_outer_dropped)
    has_run = (kept[-1, LEFT] == 1, kept[-1, RIGHT] == 1)
    n_chunks = count(outer_dropped)
    span = 4 * WIDTH if goes_in_fours(length) else WIDTH
    first, last = share_of(count(outer_kept), step)
    # out[run, lane] = sum over terms of left[run + term, lane] * right[run + term, lane]
    for block in range(first, last):
        block_left, block_right = locate(outer_kept, block)
        for run in range(n_runs):
            start = (block * n_runs + run) * length
            for turn in range(0, length, span):
                lane = min(turn, length - span)  # the last vectors overlap those before
                a = b = c = d = splat(zero(semiring))
                for chunk in range(n_chunks):
                    chunk_left, chunk_right = locate(outer_dropped, chunk) if chunk else (0, 0)
                    i = np.uint64(block_left + chunk_left + lane * has_run[0]) + run_left[run]
                    j = np.uint64(block_right + chunk_right + lane * has_run[1]) + run_right[run]
                    for term in range(n_terms):
                        at = (i + term_left[term], j + term_right[term])
                        a = _add_term(semiring, a, step, at, has_run, 0)
                        if span > WIDTH:
                            b = _add_term(semiring, b, step, at, has_run, WIDTH)
                            c = _add_term(semiring, c, step, at, has_run, 2 * WIDTH)
                            d = _add_term(semiring, d, step, at, has_run, 3 * WIDTH)
                store(out, start + lane, a)
                if span > WIDTH:
                    store(out, start + lane + WIDTH, b)
                    store(out, start + lane + 2 * WIDTH, c)
                    store(out, start + lane + 3 * WIDTH, d)


@helper(inline=True)
def _add_term(
    semiring: int,
    totals: Lanes,
    step: Contraction,
    at: tuple[np.uint64, np.uint64],
    has_run: tuple[bool, bool],
    lane: int,
) -> Lanes:
    """An operand without the run's axes has one number for all the lanes."""
    (i, j), left, right = at, step.left, step.right
    a = load(left, int(i + np.uint64(lane))) if has_run[0] else splat(left[i])
    b = load(right, int(j + np.uint64(lane))) if has_run[1] else splat(right[j])
    return accumulate(semiring, totals, a, b)
