"""The one recursion over segments, on logs and in either semiring:

    closed(t, k)     = add over l of  opened(t - l, k) * segment(t - l, l, k)
    opened(t + 1, k) = add over j of  closed(t, j) * table(j, k)

`opened` weighs all that comes before a segment, and `closed` all up to its end. The reverse sweep
shares each message's probability among its terms, and a traceback chooses one of them.

Labels lie along lanes. Rows of results are padded to whole lanes, whose surplus is never read.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.engine.choosing import draw, running_totals
from pgm.engine.numerics import SAFE_TOTAL
from pgm.engine.semirings import LOG_MAX, LOG_SUM
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import WIDTH, Lanes, if_above, lane, load, part, splat, store
from pgm.runtime.ragged import Bools, Floats, Ints, whole_lanes
from pgm.runtime.vectors import exponential, greatest, larger, logarithm, maximum


class Segments(NamedTuple):
    """Log scores, flat, with room for a vector load at each end."""

    n_labels: int
    max_length: int
    starts: Ints  # of each sequence, and then the total length
    scores: Floats  # [first position, length - 1, label]
    stride: int  # of a position in `scores`: zero if all share them
    last_scores: Floats  # [length - 1, label], for a sequence's last segment; or empty
    unary: Floats  # [position, label], for each position that a segment covers; or empty
    table: Floats
    start: Floats
    stop: Floats
    plain_table: Floats  # exp(table - its column's top)
    column_tops: Floats


class Messages(NamedTuple):
    opened: Floats
    closed: Floats


class Uses(NamedTuple):
    """Expected uses of the scores, laid out as those are."""

    scores: Floats
    last_scores: Floats
    unary: Floats
    table: Floats


@kernel(0.9, allocates=True)
def sweep_segments(
    semiring: int, chain: Segments, first: int, last: int, out: Messages, totals: Floats
) -> None:
    """For the sequences from `first` up to `last`."""
    width, terms = whole_lanes(chain.n_labels), _room_for_terms(chain)
    for sequence in range(first, last):
        begin, end = chain.starts[sequence], chain.starts[sequence + 1]
        for position in range(begin, end):
            top = (
                _weigh_closed(chain, out.closed, position, terms)
                if position > begin and semiring == LOG_SUM
                else 0.0
            )
            for column in range(0, width, WIDTH):
                opened = load(chain.start, column)
                if position > begin and semiring == LOG_MAX:
                    opened = _top(terms, _entering(chain, out.closed, position, column, terms))
                elif position > begin:
                    opened = _log_of(
                        *_entering_weights(chain, out.closed, position, column, top, terms)
                    )
                store(out.opened, position * width + column, opened)
            for column in range(0, width, WIDTH):
                n_terms = _ending(chain, out.opened, sequence, position, column, terms)
                closed = _top(terms, n_terms)
                if semiring == LOG_SUM:
                    closed = _log_of(closed, _as_weights(terms, n_terms, closed))
                store(out.closed, position * width + column, closed)
        if begin < end:
            options = _stopping(chain, out.closed, end - 1, terms)
            totals[sequence] = options[greatest(options)]
            if semiring == LOG_SUM and totals[sequence] > -math.inf:
                running_totals(options, LOG_SUM)
                totals[sequence] += math.log(options[-1])


@kernel(1.2, allocates=True)
def reverse_segments(
    chain: Segments,
    first: int,
    last: int,
    ahead: Messages,
    weights: Floats,
    shares: Messages,
    uses: Uses,
) -> None:
    """`shares` and `uses` start as zeros. Each sequence's are multiplied by its weight."""
    width, terms = whole_lanes(chain.n_labels), _room_for_terms(chain)
    for sequence in range(first, last):
        begin, end = chain.starts[sequence], chain.starts[sequence + 1]
        if begin == end or weights[sequence] == 0.0:
            continue
        options = _stopping(chain, ahead.closed, end - 1, terms)
        top, total = options[greatest(options)], 0.0
        for label in range(len(options)):
            options[label] = math.exp(options[label] - top)
            total += options[label]
        for label in range(len(options)):
            shares.closed[(end - 1) * width + label] = options[label] * (weights[sequence] / total)
        for position in range(end - 1, begin - 1, -1):
            for column in range(0, width, WIDTH):
                n_terms = _ending(chain, ahead.opened, sequence, position, column, terms)
                totals = _as_weights(terms, n_terms, _top(terms, n_terms))
                _share_out(load(shares.closed, position * width + column), totals, terms, n_terms)
                _count_segments(
                    chain, position, position == end - 1, column, n_terms, terms, shares, uses
                )
            if position > begin:
                top = _weigh_closed(chain, ahead.closed, position, terms)
                for column in range(0, width, WIDTH):
                    _, totals = _entering_weights(chain, ahead.closed, position, column, top, terms)
                    _share_out(
                        load(shares.opened, position * width + column),
                        totals,
                        terms,
                        chain.n_labels,
                    )
                    _count_steps(chain, position, column, terms, shares, uses)


