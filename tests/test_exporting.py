"""The layer in plain tensor operations: scripted, exported, and differentiated twice."""

import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from pgm.nn import CRF, functional

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch's own, about its older exporters
LABELS = ["O", "B-X", "I-X", "B-Y"]


class Tagger(torch.nn.Module):
    def __init__(self, constraints="IOB2", batch_first=True):
        super().__init__()
        self.head = torch.nn.Linear(3, 4)
        self.crf = CRF(4, batch_first, labels=LABELS, constraints=constraints)
        for parameter in self.parameters():
            torch.nn.init.normal_(parameter)

    def forward(self, features, mask):
        return self.crf.decode_tensor(self.head(features), mask)


def inputs(n_rows, length):
    return torch.randn(n_rows, length, 3), torch.rand(n_rows, length) < 0.7


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("has_own_tables", [False, True])
@pytest.mark.parametrize("length", [0, 1, 6])
def test_tensors_give_what_the_kernels_do(has_own_tables, length, tune):
    mask = torch.rand(5, length) < 0.6
    emissions = torch.randn(5, length, 3).double().masked_fill(~mask[..., None], torch.nan)
    transitions = torch.randn(*[5, max(length - 1, 0)] * has_own_tables, 3, 3).double()
    transitions[..., 2], tags = -torch.inf, torch.randint(2, (5, length))
    scores = [
        each.requires_grad_() for each in (emissions, transitions, *torch.randn(2, 3).double())
    ]

    def answers():
        loss = functional.log_likelihood(*scores[:2], tags, mask, *scores[2:])
        others = (
            each(*scores[:2], mask, *scores[2:])
            for each in (functional.marginals, functional.decode)
        )
        return (
            loss,
            *others,
            torch.autograd.grad(loss.sum(), scores, allow_unused=True, materialize_grads=True),
        )

    expected = answers()
    tune(chains_on_tensors=True)
    assert_close(answers(), expected)


def test_second_derivatives_and_those_of_marginals():
    crf, mask = Tagger().crf.double(), torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0]])
    emissions, tags = (
        torch.randn(2, 4, 4).double().requires_grad_(),
        torch.tensor([[1, 0, 2, 0]] * 2),
    )
    assert torch.autograd.gradgradcheck(
        lambda x, *_: crf(x, tags, mask), [emissions, *crf.parameters()]
    )
    assert torch.autograd.gradcheck(
        lambda x, *_: crf.marginals(x, mask), [emissions, *crf.parameters()]
    )
    direction = torch.randn_like(emissions)
    _, product = torch.autograd.functional.hvp(lambda x: crf(x, tags, mask), emissions, direction)
    ahead, behind = (crf.marginals(emissions + each * direction, mask) for each in (1e-5, -1e-5))
    assert_close(product, (behind - ahead) / 2e-5)


@pytest.mark.parametrize(("constraints", "batch_first"), [("IOB2", True), (None, False)])
def test_a_scripted_model(constraints, batch_first):
    model, (features, mask) = Tagger(constraints, batch_first), inputs(4, 7)
    scripted, emissions = torch.jit.script(model), model.head(features)
    assert_close(scripted(features, mask), tags := model(features, mask))
    assert scripted.crf.decode(emissions, mask) == model.crf.decode(emissions, mask)
    for reduction in ("none", "token_mean"):
        assert_close(
            scripted.crf(emissions, tags, None, reduction),
            model.crf(emissions, tags, None, reduction),
        )


def shapes():
    return [{0: torch.export.Dim("rows"), 1: torch.export.Dim("length")}] * 2


def test_exported_models_run_without_pgm(tmp_path):
    model, later = Tagger(), inputs(5, 9)
    torch.jit.save(torch.jit.script(model), tmp_path / "scripted.pt")
    torch.jit.save(torch.jit.trace(model, inputs(2, 3)), tmp_path / "traced.pt")
    torch.export.save(
        torch.export.export(model, inputs(2, 3), dynamic_shapes=shapes()), tmp_path / "m.pt2"
    )
    torch.save((later, model(*later)), tmp_path / "case.pt")
    program = """if True:
        import sys; sys.modules["pgm"] = None
        import torch
        given, tags = torch.load("case.pt")
        exported = torch.export.load("m.pt2").module()
        for each in torch.jit.load("scripted.pt"), torch.jit.load("traced.pt"), exported:
            print(torch.equal(each(*given), tags))
    """
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.stdout.split() == ["True"] * 3, done.stderr


def test_an_exported_loss():
    crf, tags = Tagger(None).crf, torch.randint(4, (5, 9))
    program = torch.export.export(
        crf, (torch.randn(2, 3, 4), tags[:2, :3].clone()), dynamic_shapes=shapes()
    )
    assert_close(program.module()(emissions := torch.randn(5, 9, 4), tags), crf(emissions, tags))


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_at_other_lengths_and_batch_sizes(dynamo, tmp_path):
    runtime, model, names = (
        pytest.importorskip("onnxruntime"),
        Tagger().eval(),
        ["features", "mask"],
    )
    options = (
        {"dynamic_shapes": shapes()}
        if dynamo
        else {"dynamic_axes": {name: {0: "rows", 1: "length"} for name in names}}
    )
    torch.onnx.export(
        model, inputs(2, 3), tmp_path / "m.onnx", input_names=names, dynamo=dynamo, **options
    )
    session = runtime.InferenceSession(tmp_path / "m.onnx")
    for shape in [(1, 1), (7, 40)]:
        given = inputs(*shape)
        (tags,) = session.run(
            None, {name: each.numpy() for name, each in zip(names, given, strict=True)}
        )
        assert tags.tolist() == model(*given).tolist()
