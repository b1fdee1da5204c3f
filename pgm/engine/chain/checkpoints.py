"""Chains too long to hold all their messages, a block at a time.

A backward sweep leaves its message at the end of each block. With that for its stop, and the block
before for its start, a block is a chain of its own. Blocks of one sequence share a position.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgm.engine.chain.chain_run import ChainRun
from pgm.engine.chain.layout import BACKWARD, logs_in
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Floats, Ints


class Posteriors(NamedTuple):
    first: int  # position
    marginals: Floats
    windows: Floats  # their total, if wanted
    sequences: slice
    totals: Floats  # of those sequences, whole


def posterior_blocks(run: ChainRun, length: int, with_windows: bool) -> Iterator[Posteriors]:
    for sequences, cuts in spans_of(run.layout.starts, length):
        if len(cuts) == 2:
            marginals, windows, totals = run.part(sequences).marginals(with_windows)
            yield Posteriors(cuts[0], marginals, windows, sequences, totals)
            continue
        (stops, totals), start = _checkpoints(run, cuts, False), run.ends[0]
        for (first, last), stop in zip(pairwise(cuts), stops, strict=True):
            block = run.stretch(first, min(last + 1, cuts[-1]), start, stop)
            meeting, _ = block.meeting()
            marginals, windows = block.marginals_at(meeting, with_windows)
            start = logs_in(meeting.ahead, run.n_states, slice(-1, None))[0]
            yield Posteriors(first, marginals[: last - first], windows, sequences, totals)


def best_paths_in_blocks(run: ChainRun, length: int, path: Ints) -> Floats:
    """Fill in the path, which may be of narrow integers, and return each sequence's log score."""
    totals = np.empty(run.n_sequences)
    for sequences, cuts in spans_of(run.layout.starts, length):
        if len(cuts) == 2:
            path[cuts[0] : cuts[1]], totals[sequences] = run.part(sequences).best_paths()
            continue
        (stops, totals[sequences]), start = _checkpoints(run, cuts, True), run.ends[0]
        for (first, last), stop in zip(pairwise(cuts), stops, strict=True):
            own, _ = run.stretch(first, min(last + 1, cuts[-1]), start, stop).best_paths()
            path[first : first + len(own)] = own
            start = np.where(np.arange(run.n_states) == own[-1], 0.0, -np.inf)
    return totals


def spans_of(starts: Ints, length: int) -> Iterator[tuple[slice, list[int]]]:
    """Whole sequences that fit a block together, or one with the positions that cut it."""
    first = 0
    with Progress(int(starts[-1])) as progress:
        while first < len(starts) - 1:
            last = max(int(starts.searchsorted(starts[first] + length, "right")) - 1, first + 1)
            begin, end = starts[[first, last]].tolist()
            yield slice(first, last), [*range(begin, max(end, begin + 1), length), end]
            progress.advance(end - begin)
            first = last


def _checkpoints(run: ChainRun, cuts: list[int], maximise: bool) -> tuple[list[Floats], Floats]:
    """Each block's stop, and the sequence's total."""
    stops, dropped = [run.ends[1]], 0.0
    for first, last in reversed(list(pairwise(cuts))):
        block = run.stretch(first, min(last + 1, cuts[-1]), run.ends[0], stops[-1])
        _, (messages,), totals = block.pass_messages([BACKWARD], maximise, with_scales=True)
        total, logs = totals + dropped, logs_in(messages, run.n_states, slice(1))[0]
        top = float(np.nan_to_num(logs.max(), neginf=0.0))
        stops.append(logs - top)
        dropped += top + (0.0 if maximise else float(messages.scales[0]))
    return stops[-2::-1], total
