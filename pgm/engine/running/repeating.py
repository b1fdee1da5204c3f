"""Running one plan again and again, with one of each run's results as a table of the next."""

import math
from typing import NamedTuple

import numpy as np

from pgm.engine.planning.methods import seconds_to_broadcast
from pgm.engine.planning.plan import Plan
from pgm.engine.planning.program import Program
from pgm.engine.running.contraction import addresses, kernels_for_steps
from pgm.engine.running.run import workspace_for
from pgm.engine.running.scaling import Workspace, settle_logs
from pgm.engine.running.sweep import run_steps
from pgm.engine.tables import PackedTables, logs_of
from pgm.runtime.jit import helper, kernel, pays
from pgm.runtime.lanes import part
from pgm.runtime.ragged import Floats, IntRows, Ints
from pgm.runtime.vectors import exponentiate, lower_by, take_logs

CARRIED = 0  # the stored table that each run takes from the one before


class Rounds(NamedTuple):
    """Arrays have a row for each run, end to end. Places are among a run's results."""

    states: Ints
    log_weights: Floats
    carried_places: Ints
    wanted_places: Ints
    wanted: Floats  # as probabilities
    log_totals: Floats  # which end at the first of -inf


def run_repeatedly(plan: Plan, stored: PackedTables, belief: Floats, rounds: Rounds) -> Floats:
    """From the logs that the first run takes, to those that the last leaves. `stored` changes."""
    program = plan.program
    kinds = sorted(set(zip(program.methods.tolist(), program.maximises.tolist(), strict=False)))
    seconds = plan.sweep_seconds + bool(plan.large_steps) * seconds_to_broadcast(plan.work)
    run, at = repeat.uncompiled, np.empty((0, 0), np.int64)
    if pays([repeat, *kernels_for_steps(kinds)], len(rounds.log_totals) * seconds):
        run, at = repeat.compiled or run, addresses()
    results, later = np.empty(int(plan.results_length)), np.empty(len(rounds.carried_places))
    run(at, program, stored, workspace_for(plan), rounds, results, belief, later)
    return later


@kernel(2.6)
def repeat(
    addresses: IntRows,
    program: Program,
    stored: PackedTables,
    space: Workspace,
    rounds: Rounds,
    results: Floats,
    belief: Floats,
    later: Floats,
) -> None:
    n_rounds, n_steps = len(rounds.log_totals), len(program.offsets) - len(program.sources)
    n_states, n_weights = len(rounds.states) // n_rounds, len(rounds.log_weights) // n_rounds
    for turn in range(n_rounds):
        _store(later if turn else belief, stored)
        states = part(rounds.states, turn * n_states, n_states)
        log_weights = part(rounds.log_weights, turn * n_weights, n_weights)
        rounds.log_totals[turn], in_logs = run_steps(
            addresses, program, stored, space, states, log_weights, True, results, 0, n_steps
        )
        if rounds.log_totals[turn] == -math.inf:
            return
        wanted = part(rounds.wanted, turn * len(rounds.wanted_places), len(rounds.wanted_places))
        _gather(results, rounds.wanted_places, wanted)
        _gather(results, rounds.carried_places, later)
        if in_logs:
            exponentiate(wanted)
        else:
            take_logs(later)


@helper(inline=True)
def _store(logs: Floats, stored: PackedTables) -> None:
    plain = part(stored.entries, stored.places[CARRIED], len(logs))
    lower_by(logs, 0.0, part(logs_of(stored), stored.places[CARRIED], len(logs)))
    lower_by(logs, 0.0, plain)
    stored.log_scales[CARRIED], stored.floors[CARRIED] = settle_logs(plain)


@helper(uncompiled=lambda values, places, out: values.take(places, out=out))
def _gather(values: Floats, places: Ints, out: Floats) -> None:
    for position in range(len(places)):
        out[position] = values[np.uint64(places[position])]
