"""Rows pass through the lanes: as soon as one stops, the next takes its place."""

import math
from typing import NamedTuple

import numpy as np

from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import WIDTH, at, if_above, put, same_in_all
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import FloatRows, Floats, Ints
from pgm.runtime.vectors import larger
from pgm.tuning import TUNING
from pgm.wide.damping import ITERATIONS, RESIDUAL, damping_of, new_courses, note_iteration
from pgm.wide.in_lanes.graph import LEAST_CAVITY, Layout, Units
from pgm.wide.in_lanes.turns import LEAST_WEIGHT, Numbers, Space, take_turn
from pgm.wide.propagation import Stopping

# How a row ended.
UNSAFE, EXHAUSTED, CONVERGED, SATISFIED = range(4)
_RUNNING = _IDLE = -1
# The last places of the space, counted from its end.
_DAMPING, _MARGIN, _MOVED = range(1, 4)
_LOG_LEAST_WEIGHT = math.log(LEAST_WEIGHT)
_CYCLES_PER_ENTRY, _SECONDS_PER_ENTRY = 10.0, 2e-6  # of a turn: compiled, and not


class Schedule(NamedTuple):
    turns: Ints  # the units of one iteration
    is_forest: bool
    damping: float
    tolerance: float
    max_iterations: int
    until_satisfied: bool


class Answers(NamedTuple):
    """For each row. Its probabilities are undefined if it is UNSAFE."""

    probabilities: FloatRows  # of the first states: those that have a prior
    courses: FloatRows
    endings: Ints


def schedule_for(layout: Layout, tables: Ints, is_forest: bool, stopping: Stopping) -> Schedule:
    """Inwards and outwards along the tables' order. A decoder gains more by sweeping one way."""
    if stopping.until_satisfied and not is_forest:
        return Schedule(np.arange(len(layout.units.n_memories)), is_forest, *stopping)
    units = layout.unit_of[tables]
    units = units[np.sort(np.unique(units, return_index=True)[1])]
    units = units[units >= 0]
    return Schedule(np.concatenate([units[::-1], units]), is_forest, *stopping)


def propagate(
    layout: Layout, schedule: Schedule, log_priors: FloatRows, progress: Progress
) -> Answers:
    units, n_rows = layout.units, len(log_priors)
    width = WIDTH if n_rows > 1 else 1
    flat = _aligned((units.messages[-1] + layout.scratch + units.state_starts[-1] + _MOVED) * width)
    answers = Answers(np.zeros(log_priors.shape), new_courses(n_rows), np.full(n_rows, _RUNNING))
    rows = np.full(width + 1, _IDLE)  # in each lane, and then the next
    rows[width] = 0
    space, own = (flat.reshape(-1, width), _side_by_side) if n_rows > 1 else (flat, _alone)
    n_entries = layout.n_entries * len(schedule.turns) / max(len(units.n_memories), 1) + 1
    n_iterations = math.ceil(TUNING.cycles_per_call / _CYCLES_PER_ENTRY / n_entries)
    seconds = _SECONDS_PER_ENTRY * n_entries * (1 if n_rows == 1 else 2 * max(n_rows / WIDTH, 1))
    n_done = 0
    while n_done < n_rows:
        run = own.compiled_if_slower_than(5 * seconds)
        run(
            units,
            schedule,
            log_priors,
            answers,
            space,
            flat,
            rows,
            n_iterations if own.compiled else 5,
        )
        n_before, n_done = n_done, int(np.count_nonzero(answers.endings != _RUNNING))
        progress.advance((n_done - n_before) * cycles_of_a_row(layout))
    return answers


def cycles_of_a_row(layout: Layout) -> float:
    return _CYCLES_PER_ENTRY * layout.n_entries


