"""The chain's sweeps in Triton, for both semirings.

    arriving(t, j) = add over i of  leaving(t-1, i) + table(i, j)
    leaving(t, j)  = arriving(t, j) + emission(t, j)

One program sweeps one row in one direction, so the two directions run at once. The gradients then
follow from the messages, with no step waiting for another. Everything is in logs, shifted at each
step so that single precision is enough. A table is read a tile at a time, since registers cannot
hold a large one.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pgm.nn.padding import IGNORE, PaddedBatch
from pgm.tuning import TUNING

INF = tl.constexpr(float("inf"))
NOWHERE = tl.constexpr(IGNORE)
_SIZES = ["n_rows", "length", "k"]  # or a kernel would compile again when 16 divides one


@triton.jit
def _finite(tops: tl.tensor) -> tl.tensor:
    """What can be subtracted from logs that have these maxima."""
    return tl.where(tops > -INF, tops, 0.0)


@triton.jit
def _faults(scores: tl.tensor) -> tl.tensor:
    return tl.where(scores < INF, 0, 1)


@triton.jit
def _arriving(
    leaving: tl.tensor,
    table: tl.tensor,
    n_read: tl.tensor,
    k: tl.tensor,
    MAXIMISE: tl.constexpr,
    TILE: tl.constexpr,
    LANES: tl.constexpr,
) -> tl.tensor:
    """One step, over `n_read` rows of a table. A score of NaN or +inf leaves one in the result."""
    labels = tl.arange(0, LANES)
    top = tl.full((LANES,), -INF, table.dtype.element_ty)
    total = tl.zeros_like(top)
    for first in range(0, n_read, TILE):
        sources = first + tl.arange(0, TILE)[:, None]
        terms = tl.load(table + sources * k + labels[None, :], (sources < k) & (labels < k), -INF)
        terms += tl.load(leaving + sources, sources < k, -INF)
        if MAXIMISE:
            top = tl.maximum(top, tl.max(tl.where(terms < INF, terms, INF), 0))
        else:
            higher = tl.maximum(top, tl.max(terms, 0))
            shift = _finite(higher)
            total = total * tl.exp(top - shift) + tl.sum(tl.exp(terms - shift[None, :]), 0)
            top = higher
    return top if MAXIMISE else top + tl.log(total)


@triton.jit(do_not_specialize=_SIZES)
def sweep(
    emissions: tl.tensor,
    transitions: tl.tensor,
    transposed: tl.tensor,
    start: tl.tensor,
    end: tl.tensor,
    mask: tl.tensor,
    tags: tl.tensor,
    messages: tl.tensor,
    earlier: tl.tensor,
    totals: tl.tensor,
    n_rows: tl.tensor,
    length: tl.tensor,
    k: tl.tensor,
    MAXIMISE: tl.constexpr,
    OWN_TABLES: tl.constexpr,
    HAS_TAGS: tl.constexpr,
    TILE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Write each row's total less its tags' score, or under max-product its best path over `tags`.

    For each direction, row and position, `earlier` gets the last position that was on, or -1, and
    `messages` gets what left that one and then what arrives at this one.
    """
    row, direction = tl.program_id(0).to(tl.int64), tl.program_id(1)
    labels = tl.arange(0, LANES)
    is_label = labels < k
    if direction == 1:
        transitions, start, end = transposed, end, start
    if OWN_TABLES:
        transitions += row * (length - 1) * k * k
    emissions, mask, tags = emissions + row * length * k, mask + row * length, tags + row * length
    earlier += (direction * n_rows + row) * length
    messages += (direction * n_rows + row) * length * 2 * k

    opening = tl.load(start + labels, is_label, -INF)
    closing = tl.load(end + labels, is_label, -INF)
    faults = _faults(opening) | _faults(closing)
    leaving = tl.zeros_like(opening)
    total = tl.sum(leaving, 0)
    last, last_tag = tl.full((), -1, tl.int64), tl.full((), 0, tl.int64)
    for turn in range(length):
        t = tl.where(direction == 0, turn, length - 1 - turn).to(tl.int64)
        if tl.load(mask + t) != 0:
            scores = tl.load(emissions + t * k + labels, is_label, -INF)
            tl.store(earlier + t, last)
            tl.store(messages + 2 * t * k + labels, leaving, is_label)
            tl.debug_barrier()  # every thread reads what the others have stored
            table, n_read = transitions, k
            if OWN_TABLES:
                table += (tl.maximum(t, last) - 1) * k * k
                n_read = tl.where(last < 0, 0, k)
            arriving = _arriving(messages + 2 * t * k, table, n_read, k, MAXIMISE, TILE, LANES)
            faults |= _faults(arriving) | _faults(scores)
            arriving = tl.where(last < 0, opening, arriving)
            tl.store(messages + (2 * t + 1) * k + labels, arriving, is_label)
            level = _finite(tl.max(scores, 0))
            leaving = arriving + (scores - level)
            shift = _finite(tl.max(leaving, 0))
            leaving -= shift
            if HAS_TAGS:
                given = tl.load(tags + t)
                tag = tl.minimum(tl.maximum(given, 0), k - 1)
                faults |= (tag != given).to(tl.int32)
                shift -= tl.load(tl.where(last < 0, start, table + last_tag * k) + tag)
                level -= tl.load(emissions + t * k + tag)
                last_tag = tag
            total += shift + level
            last = t

    leaving += closing
    top, is_sound = tl.max(leaving, 0), tl.max(faults, 0) == 0
    if MAXIMISE:
        if is_sound & (top > -INF):
            _trace_back(leaving, last, transitions, messages, earlier, tags, k, OWN_TABLES)
    else:
        total += top + tl.log(tl.sum(tl.exp(leaving - _finite(top)), 0))
        if HAS_TAGS:
            total = tl.where(top > -INF, tl.maximum(total - tl.load(end + last_tag), 0.0), INF)
        total = tl.where(is_sound, total, float("nan"))
        tl.store(totals + row, tl.where(last < 0, 0.0, total), direction == 0)


