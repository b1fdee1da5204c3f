"""What only a real GPU can show: each answer there is the processor's."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from pgm.nn import CRF, SemiCRF, log_partition
from pgm.nn.back_ends import MOST_TAGS_ON_GPU

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:(torch|triton)"),
]


def assert_same_on_both(answers, layer):
    torch.manual_seed(0)
    emissions = 3 * torch.randn(6, 3, layer.num_tags, dtype=torch.float64)
    given = emissions.requires_grad_(), torch.randint(layer.num_tags, (6, 3))
    given += (torch.rand(6, 3) < 0.8,)
    here = answers(layer.double(), *given)
    there = answers(copy.deepcopy(layer).cuda(), *(each.cuda() for each in given))
    assert there[0].is_cuda
    assert_close(there, here, check_device=False)


def everything(layer, emissions, tags, mask):
    loss = layer(emissions, tags, mask)
    gradients = torch.autograd.grad(loss, [emissions, *layer.parameters()])
    return loss, gradients, layer.marginals(emissions, mask), layer.decode(emissions, mask)


@pytest.mark.parametrize("k", [65, 300, 1025, MOST_TAGS_ON_GPU, MOST_TAGS_ON_GPU + 1])
def test_many_tags(k):
    assert_same_on_both(everything, CRF(k))


def test_segments():
    assert_same_on_both(everything, SemiCRF(5, 3))


def test_second_derivatives():
    def curvature(layer, emissions, tags, mask):
        of_loss = torch.autograd.functional.hvp(
            lambda each: layer(each, tags, mask), emissions, emissions.sin()
        )
        squares = layer.marginals(emissions, mask).square().sum()
        return *of_loss, torch.autograd.grad(squares, [emissions, *layer.parameters()])

    assert_same_on_both(curvature, CRF(4))


def test_a_scripted_layer():
    def scripted(layer, emissions, tags, mask):
        layer = torch.jit.script(layer)
        return layer(emissions, tags, mask), layer.decode(emissions, mask)

    assert_same_on_both(scripted, CRF(4, constraints=torch.ones(4, 4).bool()))


def test_a_factor_graph():
    def loop(layer, emissions, *_):
        factors = [(pair, layer.transitions) for pair in ("ab", "bc", "ca")]
        totals = log_partition([(list(s), t) for s, t in factors] + [(["a"], emissions)])
        return totals, torch.autograd.grad(totals.sum(), [emissions, layer.transitions])

    assert_same_on_both(loop, CRF(3))


def test_without_a_c_compiler(tmp_path):
    program = """if True:
        import torch
        from pgm.nn import CRF
        crf, emissions, tags = CRF(3), torch.randn(5, 2, 3), torch.randint(3, (5, 2))
        loss, best = crf(emissions, tags), crf.decode(emissions)
        torch.testing.assert_close(crf.cuda()(emissions.cuda(), tags.cuda()).cpu(), loss)
        assert crf.decode(emissions.cuda()) == best
    """
    environment = {**os.environ, "CC": str(tmp_path / "absent"), "TRITON_CACHE_DIR": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "Triton cannot launch" in process.stderr
