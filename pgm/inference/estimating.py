"""One question put to the samplers: their trials, their rounds, and how good the outcome is."""

from __future__ import annotations  # or naming np.random would import it

import math
from typing import NamedTuple

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.errors import TooLarge
from pgm.inference.bucket_passes import BucketPasses
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Asked
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.questions.sampling import SampleQuestion
from pgm.limits import Limits
from pgm.results import Precision
from pgm.runtime.hardware import Hardware
from pgm.runtime.jit import KERNELS, foresee, seconds_waited
from pgm.runtime.machine import n_cores
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import starts_of
from pgm.wide.sampling.blocks import PLANNING_EFFORT_PER_AXIS, Block, BlockMaker
from pgm.wide.sampling.choosing import Recipe, Trials, n_draws_for
from pgm.wide.sampling.estimates import N_GROUPS, Means
from pgm.wide.sampling.populations import EFFORT_SECONDS, States
from pgm.wide.sampling.rounds import Rounds, Stop
from pgm.wide.sampling.sampler import Proposal, Target, Wish

_USUAL_EFFORT = 8e9  # about four seconds of two cores
_TRIAL_SHARE = 0.25
_HURRIED_SHARE = 0.04  # of the effort, past which a search for an order is not worth it
_BOUND_SHARE = 0.001  # of the effort, as the work of one pass of a bound
_EFFORT_PER_WORK = 25.0  # of a bound, with its usual passes
_POOR = 1.0  # a variance of log Z in a run, past which exact blocks are worth their cost
_BLOCK_SHARE, _MOST_BLOCKS = 0.08, 24
_USUAL_ENTRIES = 2**16
_MOST_MEAN_ERROR = 0.01  # of a variable's least certain state, in an answer that has converged


class Settings(NamedTuple):
    seconds: float
    n_samples: float
    max_entries: int | None
    limits: Limits
    hardware: Hardware


