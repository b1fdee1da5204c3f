"""The PyTorch layer against enumeration and pytorch-crf, on each back end.

Without a GPU, the Triton kernels run in Triton's interpreter.
"""

import math
import os
import subprocess
import sys
from importlib.util import find_spec
from itertools import product

import pytest
import torch
import torchcrf
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from torch.testing import assert_close

import pgm
from pgm.nn import CRF, functional, log_partition, on_cpu

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is only for Linux")
# The interpreter is NumPy, which warns of the log of zero.
pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning:triton", "ignore::DeprecationWarning:(torch|triton)"
)
LABELS = ["O", "B-PER", "I-PER"]


@pytest.fixture(params=["cpu", "tensors", pytest.param("triton", marks=needs_triton)])
def back_end(request, tune):
    has_gpu = torch.cuda.is_available()
    tune(
        chains_on_tensors=request.param == "tensors",
        triton_without_gpu=request.param == "triton" and not has_gpu,
    )
    torch.manual_seed(0)
    with torch.device("cuda" if request.param != "cpu" and has_gpu else "cpu"):
        yield request.param


each_back_end = pytest.mark.usefixtures("back_end")


def path_scores(emissions, transitions, mask, start, end, row):
    """Every path of a row's unmasked positions, with its score as a tensor."""
    on = mask[row].nonzero()[:, 0].tolist()
    scores = {}
    for path in product(range(emissions.shape[2]), repeat=len(on)):
        total = start[path[0]] + end[path[-1]] if on else emissions.new_zeros(())
        for n, (t, tag) in enumerate(zip(on, path, strict=True)):
            total = total + emissions[row, t, tag]
            if n:
                total = (
                    total
                    + (transitions if transitions.dim() == 2 else transitions[row, t - 1])[
                        path[n - 1], tag
                    ]
                )
        scores[path] = total
    return on, scores


@st.composite
def batches(draw):
    length, k, spread = (
        draw(st.sampled_from(each)) for each in ([4, 3, 1, 0], [3, 2, 1], [1.0, 500.0])
    )
    torch.manual_seed(draw(st.integers(0, 2**16)))
    steps = (2, max(length - 1, 0)) * draw(st.booleans())
    scores = [
        torch.randn(shape, dtype=torch.float64) * spread
        for shape in [(2, length, k), (*steps, k, k), k, k]
    ]
    if draw(st.booleans()):
        scores = [each.masked_fill(torch.rand(each.shape) < 0.2, -math.inf) for each in scores]
    mask = torch.rand(2, length) < draw(st.sampled_from([0.7, 1.0]))
    scores[0][~mask] = math.nan  # padding may hold anything
    emissions, transitions, start, end = (each.requires_grad_() for each in scores)
    return emissions, transitions, mask, start, end


@each_back_end
@settings(max_examples=20)
@given(batches(), st.sampled_from(["log Z", "tags", "partial"]))
def test_values_and_gradients_match_enumeration(batch, kind):
    emissions, transitions, mask, start, end = batch
    tags = torch.randint(emissions.shape[2], mask.shape)
    weights = torch.tensor([1.5, -2.0], dtype=torch.float64)
    allowed = torch.nn.functional.one_hot(tags, emissions.shape[2]).bool()
    allowed |= (torch.rand(emissions.shape) < 0.4) & (kind == "partial")
    if kind == "log Z":
        ours = functional.log_partition(*batch)
    else:
        ours = functional.log_likelihood(
            emissions, transitions, allowed if kind == "partial" else tags, *batch[2:]
        )
    expected, best, marginals = [], functional.decode(*batch), functional.marginals(*batch).detach()
    for row in range(2):
        on, scores = path_scores(*batch, row)
        possible = {path: score for path, score in scores.items() if score > -math.inf}
        assert (best[row] != -100).tolist() == (mask[row] & bool(possible)).tolist()
        fitting = [score for path, score in possible.items() if allowed[row, on, list(path)].all()]
        log_z, log_fitting = (
            torch.stack(each).logsumexp(0) if each else weights.new_tensor(-math.inf)
            for each in (list(possible.values()), fitting)
        )
        expected.append(
            log_z if kind == "log Z" else log_fitting - log_z if fitting else log_fitting
        )
        shares = torch.zeros_like(marginals[row])
        for path, score in possible.items():
            shares[on, list(path)] += (score - log_z).exp().detach()
        assert_close(marginals[row], shares)
        if possible:
            assert possible[tuple(best[row, on].tolist())].item() == approx(
                max(possible.values()).item()
            )
    assert_close(ours, expected := torch.stack(expected))
    scores, is_finite = (emissions, transitions, start, end), expected.isfinite()
    anchor = sum(each[..., :0].sum() for each in scores)
    gradients = (
        torch.autograd.grad((each * weights)[is_finite].sum() + anchor, scores, retain_graph=True)
        for each in (ours, expected)
    )
    assert_close(*gradients)