@helper(inline=True)
def _count_segments(
    chain: Segments,
    position: int,
    is_last: bool,
    column: int,
    n_terms: int,
    terms: Floats,
    shares: Messages,
    uses: Uses,
) -> None:
    width, covering = whole_lanes(chain.n_labels), splat(0.0)
    counts = uses.last_scores if is_last and len(chain.last_scores) else uses.scores
    for back in range(n_terms - 1, -1, -1):
        share, first = load(terms, back * WIDTH), position - back
        covering = covering + share
        _add_to(shares.opened, first * width + column, share)
        _add_to(uses.unary, first * width + column, covering)
        _add_to(
            counts,
            ((first * chain.max_length if chain.stride else 0) + back) * width + column,
            share,
        )


@helper(inline=True)
def _count_steps(
    chain: Segments, position: int, column: int, terms: Floats, shares: Messages, uses: Uses
) -> None:
    width = whole_lanes(chain.n_labels)
    for earlier in range(chain.n_labels):
        _add_to(uses.table, earlier * width + column, load(terms, earlier * WIDTH))
    before = part(shares.closed, (position - 1) * width, chain.n_labels)
    for later in range(min(WIDTH, chain.n_labels - column)):
        for earlier in range(chain.n_labels):
            before[earlier] += terms[np.uint64(earlier * WIDTH + later)]


@kernel(1.0, allocates=True)
def trace_segments(
    chain: Segments, ahead: Messages, uniforms: Floats, labels: Ints, is_first: Bools
) -> None:
    """Fill paths that lie end to end: the best, or with two `uniforms` a position, samples."""
    terms, n_positions = _room_for_terms(chain), chain.starts[-1]
    for offset in range(0, len(labels), max(n_positions, 1)):
        for sequence in range(len(chain.starts) - 1):
            begin, position = chain.starts[sequence], chain.starts[sequence + 1] - 1
            if position < begin:
                continue
            options = _stopping(chain, ahead.closed, position, terms)
            while position >= begin:
                label = _choose(options, uniforms, 2 * (offset + position))
                column = label - label % WIDTH
                n_terms = _ending(chain, ahead.opened, sequence, position, column, terms)
                back = _choose(
                    _of_label(terms, n_terms, label), uniforms, 2 * (offset + position) + 1
                )
                for covered in range(position - back, position + 1):
                    labels[offset + covered] = label
                is_first[offset + position - back] = True
                position -= back + 1
                if position >= begin:
                    n_terms = _entering(chain, ahead.closed, position + 1, column, terms)
                    options = _of_label(terms, n_terms, label)


@helper()
def _choose(options: Floats, uniforms: Floats, place: int) -> int:
    if not len(uniforms):
        return greatest(options)
    running_totals(options, LOG_SUM)
    return draw(options, uniforms[place])


@helper(inline=True)
def _of_label(terms: Floats, n_terms: int, label: int) -> Floats:
    for term in range(n_terms):
        terms[term] = terms[term * WIDTH + label % WIDTH]
    return part(terms, 0, n_terms)


@helper(inline=True, allocates=True)
def _room_for_terms(chain: Segments) -> Floats:
    """And at its end, for one message as plain numbers."""
    return np.empty(max(chain.n_labels, chain.max_length) * WIDTH + whole_lanes(chain.n_labels))


