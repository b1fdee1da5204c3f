"""One independent run: draw from a bound, anneal to the model, and average Gibbs conditionals."""

from __future__ import annotations  # or naming np.random would import it

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.inputs import inputs_of
from pgm.engine.numerics import log_mean
from pgm.engine.task import KEPT, Task
from pgm.runtime.ragged import Floats, Ints, Ragged
from pgm.wide.bounding import Bounding
from pgm.wide.sampling import populations
from pgm.wide.sampling.blocks import Block
from pgm.wide.sampling.populations import EFFORT_SECONDS, Population, States, Tables, Turns

_NO_CHANCES = np.empty(0)
_MOST_STEPS = 2000
_EFFORT_OF_A_CALL, _EFFORT_OF_AN_EDGE = 2e4, 12.0  # however few the draws


class Target:
    """The posterior. A DGM's barren variables come last in a sweep, each by its own table alone."""

    def __init__(self, task: Task, model: ConditionedModel) -> None:
        inputs, sizes = inputs_of(task), task.sizes
        logs, starts = model.logs_for(inputs)
        scopes, owners = inputs.scopes, inputs.scopes.owners()
        tables = Tables(scopes, inputs.strides, owners, starts, logs)
        self.active = tables._replace(starts=starts[: inputs.n_active].copy())
        is_child = np.arange(len(owners)) == scopes.starts[owners + 1] - 1
        edges = ((owners < inputs.n_active) | is_child).nonzero()[0]
        eliminated = (task.stages < KEPT).nonzero()[0]
        variables = np.concatenate([eliminated, task.barren])
        holders = Ragged.grouping(scopes.items[edges], len(sizes)).of_rows(variables)
        self.sweep = Turns(
            variables, sizes[variables], Ragged(holders.starts, edges[holders.items]), tables
        )
        self.moves = self.sweep.first(len(eliminated))
        self.n_variables, self.most_states = len(sizes), int(sizes.max(initial=1))
        self.places = model.states_of(variables)  # of a sweep's chances, among all the states

        self.counted = _every_table(task, model)
        self.n_entries = int(model.stored.starts[-2])

    @cached_property
    def efforts(self) -> tuple[float, float]:
        """For one draw: of a sweep, and of one without the barren variables."""
        return self.sweep.effort, self.moves.effort


def _every_table(task: Task, model: ConditionedModel) -> Tables:
    """Laid out as results for each stored entry are, and without logs."""
    tables = np.arange(len(task.skeleton.scopes.starts) - 1)
    inputs = inputs_of(replace(task, tables=tables, barren=tables[:0]))
    stored = (inputs.sources >= 0).nonzero()[0]
    own = inputs.scopes.positions(stored)
    firsts = model.stored.starts[inputs.sources] + inputs.shifts(model.evidence.states)
    scopes = Ragged(own.starts, inputs.scopes.items[own.items])
    return Tables(scopes, inputs.strides[own.items], own.owners(), firsts[stored], _NO_CHANCES)


class Proposal(NamedTuple):
    turns: Turns
    log_bound: float
    power: float  # to which the model's tables were raised

    @classmethod
    def of(cls, bounding: Bounding, log_bound: float, power: float) -> Proposal:
        parts, (logs, starts, strides) = bounding.parts, bounding.conditionals()
        firsts = parts.scopes.starts[:-1]
        edges = Ragged(parts.buckets, firsts).of_rows(np.arange(len(parts.buckets) - 1)[::-1])
        variables = parts.scopes.items[edges.items[edges.starts[:-1]]]
        tables = Tables(parts.scopes, strides, parts.scopes.owners(), starts, logs)
        return cls(Turns(variables, parts.sizes[variables], edges, tables), log_bound, power)


class Size(NamedTuple):
    """Of a run."""

    n_draws: int
    n_chains: int = 0  # the draws that go on to be swept
    n_sweeps: int = 0


class Wish(NamedTuple):
    """What a run gives beside the marginals of the variables."""

    table_marginals: bool = False
    n_samples: int = 0


class Yield(NamedTuple):
    log_partition: float  # an estimate, whose exponential is right on average
    marginals: Floats  # by the states of a sweep; or if wished for, by the tables' entries
    samples: States