@each_back_end
@pytest.mark.parametrize("steps", [(), (2, 2), (2,)])
def test_gradcheck(steps):
    shapes = [(2, 3, 2), (2, 1), (*steps, 1, 1), (2,), (2,)]
    tags = torch.tensor([[0, -100, 1], [1, 1, 0]])

    def likelihood(emissions, embeddings, form, start, end):
        return functional.log_likelihood(
            emissions, functional.embedded_transitions(embeddings, form), tags, None, start, end
        )

    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(likelihood, inputs, fast_mode=True)


@each_back_end
@pytest.mark.parametrize(
    ("reduction", "batch_first", "k"),
    [("none", True, 5), ("sum", False, 17), ("mean", True, 2), ("token_mean", False, 40)],
)
def test_it_stands_in_for_pytorch_crf(reduction, batch_first, k):
    theirs, ours = torchcrf.CRF(k, batch_first), CRF(k, batch_first)
    ours.load_state_dict(theirs.state_dict())
    emissions = torch.randn(3, 7, k)
    tags = torch.randint(k, (3, 7))
    mask = torch.arange(7) < torch.tensor([[7], [1], [4]])
    emissions, tags, mask = (
        each if batch_first else each.transpose(0, 1).contiguous()
        for each in (emissions, tags, mask)
    )
    emissions.requires_grad_()
    results = []
    for crf, given_mask in [(ours, mask.byte()), (theirs, mask)]:
        value = crf(emissions, tags, given_mask, reduction=reduction)
        results.append([value, torch.autograd.grad(value.sum(), [emissions, *crf.parameters()])])
    assert_close(*results, rtol=1e-4, atol=1e-5)
    assert ours.decode(emissions, mask) == theirs.decode(emissions, mask)
    assert ours.decode(emissions) == theirs.decode(emissions, torch.ones_like(mask))
    assert (repr(ours), list(ours.state_dict())) == (repr(theirs), list(theirs.state_dict()))


@each_back_end
@pytest.mark.parametrize("mask", [[1, 0, 1], [0, 1, 1], [0, 0, 0]])
def test_masked_tokens_are_as_if_they_were_not_there(mask):
    crf = CRF(3, batch_first=True)
    emissions = 9 * torch.randn(1, 3, 3)
    mask = torch.tensor([mask]).bool()
    tags, alone = emissions.argmax(-1).masked_fill(~mask, -100), emissions[mask][None]
    for reduction in ("sum", "token_mean"):
        expected = crf(alone, tags[mask][None], reduction=reduction)
        assert_close(
            [crf(emissions, tags, each, reduction) for each in (mask, None)], [expected] * 2
        )
        assert expected <= 0
    assert (
        crf.decode(emissions, mask)
        == crf.decode(alone)
        == [crf.decode_tensor(emissions, mask)[mask].tolist()]
    )


@each_back_end
def test_a_long_row_in_single_precision_keeps_its_small_loss():
    crf, tags = CRF(4, batch_first=True), torch.randint(4, (1, 60))
    emissions = 1000.0 + 12.0 * torch.nn.functional.one_hot(tags, 4)
    assert crf(emissions, tags).item() == approx(
        crf.double()(emissions.double(), tags).item(), abs=5e-4
    )


