"""Which back end runs a batch of chains."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from pgm.errors import warn_caller
from pgm.nn import on_cpu
from pgm.nn.exporting import is_exporting
from pgm.nn.padding import PaddedBatch
from pgm.tuning import TUNING

MOST_TAGS_ON_GPU = 4096  # a program holds a whole message in registers


def runs_on_tensors(emissions: Tensor) -> bool:
    """In an export, and on a GPU that the kernels cannot serve."""
    if is_exporting() or TUNING.chains_on_tensors:
        return True
    return (
        emissions.is_cuda
        and not torch.compiler.is_compiling()
        and back_end_for(emissions) is on_cpu
    )


def back_end_for(emissions: Tensor) -> Any:
    """Any other device has its scores brought to the processor, and its answers sent back."""
    is_fused = (
        emissions.is_cuda
        and emissions.shape[2] <= MOST_TAGS_ON_GPU
        and _can_launch(emissions.device)
    )
    return import_module("pgm.nn.on_gpu") if is_fused or TUNING.triton_without_gpu else on_cpu


@cache
def _can_launch(device: torch.device) -> bool:
    """Triton needs a C compiler and a recent GPU, and only a launch shows whether it has them."""
    if find_spec("triton") is None:
        return False
    try:
        scores = torch.zeros(1, 2, 2, device=device)
        ends = scores[0, 0]
        mask = torch.ones(1, 2, dtype=torch.bool, device=device)
        import_module("pgm.nn.on_gpu").best_tags(PaddedBatch(scores, scores[0], ends, ends, mask))
    except Exception as error:  # of any kind that a compiler or a driver raises
        warn_caller(
            f"Triton cannot launch on {device}, so the CRF runs in slower operations: {error}"
        )
        return False
    return True
