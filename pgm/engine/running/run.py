"""Running a plan on numbers, compiled."""

from __future__ import annotations  # or naming np.random would import it

import math
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from pgm.engine.k_best import best_first
from pgm.engine.planning.plan import Plan
from pgm.engine.running.contraction.offsets import Scratch
from pgm.engine.running.outcome import Outcome
from pgm.engine.running.scaling import Workspace
from pgm.engine.running.sweep import contract_share, sweep
from pgm.engine.running.traceback import trace_best, trace_samples
from pgm.engine.semirings import LOG_SUM, PLAIN_SUM
from pgm.engine.tables import PackedTables
from pgm.runtime.hardware import Hardware
from pgm.runtime.machine import n_cores
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Floats, Ints
from pgm.runtime.threads import map_in_threads
from pgm.tuning import TUNING

# Fresh memory costs a page fault every few hundred entries, so some workspaces outlive their runs.
_spare: list[Workspace] = []
_MOST_SPARE_ENTRIES = 2**25
_STATES_PER_BATCH = 2**16  # samples are drawn in batches that stay in the cache
_RUNS_BEFORE_COMPILING = 2  # a plan that keeps coming back is in a loop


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
        self._space = space = _workspace_for(plan)
        self.results = np.empty(int(plan.results_length))
        plan.n_runs += 1
        run = sweep.compiled_if_slower_than(
            math.inf if plan.n_runs > _RUNS_BEFORE_COMPILING else 1e-6 * (plan.cycles + plan.work)
        )
        first = 0
        if plan.large_steps:
            device = (
                None
                if hardware.device is None
                else _device_steps(plan, stored, space, hardware.device)
            )
            with nullcontext(progress) if progress else Progress(plan.cycles) as shown:
                for step, n_shares, cycles in plan.large_steps:
                    run(
                        plan.program,
                        stored,
                        space,
                        states,
                        log_weights,
                        first,
                        step,
                        normalise,
                        self.results,
                    )
                    if device:
                        device.contract(step)
                    else:
                        self._share_out(step, n_shares, hardware.n_jobs or n_cores())
                    shown.advance(cycles)
                    first = step + 1
        self.log_total, self.in_logs = run(
            plan.program,
            stored,
            space,
            states,
            log_weights,
            first,
            plan.n_steps,
            normalise,
            self.results,
        )

    def _share_out(self, step: int, n_shares: int, n_threads: int) -> None:
        n_shares = -(-n_shares // n_threads) * n_threads

        def one(which: int) -> None:
            scratch = (
                self._space.scratch
                if which == 0
                else Scratch.for_axes_up_to(self.plan.longest_axis)
            )
            contract_share(
                self.plan.program, self._stored, self._space, step, scratch, (which, n_shares)
            )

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
        run = trace_samples.compiled_if_slower_than(3e-5 * len(states) * len(plan.decisions))
        run(plan.program, self._stored, self._space, plan.decisions, np.empty((0, 0)), states)
        return states

    def best(self, k: int) -> Iterator[tuple[float, Ints]]:
        plan = self.plan
        starts = plan.choice_starts.astype(np.int64)
        regrets = np.empty(starts[-1])

        def trace(choices: Ints) -> tuple[Ints, Floats]:
            states = np.zeros(len(plan.task.stages), np.int64)
            run = trace_best.compiled_if_slower_than(3e-5 * len(choices) + 2e-6 * len(regrets))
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
        run = trace_samples.compiled_if_slower_than(
            n * (3e-5 * len(plan.decisions) + 2e-6 * n_choices)
        )
        for start in range(0, n, batch):
            states = np.zeros((min(batch, n - start), n_variables), np.int64)
            uniforms = random.random((len(plan.decisions), len(states)))
            run(plan.program, self._stored, self._space, plan.decisions, uniforms, states)
            yield np.arange(start, start + len(states)), states


def _device_steps(*arguments: Any) -> Any:
    from pgm.engine.running.on_device import DeviceSteps  # which loads PyTorch

    return DeviceSteps(*arguments)


def _barren_semirings(plan: Plan, stored: PackedTables) -> Ints:
    return np.where(stored.floors[plan.task.barren] > 0.0, PLAIN_SUM, LOG_SUM)


def _workspace_for(plan: Plan) -> Workspace:
    n_tables = plan.n_inputs + len(plan.program.left)
    del _spare[TUNING.spare_workspaces :]
    try:
        space = _spare.pop()
    except IndexError:  # none was kept, or another thread has it
        pass
    else:
        roomy = len(space.buffer) >= plan.buffer_length and len(space.offsets) >= n_tables
        if roomy and space.scratch.lists.shape[1] >= plan.longest_axis:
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