@triton.jit
def _trace_back(
    terms: tl.tensor,
    t: tl.tensor,
    transitions: tl.tensor,
    messages: tl.tensor,
    earlier: tl.tensor,
    tags: tl.tensor,
    k: tl.tensor,
    OWN_TABLES: tl.constexpr,
) -> None:
    """From the last position `t`, whose tags have the scores `terms`."""
    labels = tl.arange(0, terms.shape[0])
    while t >= 0:
        last = tl.load(earlier + t).to(tl.int64)
        leaving = tl.load(messages + 2 * t * k + labels, labels < k, -INF)
        tag = tl.argmax(terms, 0)
        tl.store(tags + t, tag)
        table = transitions + (t - 1) * k * k if OWN_TABLES else transitions
        terms = leaving + tl.load(table + labels * k + tag, labels < tl.where(last < 0, 0, k), -INF)
        t = last


@triton.jit(do_not_specialize=_SIZES)
def differentiate(
    emissions: tl.tensor,
    transitions: tl.tensor,
    mask: tl.tensor,
    tags: tl.tensor,
    messages: tl.tensor,
    earlier: tl.tensor,
    totals: tl.tensor,
    of_emissions: tl.tensor,
    of_transitions: tl.tensor,
    of_start: tl.tensor,
    of_end: tl.tensor,
    n_rows: tl.tensor,
    length: tl.tensor,
    k: tl.tensor,
    OWN_TABLES: tl.constexpr,
    HAS_TAGS: tl.constexpr,
    STEPS: tl.constexpr,
    TILE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Write the gradient of a row's total: its marginals, less one along its tags.

        marginal(t, j) is in proportion to  exp(arriving from both sides + emission(t, j))
        pair(t, i, j) = marginal(t, j) * exp(leaving(t-1, i) + table(i, j) - arriving(t, j))

    A program has one tile of the sources i, and the first also writes what has no source. The axes
    are position, source and label.
    """
    row, tile = tl.program_id(0).to(tl.int64), tl.program_id(1)
    sources = tile * TILE + tl.arange(0, TILE)[None, :, None]
    labels = tl.arange(0, LANES)[None, None, :]
    is_label, is_written = labels < k, labels < tl.where(tile == 0, k, 0)
    cells, is_cell = sources * k + labels, (sources < k) & is_label
    total = tl.load(totals + row)
    table = tl.load(transitions + cells, is_cell & (labels < (0 if OWN_TABLES else k)), -INF)
    counts = tl.zeros_like(table)
    opening = tl.zeros(labels.shape, table.dtype)
    closing = tl.zeros_like(opening)
    for first in range(0, length, STEPS):
        t = first + tl.arange(0, STEPS)[:, None, None]
        here = row * length + t
        mirrored = here + n_rows.to(tl.int64) * length  # in the other direction
        is_on = tl.load(mask + here, t < length, 0) != 0
        last, following = tl.load(earlier + here, is_on, 0), tl.load(earlier + mirrored, is_on, 0)
        is_step = is_on & (last >= 0)

        scores = tl.load(emissions + here * k + labels, is_on & is_label, -INF)
        arriving = tl.load(messages + (2 * here + 1) * k + labels, is_on & is_label, -INF)
        beliefs = arriving + (scores - _finite(tl.max(scores, 2, keep_dims=True)))
        beliefs += tl.load(messages + (2 * mirrored + 1) * k + labels, is_on & is_label, -INF)
        marginals = tl.exp(beliefs - _finite(tl.max(beliefs, 2, keep_dims=True)))
        mass = tl.sum(marginals, 2, keep_dims=True)
        marginals /= tl.maximum(mass, 1.0)

        own = (here - row - 1) * k * k + cells
        leaving = tl.load(messages + 2 * here * k + sources, is_step & (sources < k), -INF)
        terms = leaving + (
            tl.load(transitions + own, is_step & is_cell, -INF) if OWN_TABLES else table
        )
        pairs = marginals * tl.exp(terms - _finite(arriving))
        if HAS_TAGS:
            is_tag = (labels == tl.load(tags + here, is_on, -1)) & (mass > 0.0)
            was_tag = sources == tl.load(tags + row * length + last, is_step, -1)
            marginals -= is_tag.to(table.dtype)
            pairs -= (is_tag & was_tag).to(table.dtype)
        marginals = tl.where(total == total, marginals, total)  # a broken row is NaN throughout
        pairs = tl.where(total == total, pairs, total)

        tl.store(of_emissions + here * k + labels, marginals, (t < length) & is_written)
        opening += tl.sum(tl.where(last < 0, marginals, 0.0), 0, keep_dims=True)
        closing += tl.sum(tl.where(following < 0, marginals, 0.0), 0, keep_dims=True)
        if OWN_TABLES:
            tl.store(of_transitions + own, pairs, (t > 0) & (t < length) & is_cell)
        else:
            counts += tl.sum(pairs, 0, keep_dims=True)
    tl.store(of_start + row * k + labels, opening, is_written)
    tl.store(of_end + row * k + labels, closing, is_written)
    if not OWN_TABLES:
        tl.store(of_transitions + row * k * k + cells, counts, is_cell)


def sum_sweeps(batch: PaddedBatch, tags: Tensor | None, with_gradients: bool) -> list[Tensor]:
    shapes = [batch.emissions.shape[:1], *(batch.gradient_shapes if with_gradients else [])]
    if not batch.emissions.numel():
        return [batch.emissions.new_zeros(shape) for shape in shapes]
    totals, *gradients = results = [batch.emissions.new_empty(shape) for shape in shapes]
    _launch(batch, tags, totals, gradients)
    return results


def best_tags(batch: PaddedBatch) -> Tensor:
    tags = batch.empty_tags()
    if tags.numel():
        _launch(batch, tags, None, [])
    return tags


def _launch(
    batch: PaddedBatch, tags: Tensor | None, totals: Tensor | None, gradients: list[Tensor]
) -> None:
    """Without `totals`, it runs under max-product."""
    emissions, transitions, start, end, mask = (each.contiguous() for each in batch)
    n_rows, length, k = sizes = emissions.shape
    n_directions = 2 if gradients else 1
    transposed = transitions.mT.contiguous() if gradients else transitions
    messages = emissions.new_empty(n_directions, n_rows, length, 2, k)
    earlier = mask.new_empty(n_directions, n_rows, length, dtype=torch.int32)
    shared = (
        mask.view(torch.uint8),
        earlier if tags is None else tags.contiguous(),
        messages,
        earlier,
        totals,
    )
    lanes = max(2, 1 << (k - 1).bit_length())
    options = {
        "OWN_TABLES": batch.has_own_tables,
        "HAS_TAGS": tags is not None and totals is not None,
        "LANES": lanes,
    }
    with torch.cuda.device_of(emissions):  # type: ignore[no-untyped-call]
        sweep[n_rows, n_directions](
            emissions,
            transitions,
            transposed,
            start,
            end,
            *shared,
            *sizes,
            MAXIMISE=totals is None,
            **options,
            **_sweep_shape(lanes),
        )
        if gradients:
            shape = _gradient_shape(lanes)
            differentiate[n_rows, -(-k // shape["TILE"])](
                emissions, transitions, *shared, *gradients, *sizes, **options, **shape
            )


def _sweep_shape(lanes: int) -> dict[str, int]:
    """A thread has labels of its own, so that it adds over the sources without waiting."""
    n_warps = min(max(lanes // 32, 1), 16)
    tile = TUNING.terms_per_gpu_thread * 32 * n_warps // lanes
    return {"TILE": min(max(tile, 1), lanes), "num_warps": n_warps}


def _gradient_shape(lanes: int) -> dict[str, int]:
    n_warps = min(max(lanes // 32, 4), 16)
    n_vectors = max(TUNING.terms_per_gpu_thread * 32 * n_warps // lanes, 1)
    tile = min(n_vectors, lanes, 8)
    return {"STEPS": n_vectors // tile, "TILE": tile, "num_warps": n_warps}
