"""Running a plan on numbers, compiled."""

from __future__ import annotations  # or naming np.random would import it

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import numpy as np

from pgm.engine.k_best import best_first
from pgm.engine.planning.methods import StepKind, seconds_to_broadcast
from pgm.engine.planning.plan import LargeStep, Plan
from pgm.engine.running.contraction import addresses, kernel_for, kernels_for_steps
from pgm.engine.running.contraction.offsets import Scratch
from pgm.engine.running.outcome import Outcome
from pgm.engine.running.scaling import Workspace
from pgm.engine.running.sweep import contraction_of, sweep
from pgm.engine.running.traceback import trace_best, trace_samples
from pgm.engine.semirings import LOG_MAX, LOG_SUM, PLAIN_SUM
from pgm.engine.tables import PackedTables
from pgm.runtime.hardware import Hardware
from pgm.runtime.jit import Kernel, Kernels, foresee, pays
from pgm.runtime.machine import n_cores
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Floats, IntRows, Ints
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING

# Fresh memory costs a page fault every few hundred entries, so some workspaces outlive their runs.
_spare: list[Workspace] = []
_MOST_SPARE_ENTRIES = 2**25
_STATES_PER_BATCH = 2**16  # samples are drawn in batches that stay in the cache
_NO_ADDRESSES = np.empty((0, 0), np.int64)


