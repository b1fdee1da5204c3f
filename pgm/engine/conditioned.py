"""A model under one set of evidence, for whatever looks at the numbers before it eliminates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.inputs import PER_RUN, Inputs, strides_of
from pgm.engine.tables import PackedTables, logs_of
from pgm.engine.task import Skeleton
from pgm.runtime.ragged import Floats, Ints, Ragged, ints, row, starts_of


class ClampedTable(NamedTuple):
    scope: list[int]  # the variables that are not observed
    logs: Floats


class ConditionedModel:
    """The tables with the observed states fixed, the states that are left, and scores.

    Whatever is "by state" has an entry for each state of every variable, from `state_starts`.
    Scores leave out the evidence's constant, as runs do.
    """

    def __init__(self, skeleton: Skeleton, stored: PackedTables, evidence: Evidence) -> None:
        self.skeleton, self.stored, self.evidence = skeleton, stored, evidence
        self.state_starts = starts_of(skeleton.sizes)

    def log_priors(self) -> Floats:
        """The evidence as a log weight by state."""
        evidence, starts = self.evidence, self.state_starts
        priors = np.zeros(starts[-1])
        priors[self.states_of(ints(evidence.weighted))] = evidence.log_weights
        if evidence.observed:
            priors[self.states_of(observed := ints(evidence.observed))] = -np.inf
            priors[starts[observed] + evidence.states] = 0.0
        return priors

    def states_of(self, variables: Ints) -> Ints:
        """Where they lie in anything that is by state."""
        return Ragged(self.state_starts, variables).positions(variables).items

    def clamped(self, table: int) -> ClampedTable:
        """A view of one table."""
        (sizes, scopes), hard = self.skeleton, self.evidence.hard
        scope = row(scopes, table).tolist()
        start, shape = self.stored.places[table], sizes[scope]
        logs = logs_of(self.stored)[start : start + shape.prod()].reshape(shape)
        place = [hard.get(variable, slice(None)) for variable in scope]
        return ClampedTable([each for each in scope if each not in hard], logs[(*place, ...)])

    def logs_for(self, inputs: Inputs) -> tuple[Floats, Ints]:
        """One array of logs for all of a task's inputs, and where each starts in it."""
        stored, evidence = self.stored, self.evidence
        starts = stored.places.take(inputs.sources, mode="wrap")
        weight_starts = starts_of(self.skeleton.sizes[list(evidence.weighted)])[:-1]
        starts[inputs.sources == PER_RUN] = len(logs_of(stored)) + weight_starts
        logs = np.concatenate([logs_of(stored), evidence.log_weights])
        return logs, starts + inputs.shifts(evidence.states)

    def live_states(self, tables: Sequence[int]) -> list[Ints]:
        """For each variable, the states that no chain of these tables' zeros rules out.

        This is arc consistency. It stops short of emptying a variable, since a table that is left
        all zero makes Z zero as it stands.
        """
        live = [np.arange(size) for size in self.skeleton.sizes]
        clamped = {number: self.clamped(number) for number in tables}
        holders: list[list[int]] = [[] for _ in live]
        for number, table in clamped.items():
            for variable in table.scope:
                holders[variable].append(number)
        waiting = set(tables)
        while waiting:
            table = clamped[waiting.pop()]
            is_possible = among(live, table) > -np.inf
            if is_possible.all() or not is_possible.any():
                continue
            for axis, variable in enumerate(table.scope):
                other_axes = tuple(each for each in range(is_possible.ndim) if each != axis)
                is_supported = is_possible.any(axis=other_axes)
                if not is_supported.all():
                    live[variable] = live[variable][is_supported]
                    waiting.update(holders[variable])
        return live

    def log_likelihood(self, states: Ints) -> float:
        """What the soft evidence gives an assignment."""
        weighted = ints(self.evidence.weighted)
        places = starts_of(self.skeleton.sizes[weighted])[:-1] + states[weighted]
        return float(self.evidence.log_weights[places].sum())

    def completed(self, states: Ints) -> Ints:
        """An assignment with the observed variables at their states."""
        states = states.copy()
        states[ints(self.evidence.observed)] = self.evidence.states
        return states

    def log_score(self, states: Ints, tables: Ints | None = None) -> float:
        """The log weight of an assignment of all the unobserved variables, or in these tables."""
        (sizes, scopes), states = self.skeleton, self.completed(states)
        strides = strides_of(Ragged(scopes.starts, sizes[scopes.items]))
        offsets = np.diff(starts_of(states[scopes.items] * strides)[scopes.starts])
        entries = logs_of(self.stored)[self.stored.places[:-1] + offsets]
        return self.log_likelihood(states) + float(
            (entries if tables is None else entries[tables]).sum()
        )


def among(live: list[Ints], table: ClampedTable) -> Floats:
    """The entries of a table whose states are all live."""
    logs = table.logs
    for axis, variable in enumerate(table.scope):
        if len(live[variable]) < logs.shape[axis]:
            logs = logs.take(live[variable], axis)
    return logs
