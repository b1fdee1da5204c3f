"""The chain's two sweeps in Triton: one launch each, one program a row, for both semirings.

    forward:  message(t, j) = add over i of  message(t-1, i) + table(i, j),  plus emission(t, j)
    reverse:  share(t-1, i) = sum over j of  share(t, j) * the part that i had in that addition

Under sum-product the shares are marginals, and so gradients. Under max-product the best term takes
all, and they are the Viterbi path. Everything is in logs, shifted at each step so that single
precision is enough.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pgm.nn.padding import IGNORE, PaddedBatch

INF = tl.constexpr(float("inf"))
NOWHERE = tl.constexpr(IGNORE)


@triton.jit
def _top(logs: tl.tensor) -> tl.tensor:
    """What can be subtracted down each column: its greatest, or zero if all are -inf."""
    top = tl.max(logs, 0)
    return tl.where(top > -INF, top, 0.0)


@triton.jit
def _add(terms: tl.tensor, MAXIMISE: tl.constexpr) -> tl.tensor:
    """The semiring's sum down each column."""
    if MAXIMISE:
        total = tl.max(terms, 0)
    else:
        top = _top(terms)
        total = top + tl.log(tl.sum(tl.exp(terms - top[None, :]), 0))
    return total


@triton.jit
def _parts(terms: tl.tensor, labels: tl.tensor, MAXIMISE: tl.constexpr) -> tl.tensor:
    """Each term's part in its column's sum; none where that is zero."""
    top = _top(terms)
    if MAXIMISE:
        first = tl.min(tl.where(terms == top[None, :], labels[:, None], labels.shape[0]), 0)
        parts = ((labels[:, None] == first[None, :]) & (terms > -INF)).to(terms.dtype)
    else:
        parts = tl.exp(terms - top[None, :])
        parts = parts / tl.maximum(tl.sum(parts, 0), 1.0)[None, :]
    return parts


@triton.jit
def _table(tables: tl.tensor, labels: tl.tensor, k: tl.tensor, n_read: tl.tensor) -> tl.tensor:
    inside = (labels[:, None] < n_read) & (labels[None, :] < k)
    return tl.load(tables + labels[:, None] * k + labels[None, :], inside, -INF)


@triton.jit
def _faults(scores: tl.tensor) -> tl.tensor:
    return tl.where(scores < INF, 0, 1)


