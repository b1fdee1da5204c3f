"""A run's large steps as PyTorch operations, on logs in double precision.

The compiled sweep still runs the small steps, and pauses at these as it does to share them among
threads. A table that only large steps read never leaves the device.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pgm.engine.numerics import LOG_SAFE_PRODUCT
from pgm.engine.planning.loops import LEFT, RIGHT, SIZE, dropped_by, kept_by
from pgm.engine.planning.plan import LargeStep, Plan
from pgm.engine.running.scaling import Workspace, operand, own_entries
from pgm.engine.semirings import LOG_MAX, PLAIN_SUM
from pgm.engine.tables import PackedTables
from pgm.runtime.ragged import Ints
from pgm.tuning import TUNING


class DeviceSteps:
    def __init__(
        self, plan: Plan, stored: PackedTables, space: Workspace, device: torch.device
    ) -> None:
        self._plan, self._stored, self._space, self._device = plan, stored, space, device
        self._tables: dict[int, Tensor] = {}
        self._last_reader = np.zeros(len(plan.held), np.int64)
        self._is_for_host = plan.held.copy()
        is_small = np.ones(plan.n_steps, np.bool_)
        is_small[[each.step for each in plan.large_steps]] = False
        for operands in (plan.steps.left, plan.steps.right):
            np.maximum.at(self._last_reader, operands, np.arange(plan.n_steps))
            self._is_for_host[operands[is_small]] = True

    def contract(self, large: LargeStep) -> None:
        """Run a step that the sweep has prepared."""
        step = large.step
        program = self._plan.program
        space = self._space
        out = self._plan.n_inputs + step
        kept = kept_by(program.loops, step)
        dropped = dropped_by(program.loops, step)
        loops = np.concatenate([kept, dropped])
        operands = (program.left[step], program.right[step])
        left, right = (
            self._logs(table, step, loops, side)
            for table, side in zip(operands, (LEFT, RIGHT), strict=True)
        )
        for table in operands:
            if self._last_reader[table] == step:
                self._tables.pop(table, None)
        result = _contracted(left, right, loops, len(kept), space.semirings[step] == LOG_MAX)
        space.in_logs[out] = True
        if self._is_for_host[out]:
            torch.from_numpy(own_entries(space, out)).copy_(result)
        else:
            # To the sweep, a table of no length is a view that it must leave alone, and has no
            # scale.
            self._tables[out] = result + float(space.log_scales[out])
            space.lengths[out], space.log_scales[out] = 0, 0.0

    def _logs(self, table: int, step: int, loops: Ints, side: int) -> Tensor:
        if table in self._tables:
            return self._tables[table]
        semiring = self._space.semirings[step]
        reach = int(((loops[:, SIZE] - 1) * loops[:, side]).sum()) + 1
        entries = torch.from_numpy(operand(self._stored, self._space, table, semiring)[:reach]).to(
            self._device
        )
        return entries.log() if semiring == PLAIN_SUM else entries


def _contracted(left: Tensor, right: Tensor, loops: Ints, n_kept: int, maximise: bool) -> Tensor:
    """A step is a batch of matrix products, once each side has added up its own axes."""
    is_kept, in_right = np.arange(len(loops)) < n_kept, loops[:, RIGHT] != 0
    in_left = (loops[:, LEFT] != 0) | ~in_right
    batch, inner = is_kept & in_left & in_right, ~is_kept & in_left & in_right
    rows, columns = is_kept & ~in_right, is_kept & ~in_left

    def matrices(flat: Tensor, side: int, groups: list[np.ndarray]) -> Tensor:
        axes = np.concatenate([loops[group] for group in groups])
        view = _contiguous(flat.as_strided(axes[:, SIZE].tolist(), axes[:, side].tolist()))
        return _add(view.reshape([int(loops[group, SIZE].prod()) for group in groups]), 3, maximise)

    a = matrices(left, LEFT, [batch, rows, inner, ~is_kept & ~in_right])
    b = matrices(right, RIGHT, [batch, inner, columns, ~is_kept & ~in_left])
    order = np.concatenate([group.nonzero()[0] for group in (batch, rows, columns)])
    product = _product(a, b, maximise).reshape(loops[order, SIZE].tolist())
    return _contiguous(product.permute(order.argsort().tolist())).reshape(-1)


def _contiguous(view: Tensor, out: Tensor | None = None) -> Tensor:
    """Neighbouring axes that lie together count as one."""
    if out is None and view.is_contiguous():
        return view
    out = view.new_empty(view.shape) if out is None else out
    strides: Sequence[int] = view.stride()
    n_breaks = sum(
        strides[axis - 1] != strides[axis] * view.shape[axis] for axis in range(1, view.dim())
    )
    if n_breaks < TUNING.most_device_axes:
        return out.copy_(view)
    for source, target in zip(view, out, strict=True):
        _contiguous(source, target)
    return out


def _add(logs: Tensor, axis: int, maximise: bool) -> Tensor:
    return (
        logs.squeeze(axis)
        if logs.shape[axis] == 1
        else logs.amax(axis)
        if maximise
        else logs.logsumexp(axis)
    )


def _product(a: Tensor, b: Tensor, maximise: bool) -> Tensor:
    """Of B x M x K and B x K x N logs.

    It runs on plain numbers where that pays, and no product can underflow.
    """
    if not maximise and min(*a.shape[1:], b.shape[2]) >= TUNING.least_matrix_side:
        row_tops = a.amax(2, keepdim=True).nan_to_num(neginf=0.0)
        column_tops = b.amax(1, keepdim=True).nan_to_num(neginf=0.0)
        if _least_finite(a - row_tops) + _least_finite(b - column_tops) >= LOG_SAFE_PRODUCT:
            product = torch.bmm((a - row_tops).exp_(), (b - column_tops).exp_())
            return product.log_().add_(row_tops).add_(column_tops)
    width = max(1, TUNING.device_terms_at_once // (a.shape[0] * a.shape[1] * b.shape[2]))
    sums = (
        _add(x[..., None] + y[:, None], 2, maximise)
        for x, y in zip(torch.split(a, width, 2), torch.split(b, width, 1), strict=True)
    )
    total = next(sums)
    for each in sums:
        (torch.maximum if maximise else torch.logaddexp)(total, each, out=total)
    return total


def _least_finite(logs: Tensor) -> Tensor:
    return logs.nan_to_num_(neginf=0.0).min()
