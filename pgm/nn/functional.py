"""Chains whose scores are tensors, batch first.

`emissions` is B x T x K. `transitions` is K x K as [from, to], or anything that broadcasts to B x
T-1 x K x K, where table t leads into position t + 1. A position that `mask` turns off is as if it
were not there.
"""

from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from pgm.errors import InvalidModel, InvalidQuestion
from pgm.nn import derivatives, exporting, on_tensors
from pgm.nn.back_ends import back_end_for, runs_on_tensors
from pgm.nn.padding import IGNORE, PaddedBatch


def log_partition(
    emissions: Tensor,
    transitions: Tensor,
    mask: Tensor | None = None,
    start: Tensor | None = None,
    end: Tensor | None = None,
) -> Tensor:
    """Each row's log Z, which is zero for an empty row. Its gradient reaches every score."""
    return _totals(checked(emissions, transitions, mask, start, end), None)


def log_likelihood(
    emissions: Tensor,
    transitions: Tensor,
    tags: Tensor,
    mask: Tensor | None = None,
    start: Tensor | None = None,
    end: Tensor | None = None,
) -> Tensor:
    """Each row's log probability of its tags, which is never positive.

    A tag of -100 masks its position.

    For partly known labels, `tags` is a B x T x K Boolean tensor of those that each position may
    have.
    """
    batch = checked(emissions, transitions, mask, start, end)
    is_partial = tags.dtype == torch.bool and tags.dim() == 3
    if (
        tags.shape != emissions.shape[: 2 + is_partial]
        or tags.is_floating_point()
        or tags.device != emissions.device
    ):
        raise InvalidQuestion(
            f"tags must be integers of the shape {tuple(emissions.shape[:2])}, "
            "or Booleans of the emissions' shape, "
            f"on {emissions.device}; "
            f"these are {tags.dtype} of the shape {tuple(tags.shape)} on {tags.device}"
        )
    emissions, transitions, start, end, mask = batch  # PyTorch 2.6 cannot compile `_replace`
    if not is_partial:
        tags = tags.long()
        return -_totals(
            PaddedBatch(emissions, transitions, start, end, mask & (tags != IGNORE)), tags
        )
    fitting = _totals(
        PaddedBatch(emissions.masked_fill(~tags, -torch.inf), transitions, start, end, mask), None
    )
    difference = fitting - _totals(batch, None).masked_fill(fitting == -torch.inf, 0.0)
    return difference - difference.detach().clamp(min=0.0)


def marginals(
    emissions: Tensor,
    transitions: Tensor,
    mask: Tensor | None = None,
    start: Tensor | None = None,
    end: Tensor | None = None,
) -> Tensor:
    """B x T x K probabilities, with zeros where masked."""
    *scores, mask = checked(emissions, transitions, mask, start, end)
    plain = partial(_plain_totals, mask, None)
    if runs_on_tensors(emissions) and not exporting.is_exporting():
        return derivatives.first_gradient(plain, *scores)
    outputs = derivatives.with_gradients(
        lambda *given: _sum_sweeps(*given, mask, None, True), plain, *scores
    )
    return outputs[1]


def decode(
    emissions: Tensor,
    transitions: Tensor,
    mask: Tensor | None = None,
    start: Tensor | None = None,
    end: Tensor | None = None,
) -> Tensor:
    """The Viterbi tags as B x T, with -100 where masked, and throughout a row that has no path."""
    batch = PaddedBatch(
        *(each.detach() for each in checked(emissions, transitions, mask, start, end))
    )
    tags: Tensor = exporting.best_tags(batch) if runs_on_tensors(emissions) else _best_tags(*batch)
    return tags


def embedded_transitions(embeddings: Tensor, form: Tensor) -> Tensor:
    """v_y · A · v_y' for K x D label embeddings v, and a D x D matrix A or one for each step."""
    return embeddings @ form @ embeddings.mT


