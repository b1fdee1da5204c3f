"""Running a plan's steps, forward and reverse alike."""

import math

import numpy as np

from pgm.engine.inputs import PER_RUN
from pgm.engine.numerics import SAFE_PRODUCT
from pgm.engine.planning.loops import count, dropped_by, kept_by
from pgm.engine.planning.program import Program
from pgm.engine.running.contraction import contract
from pgm.engine.running.contraction.offsets import Contraction
from pgm.engine.running.scaling import (
    Workspace,
    can_multiply,
    move_to_logs,
    operand,
    own_entries,
    rescale,
)
from pgm.engine.semirings import LOG_MAX, LOG_SUM, PLAIN_SUM, add, log_of
from pgm.engine.tables import PackedTables
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import part
from pgm.runtime.ragged import Floats, IntRows, Ints
from pgm.runtime.vectors import divide_by, lower_by, sum_of


@helper()
def run_steps(
    addresses: IntRows,
    program: Program,
    stored: PackedTables,
    space: Workspace,
    states: Ints,
    log_weights: Floats,
    normalise: bool,
    results: Floats,
    first: int,
    last: int,
) -> tuple[float, bool]:
    """Run the steps from `first` up to `last`, with the contractions at these addresses.

    At the end of the plan, fill `results`, and return the log of the root's total and whether the
    results are logs. Short of the end, step `last` is made ready for the caller to contract, and
    the next call finishes it.
    """
    n_inputs = len(program.sources)
    n_steps = len(program.offsets) - n_inputs
    if first == 0:
        _load(program, stored, space, states, log_weights)
    for step in range(first - 1, min(last + 1, n_steps)):
        if step >= first:
            _prepare(program, space, step)
            if step == last:
                return math.nan, False
            contraction = contraction_of(program, stored, space, step)
            method, semiring = program.methods[step], space.semirings[step]
            contract(addresses, method, semiring, contraction, space.scratch)
        if step >= 0 and space.semirings[step] == LOG_SUM:
            rescale(space, n_inputs + step)
    root = program.root
    total = _total(own_entries(space, root), space.in_logs[root])
    log_total = space.log_scales[root] + (total if space.in_logs[root] else log_of(total))
    if log_total == -math.inf and normalise:
        return log_total, False
    return log_total, _collect(program.results, space, normalise, results)


sweep = kernel(2.2, has_fixed_types=True)(run_steps)


@helper(inline=True)
def contraction_of(
    program: Program, stored: PackedTables, space: Workspace, step: int
) -> Contraction:
    semiring = space.semirings[step]
    left = operand(stored, space, program.left[step], semiring)
    right = operand(stored, space, program.right[step], semiring)
    out = own_entries(space, len(program.sources) + step)
    kept, dropped = kept_by(program.loops, step), dropped_by(program.loops, step)
    return Contraction(kept, dropped, left, right, out, 0, 1)


@helper(inline=True)
def _load(
    program: Program, stored: PackedTables, space: Workspace, states: Ints, log_weights: Floats
) -> None:
    """Point each input at the observed slice of its stored table, or copy its weights in."""
    for table in range(len(program.offsets)):
        space.offsets[table], space.lengths[table] = program.offsets[table], program.lengths[table]
    used = 0
    for table in range(len(program.sources)):
        source = program.sources[table]
        space.in_logs[table] = source == PER_RUN
        if source == PER_RUN:
            entries = own_entries(space, table)
            lower_by(part(log_weights, used, len(entries)), 0.0, entries)
            used += len(entries)
            space.log_scales[table] = 0.0
            rescale(space, table)
        else:
            space.offsets[table] = stored.places[source]
            space.log_scales[table] = stored.log_scales[source]
            space.floors[table], space.ceilings[table] = stored.floors[source], 1.0
    tables, observations, strides = program.clamps
    for clamp in range(len(tables)):
        space.offsets[tables[clamp]] += states[observations[clamp]] * strides[clamp]


@helper(inline=True)
def _prepare(program: Program, space: Workspace, step: int) -> None:
    """Choose a step's semiring, bring its operands to it, and describe its result."""
    left, right, out = program.left[step], program.right[step], len(program.sources) + step
    if not program.maximises[step] and can_multiply(space, left, right):
        semiring = PLAIN_SUM
        terms = count(dropped_by(program.loops, step))
        space.floors[out] = space.floors[left] * space.floors[right]
        space.ceilings[out] = space.ceilings[left] * space.ceilings[right] * terms
        space.log_scales[out] = space.log_scales[left] + space.log_scales[right]
    else:
        semiring = LOG_MAX if program.maximises[step] else LOG_SUM
        space.log_scales[out] = move_to_logs(space, left) + move_to_logs(space, right)
    space.in_logs[out] = semiring != PLAIN_SUM
    space.semirings[step] = semiring


@helper()
def _total(entries: Floats, in_logs: bool) -> float:
    """The sum of a table's entries, held as they are."""
    return _log_sum(entries) if in_logs else sum_of(entries)


@helper(uncompiled=lambda logs: float(np.logaddexp.reduce(logs)))
def _log_sum(logs: Floats) -> float:
    total = -math.inf
    for position in range(len(logs)):
        total = add(LOG_SUM, total, logs[position])
    return total


@helper(inline=True)
def _collect(tables: Ints, space: Workspace, normalise: bool, results: Floats) -> bool:
    """Lay the results end to end: as plain probabilities if those lose nothing, or as logs."""
    in_logs = not normalise
    for table in tables:
        may_underflow = space.floors[table] < SAFE_PRODUCT * space.ceilings[table]
        if normalise and not space.in_logs[table] and may_underflow:
            rescale(space, table)
        in_logs |= space.in_logs[table]
    used = 0
    for table in tables:
        if in_logs:
            move_to_logs(space, table)
        entries = own_entries(space, table)
        total = _total(entries, in_logs) if normalise else -space.log_scales[table]
        out = part(results, used, len(entries))
        if in_logs:
            lower_by(entries, total, out)
        else:
            divide_by(entries, total, out)
        used += len(entries)
    return in_logs