@each_back_end
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_is_widened(half):
    crf, tags = CRF(3, batch_first=True), torch.randint(3, (2, 9))
    emissions = (2e4 * torch.rand(2, 9, 3) + 1e4).to(half).requires_grad_()
    with torch.autocast(emissions.device.type, half):
        value = crf(emissions, tags)
    value.backward()
    assert_close(value, crf(emissions.float(), tags))
    assert emissions.grad.dtype == half
    assert emissions.grad.isfinite().all()


@each_back_end
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_an_overflow_spoils_its_own_row_and_shows(bad):
    crf = CRF(3, batch_first=True)
    emissions = torch.randn(2, 4, 3)
    tags = torch.zeros(2, 4, dtype=torch.long)
    emissions[1, 2, 1] = bad
    values = crf(emissions.requires_grad_(), tags, reduction="none")
    values.sum().backward()
    assert values.isnan().tolist() == emissions.grad.isnan().any(2).any(1).tolist() == [False, True]
    with pytest.raises(pgm.PGMError, match="row 1 has .* NaN"):
        crf.decode(emissions)
    crf.transitions.data[1, 2] = bad
    assert crf(emissions, tags, reduction="none").isnan().all()


@each_back_end
def test_constraints_hold_in_the_loss_and_in_decoding():
    crf = CRF(3, batch_first=True, labels=LABELS, constraints="IOB2")
    emissions = torch.tensor([[[5.0, 3, 0], [0, 0, 5]]], requires_grad=True)
    assert crf.decode(emissions) == [[1, 2]]
    legal = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1], [1, 2]])
    values = crf(emissions.expand(5, 2, 3), legal, reduction="none")
    assert values.exp().sum().item() == approx(1.0, abs=1e-6)
    values.sum().backward()
    assert crf.transitions.grad.isfinite().all()
    assert list(crf.state_dict()) == list(torchcrf.CRF(3).state_dict())


def test_k_best_and_entities():
    crf = CRF(3, labels=LABELS, constraints="IOB2").double()
    emissions = torch.tensor([[0.0, 2, 0], [9, 9, 9], [0, 0, 2], [2, 0, 0]]).double()[:, None]
    mask = torch.tensor([[1], [0], [1], [1]])
    (paths,) = crf.top_k(100, emissions, mask)
    assert [paths[0].tags] == crf.decode(emissions, mask)
    assert sum(math.exp(path.log_probability) for path in paths) == approx(1.0)
    expected = sum(
        math.exp(each.log_probability)
        for each in paths
        if each.tags[:2] == [1, 2] and each.tags[2] != 2
    )
    assert crf.entities(emissions, mask) == [[("PER", 0, 3, approx(expected))]]
    assert crf.chain(emissions, mask).marginals() == approx(
        crf.marginals(emissions, mask)[mask.bool()].detach().numpy()
    )


def test_an_unsupported_derivative_raises():
    crf = CRF(3)
    emissions = torch.randn(4, 2, 3, requires_grad=True)
    tags = torch.randint(3, (4, 2))
    for function in (
        lambda each: crf(each, tags),
        crf.marginals,
        lambda each: log_partition([(["a"], each)]),
    ):
        with pytest.raises(NotImplementedError):
            torch.func.jvp(function, (emissions.detach(),), (torch.ones(4, 2, 3),))
    (first,) = torch.autograd.grad(crf(emissions, tags), emissions)
    assert_close(torch.func.grad(lambda each: crf(each, tags))(emissions.detach()), first)


def test_it_compiles_whole():
    crf, tags = CRF(3, labels=LABELS, constraints="IOB2"), torch.randint(2, (4, 2))

    def step(emissions):
        loss = (
            crf(emissions, tags, reduction="token_mean")
            + log_partition([(["a", "b"], emissions)], {"a": 1}).sum()
        )
        return loss, crf.decode_tensor(emissions), crf.marginals(emissions)

    results, emissions = [], torch.randn(4, 2, 3, requires_grad=True)
    for function in (step, torch.compile(step, backend="aot_eager", fullgraph=True)):
        loss, *rest = function(emissions)
        results.append([loss, *rest, torch.autograd.grad(loss, [emissions, crf.transitions])])
    assert_close(*results)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        function(emissions)[2][0, 0, 0].backward()
    with torch.no_grad():
        assert_close(function(emissions), step(emissions))