def checked(
    emissions: Tensor,
    transitions: Tensor,
    mask: Tensor | None,
    start: Tensor | None,
    end: Tensor | None,
) -> PaddedBatch:
    """Half precision is widened, since sums of scores outgrow it."""
    if emissions.dim() != 3 or not emissions.shape[2] or not emissions.is_floating_point():
        raise InvalidModel(
            "emissions must be floats with three axes, "
            f"not {emissions.dtype} {tuple(emissions.shape)}"
        )
    n_rows, length, k = emissions.shape
    steps = (n_rows, max(length - 1, 0), k, k)
    leading = zip((1, 1, *transitions.shape[:-2])[-2:], steps[:2], strict=True)
    if (
        transitions.shape[-2:] != (k, k)
        or transitions.dim() > 4
        or any(own != 1 and own != size for own, size in leading)
    ):
        raise InvalidModel(
            f"transitions has the shape {tuple(transitions.shape)}, but needs {(k, k)} or {steps}"
        )
    start, end = (emissions.new_zeros(k) if each is None else each for each in (start, end))
    mask = emissions.new_ones((n_rows, length), dtype=torch.bool) if mask is None else mask.bool()
    for name, tensor, shape in [
        ("start", start, (k,)),
        ("end", end, (k,)),
        ("mask", mask, (n_rows, length)),
    ]:
        if tensor.shape != shape:
            raise InvalidModel(
                f"{name} has the shape {tuple(tensor.shape)}, but the emissions need {shape}"
            )
    scores = [emissions, transitions, start, end]
    if any(each.device != emissions.device for each in (*scores, mask)):
        raise InvalidModel(
            f"the emissions are on {emissions.device}, so the other scores and the mask must be too"
        )
    dtype = reduce(torch.promote_types, [each.dtype for each in scores], torch.float32)
    emissions, transitions, start, end = (each.to(dtype) for each in scores)
    return PaddedBatch(
        emissions,
        transitions if transitions.dim() == 2 else transitions.expand(steps),
        start,
        end,
        mask,
    )


def _totals(batch: PaddedBatch, tags: Tensor | None) -> Tensor:
    *scores, mask = batch
    if runs_on_tensors(batch.emissions):
        return _plain_totals(mask, tags, *scores)
    return derivatives.totals(
        lambda is_needed, *given: _sum_sweeps(*given, mask, tags, is_needed),
        lambda *given: _plain_totals(mask, tags, *given),
        *scores,
    )


def _plain_totals(mask: Tensor, tags: Tensor | None, *scores: Tensor) -> Tensor:
    """In double precision where the device has it, but for an export."""
    is_exact = not exporting.is_exporting() and (scores[0].is_cpu or scores[0].is_cuda)
    emissions, transitions, start, end = (each.double() if is_exact else each for each in scores)
    emissions = emissions.masked_fill(~mask.unsqueeze(2), 0.0)
    totals = exporting.log_partition(PaddedBatch(emissions, transitions, start, end, mask))
    if tags is not None:
        totals = on_tensors.less_path(totals, emissions, transitions, start, end, mask, tags)
    return totals.to(scores[0].dtype)


@torch.library.custom_op(
    "pgm::chain_sum_sweeps",
    mutates_args=(),
    # PyTorch 2.6 cannot infer this from the annotations.
    schema="(Tensor emissions, Tensor transitions, Tensor start, Tensor end, Tensor mask, "
    "Tensor? tags, bool with_gradients) -> Tensor[]",
)
def _sum_sweeps(
    emissions: Tensor,
    transitions: Tensor,
    start: Tensor,
    end: Tensor,
    mask: Tensor,
    tags: Tensor | None,
    with_gradients: bool,
) -> list[Tensor]:
    """Each row's log Z less the score of any tags, and if wanted its gradients."""
    batch = PaddedBatch(emissions, transitions, start, end, mask)
    results: list[Tensor] = back_end_for(emissions).sum_sweeps(batch, tags, with_gradients)
    return results


@torch.library.custom_op("pgm::chain_best_tags", mutates_args=())
def _best_tags(
    emissions: Tensor, transitions: Tensor, start: Tensor, end: Tensor, mask: Tensor
) -> Tensor:
    tags: Tensor = back_end_for(emissions).best_tags(
        PaddedBatch(emissions, transitions, start, end, mask)
    )
    return tags


@_sum_sweeps.register_fake
def _shapes_of_sums(*arguments: Any) -> list[Tensor]:
    batch = PaddedBatch(*arguments[:5])
    return [
        batch.emissions.new_empty(batch.emissions.shape[0]),
        *(batch.empty_gradients() if arguments[6] else []),
    ]


_best_tags.register_fake(lambda *arguments: PaddedBatch(*arguments).empty_tags())
