"""The best path of one short sequence after another, with all that they share prepared once."""

import numpy as np

from pgm.engine.chain.chain_run import ChainRun
from pgm.engine.chain.layout import FORWARD, Layout, Messages, ScoreRows, Unary
from pgm.engine.chain.paths import trace_paths
from pgm.engine.chain.recursion import Stretch, Sweep, max_sweep
from pgm.runtime.ragged import Floats, Ints

_FLOATS, _INTS, _BOOLS = np.empty(0), np.empty(0, np.int64), np.empty(0, np.bool_)


class BestPaths:
    """For the shared tables and ends of a first-order chain. Its kernels must be `are_ready`."""

    def __init__(self, run: ChainRun) -> None:
        nothing = Unary(ScoreRows(*[_FLOATS] * 4), _INTS, 0)
        self._sweeps = run.sweep(FORWARD, True, nothing), run.sweep_to_trace(nothing)
        self._kernels = run.variant(max_sweep), run.variant(trace_paths)

    @property
    def are_ready(self) -> bool:
        return all(each.compiled for each in self._kernels)

    def __call__(self, unary: Floats) -> Ints | None:
        """From T x K fresh, contiguous scores. An impossible sequence has none."""
        (length, k), (ahead, back), (sweep, trace) = unary.shape, self._sweeps, self._kernels
        layout = Layout(k, 1, 1, np.array((0, length)), _INTS, ahead.layout.is_sparse)
        rows = Unary(ScoreRows(unary.ravel(), _FLOATS, _FLOATS, _FLOATS), _INTS, 0)
        values, total, path = np.empty(unary.size), np.zeros(1), np.empty(length, np.int64)
        forward = Sweep(layout, FORWARD, ahead.tables, ahead.ends, rows, ahead.edges, _FLOATS)
        sweep.unchecked(
            forward, Stretch(0, length, _FLOATS), Messages(values, _BOOLS, _FLOATS, _FLOATS), total
        )
        backward = Sweep(layout, back.direction, back.tables, back.ends, rows, back.edges, _FLOATS)
        trace.unchecked(backward, values, 0, 1, _INTS, _FLOATS, path)
        return path if total[0] > -np.inf else None
