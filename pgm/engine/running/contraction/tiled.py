"""A contraction as a matrix product, in any semiring and without transposing whole tables.

    out[row, lane] = sum over terms of narrow[term, row] * wide[term, lane]

The *lanes* are axes that only the wide operand shares with the result, the *rows* those that only
the narrow one does, and the *terms* those that are dropped. A tile of each operand is copied to
where it lies in order, and then a few rows by a panel of lanes are summed in registers.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pgm.engine.planning.loops import LEFT, RIGHT, SIZE, count, locate
from pgm.engine.planning.methods import PANEL, STRIP, TILE, TILED, cells_without
from pgm.engine.running.contraction.broadcast import broadcast
from pgm.engine.running.contraction.offsets import (
    Contraction,
    Offsets,
    Scratch,
    extend,
    share_of,
    unroll,
)
from pgm.engine.semirings import LOG_MAX, PLAIN_SUM, accumulate, add, zero
from pgm.runtime.jit import helper, variants
from pgm.runtime.lanes import WIDTH, load, part, rest, splat, store
from pgm.runtime.ragged import Floats, Ints

_OUT = 0  # in the scratch loops, this column has the result's stride
# The scratch lists: where each lane and each row lies in its operand and in the result, and each
# term in the two operands.
_LANE_IN, _LANE_OUT, _ROW_IN, _ROW_OUT, _TERM_LEFT, _TERM_RIGHT = range(6)


class _Tile(NamedTuple):
    """A part of the narrow operand, and what it is multiplied by and into."""

    wide: Floats
    terms: Offsets  # in the wide operand
    n_terms: int
    out: Floats
    rows: Offsets  # in the result
    n_rows: int
    adds: bool  # whether the result holds earlier terms


@variants({PLAIN_SUM: 2.1, LOG_MAX: 2.1}, uncompiled=partial(broadcast, TILED))
def tiled(semiring: int, step: Contraction, scratch: Scratch) -> None:
    kept, lists = step.kept, scratch.lists
    is_left_wide = cells_without(kept, RIGHT) >= cells_without(kept, LEFT)
    n_outer, n_lanes, n_rows = _sort_axes(kept, LEFT if is_left_wide else RIGHT, scratch)
    n_outer_dropped, n_terms = unroll(step.dropped, lists[_TERM_LEFT], lists[_TERM_RIGHT], TILE)
    outer = rest(scratch.loops, len(scratch.loops) - n_outer)
    outer_dropped = part(step.dropped, 0, n_outer_dropped)
    wide, narrow = (step.left, step.right) if is_left_wide else (step.right, step.left)
    wide_terms = lists[_TERM_LEFT if is_left_wide else _TERM_RIGHT]
    narrow_terms = lists[_TERM_RIGHT if is_left_wide else _TERM_LEFT]
    in_order = _is_in_vectors(lists[_LANE_IN], n_lanes), _is_in_vectors(lists[_LANE_OUT], n_lanes)

    n_strips = (n_lanes + STRIP - 1) // STRIP
    first, last = share_of(count(outer) * n_strips, step)
    copied = (-1, -1, -1)
    for turn in range(first, last):
        block, strip = divmod(turn, n_strips)
        lanes = strip * STRIP, min(n_lanes, (strip + 1) * STRIP)
        block_left, block_right = locate(outer, block)
        out = rest(step.out, _out_offset(outer, block))
        for chunk in range(count(outer_dropped)):
            chunk_left, chunk_right = locate(outer_dropped, chunk)
            at_left, at_right = block_left + chunk_left, block_right + chunk_right
            at_wide, at_narrow = (at_left, at_right) if is_left_wide else (at_right, at_left)
            # These two loops turn only for an axis that is longer than a tile.
            for term in range(0, n_terms, TILE):
                for row in range(0, n_rows, TILE):
                    tile = _Tile(
                        rest(wide, at_wide),
                        rest(wide_terms, term),
                        min(TILE, n_terms - term),
                        out,
                        rest(lists[_ROW_OUT], row),
                        min(TILE, n_rows - row),
                        chunk + term > 0,
                    )
                    if copied != (at_narrow, term, row):
                        copied = (at_narrow, term, row)
                        _copy_tile(
                            rest(narrow, at_narrow), rest(narrow_terms, term), row, tile, scratch
                        )
                    _times_strip(semiring, tile, lanes, in_order, scratch)


@helper()
def _sort_axes(kept: Ints, wide: int, scratch: Scratch) -> tuple[int, int, int]:
    """List the fastest lanes and rows. The other loops go to the end of `scratch.loops`."""
    lists, narrow = scratch.lists, LEFT + RIGHT - wide
    lane_in, lane_out = lists[_LANE_IN], lists[_LANE_OUT]
    row_in, row_out = lists[_ROW_IN], lists[_ROW_OUT]
    lane_in[0] = lane_out[0] = row_in[0] = row_out[0] = 0
    n_outer, n_lanes, n_rows, stride = 0, 1, 1, 1
    for loop in range(len(kept) - 1, -1, -1):
        size = kept[loop, SIZE]
        wants_lanes = n_lanes < PANEL or n_lanes * size <= STRIP
        if kept[loop, narrow] == 0 and wants_lanes and n_lanes * size <= len(lane_in):
            n_lanes = extend(lane_in, lane_out, n_lanes, size, kept[loop, wide], stride)
        elif kept[loop, wide] == 0 and (n_rows == 1 or n_rows * size <= TILE):
            n_rows = extend(row_in, row_out, n_rows, size, kept[loop, narrow], stride)
        else:
            n_outer += 1
            outer = scratch.loops[len(scratch.loops) - n_outer]
            outer[_OUT], outer[SIZE] = stride, size
            outer[LEFT], outer[RIGHT] = kept[loop, LEFT], kept[loop, RIGHT]
        stride *= size
    return n_outer, n_lanes, n_rows


@helper(inline=True)
def _out_offset(outer: Ints, turn: int) -> int:
    offset = 0
    for loop in range(len(outer) - 1, -1, -1):
        turn, state = divmod(turn, outer[loop, SIZE])
        offset += state * outer[loop, _OUT]
    return offset


@helper()
def _is_in_vectors(offsets: Offsets, n: int) -> bool:
    """Whether each whole vector of lanes is contiguous."""
    for lane in range(1, n):
        if lane % WIDTH and offsets[lane] != offsets[lane - 1] + np.uint64(1):
            return False
    return True


@helper()
def _copy_tile(
    narrow: Floats, terms: Offsets, first_row: int, tile: _Tile, scratch: Scratch
) -> None:
    rows = rest(scratch.lists[_ROW_IN], first_row)
    for term in range(tile.n_terms):
        start = terms[term]
        line = part(scratch.tiles, term * tile.n_rows, tile.n_rows)
        for row in range(tile.n_rows):
            line[row] = narrow[start + rows[row]]


@helper(inline=True)
def _times_strip(
    semiring: int,
    tile: _Tile,
    lanes: tuple[int, int],
    in_order: tuple[bool, bool],
    scratch: Scratch,
) -> None:
    """The copied tile times some lanes, a panel at a time."""
    (first, last), (reads_in_order, writes_in_order) = lanes, in_order
    panel = part(scratch.tiles, TILE * TILE, TILE * PANEL)
    sums = part(scratch.tiles, TILE * (TILE + PANEL), 4 * PANEL)
    for lane in range(first, last, PANEL):
        n_lanes = min(PANEL, last - lane)
        is_full = n_lanes == PANEL
        lanes_in = part(scratch.lists[_LANE_IN], lane, n_lanes)
        lanes_out = part(scratch.lists[_LANE_OUT], lane, n_lanes)
        _copy_panel(tile, lanes_in, reads_in_order and is_full, panel)
        row = 0
        while row < tile.n_rows:
            n_done = _sum_rows(semiring, tile, row, scratch.tiles, panel, sums)
            for done in range(n_done):
                own = part(sums, done * PANEL, PANEL)
                at = tile.rows[np.uint64(row + done)]
                _write(semiring, own, tile, at, lanes_out, writes_in_order and is_full)
            row += n_done


@helper(inline=True)
def _copy_panel(tile: _Tile, lanes: Offsets, is_in_vectors: bool, panel: Floats) -> None:
    wide, terms = tile.wide, tile.terms
    if is_in_vectors:
        for term in range(tile.n_terms):
            store(panel, term * PANEL, load(wide, terms[term] + lanes[0]))
            store(panel, term * PANEL + WIDTH, load(wide, terms[term] + lanes[WIDTH]))
    else:
        for term in range(tile.n_terms):
            start, line = terms[term], part(panel, term * PANEL, len(lanes))
            for lane in range(len(lanes)):
                line[lane] = wide[start + lanes[lane]]


@helper(inline=True)
def _sum_rows(
    semiring: int, tile: _Tile, row: int, narrow: Floats, panel: Floats, sums: Floats
) -> int:
    """Four rows times the panel, or else one row. Return how many.

    Four vectors of sums are as many as the registers of any processor hold beside their terms.
    """
    nothing = splat(zero(semiring))
    if row + 4 > tile.n_rows:
        low = high = nothing
        for term in range(tile.n_terms):
            weight = splat(narrow[np.uint64(term * tile.n_rows + row)])
            low = accumulate(semiring, low, weight, load(panel, term * PANEL))
            high = accumulate(semiring, high, weight, load(panel, term * PANEL + WIDTH))
        store(sums, 0, low)
        store(sums, WIDTH, high)
        return 1
    for lane in range(0, PANEL, WIDTH):
        a = b = c = d = nothing
        for term in range(tile.n_terms):
            lanes = load(panel, term * PANEL + lane)
            weights = part(narrow, term * tile.n_rows + row, 4)
            a = accumulate(semiring, a, splat(weights[0]), lanes)
            b = accumulate(semiring, b, splat(weights[1]), lanes)
            c = accumulate(semiring, c, splat(weights[2]), lanes)
            d = accumulate(semiring, d, splat(weights[3]), lanes)
        store(sums, lane, a)
        store(sums, PANEL + lane, b)
        store(sums, 2 * PANEL + lane, c)
        store(sums, 3 * PANEL + lane, d)
    return 4


@helper(inline=True)
def _write(
    semiring: int, sums: Floats, tile: _Tile, row: np.uint64, lanes: Offsets, is_in_vectors: bool
) -> None:
    out = tile.out
    if tile.adds:
        for lane in range(len(lanes)):
            out[row + lanes[lane]] = add(semiring, out[row + lanes[lane]], sums[lane])
    elif is_in_vectors:
        store(out, row + lanes[0], load(sums, 0))
        store(out, row + lanes[WIDTH], load(sums, WIDTH))
    else:
        for lane in range(len(lanes)):
            out[row + lanes[lane]] = sums[lane]