@dataclass
class Sampler:
    target: Target
    proposal: Proposal
    powers: tuple[float, ...] = ()  # that annealing passes through, up to one
    blocks: tuple[Block, ...] = ()

    @cached_property
    def sweeps_per_block(self) -> int:
        """So that they take about half as long."""
        block_effort = sum(each.effort for each in self.blocks) / max(len(self.blocks), 1)
        return max(round(block_effort / self.sweep_effort(1) / 2), 1)

    def sweep_effort(self, n_chains: int) -> float:
        n_edges = len(self.target.sweep.edges.items)
        return (
            n_chains * self.target.efforts[0] + _EFFORT_OF_AN_EDGE * n_edges + _EFFORT_OF_A_CALL / 3
        )

    @cached_property
    def effort(self) -> float:
        """For one draw."""
        return self.proposal.turns.effort + len(self.powers) * self.target.efforts[1]

    @cached_property
    def overhead(self) -> float:
        """Of a run."""
        n_edges = len(self.proposal.turns.edges.items)
        n_edges += len(self.powers) * len(self.target.moves.edges.items)
        return _EFFORT_OF_AN_EDGE * n_edges + _EFFORT_OF_A_CALL * (2 + len(self.powers))

    def annealed(self, pace: float, n_draws: int, random: np.random.Generator) -> Sampler | None:
        """With powers so close that a step spreads the log weights by `pace`, in a trial run."""
        if (population := self._scored(self._drawn(n_draws, random), random)) is None:
            return None
        powers = [self.proposal.power]
        while powers[-1] < 1.0 and len(powers) <= _MOST_STEPS:
            step = pace / max(float(population.scores.std()), 1e-9)
            powers.append(min(powers[-1] + step, 2 * powers[-1] + 0.02, 1.0))
            self._step(population, powers[-2], powers[-1], random)
        return Sampler(self.target, self.proposal, tuple(powers[1:])) if powers[-1] == 1.0 else None

    def run(self, size: Size, wish: Wish, seed: np.random.SeedSequence, deadline: float) -> Yield:
        """The deadline, by the wall clock, cuts the sweeps short."""
        random, target = np.random.default_rng(seed), self.target
        population = self._drawn(size.n_draws, random)
        if self.powers and (scored := self._scored(population, random)):
            population = scored
            for before, power in zip(
                (self.proposal.power, *self.powers), self.powers, strict=False
            ):
                self._step(population, before, power, random)
        log_partition = log_mean(population.log_weights) + self.proposal.log_bound
        if log_partition == -math.inf or not size.n_chains:
            return Yield(log_partition, _NO_CHANCES, population.states[:, :0])

        chains = self._survivors(population, size.n_chains, random)
        chances = np.zeros(len(target.places))
        counted = target.counted._replace(logs=np.zeros(target.n_entries * wish.table_marginals))
        seconds, n_averaged = EFFORT_SECONDS * size.n_chains * target.efforts[0], 0
        for number in range(size.n_sweeps):
            is_last = number + 1 == size.n_sweeps or time.time() > deadline
            is_averaged = is_last or number >= size.n_sweeps // 5
            if self.blocks and number % self.sweeps_per_block == 0:
                for states in chains.states.T:
                    self.blocks[random.integers(len(self.blocks))].redraw(states, random)
            self._sweep(target.sweep, chains, 1.0, random, chances if is_averaged else _NO_CHANCES)
            if is_averaged and wish.table_marginals:
                populations.count.compiled_if_slower_than(seconds / 4)(counted, chains)
            n_averaged += is_averaged
            if is_last:
                break
        totals = counted.logs if wish.table_marginals else chances
        kept = random.permutation(size.n_chains)[: wish.n_samples]
        return Yield(log_partition, totals / (n_averaged * size.n_chains), chains.states[:, kept])

    def _drawn(self, n: int, random: np.random.Generator) -> Population:
        turns, states = self.proposal.turns, np.zeros((self.target.n_variables, n), np.int32)
        population = Population.of(states, self.target.most_states)
        draw = populations.draw_from_bound.compiled_if_slower_than(EFFORT_SECONDS * n * self.effort)
        draw(turns, population, random.random(len(turns.variables) * (n + 1)))
        return population

    def _scored(self, population: Population, random: np.random.Generator) -> Population | None:
        """Resampled, so that no draw is impossible. None if all are."""
        if (log_weight := log_mean(population.log_weights)) == -math.inf:
            return None
        population = self._survivors(population, len(population.scores), random)
        population.log_weights[:] = log_weight
        seconds = EFFORT_SECONDS * len(population.scores) * self.target.efforts[1]
        populations.score.compiled_if_slower_than(seconds / 4)(self.target.active, population)
        return population

    def _survivors(self, population: Population, n: int, random: np.random.Generator) -> Population:
        sources: Ints = np.empty(n, np.int64)
        choose = populations.choose_survivors.compiled_if_slower_than(5e-6 * len(population.scores))
        choose(population, random.random(), sources)
        return Population.of(population.states.take(sources, axis=1), self.target.most_states)

    def _step(
        self, population: Population, before: float, power: float, random: np.random.Generator
    ) -> None:
        moves = self.target.moves
        population.log_weights[:] += (power - before) * population.scores
        resample = populations.resample_if_uneven.compiled_if_slower_than(
            1e-7 * population.states.size
        )
        resample(population, moves.variables, random.random())
        self._sweep(moves, population, power, random, _NO_CHANCES)

    def _sweep(
        self,
        turns: Turns,
        population: Population,
        power: float,
        random: np.random.Generator,
        chances: Floats,
    ) -> None:
        n = len(population.scores)
        run = populations.sweep.compiled_if_slower_than(EFFORT_SECONDS * n * self.target.efforts[0])
        run(turns, population, random.random(len(turns.variables) * n), power, chances)