def test_double_precision_scores_are_not_copied():
    emissions = torch.randn(2, 3, 4, dtype=torch.float64)
    packed = on_cpu.Packed(functional.checked(emissions, torch.zeros(4, 4), None, None, None))
    assert packed.scores.unary.ctypes.data == emissions.data_ptr()


@needs_triton
def test_the_kernels_compile_for_a_real_gpu(tmp_path):
    """The interpreter allows much that the compiler does not."""
    program = """
import triton
from triton.backends.compiler import GPUTarget
from pgm.nn import on_gpu

types = {"mask": "*u8", "tags": "*i64", "earlier": "*i32"} | dict.fromkeys(on_gpu._SIZES, "i32")
names = ["MAXIMISE", "OWN_TABLES", "HAS_TAGS", "LANES", "TILE", "STEPS"]
variants = [("*fp32", False, False, True, 16, 8, 2), ("*fp64", True, True, False, 4, 4, 1)]
variants += [("*fp32", False, True, True, 2, 1, 4)]
for kernel in (on_gpu.sweep, on_gpu.differentiate):
    for floats, *values in variants:
        constants = {name: value for name, value in zip(names, values) if name in kernel.arg_names}
        known = types | dict.fromkeys(constants, "constexpr")
        signature = {name: known.get(name, floats) for name in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 1}).asm["cubin"]
"""
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@settings(max_examples=30)
@given(
    st.lists(st.lists(st.sampled_from("abcd"), unique=True, max_size=3), min_size=1, max_size=5),
    st.data(),
)
def test_a_graphs_log_partition_matches_enumeration(scopes, data):
    sizes = {"a": 2, "b": 3, "c": 1, "d": 2}
    names = sorted({name for scope in scopes for name in scope})
    torch.manual_seed(data.draw(st.integers(0, 99)))
    shapes = [
        [2] * (number % 2 == 0) + [sizes[name] for name in scope]
        for number, scope in enumerate(scopes)
    ]
    tables = [
        (
            torch.randn(shape, dtype=torch.float64) * data.draw(st.sampled_from([1, 900]))
        ).requires_grad_()
        for shape in shapes
    ]
    seen = {name: torch.randint(sizes[name], (2,)) for name in names if data.draw(st.booleans())}
    terms = []
    for states in product(*(range(sizes[name]) for name in names)):
        at = dict(zip(names, states, strict=True))
        total = sum(
            table[..., *map(at.get, scope)] for scope, table in zip(scopes, tables, strict=True)
        )
        terms.append(
            total + sum((column == at[name]).double().log() for name, column in seen.items())
        )
    ours = log_partition(zip(scopes, tables, strict=True), seen)
    expected = torch.stack(terms).logsumexp(0)
    assert_close(ours, expected)
    assert_close(*(torch.autograd.grad(each[0] - 2 * each[1], tables) for each in (ours, expected)))


