"""A contraction of any shape, a number at a time."""

from functools import partial

from pgm.engine.planning.loops import count, locate
from pgm.engine.planning.methods import GATHERED, LIST_LENGTH
from pgm.engine.running.contraction.broadcast import broadcast
from pgm.engine.running.contraction.offsets import Contraction, Scratch, share_of, unroll
from pgm.engine.semirings import LOG_MAX, LOG_SUM, PLAIN_SUM, add, multiply, zero
from pgm.runtime.jit import variants
from pgm.runtime.lanes import part, rest

_CELLS = 128  # few enough that listing their offsets costs little beside a mid-sized step


@variants({PLAIN_SUM: 0.8, LOG_SUM: 0.8, LOG_MAX: 0.8}, uncompiled=partial(broadcast, GATHERED))
def gathered(semiring: int, step: Contraction, scratch: Scratch) -> None:
    cell_left, cell_right = scratch.lists[0], scratch.lists[1]
    term_left, term_right = scratch.lists[2], scratch.lists[3]
    n_outer_kept, n_cells = unroll(step.kept, cell_left, cell_right, _CELLS)
    n_outer_dropped, n_terms = unroll(step.dropped, term_left, term_right, LIST_LENGTH)
    outer_kept = part(step.kept, 0, n_outer_kept)
    outer_dropped = part(step.dropped, 0, n_outer_dropped)
    first, last = share_of(count(outer_kept), step)
    # out[cell] = sum over terms of left[cell + term] * right[cell + term]
    for block in range(first, last):
        block_left, block_right = locate(outer_kept, block)
        out = part(step.out, block * n_cells, n_cells)
        for chunk in range(count(outer_dropped)):
            chunk_left, chunk_right = locate(outer_dropped, chunk)
            left = rest(step.left, block_left + chunk_left)
            right = rest(step.right, block_right + chunk_right)
            if n_terms == 1:
                for cell in range(n_cells):
                    out[cell] = multiply(semiring, left[cell_left[cell]], right[cell_right[cell]])
                continue
            # Two cells at a time, so that one sum need not wait for the other.
            for cell in range(0, n_cells, 2):
                other = min(cell + 1, n_cells - 1)  # an odd last one is done twice
                i, j = cell_left[cell], cell_right[cell]
                k, m = cell_left[other], cell_right[other]
                one, two = (out[cell], out[other]) if chunk else (zero(semiring), zero(semiring))
                for term in range(n_terms):
                    x, y = term_left[term], term_right[term]
                    one = add(semiring, one, multiply(semiring, left[i + x], right[j + y]))
                    two = add(semiring, two, multiply(semiring, left[k + x], right[m + y]))
                out[cell], out[other] = one, two
