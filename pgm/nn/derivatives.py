"""Autograd for a sweep that returns its own gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Sweeps = Callable[..., list[Tensor]]

_REFUSAL = "pgm.nn has no second derivatives of log Z, and so none of marginals; detach them"


@torch.library.custom_op("pgm::refuse_derivative", mutates_args=())
def _refuse(incoming: Tensor) -> Tensor:
    """An operation, so that compiled code fails only if the derivative is really used."""
    if incoming.any():
        raise NotImplementedError(_REFUSAL)
    return incoming.new_zeros(())


_refuse.register_fake(lambda incoming: incoming.new_zeros(()))


class _WithGradients(torch.autograd.Function):
    """Its outputs are a total for each row, and then each row's gradient in each score."""

    @staticmethod
    def forward(sweeps: Sweeps, *scores: Tensor) -> tuple[Tensor, ...]:
        return tuple(sweeps(*scores))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*output[1:])
        ctx.shapes = [each.shape for each in inputs[1:]]

    @staticmethod
    def backward(
        ctx: Any, weights: Tensor | None, *of_gradients: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        gradients = ctx.saved_tensors
        weights = gradients[0].new_zeros(len(gradients[0])) if weights is None else weights
        for each in of_gradients:
            if each is not None:
                # The zeros of hvp and jvp are there to be differentiated in.
                if not torch.compiler.is_compiling() and each.requires_grad:
                    raise NotImplementedError(_REFUSAL)
                weights = weights + _refuse(each)
        return None, *(
            (gradient * weights.reshape(-1, *[1] * (gradient.dim() - 1))).sum_to_size(shape)
            if is_needed
            else None
            for gradient, shape, is_needed in zip(
                gradients, ctx.shapes, ctx.needs_input_grad[1:], strict=True
            )
        )


def with_gradients(sweeps: Sweeps, *scores: Tensor) -> tuple[Tensor, ...]:
    if torch.compiler.is_compiling() and not _is_needed(scores):
        # Where it cannot trace the Function.
        return tuple(sweeps(*scores))
    outputs: tuple[Tensor, ...] = _WithGradients.apply(sweeps, *scores)  # type: ignore[no-untyped-call]
    return outputs


def totals(sweeps: Sweeps, *scores: Tensor) -> Tensor:
    """`sweeps(with_gradients, *scores)` does its reverse sweep only if a gradient is needed."""
    is_needed = _is_needed(scores)
    return with_gradients(lambda *given: sweeps(is_needed, *given), *scores)[0]


def _is_needed(scores: tuple[Tensor, ...]) -> bool:
    return torch.is_grad_enabled() and any(each.requires_grad for each in scores)


class _ReversedLater(torch.autograd.Function):
    """For rows that share scores, whose gradients would be too many to hold one by one."""

    @staticmethod
    def forward(forward: Sweeps, reverse: Sweeps, *scores: Tensor) -> tuple[Tensor, ...]:
        return tuple(forward(*scores))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.save_for_backward(*inputs[2:], output[1])
        ctx.reverse = inputs[1]

    @staticmethod
    def backward(ctx: Any, weights: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        *scores, exact = ctx.saved_tensors
        if torch.compiler.is_compiling():
            return None, None, *ctx.reverse(*scores, weights, exact)
        return None, None, *_Final.apply(ctx.reverse, *scores, weights, exact)  # type: ignore[no-untyped-call]


class _Final(torch.autograd.Function):
    """Gradients, which have none of their own."""

    @staticmethod
    def forward(reverse: Sweeps, *given: Tensor) -> tuple[Tensor, ...]:
        return tuple(reverse(*given))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> None:
        raise NotImplementedError(_REFUSAL)


def totals_of_many(forward: Sweeps, reverse: Sweeps, *scores: Tensor) -> Tensor:
    """`forward(*scores)` gives the totals twice: to return, and exactly.

    `reverse(*scores, weights, exact)` gives the gradients of their weighted sum.
    """
    if torch.compiler.is_compiling() and not _is_needed(scores):
        return forward(*scores)[0]
    totals: Tensor = _ReversedLater.apply(forward, reverse, *scores)[0]  # type: ignore[no-untyped-call]
    return totals
