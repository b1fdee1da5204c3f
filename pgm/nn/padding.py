"""A padded batch of chains, as both back ends take it."""

from typing import NamedTuple

import torch
from torch import Tensor

IGNORE = -100  # the tag of a position that is not there


class PaddedBatch(NamedTuple):
    """Scores of one floating type, on one device. A position that `mask` turns off is skipped."""

    emissions: Tensor  # B x T x K
    transitions: (
        Tensor  # K x K as [from, to], or B x T-1 x K x K, where table t leads into position t + 1
    )
    start: Tensor
    end: Tensor
    mask: Tensor  # B x T

    @property
    def has_own_tables(self) -> bool:
        return self.transitions.dim() == 4

    @property
    def gradient_shapes(self) -> list[tuple[int, ...]]:
        """Of each row's own gradient in the four scores."""
        n_rows, _, k = self.emissions.shape
        steps = self.transitions.shape if self.has_own_tables else (n_rows, k, k)
        return [self.emissions.shape, steps, (n_rows, k), (n_rows, k)]

    def empty_gradients(self) -> list[Tensor]:
        return [self.emissions.new_zeros(shape) for shape in self.gradient_shapes]

    def empty_tags(self) -> Tensor:
        return self.mask.new_full(self.mask.shape, IGNORE, dtype=torch.int64)
