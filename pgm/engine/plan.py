"""A plan: every step of an elimination and its cost, worked out from scopes and sizes alone."""

import math
from functools import cached_property

import numpy as np

from pgm.engine.contraction import choose_methods
from pgm.engine.loops import Loops, loops_of
from pgm.engine.memory import allocate
from pgm.engine.ragged import Bools, Floats, Ints, Ragged, ints, starts_of
from pgm.engine.reverse import with_reverse_sweep
from pgm.engine.search import Budget, Forward, following, seconds_to_interpret
from pgm.engine.steps import Steps, costs_of
from pgm.engine.sweep import Program
from pgm.engine.task import MAXIMISED, PER_RUN, UNIT, Inputs, Task

_BYTES = 8
_SLICE_WORK = 100_000  # starting a slice takes as long as this many multiply-adds
_WORTH_THREADS, _CYCLES_PER_CALL = 600_000, 3e8
_NONE_FORGOTTEN = np.empty(0, np.bool_)


class Plan:
    """The steps for a task: the forward sweep, then any reverse sweep, then one for each follower.

    A sliced plan is that of one slice, in which the `sliced` variables of the `whole` plan are observed.
    """

    def __init__(
        self,
        task: Task,
        inputs: Inputs,
        forward: Forward,
        whole: "Plan | None" = None,
        forgotten: Bools = _NONE_FORGOTTEN,
    ) -> None:
        self.task, self.inputs, self.forward, self._whole = task, inputs, forward, whole
        self.n_inputs, self.root = len(inputs.sources), len(forward.costs.entries) - 1
        self.maximises: bool = whole.maximises if whole else MAXIMISED in task.roles
        self.longest_axis = int(task.structure.sizes.max(initial=1))
        self.sliced: Ints = task.observed[len(self.whole.task.observed) :]
        self.n_slices = math.prod(task.structure.sizes[self.sliced].tolist())
        self.n_runs = 0

        self._seconds = seconds_to_interpret(forward.steps.scopes)
        self.steps, self.costs, self.results = forward.steps, forward.costs, ints([self.root])
        if len(task.targets) or task.families:
            whole_tables = (inputs.sources >= 0).nonzero()[0] if task.families else task.targets[:0]
            reverse = with_reverse_sweep.costing(self._seconds)
            self.steps, self.results = reverse(self.steps, self.costs, task.targets, whole_tables, task.kept, forgotten)
            self.costs = costs_of.costing(self._seconds)(self.steps, task.structure.sizes)
        self.n_steps, self.recomputes = len(self.steps.left), bool(len(forgotten))
        self.work = self.costs.total_work * self.n_slices + _SLICE_WORK * (self.n_slices - 1)
        self.weight = self.n_steps + len(task.roles)  # in a cache
        self.decisions = self._decisions() if task.traced else task.followers
        self._allocate()

    @property
    def whole(self) -> "Plan":
        return self._whole or self

    def _decisions(self) -> Ints:
        """The steps that a traceback visits: those that drop a maximised variable or, to sample, any."""
        order = self.forward.order
        chosen = order[self.task.roles[order] == MAXIMISED] if self.maximises else order
        steps = np.unique(self.costs.eliminated_at[chosen])[::-1]
        return np.concatenate([steps, self.n_steps + np.arange(len(self.task.followers))])

    def _allocate(self) -> None:
        self._lengths = self.costs.entries.copy()
        self._lengths[: self.n_inputs][self.inputs.sources != PER_RUN] = 0.0
        self.held = held = np.zeros(len(self._lengths), np.bool_)  # the tables that outlast the sweeps
        held[self.root] = held[self.results] = True
        self.choice_starts = np.zeros(1)
        if self.task.traced:
            traced = self.decisions[self.decisions < self.n_steps]
            held[self.steps.left[traced]] = held[self.steps.right[traced]] = True
            self.choice_starts = np.append(
                0.0, self.costs.work[traced] / self.costs.entries[self.n_inputs + traced]
            ).cumsum()
        self._offsets, self.buffer_length = allocate.costing(self._seconds)(self.steps, self._lengths, held)
        self.results_length = float(self.costs.entries[self.results].sum())
        self.peak_bytes: float = _BYTES * (self.buffer_length + self.results_length + float(self.choice_starts[-1]))
        if self.n_slices > 1:
            self.peak_bytes += _BYTES * (4 * self.whole.results_length + self.n_slices)

    @cached_property
    def width(self) -> int:
        """The order's induced width: the most neighbours that a variable has when it is eliminated."""
        steps, costs, order = following(self.forward.order)(self.task, self.inputs, Budget())
        return int(steps.scopes.lengths()[self.n_inputs + costs.eliminated_at[order]].max(initial=0))

    @cached_property
    def _layout(self) -> tuple[Steps, Loops]:
        task, steps = self.task, self._with_followers()
        # Variables that are dropped sooner get the slower axes; the result's axes are as asked.
        rank = self.forward.costs.eliminated_at.argsort(kind="stable").argsort()
        rank[task.kept] = len(rank) + np.arange(len(task.kept))
        return steps, loops_of.costing(4 * self._seconds)(
            steps, self.inputs.strides, task.structure.sizes, task.roles, rank
        )

    @cached_property
    def _methods(self) -> tuple[Ints, Floats]:
        """How each step is run, and its cycles."""
        methods, cycles = np.empty(self.n_steps, np.int64), np.empty(self.n_steps)
        choose_methods.costing(self._seconds)(self._layout[1], methods, cycles)
        return methods, cycles

    @cached_property
    def program(self) -> Program:
        """The plan as kernels take it. Only a plan that is within its limits may be asked for this."""
        steps, loops = self._layout
        return Program(
            self.inputs.sources,
            self.inputs.clamps,
            self._offsets.astype(np.int64),
            self._lengths.astype(np.int64),
            steps.left,
            steps.right,
            ~loops.sums & self.maximises,
            self._methods[0],
            loops,
            self.root,
            self.results,
        )

    @cached_property
    def pauses(self) -> list[tuple[int, int, float]]:
        """The steps at which a run comes back to Python, to share them among threads and to heed Ctrl-C.

        With each go the fewest shares to cut it into, and the cycles since the last pause.
        """
        if self.cycles < _WORTH_THREADS:
            return []
        cycles = self._methods[1]
        spent = cycles.cumsum()
        (steps,) = ((cycles >= _WORTH_THREADS) | (np.diff(spent // _CYCLES_PER_CALL, prepend=0) > 0)).nonzero()
        n_shares = np.ceil(cycles[steps] / _CYCLES_PER_CALL).astype(np.int64)
        return list(zip(steps.tolist(), n_shares.tolist(), np.diff(spent[steps], prepend=0).tolist(), strict=True))

    @cached_property
    def cycles(self) -> float:
        """About how long one run takes."""
        return float(self._methods[1].sum())

    def _with_followers(self) -> Steps:
        """Each follower gets a step that drops its last variable. These are traced but never run."""
        if not len(self.task.followers):
            return self.steps
        scopes, followers = self.steps.scopes, np.arange(self.inputs.n_active, self.n_inputs)
        axes = scopes.positions(followers)
        parents = np.delete(scopes.items[axes.items], axes.starts[1:] - 1)
        lengths = np.concatenate([scopes.lengths(), axes.lengths() - 1])
        return Steps(
            Ragged(starts_of(lengths), np.concatenate([scopes.items, parents])),
            np.concatenate([self.steps.left, followers]),
            np.concatenate([self.steps.right, np.full(len(followers), UNIT)]),
        )
