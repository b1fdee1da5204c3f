"""Which sampler to use, by trials.

Every run's estimate of Z is right on average, so a noisy one is mostly too low. Of samplers that
are given equal efforts, the best therefore has the highest mean of log Z. One that misses a mode
shows in the same way.
"""

from __future__ import annotations  # or naming np.random would import it

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pgm.engine.numerics import log_mean
from pgm.runtime.ragged import Floats
from pgm.runtime.threads import map_in_threads
from pgm.wide.sampling.sampler import Proposal, Sampler, Size, Target, Wish

MOST_STATES_IN_A_RUN = 2**21


class Recipe(NamedTuple):
    """For a bound."""

    shuffle: int | None  # seeds the noise in its order; None for the best of the usual orders
    n_passes: int
    power: float = 1.0


_PLAIN = [Recipe(None, 8), Recipe(None, 2), Recipe(1, 8), Recipe(2, 3)]
_TEMPERED = [Recipe(None, 3, power) for power in (0.25, 0.05, 0.5, 0.12)]
_MORE = [Recipe(number, (8, 3, 1, 5)[number % 4]) for number in range(3, 19)]
_PACE = 0.25  # of annealing
_LEAST_ANNEALED = 8  # draws in a first trial
_RUNS_IN_A_TRIAL, _RUNS_IN_THE_FINAL = 6, 10
_SURE_GAP, _SURE_SPREAD = 3.0, 0.1  # of log Z, under which no other sampler need be tried
_LOSS_OF_NOTHING = 3.0  # how far below the worst other run one counts that finds nothing


@dataclass
class Trial:
    sampler: Sampler
    n_draws: int  # in each run
    log_partitions: list[float] = field(default_factory=list)


class Choice(NamedTuple):
    sampler: Sampler
    log_bound: float  # the least upper bound of any trial
    variance: float  # of log Z in a run, times its number of draws
    least_log_partition: float  # that the trials make all but certain
    second_opinion: float  # the greatest estimate of log Z by any other sampler


class Trials:
    """`propose` costs about `recipe_effort`. All takes about `effort`, or ends by the deadline."""

    def __init__(
        self,
        target: Target,
        propose: Callable[[Recipe], Proposal],
        seed: np.random.SeedSequence,
        n_threads: int | None,
    ) -> None:
        self._target, self._propose, self._seed, self._n_threads = target, propose, seed, n_threads
        self._trials: list[Trial] = []
        self._all_logs: list[float] = []
        self._log_bound = math.inf

    def best(self, effort: float, effort_of_a_bound: float, deadline: float) -> Choice:
        """Half of the effort goes to trying samplers, and half to telling the better ones apart."""
        recipes = [
            _PLAIN[0],
            _TEMPERED[0],
            _PLAIN[1],
            _TEMPERED[1],
            *_PLAIN[2:],
            *_TEMPERED[2:],
            *_MORE,
        ]
        self._run_effort = effort / 2 / len(recipes) / _RUNS_IN_A_TRIAL
        self._enter(recipes[:1])
        first, left = self._trials[0], effort / 2
        logs = np.array(first.log_partitions)
        if self._log_bound == -math.inf or (
            logs.min() > self._log_bound - _SURE_GAP and logs.std() < _SURE_SPREAD
        ):
            return self._choice()
        least_run = first.sampler.effort + first.sampler.overhead
        for start in range(1, len(recipes), 2):
            left -= 2 * (effort_of_a_bound + _RUNS_IN_A_TRIAL * max(self._run_effort, least_run))
            if left < -effort / 2 or time.time() > deadline or self._log_bound == -math.inf:
                break
            self._enter(recipes[start : start + 2])
        finalists = self._leaders()
        if len(finalists) > 1 and time.time() < deadline:
            # Longer runs favour annealing, so the best of each kind meet again.
            run_effort = effort / 2 / len(finalists) / _RUNS_IN_THE_FINAL
            self._trials = [
                Trial(each.sampler, n_draws_for(each.sampler, run_effort)) for each in finalists
            ]
            self._run(self._trials, _RUNS_IN_THE_FINAL)
        return self._choice()

    def _enter(self, recipes: list[Recipe]) -> None:
        pairs = list(zip(recipes, self._seed.spawn(len(recipes)), strict=True))
        made = map_in_threads(lambda pair: self._trial(*pair), pairs, self._n_threads)
        for trial in filter(None, made):
            proposal = trial.sampler.proposal
            if proposal.power == 1.0:
                self._log_bound = min(self._log_bound, proposal.log_bound)
            self._trials.append(trial)
        self._run([each for each in made if each], _RUNS_IN_A_TRIAL)
        self._trials = self._leaders()  # each holds its tables

    def _leaders(self) -> list[Trial]:
        ranked = self._ranked()
        annealed = [each for each in ranked if each.sampler.powers]
        return [each for each in ranked if not each.sampler.powers][:3] + annealed[:2]

    def _trial(self, recipe: Recipe, seed: np.random.SeedSequence) -> Trial | None:
        if recipe.power < 1.0 and self._run_effort < 10 * _LEAST_ANNEALED * self._target.efforts[1]:
            return None
        sampler: Sampler | None = Sampler(self._target, self._propose(recipe))
        if sampler and recipe.power < 1.0:
            sampler = sampler.annealed(_PACE, 32, np.random.default_rng(seed))
            if sampler and _LEAST_ANNEALED * sampler.effort > self._run_effort:
                return None
        return Trial(sampler, n_draws_for(sampler, self._run_effort)) if sampler else None

    def _run(self, trials: list[Trial], n_runs: int) -> None:
        runs = [each for each in trials for _ in range(n_runs)]
        pairs = list(zip(runs, self._seed.spawn(len(runs)), strict=True))

        def run(pair: tuple[Trial, np.random.SeedSequence]) -> float:
            trial, seed = pair
            return trial.sampler.run(Size(trial.n_draws), Wish(), seed, math.inf).log_partition

        for trial, log in zip(runs, map_in_threads(run, pairs, self._n_threads), strict=True):
            trial.log_partitions.append(log)
            self._all_logs.append(log)

    def _logs_of(self, trial: Trial) -> Floats:
        found = [each for each in self._all_logs if each > -math.inf] or [0.0]
        logs = np.array(trial.log_partitions)
        shifted: Floats = np.maximum(logs, min(found) - _LOSS_OF_NOTHING) - max(found)
        return shifted

    def _ranked(self) -> list[Trial]:
        """Halfway between the mean of the logs and the log of the mean, as longer runs would be."""

        def merit(trial: Trial) -> float:
            logs = self._logs_of(trial)
            # Without annealing, a spread of weights comes with a heavy tail.
            risk = (0.3 if trial.sampler.powers else 1.5) * float(logs.std())
            return float(logs.mean() + log_mean(logs)) - risk

        return sorted(self._trials, key=merit, reverse=True)

    def _choice(self) -> Choice:
        best = self._ranked()[0]
        variance = float(self._logs_of(best).var()) * best.n_draws
        # By Markov's inequality, the mean of all the runs is rarely a hundred times too high.
        least = log_mean(np.array(self._all_logs)) - math.log(100.0)
        others = (log_mean(np.array(each.log_partitions)) for each in self._ranked()[1:])
        return Choice(
            best.sampler, self._log_bound, variance, least, max(others, default=-math.inf)
        )


def n_draws_for(sampler: Sampler, effort: float) -> int:
    most = MOST_STATES_IN_A_RUN // max(sampler.target.n_variables, sampler.target.most_states)
    return max(int(min((effort - sampler.overhead) / sampler.effort, most)), 1)