@helper(inline=True)
def _ending(
    chain: Segments, opened: Floats, sequence: int, position: int, column: int, terms: Floats
) -> int:
    """A term for each length of a segment that ends here. Return their number."""
    k, width = chain.n_labels, whole_lanes(chain.n_labels)
    is_last = position == chain.starts[sequence + 1] - 1 and len(chain.last_scores) > 0
    scores = chain.last_scores if is_last else chain.scores
    n_terms, covered = min(chain.max_length, position - chain.starts[sequence] + 1), splat(0.0)
    for back in range(n_terms):
        first = position - back
        if len(chain.unary):
            covered = covered + load(chain.unary, first * k + column)
        own = load(scores, first * chain.stride + back * k + column) + covered
        store(terms, back * WIDTH, load(opened, first * width + column) + own)
    return int(n_terms)


@helper(inline=True)
def _entering(chain: Segments, closed: Floats, position: int, column: int, terms: Floats) -> int:
    """A term for each label of the segment before."""
    k, before = chain.n_labels, (position - 1) * whole_lanes(chain.n_labels)
    for earlier in range(k):
        step = load(chain.table, earlier * k + column)
        store(terms, earlier * WIDTH, step + closed[np.uint64(before + earlier)])
    return k


@helper(inline=True)
def _weigh_closed(chain: Segments, closed: Floats, position: int, terms: Floats) -> float:
    """Put the message before a position at the end of `terms`, and return its log scale."""
    width = whole_lanes(chain.n_labels)
    top = maximum(part(closed, (position - 1) * width, chain.n_labels))
    for column in range(0, width, WIDTH):
        weights = exponential(load(closed, (position - 1) * width + column) - top)
        store(terms, len(terms) - width + column, weights)
    return top


@helper(inline=True)
def _entering_weights(
    chain: Segments, closed: Floats, position: int, column: int, top: float, terms: Floats
) -> tuple[Lanes, Lanes]:
    """`_entering` as weights, with their log scale and total: by products, if that is safe."""
    k, total = chain.n_labels, splat(0.0)
    before = part(terms, len(terms) - whole_lanes(k), k)
    for earlier in range(k):
        weight = load(chain.plain_table, earlier * k + column) * before[earlier]
        store(terms, earlier * WIDTH, weight)
        total = total + weight
    is_safe = True
    for label in range(WIDTH):
        is_safe &= column + label >= k or lane(total, label) >= SAFE_TOTAL
    if is_safe:
        return load(chain.column_tops, column) + top, total
    tops = _top(terms, _entering(chain, closed, position, column, terms))
    return tops, _as_weights(terms, k, tops)


@helper(inline=True)
def _stopping(chain: Segments, closed: Floats, position: int, terms: Floats) -> Floats:
    for label in range(chain.n_labels):
        terms[label] = closed[position * whole_lanes(chain.n_labels) + label] + chain.stop[label]
    return part(terms, 0, chain.n_labels)


@helper(inline=True)
def _top(terms: Floats, n_terms: int) -> Lanes:
    top = load(terms, 0)
    for term in range(1, n_terms):
        top = larger(load(terms, term * WIDTH), top)
    return top


@helper()
def _as_weights(terms: Floats, n_terms: int, top: Lanes) -> Lanes:
    """Replace the terms by their exponentials, with one for the greatest, and return the total."""
    total = splat(0.0)
    for term in range(n_terms):
        weight = exponential(load(terms, term * WIDTH) - top)
        store(terms, term * WIDTH, weight)
        total = total + weight
    return total


@helper(inline=True)
def _log_of(scale: Lanes, total: Lanes) -> Lanes:
    """Where the total is zero, the scale is -inf."""
    return scale + logarithm(if_above(total, 0.0, total, 1.0))


@helper(inline=True)
def _share_out(share: Lanes, total: Lanes, terms: Floats, n_terms: int) -> None:
    factor = if_above(total, 0.0, share / total, 0.0)
    for term in range(n_terms):
        store(terms, term * WIDTH, load(terms, term * WIDTH) * factor)


@helper(inline=True)
def _add_to(totals: Floats, place: int, amounts: Lanes) -> None:
    store(totals, place, load(totals, place) + amounts)