class Run(Outcome):
    """One pass over a plan's steps."""

    def __init__(
        self,
        plan: Plan,
        stored: PackedTables,
        states: Ints,
        log_weights: Floats,
        normalise: bool,
        hardware: Hardware,
        progress: Progress | None = None,
    ) -> None:
        self.plan, self._stored = plan, stored
        self._space = space = workspace_for(plan)
        self.results = np.empty(int(plan.results_length))
        run, at = sweep.uncompiled, _NO_ADDRESSES
        if pays(_kernels_to_sweep(kinds := plan.kinds_of_small_step), plan.sweep_seconds):
            run, at = sweep.compiled or run, _addresses_for(kinds)
        arguments = at, plan.program, stored, space, states, log_weights, normalise, self.results
        first = 0
        if plan.large_steps:
            with nullcontext(progress) if progress else Progress(plan.cycles) as shown:
                first = self._to_last_large_step(partial(run, *arguments), hardware, shown)
        self.log_total, self.in_logs = run(*arguments, first, plan.n_steps)

    def _to_last_large_step(
        self, run: Callable[[int, int], object], hardware: Hardware, progress: Progress
    ) -> int:
        """The sweep runs the steps between the large ones. Return the step after the last."""
        contract: Callable[[LargeStep], None]
        if hardware.device is None:
            foresee_runs(self.plan, 1, hardware)
            contract = partial(self._share_out, hardware.n_jobs or n_cores())
        else:
            contract = _device_steps(self.plan, self._stored, self._space, hardware.device).contract
        first = 0
        for large in self.plan.large_steps:
            run(first, large.step)
            contract(large)
            progress.advance(large.cycles)
            first = large.step + 1
        return first

    def _share_out(self, n_threads: int, large: LargeStep) -> None:
        plan, space, step = self.plan, self._space, large.step
        method, semiring = int(plan.program.methods[step]), int(space.semirings[step])
        whole = contraction_of(plan.program, self._stored, space, step)
        n_shares = math.ceil(large.n_shares / n_threads) * n_threads
        kernel = kernel_for(method, semiring)
        run = kernel.compiled_if_slower_than(seconds_to_broadcast(plan.costs.work[step], semiring))

        def one(share: int) -> None:
            scratch = Scratch.for_axes_up_to(plan.longest_axis) if share else space.scratch
            run(whole._replace(share=share, n_shares=n_shares), scratch)

        map_in_threads(one, range(n_shares), n_threads)

    def __exit__(self, *_: object) -> None:
        has_room = len(self._space.buffer) * (len(_spare) + 1) <= _MOST_SPARE_ENTRIES
        if has_room and len(_spare) < TUNING.spare_workspaces:
            _spare.append(self._space)
        del self._space  # the outcome may live on, and must not hold the memory

    def log_totals_by_row(self) -> Floats:
        """The forward sweep's own result: for a batch, each row's log Z."""
        space, root = self._space, self.plan.root
        entries = space.buffer[space.offsets[root] :][: space.lengths[root]]
        with np.errstate(divide="ignore"):
            totals: Floats = space.log_scales[root] + (
                entries if space.in_logs[root] else np.log(entries)
            )
        return totals

    def best_of_each_row(self) -> Ints:
        """For a batch, a row of states for each of its rows."""
        plan, sizes = self.plan, self.plan.task.sizes
        states = np.zeros((sizes[plan.task.row], len(sizes)), np.int64)
        states[:, plan.task.row] = np.arange(len(states))
        run = trace_samples.compiled_if_slower_than(self._seconds_to_trace(len(states), 1))
        run(plan.program, self._stored, self._space, plan.decisions, np.empty((0, 0)), states)
        return states

    def _seconds_to_trace(self, n_rows: int, n_batches: int) -> float:
        """Uncompiled, with the rows of a batch side by side."""
        n_decisions, n_choices = len(self.plan.decisions), float(self.plan.choice_starts[-1])
        return n_decisions * (8e-5 * n_batches + 1e-7 * n_rows) + 1.5e-8 * n_rows * n_choices

    def best(self, k: int) -> Iterator[tuple[float, Ints]]:
        plan = self.plan
        starts = plan.choice_starts.astype(np.int64)
        regrets = np.empty(starts[-1])

        def trace(choices: Ints) -> tuple[Ints, Floats]:
            states = np.zeros(len(plan.task.stages), np.int64)
            run = trace_best.compiled_if_slower_than(5e-5 * len(choices) + 2e-8 * len(regrets))
            run(plan.program, self._stored, self._space, plan.decisions, choices, regrets, states)
            return states, regrets

        return (
            (float(self.log_total - loss), states) for loss, states in best_first(trace, starts, k)
        )

    def samples(self, n: int, random: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        plan, n_variables = self.plan, len(self.plan.task.stages)
        self._space.semirings[plan.n_steps : len(plan.program.left)] = _barren_semirings(
            plan, self._stored
        )
        n_choices = int(plan.choice_starts[-1])
        # A batch may weigh every choice once, so it should hold enough samples to pay for that.
        batch = max(1, min(max(_STATES_PER_BATCH, 16 * n_choices), 2**23) // max(n_variables, 1))
        run = trace_samples.compiled_if_slower_than(self._seconds_to_trace(n, math.ceil(n / batch)))
        for start in range(0, n, batch):
            states = np.zeros((min(batch, n - start), n_variables), np.int64)
            uniforms = random.random((len(plan.decisions), len(states)))
            run(plan.program, self._stored, self._space, plan.decisions, uniforms, states)
            yield np.arange(start, start + len(states)), states


def foresee_runs(plan: Plan, n_runs: int, hardware: Hardware) -> None:
    """Make ready the kernels that would pay over this many runs."""
    if hardware.executor is not None:
        return
    if n_runs > 1:
        foresee(_kernels_to_sweep(plan.kinds_of_small_step), n_runs * plan.sweep_seconds)
    if plan.large_steps and hardware.device is None:
        program, work = plan.program, defaultdict[Kernel[..., None], float](float)
        for step, _, _ in plan.large_steps:
            semiring = LOG_MAX if program.maximises[step] else PLAIN_SUM
            work[kernel_for(program.methods[step], semiring)] += plan.costs.work[step]
        for kernel, own in work.items():
            foresee([kernel], n_runs * seconds_to_broadcast(own))


@cache
def _kernels_to_sweep(kinds: frozenset[StepKind]) -> Kernels:
    return [sweep, *kernels_for_steps(sorted(kinds))]


@cache
def _addresses_for(_: frozenset[StepKind]) -> IntRows:
    """Asked for once the kernels of these steps are loaded."""
    return addresses()


def _device_steps(*arguments: Any) -> Any:
    from pgm.engine.running.on_device import DeviceSteps  # which loads PyTorch

    return DeviceSteps(*arguments)


def _barren_semirings(plan: Plan, stored: PackedTables) -> Ints:
    return np.where(stored.floors[plan.task.barren] > 0.0, PLAIN_SUM, LOG_SUM)


def workspace_for(plan: Plan) -> Workspace:
    n_tables = plan.n_tables
    try:
        space = _spare.pop()
    except IndexError:  # none was kept, or another thread has it
        pass
    else:
        has_room = len(space.buffer) >= plan.buffer_length and len(space.offsets) >= n_tables
        if (
            has_room
            and space.scratch.lists.shape[1] >= plan.longest_axis
            and TUNING.spare_workspaces
        ):
            return space
        del space
    offsets, lengths, semirings = np.empty((3, n_tables), np.int64)
    return Workspace(
        np.empty(int(plan.buffer_length)),
        Scratch.for_axes_up_to(plan.longest_axis),
        offsets,
        lengths,
        semirings,
        np.empty(n_tables, np.bool_),
        *np.empty((3, n_tables)),
    )
