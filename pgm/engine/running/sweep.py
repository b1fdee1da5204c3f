"""Running a plan's steps, forward and reverse alike."""

import math

from pgm.engine.inputs import PER_RUN
from pgm.engine.numerics import SAFE_PRODUCT
from pgm.engine.planning.loops import count, dropped_by, kept_by
from pgm.engine.planning.program import Program
from pgm.engine.running.contraction import contract
from pgm.engine.running.contraction.offsets import Contraction, Scratch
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
from pgm.runtime.ragged import Floats, Ints


@kernel(has_fixed_types=True)
def sweep(
    program: Program,
    stored: PackedTables,
    space: Workspace,
    states: Ints,
    log_weights: Floats,
    first: int,
    last: int,
    normalise: bool,
    results: Floats,
) -> tuple[float, bool]:
    """Run the steps from `first` up to `last`.

    At the end of the plan, fill `results`, and return the log of the root's total and whether the
    results are logs. Short of the end, step `last` is made ready for `contract_share`, and the next
    call finishes it.
    """
    if first == 0:
        _load(program, stored, space, states, log_weights)
    else:
        _finish(program, space, first - 1)
    for step in range(first, last):
        _prepare(program, space, step)
        _contract(program, stored, space, step, space.scratch, (0, 1))
        _finish(program, space, step)
    if last < len(program.offsets) - len(program.sources):
        _prepare(program, space, last)
        return math.nan, False
    total = _total(space, program.root)
    log_total = space.log_scales[program.root] + (
        total if space.in_logs[program.root] else log_of(total)
    )
    if log_total == -math.inf and normalise:
        return log_total, False
    return log_total, _collect(program, space, normalise, results)


@kernel(has_fixed_types=True)
def contract_share(
    program: Program,
    stored: PackedTables,
    space: Workspace,
    step: int,
    scratch: Scratch,
    share: tuple[int, int],
) -> None:
    _contract(program, stored, space, step, scratch, share)


@helper(inline=True)
def _contract(
    program: Program,
    stored: PackedTables,
    space: Workspace,
    step: int,
    scratch: Scratch,
    share: tuple[int, int],
) -> None:
    semiring = space.semirings[step]
    left = operand(stored, space, program.left[step], semiring)
    right = operand(stored, space, program.right[step], semiring)
    kept, dropped = kept_by(program.loops, step), dropped_by(program.loops, step)
    out = own_entries(space, len(program.sources) + step)
    contraction = Contraction(kept, dropped, left, right, out, share[0], share[1])
    contract(program.methods[step], semiring, contraction, scratch)


@helper(inline=True)
def _finish(program: Program, space: Workspace, step: int) -> None:
    out = len(program.sources) + step
    if space.semirings[step] == LOG_SUM:
        rescale(space, out)


@helper()
def _load(
    program: Program, stored: PackedTables, space: Workspace, states: Ints, log_weights: Floats
) -> None:
    """Point each input at the observed slice of its stored table, or copy its weights in."""
    for table in range(len(program.offsets)):
        space.offsets[table], space.lengths[table] = program.offsets[table], program.lengths[table]
    used = 0
    for table, source in enumerate(program.sources):
        space.in_logs[table] = source == PER_RUN
        if source == PER_RUN:
            entries = own_entries(space, table)
            for position in range(len(entries)):
                entries[position] = log_weights[used + position]
            used += len(entries)
            space.log_scales[table] = 0.0
            rescale(space, table)
        else:
            space.offsets[table] = stored.starts[:-1][source]
            space.log_scales[table] = stored.log_scales[source]
            space.floors[table], space.ceilings[table] = stored.floors[source], 1.0
    tables, observations, strides = program.clamps
    for clamp in range(len(tables)):
        space.offsets[tables[clamp]] += states[observations[clamp]] * strides[clamp]


@helper(inline=True)
def _prepare(program: Program, space: Workspace, step: int) -> None:
    """Choose a step's semiring, bring its operands to it, and describe its result."""
    left = program.left[step]
    right = program.right[step]
    out = len(program.sources) + step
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
def _total(space: Workspace, table: int) -> float:
    """The sum of a table's entries, held as they are."""
    semiring = LOG_SUM if space.in_logs[table] else PLAIN_SUM
    entries = own_entries(space, table)
    total: float = entries[0]
    for entry in entries[1:]:
        total = add(semiring, total, entry)
    return total


@helper()
def _collect(program: Program, space: Workspace, normalise: bool, results: Floats) -> bool:
    """Lay the results end to end: as plain probabilities if those lose nothing, or as logs."""
    in_logs = not normalise
    for table in program.results:
        may_underflow = space.floors[table] < SAFE_PRODUCT * space.ceilings[table]
        if normalise and not space.in_logs[table] and may_underflow:
            rescale(space, table)
        in_logs |= space.in_logs[table]
    used = 0
    for table in program.results:
        if in_logs:
            move_to_logs(space, table)
        total = _total(space, table) if normalise else -space.log_scales[table]
        for entry in own_entries(space, table):
            results[used] = entry - total if in_logs else entry / total
            used += 1
    return in_logs
