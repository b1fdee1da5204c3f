"""pgm.nn.CRF beside pytorch-crf, in single precision, on rows from half to full length.

Pass "cuda" for a GPU.
"""

import sys
from functools import partial

import torch
import torchcrf

import pgm
from pgm.nn import CRF, SemiCRF
from tests.benchmarks.timing import Ratios, seconds

SHAPES = [(32, 128, 9), (32, 512, 17), (64, 256, 64)]
OTHERS = [(1, 20, 5), (8, 64, 200), (8, 64, 1000), (320, 128, 9)]


def timings(layer, shape, device):
    torch.manual_seed(0)
    n_rows, length, k = shape
    crf, tags = layer(k, batch_first=True).to(device), torch.randint(k, shape[:2], device=device)
    emissions = torch.randn(shape, device=device, requires_grad=True)
    mask = (torch.arange(length) < torch.linspace(length, length / 2, n_rows)[:, None]).to(device)

    def train(_):
        emissions.grad = None
        crf(emissions, tags, mask).backward()
        torch.get_device_module(device).synchronize()

    with torch.no_grad():
        decoding = seconds(lambda _: crf.decode(emissions, mask))
    return seconds(train), decoding


def best_of_peer(shape, device):
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    alone = timings(torchcrf.CRF, shape, device)
    torch.set_num_threads(n_threads)
    return list(map(min, alone, timings(torchcrf.CRF, shape, device)))


def segments_by_a_loop(layer, scores, tags, over_lengths=False):
    """The loss, where every position is a segment of its own."""
    scores, opened = scores + layer.length_scores, [layer.start_transitions.expand(len(scores), -1)]
    for end in range(scores.shape[1]):
        backs = torch.arange(min(end + 1, layer.max_length))
        if over_lengths:
            terms = torch.stack(
                [opened[end - n] + scores[:, end - n, n] for n in backs.tolist()], 1
            )
        else:
            terms = torch.stack(opened[: -len(backs) - 1 : -1], 1) + scores[:, end - backs, backs]
        closed = terms.logsumexp(dim=1)
        opened.append((closed[:, :, None] + layer.transitions).logsumexp(dim=1))
    gold = (
        scores[:, :, 0].gather(2, tags[..., None]).sum()
        + layer.transitions[tags[:, :-1], tags[:, 1:]].sum()
    )
    gold = gold + (layer.start_transitions[tags[:, 0]] + layer.end_transitions[tags[:, -1]]).sum()
    return gold - (closed + layer.end_transitions).logsumexp(dim=1).sum()


def segments():
    table = Ratios("SemiCRF's loss and gradient", "a loop in PyTorch")
    for shape in [(8, 64, 8, 17), (32, 200, 6, 9)]:
        layer, scores = (
            SemiCRF(shape[3], shape[2], batch_first=True),
            torch.randn(shape, requires_grad=True),
        )
        tags, starts = torch.randint(shape[3], shape[:2]), torch.ones(shape[:2])
        ways = [
            partial(layer, scores, tags, starts=starts),
            partial(segments_by_a_loop, layer, scores, tags),
        ]
        torch.testing.assert_close(ways[0](), ways[1]())
        ways.insert(1, partial(layer, scores, tags))
        ours, summed, theirs = (seconds(lambda _, way=way: way().backward()) for way in ways)
        plain = seconds(lambda _, way=ways[2]: way(over_lengths=True).backward())
        table.add(f"{shape}, beside a loop over lengths too", ours, plain)
        table.add(f"{shape}", ours, theirs)
        table.add(f"{shape}, without starts", summed, theirs)


if __name__ == "__main__":
    pgm.warm()
    device = sys.argv[1] if sys.argv[1:] else "cpu"
    if device == "cpu":
        segments()
    for shapes in (SHAPES, OTHERS):
        results = {
            shape: (timings(CRF, shape, device), best_of_peer(shape, device)) for shape in shapes
        }
        for job, title in enumerate(["the loss and its backward pass", "decoding"]):
            table = Ratios(title, "pytorch-crf")
            for shape, (ours, theirs) in results.items():
                table.add(" x ".join(map(str, shape)), ours[job], theirs[job])
            table.close()
