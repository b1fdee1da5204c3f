"""The chain's sweep in plain tensor operations, which any device runs and any exporter follows.

It is slower than the kernels, but autograd differentiates it as often as it is asked to. All of it
is valid TorchScript. Arguments are as in `PaddedBatch`.
"""

import torch
from torch import Tensor


def _add_up(logs: Tensor, dim: int) -> Tensor:
    """`logsumexp`, whose derivatives stay finite where all terms are -inf."""
    top = logs.detach().max(dim, keepdim=True).values
    has_weight = top != float("-inf")
    total = (
        (logs - torch.where(has_weight, top, torch.zeros_like(top))).exp().sum(dim, keepdim=True)
    )
    return (torch.where(has_weight, total, torch.ones_like(total)).log() + top).squeeze(dim)


def step(
    before: Tensor, scores: Tensor, table: Tensor, is_on: Tensor, is_step: Tensor, maximises: bool
) -> tuple[Tensor, Tensor]:
    """The message after one position, and under max-product its backpointers."""
    pointers = torch.arange(before.size(1), device=before.device).expand_as(before)
    terms = before.unsqueeze(2) + table
    if maximises:
        entering, best = terms.max(1)
        pointers = torch.where(is_step.unsqueeze(1), best, pointers)
    else:
        entering = _add_up(terms, 1)
    entering = torch.where(is_step.unsqueeze(1), entering, before)
    return torch.where(is_on.unsqueeze(1), entering + scores, before), pointers


def steps_in(mask: Tensor) -> Tensor:
    """The positions that are on, but for each row's first."""
    return mask & (mask.long().cumsum(1) > 1)


def table_into(transitions: Tensor, position: int) -> Tensor:
    if transitions.dim() == 2:
        return transitions
    if position == 0:
        return transitions.new_zeros(1, 1)
    return transitions[:, position - 1]


def sweep(
    message: Tensor, emissions: Tensor, transitions: Tensor, mask: Tensor, first: int, last: int
) -> Tensor:
    is_step = steps_in(mask)
    for position in range(first, last):
        table = table_into(transitions, position)
        message = step(
            message, emissions[:, position], table, mask[:, position], is_step[:, position], False
        )[0]
    return message


def opened(emissions: Tensor, start: Tensor) -> Tensor:
    return start.unsqueeze(0).expand(emissions.size(0), -1) + 0.0


def closed(message: Tensor, end: Tensor, mask: Tensor) -> Tensor:
    totals = _add_up(message + end, 1)
    return torch.where(mask.long().sum(1) > 0, totals, torch.zeros_like(totals))


def log_partition(
    emissions: Tensor, transitions: Tensor, start: Tensor, end: Tensor, mask: Tensor
) -> Tensor:
    message = sweep(opened(emissions, start), emissions, transitions, mask, 0, emissions.size(1))
    return closed(message, end, mask)


def less_path(
    totals: Tensor,
    emissions: Tensor,
    transitions: Tensor,
    start: Tensor,
    end: Tensor,
    mask: Tensor,
    tags: Tensor,
) -> Tensor:
    """Each row's total less the score of its tags, which is never negative."""
    tags, counts = tags.masked_fill(~mask, 0), mask.long().cumsum(1)
    # The tags of the positions that are on, moved up to follow one that stands for none.
    packed = torch.zeros_like(torch.cat([tags, tags[:, :1]], 1)).scatter(
        1, counts * mask.long(), tags
    )
    before, zero = packed.gather(1, (counts - 1).clamp(min=0)), emissions.new_zeros(1)
    pairs = before * emissions.size(2) + tags
    if transitions.dim() == 2:
        steps = transitions.flatten()[pairs]
    else:
        later = transitions.flatten(2).gather(2, pairs[:, 1:].unsqueeze(2)).squeeze(2)
        steps = torch.cat([torch.zeros_like(emissions[:, :1, 0]), later], 1)
    terms = emissions.gather(2, tags.unsqueeze(2)).squeeze(2) + torch.where(
        counts == 1, start[tags], steps
    )
    terms = terms + torch.where(counts == counts[:, -1:], end[tags], zero)
    own = torch.where(mask, terms, zero).sum(1)
    difference = torch.where(own == float("-inf"), zero, totals) - own
    return difference - difference.detach().clamp(max=0.0)


def best_tags(
    emissions: Tensor, transitions: Tensor, start: Tensor, end: Tensor, mask: Tensor
) -> Tensor:
    message, is_step, pointers = opened(emissions, start), steps_in(mask), []
    for position in range(emissions.size(1)):
        table = table_into(transitions, position)
        message, own = step(
            message, emissions[:, position], table, mask[:, position], is_step[:, position], True
        )
        pointers.append(own)
    if len(pointers) == 0:
        return mask.long()
    best, tag = (message + end).max(1)
    backwards, tags = torch.stack(pointers).flip(0), []
    for count in range(emissions.size(1)):
        tags.append(tag)
        tag = traced_back(tag, backwards[count])
    return where_possible(torch.stack(tags).flip(0).transpose(0, 1), best, mask)


def traced_back(tag: Tensor, pointers: Tensor) -> Tensor:
    return pointers.gather(1, tag.unsqueeze(1)).squeeze(1)


def where_possible(tags: Tensor, best: Tensor, mask: Tensor) -> Tensor:
    return torch.where(
        mask & (best.abs() < float("inf")).unsqueeze(1), tags, torch.full_like(tags, -100)
    )
