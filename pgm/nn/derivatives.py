"""Autograd for a sweep that returns its own gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Totals = Callable[..., Tensor]
Sweeps = Callable[..., list[Tensor]]

_REFUSAL = (
    "this has no second derivatives, or derivatives of marginals: only pgm.nn.CRF and "
    "pgm.nn.functional have, outside torch.compile"
)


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
    def forward(sweeps: Sweeps, plain: Totals | None, *scores: Tensor) -> tuple[Tensor, ...]:
        return tuple(sweeps(*scores))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[2:], *output[1:])
        ctx.plain, ctx.shapes = inputs[1], [each.shape for each in inputs[2:]]

    @staticmethod
    def backward(
        ctx: Any, weights: Tensor | None, *of_gradients: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        scores, gradients = (
            ctx.saved_tensors[: len(ctx.shapes)],
            ctx.saved_tensors[len(ctx.shapes) :],
        )
        weights = gradients[0].new_zeros(len(gradients[0])) if weights is None else weights
        is_eager = not torch.compiler.is_compiling()
        if is_eager and ctx.plain and (torch.is_grad_enabled() or of_gradients[0] is not None):
            return None, None, *_by_autograd(ctx.plain, scores, weights, of_gradients[0])
        for each in of_gradients:
            if each is not None:
                # The zeros of hvp and jvp are there to be differentiated in.
                if is_eager and each.requires_grad:
                    raise NotImplementedError(_REFUSAL)
                weights = weights + _refuse(each)
        return (
            None,
            None,
            *(
                (gradient * weights.reshape(-1, *[1] * (gradient.dim() - 1))).sum_to_size(shape)
                if is_needed
                else None
                for gradient, shape, is_needed in zip(
                    gradients, ctx.shapes, ctx.needs_input_grad[2:], strict=True
                )
            ),
        )


def first_gradient(plain: Totals, *scores: Tensor) -> Tensor:
    """Of the totals, in the first scores."""
    gradient: Tensor = torch.func.grad(lambda *given: plain(*given).sum())(*scores)
    return gradient


def _by_autograd(
    plain: Totals, scores: tuple[Tensor, ...], weights: Tensor, of_first: Tensor | None
) -> Any:
    """Gradients that have their own, or that come through the first gradient."""

    def objective(*given: Tensor) -> Tensor:
        total = (plain(*given) * weights).sum()
        return (
            total if of_first is None else total + (first_gradient(plain, *given) * of_first).sum()
        )

    return torch.func.grad(objective, tuple(range(len(scores))))(*scores)


def with_gradients(sweeps: Sweeps, plain: Totals | None, *scores: Tensor) -> tuple[Tensor, ...]:
    if torch.compiler.is_compiling() and not _is_needed(scores):
        # Where it cannot trace the Function.
        return tuple(sweeps(*scores))
    outputs: tuple[Tensor, ...] = _WithGradients.apply(sweeps, plain, *scores)  # type: ignore[no-untyped-call]
    return outputs


def totals(sweeps: Sweeps, plain: Totals | None, *scores: Tensor) -> Tensor:
    """`sweeps(with_gradients, *scores)` does its reverse sweep only if a gradient is needed.

    `plain(*scores)` gives the same totals in tensor operations, for derivatives of a higher order.
    """
    is_needed = _is_needed(scores)
    return with_gradients(lambda *given: sweeps(is_needed, *given), plain, *scores)[0]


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