class Estimation:
    """`means` is None on proof of impossibility, or if no marginals were wanted."""

    def __init__(
        self,
        settings: Settings,
        network: Network,
        asked: Asked,
        evidence: Evidence,
        random: np.random.Generator,
        began: float,
    ) -> None:
        self._settings, self._network, self._evidence = settings, network, evidence
        self._random, self._origin = random, began - seconds_waited()
        self._task = task = SampleQuestion.about(asked, evidence).task(network)
        self.target = Target(task, network.conditioned_on(evidence))
        self.means: Means | None = None
        self.log_partition = -math.inf  # without the evidence's constant
        self.report = Precision(True, 0, math.inf, 0.0, -math.inf, 0.0, -math.inf, -math.inf)

        seconds, n_samples, _, _, hardware = settings
        by_time = 1e9 * seconds * (hardware.n_jobs or n_cores())
        by_count = max(4.0 * n_samples * self.target.efforts[0], 1e7)
        self._is_counted = min(by_time, by_count) == math.inf
        self._effort = _USUAL_EFFORT if self._is_counted else min(by_time, by_count)

    def run(self, wish: Wish, wants_marginals: bool) -> None:
        settings, constant = self._settings, self._evidence.log_constant
        if constant == -math.inf:
            return
        n_values = self.target.n_entries if wish.table_marginals else len(self.target.places)
        settings.limits.check_bytes(
            8.0 * 4 * N_GROUPS * n_values * wants_marginals,
            "this estimate",
            "or name fewer variables",
        )
        folders: tuple[str, ...] = ("wide.sampling.",)
        if settings.seconds < math.inf:  # or the bound would compile in the trials' time
            folders += ("wide.bounding.",)
        own = [each for each in KERNELS if each.source.name.startswith(folders)]
        foresee(own, EFFORT_SECONDS * self._effort)
        of_trials, of_rounds = np.random.SeedSequence(self._random.integers(2**63)).spawn(2)
        with Progress(1.0 / (1.0 - _TRIAL_SHARE), "is sampling") as progress:
            trials = Trials(self.target, self._proposal, of_trials, settings.hardware.n_jobs)
            effort = _TRIAL_SHARE * min(self._effort, 10 * _USUAL_EFFORT)
            deadline = self._began + 1.3 * _TRIAL_SHARE * settings.seconds
            choice = trials.best(effort, self._bound_effort, deadline)
            if choice.log_bound == -math.inf:
                return
            if wants_marginals and choice.variance > _POOR * n_draws_for(
                choice.sampler, self._effort / 100
            ):
                choice.sampler.blocks = self._blocks()
            progress.advance(_TRIAL_SHARE / (1.0 - _TRIAL_SHARE))
            effort = (1.0 - _TRIAL_SHARE) * self._effort if self._is_counted else math.inf
            self._rounds = rounds = Rounds(choice, wish, wants_marginals, settings.hardware)
            deadline = self._began + 0.98 * settings.seconds - 1e-6 * n_values
            rounds.run(Stop(settings.n_samples, effort, deadline), of_rounds, progress)
        if not rounds.groups.has_draws:
            raise TooLarge(
                f"none of {rounds.n_draws:,} draws has any weight, though the evidence may be "
                "possible; give more time, samples or max_entries, or search with argmax"
            )
        bound = choice.log_bound
        if self._network.is_directed and not self._evidence.weighted:  # Z is a probability
            bound = min(bound, 0.0)
        is_confirmed = rounds.groups.is_confirmed(choice)
        interval = rounds.groups.log_partition(is_confirmed, choice.least_log_partition, bound)
        self.log_partition = float(interval.estimate)
        converged, mean_error = interval.is_tight, 0.0
        n_effective = rounds.groups.n_effective
        if wants_marginals:
            self.means = means = rounds.groups.means(is_confirmed)
            mean_error, n_effective = self._mean_error(means, wish), means.n_effective
            converged = (
                interval.is_tight or not means.is_weighted
            ) and mean_error <= _MOST_MEAN_ERROR
        self.report = Precision(
            bool(converged),
            rounds.n_draws,
            min(n_effective, 1e18),
            mean_error,
            float(interval.estimate + constant),
            interval.error,
            float(interval.lower + constant),
            float(interval.upper + constant),
        )

    @property
    def _began(self) -> float:
        """Later by any wait for the compiler, which could otherwise leave no time to sample."""
        return self._origin + seconds_waited()

    def samples(self) -> States | None:
        return self._rounds.samples(self.means.is_weighted, self._random) if self.means else None

    def _mean_error(self, means: Means, wish: Wish) -> float:
        if not len(means.errors):
            return 0.0
        if wish.table_marginals:
            return float(np.maximum.reduceat(means.errors, self._network.stored.starts[:-2]).mean())
        sweep = self.target.sweep
        greatest = np.maximum.reduceat(means.errors, starts_of(sweep.sizes)[:-1])
        is_visible = sweep.variables < self._network.n_visible
        return float(greatest[is_visible].mean()) if is_visible.any() else 0.0

    @property
    def _bound_work(self) -> float:
        return min(_BOUND_SHARE * self._effort, 1e8)

    @property
    def _planning_effort(self) -> float:
        return PLANNING_EFFORT_PER_AXIS * len(self.target.active.scopes.items)

    @property
    def _bound_effort(self) -> float:
        return _EFFORT_PER_WORK * self._bound_work + 2 * self._planning_effort

    def _blocks(self) -> tuple[Block, ...]:
        settings, model = self._settings, self._network.conditioned_on(self._evidence)
        n_blocks = min(
            max(int(_BLOCK_SHARE * self._effort / self._planning_effort), 2), _MOST_BLOCKS
        )
        most_entries = settings.max_entries or _USUAL_ENTRIES
        maker = BlockMaker(self._task, model, most_entries, settings.limits)
        return maker.blocks(n_blocks, settings.hardware.n_jobs)

    def _proposal(self, recipe: Recipe) -> Proposal:
        settings, n_variables = self._settings, len(self.target.moves.variables)
        is_hurried = self._planning_effort > _HURRIED_SHARE * max(self._effort, _USUAL_EFFORT / 10)
        most_entries = max(int(self._bound_work / max(n_variables, 1)), 16)
        buckets = BucketPasses(
            settings.limits._replace(memory=settings.limits.memory / 8),
            max_iterations=min(recipe.n_passes, 2) if is_hurried else recipe.n_passes,
            usual_work=self._bound_work,
            usual_entries=min(settings.max_entries or _USUAL_ENTRIES, most_entries),
            keeps_order=is_hurried,
            shuffle=recipe.shuffle,
            power=recipe.power,
        )
        question = LogPartitionQuestion.about(None, self._evidence)
        *_, last = buckets.passes(self._network, question, self._evidence)
        return Proposal.of(last.run, last.bound, recipe.power)