MISTAKES = {
    "row 1 has the tag 3 at position 0": lambda: CRF(3)(
        torch.zeros(1, 2, 3), torch.tensor([[0, 3]])
    ),
    "the last of 3": lambda: CRF(3).decode(torch.zeros(1, 2, 4)),
    "tags must be integers": lambda: CRF(3)(torch.zeros(1, 2, 3), torch.zeros(1, 2)),
    "mask has the shape": lambda: CRF(3).decode(torch.zeros(1, 2, 3), torch.ones(2, 1)),
    "invalid reduction": lambda: CRF(3)(torch.zeros(1, 1, 3), torch.tensor([[0]]), reduction="max"),
    "row 0 break the constraints": lambda: CRF(3, labels=LABELS, constraints="IOB2")(
        torch.zeros(1, 1, 3), torch.tensor([[2]])
    ),
    "transitions has the shape": lambda: functional.decode(
        torch.zeros(2, 4, 3), torch.zeros(2, 4, 3, 3)
    ),
    "'a' has 3 states in factor 1": lambda: log_partition(
        [(["a"], torch.zeros(2)), (["a"], torch.zeros(3))]
    ),
    "the state 2 is given": lambda: log_partition([(["a"], torch.zeros(2))], {"a": 2}),
    "max_work": lambda: log_partition([(["a", "b"], torch.zeros(9, 9))], max_work=5),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(pgm.PGMError, match=message):
        MISTAKES[message]()


@pytest.mark.parametrize("encoder", [torch.positive, torch.tanh])
def test_a_second_derivative_is_never_a_silent_zero(encoder):
    crf, point = CRF(3), torch.randn(2, 1, 3)
    tags, scope = torch.zeros(2, 1, dtype=torch.long), ["a", "b", "c"]
    for derivative, function in [
        (torch.autograd.functional.hvp, lambda x: crf(encoder(x), tags)),
        (torch.autograd.functional.vhp, lambda x: crf(encoder(x), tags)),
        (torch.autograd.functional.jvp, lambda x: crf.marginals(encoder(x))),
    ]:
        assert derivative(function, point, torch.randn(2, 1, 3))[1].abs().max() > 1e-3
    with pytest.raises(NotImplementedError, match="second derivatives"):
        torch.autograd.functional.hvp(lambda x: log_partition([(scope, encoder(x))]), point, point)


def test_a_moved_layer_trains_after_an_evaluation():
    with torch.device("meta"):
        crf = CRF(3, labels=["O", "B-X", "I-X"], constraints="IOB2")
    crf.to_empty(device="cpu").reset_parameters()
    with torch.inference_mode():
        crf.decode(torch.zeros(2, 1, 3))
    crf(torch.zeros(2, 1, 3), torch.tensor([[1], [2]])).backward()
    assert crf.transitions.grad[1, 2] > 0


def test_a_gpu_on_which_triton_cannot_launch_gets_the_other_path():
    """Without a GPU the launch really fails, as it does without a C compiler."""
    program = """
import types, torch
from pgm.nn import back_ends, functional, on_cpu
emissions = types.SimpleNamespace(is_cuda=True, shape=(1, 1, 3), device=torch.device("cpu"))
print(back_ends.back_end_for(emissions) is on_cpu)
"""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    process = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert process.stdout == "True\n"
    assert find_spec("triton") is None or "Triton cannot launch" in process.stderr


@pytest.mark.parametrize("rows_at_once", [8, 64])
@pytest.mark.parametrize("most_row_work", [0, 3e8])
def test_rows_side_by_side_with_gaps(rows_at_once, most_row_work, each_speed, tune):
    tune(rows_at_once=rows_at_once, most_row_work=most_row_work)
    torch.manual_seed(0)
    ab, bc, own = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in [(3, 2), (2, 4), (75, 2)]
    )
    a, c = torch.randint(-1, 3, (75,)), torch.randint(4, (75,))
    a[0] = -100
    fits_a = ((a[:, None] == torch.arange(3)) | (a[:, None] < 0)).double()
    expected = torch.einsum("ra,ab,rb,br->r", fits_a, ab.exp(), own.exp(), bc.exp()[:, c]).log()
    ours = log_partition([(["a", "b"], ab), (["b"], own), (["b", "c"], bc)], {"a": a, "c": c})
    assert_close(ours, expected)
    weights = torch.randn(75, dtype=torch.float64) * (torch.arange(75) > 9)
    assert_close(*(torch.autograd.grad(each @ weights, [ab, bc, own]) for each in (ours, expected)))


def test_an_impossible_or_broken_row_harms_no_other():
    shared = torch.tensor([0.0, 1.0, -torch.inf], requires_grad=True)
    own = torch.tensor([[0.0], [0.0], [torch.nan]], requires_grad=True)
    totals = log_partition([(["a"], shared), (["b"], own)], {"a": torch.tensor([1, 2, 0])})
    assert_close(totals, torch.tensor([1.0, -torch.inf, torch.nan]), equal_nan=True)
    (gradient,) = torch.autograd.grad(totals.sum(), own)
    assert_close(gradient, torch.tensor([[1.0], [0.0], [torch.nan]]), equal_nan=True)
