"""Running the sweep of `on_tensors` so that an exporter keeps its loop, whatever the length."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pgm.nn import on_tensors
from pgm.nn.padding import PaddedBatch

_MOST_TERMS_KEPT = 2**26  # for autograd; past it, stretches are swept again


def is_exporting() -> bool:
    is_by_export = getattr(torch.compiler, "is_exporting", bool)()  # from PyTorch 2.7
    return bool(torch.jit.is_tracing() or is_by_export)  # type: ignore[attr-defined,no-untyped-call]


@cache
def _scripted(function: Callable[..., Tensor]) -> Any:
    return torch.jit.script(function)


def log_partition(batch: PaddedBatch) -> Tensor:
    emissions, transitions, start, end, mask = batch
    if torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        return _scripted(on_tensors.log_partition)(*batch)  # type: ignore[no-any-return]
    if is_exporting():
        return on_tensors.closed(_scanned(batch, False)[0], end, mask)
    n_rows, length, k = emissions.shape
    if n_rows * length * k * k <= _MOST_TERMS_KEPT or not torch.is_grad_enabled():
        return on_tensors.log_partition(*batch)
    message, stride = (
        on_tensors.opened(emissions, start),
        math.ceil(_MOST_TERMS_KEPT / (n_rows * k * k)),
    )
    for first in range(0, length, stride):
        arguments = message, emissions, transitions, mask, first, min(first + stride, length)
        message = checkpoint(on_tensors.sweep, *arguments, use_reentrant=False)
    return on_tensors.closed(message, end, mask)


def best_tags(batch: PaddedBatch) -> Tensor:
    if torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        return _scripted(on_tensors.best_tags)(*batch)  # type: ignore[no-any-return]
    if not is_exporting():
        return on_tensors.best_tags(*batch)
    message, pointers = _scanned(batch, True)
    best, last = (message + batch.end).max(1)
    _, tags = _scan(
        lambda tag, own: (on_tensors.traced_back(tag, own), tag.clone()), last, pointers.flip(0)
    )
    return on_tensors.where_possible(tags.flip(0).transpose(0, 1), best, batch.mask)


def _scanned(batch: PaddedBatch, maximises: bool) -> tuple[Tensor, Tensor]:
    emissions, transitions, start, _, mask = batch
    by_position = [emissions, mask, on_tensors.steps_in(mask)]
    if batch.has_own_tables:
        by_position.append(torch.cat([transitions[:, :1], transitions], 1))

    def step(message: Tensor, own: list[Tensor]) -> tuple[Tensor, Tensor]:
        table = own[3] if len(own) > 3 else transitions
        later, pointers = on_tensors.step(message, own[0], table, own[1], own[2], maximises)
        return later, pointers.clone() if maximises else later.clone()

    first = on_tensors.opened(emissions, start).contiguous()
    return _scan(step, first, [each.transpose(0, 1) for each in by_position])


def _scan(step: Callable[..., Any], first: Tensor, inputs: Any) -> tuple[Tensor, Tensor]:
    from torch._higher_order_ops.scan import scan  # PyTorch's one loop over a length that varies

    return scan(step, first, inputs)
