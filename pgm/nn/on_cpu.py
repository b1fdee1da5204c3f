"""A batch of tensors on the chain kernels, which read the tensors' own memory where they can."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgm.chains.scores import Scores
from pgm.errors import InvalidQuestion
from pgm.nn.padding import IGNORE, PaddedBatch
from pgm.runtime.ragged import Bools, Floats, Ints, starts_of


def as_array(tensor: Tensor) -> Any:
    return tensor.numpy(force=True)


class Packed:
    """The positions that are on, end to end.

    A row with a score of NaN or +inf is `is_broken`, and runs on zeros.
    """

    def __init__(self, batch: PaddedBatch) -> None:
        emissions, transitions, start, end, mask = map(as_array, batch)
        self.mask: Bools = mask
        self.dtype = emissions.dtype
        self.n_jobs = torch.get_num_threads()
        self.places = np.flatnonzero(mask)
        self.is_full = len(self.places) == mask.size
        self.is_broken = np.zeros(len(mask), np.bool_)
        lengths, k = mask.sum(axis=1), emissions.shape[2]
        if self.is_full:
            unary = np.require(emissions, np.float64, "C").reshape(-1, k)
        else:
            unary = emissions.reshape(-1, k).take(self.places, axis=0)
        self.is_step: Any = ...
        if batch.has_own_tables:
            self.is_step = (mask & (mask.cumsum(axis=1) > 1))[:, 1:]
            steps = self._sound(transitions[self.is_step], np.maximum(lengths - 1, 0))
        else:
            steps = self._sound(transitions)
        ends = [{1: self._sound(each)} for each in (start, end)]
        self.scores = Scores(
            k, 1, starts_of(lengths), self._sound(unary, lengths), None, steps, *ends
        )
        self.is_broken &= lengths > 0

    def _sound(self, scores: Any, counts: Ints | None = None) -> Floats:
        """Widened, with zero for any NaN or +inf.

        Each row owns `counts` of them, or else all rows share them.
        """
        logs: Floats = np.require(scores, np.float64, "C")
        if logs.max(initial=0.0) < np.inf:
            return logs
        is_bad = ~(logs < np.inf)
        if counts is None:
            self.is_broken[:] = True
        else:
            self.is_broken[
                np.arange(len(counts)).repeat(counts)[is_bad.reshape(len(logs), -1).any(axis=1)]
            ] = True
        return np.where(is_bad, 0.0, logs)

    def spread(self, values: Any, out: Any) -> None:
        """Put one value a position in its place among the padding."""
        places = slice(None) if self.is_full else self.places
        out.reshape(self.mask.size, *values.shape[1:])[places] = values

    def labels(self, tags: Tensor) -> Ints:
        labels: Ints = as_array(tags).take(self.places)
        if (is_wrong := labels.view(np.uint64) >= (k := self.scores.n_labels)).any():
            row, position = divmod(self.places[is_wrong.argmax()], self.mask.shape[1])
            raise InvalidQuestion(
                f"row {row} has the tag {labels[is_wrong][0]} at position {position}; "
                f"tags run from 0 to {k - 1}, and {IGNORE} skips a position"
            )
        return labels


def sum_sweeps(batch: PaddedBatch, tags: Tensor | None, with_gradients: bool) -> list[Tensor]:
    packed = Packed(batch)
    scores, gradients = packed.scores, []
    run = scores.arranged(packed.n_jobs)
    labels = None if tags is None else packed.labels(tags)
    if with_gradients:
        marginals, windows, totals = run.marginals(with_windows=True, by_sequence=True)
        # By NumPy, since after an operation of PyTorch's its threads spin on the cores that ours
        # need.
        gradients = [np.zeros(shape, packed.dtype) for shape in batch.gradient_shapes]
        _write_gradients(packed, marginals, windows[:, :, 0], labels, gradients)
    else:
        totals = run.totals()
    is_impossible = totals == -np.inf
    if labels is not None:
        gold = scores.of_path(labels)
        totals = np.maximum(
            np.subtract(totals, gold, out=np.full(len(gold), np.inf), where=gold > -np.inf), 0.0
        )
    results = [totals.astype(packed.dtype), *gradients]
    if is_impossible.any() or packed.is_broken.any():
        for gradient in gradients:
            gradient[is_impossible] = 0.0
        for result in results:
            result[packed.is_broken] = np.nan
    return [torch.from_numpy(result).to(batch.emissions.device) for result in results]


def _write_gradients(
    packed: Packed, marginals: Floats, windows: Floats, labels: Ints | None, out: list[Any]
) -> None:
    scores, (emissions, transitions, start, end) = packed.scores, out
    if labels is not None:
        steps = (scores.offsets > 0).nonzero()[0]
        tables = (
            np.arange(len(steps))
            if scores.has_own_tables
            else np.arange(len(start)).repeat(scores.lengths)[steps]
        )
        k, windows = scores.n_labels, np.ascontiguousarray(windows)
        marginals.reshape(-1)[np.arange(len(labels)) * k + labels] -= 1.0
        np.subtract.at(
            windows.reshape(-1), (tables * k + labels[steps - 1]) * k + labels[steps], 1.0
        )
    packed.spread(marginals, emissions)
    transitions[packed.is_step] = windows
    is_filled = scores.lengths > 0
    start[is_filled] = marginals[scores.starts[:-1][is_filled]]
    end[is_filled] = marginals[scores.starts[1:][is_filled] - 1]


def best_tags(batch: PaddedBatch) -> Tensor:
    packed = Packed(batch)
    path, totals = packed.scores.arranged(packed.n_jobs).best_paths()
    tags = np.full(packed.mask.shape, IGNORE)
    packed.spread(path, tags)
    tags[packed.is_broken | (totals == -np.inf)] = IGNORE
    return torch.from_numpy(tags).to(batch.emissions.device)
