"""A plan: every step of an elimination and its cost, worked out from scopes and sizes alone."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgm.engine.inputs import PER_RUN, UNIT, Inputs, sum_over_axes
from pgm.engine.planning.loops import loops_of
from pgm.engine.planning.memory import allocate
from pgm.engine.planning.methods import ANY_METHOD, StepKind, choose_methods, seconds_to_broadcast
from pgm.engine.planning.program import Program
from pgm.engine.planning.reverse import Wanted, with_reverse_sweep
from pgm.engine.planning.search import Budget, Forward, following, seconds_to_interpret
from pgm.engine.planning.steps import Steps, costs_of
from pgm.engine.tables import PackedTables
from pgm.engine.task import Task
from pgm.errors import TooLarge
from pgm.limits import Limits, bytes_text, read_limits
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, ints, starts_of
from pgm.runtime.signals import deferred_if_brief
from pgm.tuning import TUNING

BYTES = 8  # of an entry
_SLICE_WORK = 100_000  # starting a slice takes as long as this many multiply-adds
_SUMS_OF_SLICES = 4  # copies of the results that are held while slices are added up
_STEP_SECONDS = 4e-5  # uncompiled, however small it is
_NONE_FORGOTTEN = np.empty(0, np.bool_)


class LargeStep(NamedTuple):
    """A step that Python hands out, to threads or to a device."""

    step: int
    n_shares: int  # the fewest to cut it into, so that Ctrl-C is heeded
    cycles: float  # since the last such step


class Plan:
    """The steps for a task: the forward sweep, and then any reverse sweep.

    A sliced plan is that of one slice, in which the `sliced` variables of the `unsliced` plan are
    observed. `forgotten` marks forward tables that the reverse sweep makes again.
    """

    def __init__(
        self,
        task: Task,
        inputs: Inputs,
        forward: Forward,
        unsliced: "Plan | None" = None,
        forgotten: Bools = _NONE_FORGOTTEN,
    ) -> None:
        self.task, self.inputs, self.forward, self._unsliced = task, inputs, forward, unsliced
        self.n_inputs = len(inputs.sources)
        self.root = len(forward.costs.entries) - 1  # the table that ends the forward sweep
        self.recomputes = len(forgotten) > 0
        self.sliced: Ints = task.observed[len(self.unsliced.task.observed) :]
        self.n_slices = math.prod(task.sizes[self.sliced].tolist())
        self.longest_axis = int(task.sizes.max(initial=1))
        self._seconds = seconds_to_interpret(forward.steps.scopes)

        self.steps, self.costs, self.results = forward.steps, forward.costs, ints([self.root])
        with deferred_if_brief(self._seconds):
            if task.has_reverse_sweep:
                self._add_reverse_sweep(forgotten)
            self.n_steps = len(self.steps.left)
            self._find_held_tables()
            self._allocate()
        self.n_tables = self.n_inputs + self.n_steps + len(task.barren)
        self.work = self.costs.total_work * self.n_slices + _SLICE_WORK * (self.n_slices - 1)
        self.bulk = self.n_steps + len(task.stages)  # in a cache

    @property
    def unsliced(self) -> "Plan":
        return self._unsliced or self

    def _add_reverse_sweep(self, forgotten: Bools) -> None:
        task = self.task
        tables = (self.inputs.sources >= 0).nonzero()[0] if task.wants_tables else task.targets[:0]
        wanted = Wanted(task.targets, tables, task.wants_outsides, task.kept)
        reverse = with_reverse_sweep.compiled_if_slower_than(self._seconds)
        self.steps, self.results = reverse(self.steps, self.costs, wanted, forgotten)
        self.costs = costs_of.compiled_if_slower_than(self._seconds)(self.steps, task.sizes)

    def _find_held_tables(self) -> None:
        """Those that outlast the sweeps."""
        self.held = np.zeros(len(self.costs.entries), np.bool_)
        self.held[self.root] = self.held[self.results] = True
        self.decisions, self.choice_starts = self.task.barren, np.zeros(1)
        if self.task.traced:
            self._add_traceback()

    def _add_traceback(self) -> None:
        """It visits the steps that drop an outermost variable, last first, and then the barren."""
        order, costs = self.forward.order, self.costs
        steps = np.unique(costs.eliminated_at[order[self.task.is_outermost[order]]])[::-1]
        self.decisions = np.concatenate([steps, self.n_steps + np.arange(len(self.task.barren))])
        self.held[self.steps.left[steps]] = self.held[self.steps.right[steps]] = True
        n_choices = costs.work[steps] / costs.entries[self.n_inputs + steps]
        self.choice_starts = np.append(0.0, n_choices).cumsum()

    def _allocate(self) -> None:
        self._lengths = self.costs.entries.copy()
        self._lengths[: self.n_inputs][self.inputs.sources != PER_RUN] = 0.0
        place = allocate.compiled_if_slower_than(self._seconds / 4)
        self._offsets, self.buffer_length = place(self.steps, self._lengths, self.held)
        self.results_length = float(self.costs.entries[self.results].sum())
        n_entries = self.buffer_length + self.results_length + float(self.choice_starts[-1])
        if self.n_slices > 1:
            n_entries += _SUMS_OF_SLICES * self.unsliced.results_length + self.n_slices
        self.peak_bytes: float = BYTES * n_entries

    def fits(self, limits: Limits) -> bool:
        return self.work <= limits.work and self.peak_bytes <= limits.memory

    def check(self, limits: Limits) -> None:
        if self.work > limits.work:
            memory = f"and {bytes_text(self.peak_bytes)}"
            if self.n_slices > 1:
                memory = f"once sliced to fit max_memory, {bytes_text(limits.memory)}"
            raise TooLarge(
                f"this elimination needs {self.work:.3g} multiply-adds {memory}, "
                f"but max_work is {limits.work:.3g}; raise that limit, {limits.ways_out}"
            )
        if self.peak_bytes > limits.memory:
            limits.check_bytes(self.peak_bytes, "this elimination", limits.ways_out)

    @cached_property
    def width(self) -> int:
        """The induced width: the most neighbours that a variable has when it is eliminated."""
        follow = following(self.forward.order)
        steps, costs, order = follow(self.task, self.inputs, Budget(read_limits()))
        cliques = self.n_inputs + costs.eliminated_at[order]
        return int(steps.scopes.lengths()[cliques].max(initial=0))

    @cached_property
    def rank(self) -> Ints:
        """Of each variable's axis in the tables that steps make, from the slowest.

        Variables that are dropped sooner get slower axes, and the result's axes are as asked.
        """
        rank: Ints = self.forward.costs.eliminated_at.argsort(kind="stable").argsort()
        rank[self.task.kept] = len(rank) + np.arange(len(self.task.kept))
        return rank

    @cached_property
    def program(self) -> Program:
        """The plan as kernels take it. Only a plan within its limits may be asked for this."""
        return self._program_and_cycles[0]

    @cached_property
    def _program_and_cycles(self) -> tuple[Program, Floats]:
        steps, inputs, task = self._with_barren_steps(), self.inputs, self.task
        lay_out = loops_of.compiled_if_slower_than(2 * self._seconds)
        loops = lay_out(steps, inputs.strides, task.sizes, task.stages, self.rank)
        methods, cycles = np.empty(self.n_steps, np.int64), np.empty(self.n_steps)
        forced = ANY_METHOD if TUNING.contraction_method is None else TUNING.contraction_method
        choose_methods.compiled_if_slower_than(self._seconds / 2)(loops, forced, methods, cycles)
        program = Program(
            sources=inputs.sources,
            clamps=inputs.clamps,
            offsets=self._offsets.astype(np.int64),
            lengths=self._lengths.astype(np.int64),
            left=steps.left,
            right=steps.right,
            maximises=task.is_maximum(loops.stages),
            methods=methods,
            loops=loops,
            root=self.root,
            results=self.results,
        )
        return program, cycles

    @cached_property
    def cycles(self) -> float:
        """About how long one run takes."""
        return float(self._program_and_cycles[1].sum())

    @cached_property
    def large_steps(self) -> list[LargeStep]:
        """Those worth sharing among threads, and enough others that no call of a kernel is long."""
        if self.cycles < TUNING.cycles_worth_threads:
            return []
        _, cycles = self._program_and_cycles
        spent = cycles.cumsum()
        ends_a_call = np.diff(spent // TUNING.cycles_per_call, prepend=0) > 0
        (steps,) = ((cycles >= TUNING.cycles_worth_threads) | ends_a_call).nonzero()
        n_shares = np.ceil(cycles[steps] / TUNING.cycles_per_call).astype(np.int64)
        since_last = np.diff(spent[steps], prepend=0)
        return list(map(LargeStep, steps.tolist(), n_shares.tolist(), since_last.tolist()))

    @cached_property
    def kinds_of_small_step(self) -> frozenset[StepKind]:
        kinds = list(
            zip(self.program.methods.tolist(), self.program.maximises.tolist(), strict=False)
        )
        for each in reversed(self.large_steps):
            del kinds[each.step]
        return frozenset(kinds)

    @cached_property
    def sweep_seconds(self) -> float:
        """About how long a run takes uncompiled, but for its large steps."""
        large_work = sum(self.costs.work[each.step] for each in self.large_steps)
        small_steps = seconds_to_broadcast(self.costs.total_work - large_work)
        return _STEP_SECONDS * self.n_steps + small_steps

    def _with_barren_steps(self) -> Steps:
        """Each barren table gets a step that drops its last variable: traced, but never run."""
        if not len(self.task.barren):
            return self.steps
        scopes = self.steps.scopes
        barren = np.arange(self.inputs.n_active, self.n_inputs)
        axes = scopes.positions(barren)
        parents = np.delete(scopes.items[axes.items], axes.starts[1:] - 1)
        lengths = np.concatenate([scopes.lengths(), axes.lengths() - 1])
        return Steps(
            Ragged(starts_of(lengths), np.concatenate([scopes.items, parents])),
            np.concatenate([self.steps.left, barren]),
            np.concatenate([self.steps.right, np.full(len(barren), UNIT)]),
        )

    @cached_property
    def table_entries(self) -> "TableEntries":
        """For a task that wants a result for each table."""
        inputs, sizes = self.inputs, self.task.sizes
        tables = (inputs.sources >= 0).nonzero()[0]
        own = inputs.scopes.positions(tables)
        axes = own.items[np.lexsort((self.rank[inputs.scopes.items[own.items]], own.owners()))]
        shapes, strides = Ragged(own.starts, sizes[inputs.scopes.items[axes]]), inputs.strides[axes]
        offsets = sum_over_axes(shapes, lambda axis, states: strides[axis] * states)
        lengths = self.costs.entries[tables].astype(np.int64)
        return TableEntries(tables.repeat(lengths), offsets, lengths)

    def stored_places(self, stored: PackedTables, states: Ints) -> Ints:
        """For each entry of such results, the entry of the stored tables that it is about."""
        inputs, entries = self.inputs, self.table_entries
        starts = stored.starts[inputs.sources] + inputs.shifts(states)
        places: Ints = starts[entries.inputs] + entries.offsets
        return places


class TableEntries(NamedTuple):
    inputs: Ints  # of each entry of the results
    offsets: Ints  # of each entry, in its input
    lengths: Ints  # of each result
