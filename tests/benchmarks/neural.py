"""pgm.nn.CRF beside pytorch-crf, in single precision, on rows from half to full length.

Pass "cuda" for a GPU.
"""

import sys

import torch
import torchcrf

import pgm
from pgm.nn import CRF
from tests.benchmarks.timing import Ratios, seconds

SHAPES = [(32, 128, 9), (32, 512, 17), (64, 256, 64)]
OTHERS = [(1, 20, 5), (8, 64, 200), (320, 128, 9)]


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


if __name__ == "__main__":
    pgm.warm()
    device = sys.argv[1] if sys.argv[1:] else "cpu"
    for shapes in (SHAPES, OTHERS):
        results = {
            shape: (timings(CRF, shape, device), best_of_peer(shape, device)) for shape in shapes
        }
        for job, title in enumerate(["the loss and its backward pass", "decoding"]):
            table = Ratios(title, "pytorch-crf")
            for shape, (ours, theirs) in results.items():
                table.add(" x ".join(map(str, shape)), ours[job], theirs[job])
            table.close()