@triton.jit
def forward_sweep(
    emissions: tl.tensor,
    transitions: tl.tensor,
    start: tl.tensor,
    end: tl.tensor,
    mask: tl.tensor,
    tags: tl.tensor,
    messages: tl.tensor,
    earlier: tl.tensor,
    totals: tl.tensor,
    length: tl.tensor,
    k: tl.tensor,
    MAXIMISE: tl.constexpr,
    OWN_TABLES: tl.constexpr,
    HAS_TAGS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Write each row's total less its tags' score, and the message into each position and the end.

    `earlier` gets the tag of the last position that was on, or -1 while there was none.
    """
    row, labels = tl.program_id(0).to(tl.int64), tl.arange(0, LANES)
    is_label = labels < k
    opening = tl.load(start + labels, is_label, -INF)
    closing = tl.load(end + labels, is_label, -INF)
    table = _table(transitions, labels, k, 0 if OWN_TABLES else k)
    faults = _faults(opening) | _faults(closing) | tl.max(_faults(table), 0)
    message, last_tag = tl.zeros_like(opening), tl.full((), -1, tl.int32)
    total = tl.sum(message, 0)
    for t in range(length):
        here, kept = row * length + t, row * (length + 1) + t
        tl.store(messages + kept * k + labels, message, is_label)
        tl.store(earlier + kept, last_tag)
        if tl.load(mask + here) != 0:
            scores = tl.load(emissions + here * k + labels, is_label, -INF)
            faults |= _faults(scores)
            if OWN_TABLES:
                table = _table(
                    transitions + (here - row - 1) * k * k, labels, k, tl.where(last_tag >= 0, k, 0)
                )
                faults |= tl.max(_faults(table), 0)
            level = _top(scores)
            message = tl.where(last_tag < 0, opening, _add(message[:, None] + table, MAXIMISE)) + (
                scores - level
            )
            shift = _top(message)
            message -= shift
            tag = tl.zeros_like(last_tag)
            if HAS_TAGS:
                given = tl.load(tags + here)
                faults |= tl.where((given >= 0) & (given < k), 0, 1)
                tag = tl.minimum(tl.maximum(given, 0), k - 1).to(tl.int32)
                step = transitions + last_tag * k + tag
                if OWN_TABLES:
                    step += (here - row - 1) * k * k
                shift -= tl.load(step, last_tag >= 0, 0.0) + tl.load(start + tag, last_tag < 0, 0.0)
                level -= tl.load(emissions + here * k + tag)
            total += shift + level
            last_tag = tag
    tl.store(messages + (row * (length + 1) + length) * k + labels, message, is_label)
    tl.store(earlier + row * (length + 1) + length, last_tag)
    rest = tl.sum(_add((message + closing)[:, None], MAXIMISE), 0)
    if HAS_TAGS:
        total = tl.where(
            rest > -INF,
            tl.maximum(total + rest - tl.load(end + last_tag, last_tag >= 0, 0.0), 0.0),
            INF,
        )
    else:
        total += rest
    total = tl.where(tl.max(faults, 0) == 0, total, float("nan"))
    tl.store(totals + row, tl.where(last_tag < 0, 0.0, total))


@triton.jit
def reverse_sweep(
    transitions: tl.tensor,
    end: tl.tensor,
    mask: tl.tensor,
    tags: tl.tensor,
    messages: tl.tensor,
    earlier: tl.tensor,
    totals: tl.tensor,
    of_emissions: tl.tensor,
    of_transitions: tl.tensor,
    of_start: tl.tensor,
    of_end: tl.tensor,
    length: tl.tensor,
    k: tl.tensor,
    MAXIMISE: tl.constexpr,
    OWN_TABLES: tl.constexpr,
    HAS_TAGS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Write the gradient of each row's total over zeros, or the best path over `tags`."""
    row, labels = tl.program_id(0).to(tl.int64), tl.arange(0, LANES)
    is_label = labels < k
    cells = labels[:, None] * k + labels[None, :]
    is_cell = is_label[:, None] & is_label[None, :]
    table = _table(transitions, labels, k, 0 if OWN_TABLES else k)
    total = tl.load(totals + row)
    message = tl.load(messages + (row * (length + 1) + length) * k + labels, is_label, -INF)
    shares = tl.sum(
        _parts((message + tl.load(end + labels, is_label, -INF))[:, None], labels, MAXIMISE), 1
    )
    # What the tags' own path counts for: nothing in an impossible row, and NaN in a broken one.
    unit = tl.where(total == total, (tl.sum(shares, 0) > 0.0).to(shares.dtype), total)
    shares *= unit
    last_tag = tl.load(earlier + row * (length + 1) + length)
    if not MAXIMISE:
        tl.store(
            of_end + row * k + labels,
            shares - _only(labels, last_tag, unit, HAS_TAGS),
            labels < tl.where(last_tag >= 0, k, 0),
        )
    counts = tl.zeros_like(table)
    for back in range(length):
        t = length - 1 - back
        here, kept = row * length + t, row * (length + 1) + t
        if tl.load(mask + here) != 0:
            tag, last_tag = last_tag, tl.load(earlier + kept)
            if MAXIMISE:
                tl.store(
                    tags + here,
                    tl.where(unit > 0.0, tl.sum(tl.where(shares > 0.0, labels, 0), 0), NOWHERE),
                )
            else:
                gradient = shares - _only(labels, tag, unit, HAS_TAGS)
                tl.store(of_emissions + here * k + labels, gradient, is_label)
                tl.store(
                    of_start + row * k + labels, gradient, labels < tl.where(last_tag < 0, k, 0)
                )
            if last_tag >= 0:
                if OWN_TABLES:
                    table = _table(transitions + (here - row - 1) * k * k, labels, k, k)
                message = tl.load(messages + kept * k + labels, is_label, -INF)
                pairs = _parts(message[:, None] + table, labels, MAXIMISE) * shares[None, :]
                shares = tl.sum(pairs, 1)
                if not MAXIMISE:
                    pairs -= tl.where(
                        labels[:, None] == last_tag,
                        _only(labels, tag, unit, HAS_TAGS)[None, :],
                        0.0,
                    )
                    if OWN_TABLES:
                        tl.store(of_transitions + (here - row - 1) * k * k + cells, pairs, is_cell)
                    else:
                        counts += pairs
    if not MAXIMISE and not OWN_TABLES:
        tl.store(of_transitions + row * k * k + cells, counts, is_cell)


@triton.jit
def _only(labels: tl.tensor, tag: tl.tensor, unit: tl.tensor, HAS_TAGS: tl.constexpr) -> tl.tensor:
    return tl.where(labels == (tag if HAS_TAGS else -1), unit, 0.0)


def sum_sweeps(batch: PaddedBatch, tags: Tensor | None, with_gradients: bool) -> list[Tensor]:
    gradients = batch.empty_gradients() if with_gradients else []
    return [_launch(batch, tags, gradients, maximise=False), *gradients]


def best_tags(batch: PaddedBatch) -> Tensor:
    _launch(batch, tags := batch.empty_tags(), [], maximise=True)
    return tags


def _launch(
    batch: PaddedBatch, tags: Tensor | None, gradients: list[Tensor], maximise: bool
) -> Tensor:
    emissions, transitions, start, end, mask = (each.contiguous() for each in batch)
    n_rows, length, k = emissions.shape
    totals = emissions.new_zeros(len(emissions))
    if not emissions.numel():
        return totals
    lanes = max(2, triton.next_power_of_2(k))
    options = {
        "MAXIMISE": maximise,
        "OWN_TABLES": batch.has_own_tables,
        "HAS_TAGS": tags is not None and not maximise,
        "LANES": lanes,
        "num_warps": min(max(lanes * lanes // 1024, 1), 16),  # a step in one warp needs no barrier
    }
    messages = emissions.new_empty(n_rows, length + 1, k)
    earlier = mask.new_empty(n_rows, length + 1, dtype=torch.int32)
    shared = (
        mask.view(torch.uint8),
        earlier if tags is None else tags.contiguous(),
        messages,
        earlier,
        totals,
    )
    with torch.cuda.device_of(emissions):  # type: ignore[no-untyped-call]
        forward_sweep[(n_rows,)](emissions, transitions, start, end, *shared, length, k, **options)
        if gradients or maximise:
            reverse_sweep[(n_rows,)](
                transitions, end, *shared, *(gradients or [totals] * 4), length, k, **options
            )
    return totals