def _aligned(length: int) -> Floats:
    """Lanes that straddle two cache lines take twice as long."""
    array = np.ones(length + WIDTH)
    start = -(array.__array_interface__["data"][0] // array.itemsize) % WIDTH
    return array[start : start + length]


@kernel(2.5)
def _alone(
    units: Units,
    schedule: Schedule,
    log_priors: FloatRows,
    answers: Answers,
    space: Floats,
    flat: Floats,
    rows: Ints,
    n_iterations: int,
) -> None:
    _iterate(units, schedule, log_priors, answers, space, flat, rows, 1, n_iterations)


@kernel(2.5)
def _side_by_side(
    units: Units,
    schedule: Schedule,
    log_priors: FloatRows,
    answers: Answers,
    space: FloatRows,
    flat: Floats,
    rows: Ints,
    n_iterations: int,
) -> None:
    _iterate(units, schedule, log_priors, answers, space, flat, rows, WIDTH, n_iterations)


@helper(inline=True)
def _iterate(
    units: Units,
    schedule: Schedule,
    log_priors: FloatRows,
    answers: Answers,
    space: Space,
    flat: Floats,
    rows: Ints,
    width: int,
    n_iterations: int,
) -> None:
    """`flat` is the same memory as `space`, for what one lane does alone."""
    end = len(space)
    # A tree's answer is exact, so there the floor must not be reached.
    least = LEAST_CAVITY if schedule.is_forest else LEAST_WEIGHT
    for _ in range(n_iterations):
        n_busy = 0
        for lane in range(width):
            if rows[lane] == _IDLE and rows[width] < len(log_priors):
                rows[lane], rows[width] = rows[width], rows[width] + 1
                _start(units, log_priors[rows[lane]], flat, width, lane)
            if rows[lane] != _IDLE:
                course = answers.courses[rows[lane]]
                flat[(end - _DAMPING) * width + lane] = damping_of(course, schedule.damping)
                n_busy += 1
        if n_busy == 0:
            return
        damping, margin = at(space, end - _DAMPING), at(space, end - _MARGIN)
        for unit in schedule.turns:
            margin = take_turn(units, space, unit, damping, least, margin)
        put(space, end - _MARGIN, margin)
        put(space, end - _MOVED, _most_moved(units, space))
        for lane in range(width):
            if rows[lane] != _IDLE and _has_stopped(
                units, schedule, answers, rows[lane], flat, width, lane
            ):
                rows[lane] = _IDLE


@helper(inline=True)
def _start(units: Units, log_priors: Floats, flat: Floats, width: int, lane: int) -> None:
    n_states, end = units.state_starts[len(units.state_starts) - 1], len(flat) // width
    for place in range(len(log_priors), units.messages[len(units.sizes)]):
        put(flat, place * width + lane, 1.0)
    for place in range(end - _MOVED - n_states, end - _MOVED):
        put(flat, place * width + lane, 0.0)
    margin = 1.0
    for variable in range(len(units.state_starts) - 1):
        first, last = units.state_starts[variable], units.state_starts[variable + 1]
        if first == len(log_priors):
            break
        top = -math.inf
        for place in range(first, last):
            top = max(top, at(log_priors, place))
        for place in range(first, last):
            log = at(log_priors, place) - top
            put(flat, place * width + lane, math.exp(log) if log < 0.0 else 1.0)
            if top == -math.inf or -math.inf < log < _LOG_LEAST_WEIGHT:
                margin = 0.0
    put(flat, (end - _MARGIN) * width + lane, margin)


@helper(inline=True)
def _most_moved(units: Units, space: Space) -> Numbers:
    """Of the beliefs, as shares of their greatest. The last iteration's lie after the scratch."""
    before = len(space) - _MOVED - units.state_starts[len(units.state_starts) - 1]
    moved = same_in_all(space, 0.0)
    for variable in range(len(units.state_starts) - 1):
        first, last = units.state_starts[variable], units.state_starts[variable + 1]
        top = same_in_all(space, 0.0)
        for place in range(first, last):
            top = larger(at(space, place), top)
        scale = 1.0 / top
        for place in range(first, last):
            share = at(space, place) * scale
            change = share - at(space, before + place)
            moved = larger(if_above(change, 0.0, change, 0.0 - change), moved)
            put(space, before + place, share)
    return moved


@helper(inline=True)
def _has_stopped(
    units: Units,
    schedule: Schedule,
    answers: Answers,
    row: int,
    flat: Floats,
    width: int,
    lane: int,
) -> bool:
    """Beliefs that never settle mostly circle the truth, so the second half is averaged."""
    course, end = answers.courses[row], len(flat) // width
    moved = 0.0 if schedule.is_forest else flat[(end - _MOVED) * width + lane]
    note_iteration(course, moved, schedule.damping)
    ending = _RUNNING
    if not flat[(end - _MARGIN) * width + lane] > 0.0:
        ending = UNSAFE
    elif schedule.until_satisfied and _satisfies_all(units, flat, width, lane):
        ending = SATISFIED
    elif course[RESIDUAL] <= schedule.tolerance:
        ending = CONVERGED
    elif course[ITERATIONS] == schedule.max_iterations:
        ending = EXHAUSTED
    n_averaged = course[ITERATIONS] - schedule.max_iterations // 2
    if ending >= CONVERGED or n_averaged > 0.0:
        share = 1.0 if ending >= CONVERGED else 1.0 / n_averaged
        _mix_in(units, flat, width, lane, share, answers.probabilities[row])
    answers.endings[row] = ending
    return ending != _RUNNING


@helper(inline=True)
def _mix_in(units: Units, flat: Floats, width: int, lane: int, share: float, mean: Floats) -> None:
    for variable in range(len(units.state_starts) - 1):
        first, last = units.state_starts[variable], units.state_starts[variable + 1]
        if first == len(mean):
            break
        total = 0.0
        for place in range(first, last):
            total += at(flat, place * width + lane)
        for place in range(first, last):
            chance = at(flat, place * width + lane) / total
            put(mean, place, (1.0 - share) * at(mean, place) + share * chance)


@helper(inline=True)
def _satisfies_all(units: Units, beliefs: Floats, width: int, lane: int) -> bool:
    """Whether no unit is zero at each variable's likeliest state."""
    for unit in range(len(units.n_memories)):
        n_memories, entry, memory = units.n_memories[unit], 0, 0
        for edge in range(units.first_edges[unit], units.first_edges[unit + 1]):
            size, state, top = units.sizes[edge], 0, 0.0
            for each in range(size):
                belief = at(beliefs, (units.beliefs[edge] + each) * width + lane)
                state, top = (each if belief > top else state), max(belief, top)
            entry = entry * size + state if n_memories == 0 else 0
            moves, memory = units.tables[edge] + (memory * size + state) * n_memories, 0
            for target in range(n_memories):
                memory += (target + 1) * (at(units.entries, moves + target) > 0.0)
            if n_memories and memory == 0:
                return False
            memory = max(memory - 1, 0)
        if (
            n_memories == 0
            and at(units.entries, units.tables[units.first_edges[unit]] + entry) == 0.0
        ):
            return False
    return True
