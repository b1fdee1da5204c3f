"""Rounds of runs, one for each group, until the samples or the time are used up."""

from __future__ import annotations  # or naming np.random would import it

import math
import time
from typing import Any, NamedTuple

import numpy as np

from pgm.runtime.hardware import Hardware
from pgm.runtime.machine import n_cores
from pgm.runtime.progress import Progress
from pgm.runtime.workers import Shared, map_on
from pgm.wide.sampling.choosing import Choice, n_draws_for
from pgm.wide.sampling.estimates import N_GROUPS, Groups
from pgm.wide.sampling.populations import States
from pgm.wide.sampling.sampler import Sampler, Size, Wish, Yield

_LONGEST_RUN = 2.5e8  # in effort
_SWEEPING_SHARE = 0.3, 0.85  # of a run: without blocks, and with them


class Stop(NamedTuple):
    n_draws: float
    effort: float
    deadline: float  # by the wall clock, which an executor's workers share


class Rounds:
    def __init__(
        self, choice: Choice, wish: Wish, wants_marginals: bool, hardware: Hardware
    ) -> None:
        self._choice, self._wish, self._hardware = choice, wish, hardware
        self._sampler, self._shared = choice.sampler, Shared(choice.sampler)
        self._is_swept = wants_marginals or wish.n_samples > 0
        target = choice.sampler.target
        n_values = target.n_entries if wish.table_marginals else len(target.places)
        self.groups = Groups(n_values * wants_marginals)
        self.n_draws = 0
        self._kept: list[tuple[float, States]] = []

    def run(self, stop: Stop, seed: np.random.SeedSequence, progress: Progress) -> None:
        """The progress bar counts to one."""
        began, spent = time.time(), 0.0
        speed = 1e9 * (self._hardware.n_jobs or n_cores())  # of effort a second
        shown = 0.0
        while self.n_draws < stop.n_draws and spent < stop.effort:
            start = time.time()
            seconds = stop.deadline - start
            if spent and seconds < 0.02 * (stop.deadline - began):
                break
            effort = min(stop.effort - spent, speed * seconds * (0.9 if spent else 0.4))
            size, effort = self._size(
                min(effort / N_GROUPS, _LONGEST_RUN), stop.n_draws - self.n_draws
            )
            self._play(size, stop, seed, is_first=not spent)
            spent += N_GROUPS * effort * 1.01
            speed = N_GROUPS * effort / max(time.time() - start, 1e-6)
            done = max(self.n_draws / stop.n_draws, spent / stop.effort)
            done = max(done, (time.time() - began) / max(stop.deadline - began, 1e-6))
            progress.advance(done - shown)
            shown = done

    def _size(self, effort: float, most_draws: float) -> tuple[Size, float]:
        """Where few draws count, few are swept, and for longer. With it comes its effort."""
        sampler, is_poor = self._sampler, bool(self._sampler.blocks)
        share = _SWEEPING_SHARE[is_poor] * self._is_swept
        n_allowed = math.ceil(min(most_draws, 1e18) / N_GROUPS)
        n_draws = min(n_draws_for(sampler, (1.0 - share) * effort), n_allowed)
        drawing = n_draws * sampler.effort + sampler.overhead
        if not self._is_swept:
            return Size(n_draws), drawing
        sweeping = (
            share / (1.0 - share) * drawing if math.isfinite(most_draws) else effort - drawing
        )
        sweeping = min(sweeping, 100 * drawing if is_poor else drawing)
        n_worthwhile = max(16.0 * n_draws / max(self._choice.variance, 1e-9), 16.0)
        n_affordable = (
            n_draws if math.isfinite(most_draws) else sweeping / sampler.target.efforts[0]
        )
        n_chains = 1 if is_poor else int(min(n_draws, n_worthwhile, n_affordable))
        n_chains = max(n_chains, min(n_draws, self._n_kept), 1)
        each = sampler.sweep_effort(n_chains) + is_poor * 2 * n_chains * sampler.sweep_effort(1)
        n_sweeps = max(round(sweeping / each), 1)
        return Size(n_draws, n_chains, n_sweeps), drawing + n_sweeps * each

    @property
    def _n_kept(self) -> int:
        """Samples, from each run."""
        return math.ceil(2 * self._wish.n_samples / N_GROUPS)

    def _play(self, size: Size, stop: Stop, seed: np.random.SeedSequence, is_first: bool) -> None:
        n_left = int(min(stop.n_draws - self.n_draws, N_GROUPS * size.n_draws))
        counts = [
            n_left // N_GROUPS + (group < n_left % N_GROUPS)
            for group in range(min(N_GROUPS, n_left))
        ]
        wish = self._wish._replace(n_samples=self._n_kept)
        tasks: list[tuple[Any, ...]] = [
            (
                self._shared,
                size._replace(n_draws=n),
                wish,
                own,
                stop.deadline,
                is_first and group < 2,
            )
            for group, (n, own) in enumerate(zip(counts, seed.spawn(len(counts)), strict=True))
        ]
        yields = map_on(self._hardware.executor, _run_in_time, tasks, self._hardware.n_jobs)
        for group, (n, found) in enumerate(zip(counts, yields, strict=True)):
            if found:
                self.n_draws += n
                self.groups.add(group, n, found.log_partition, found.marginals)
                if found.samples.size:
                    self._kept.append((found.log_partition + math.log(n), found.samples))

    def samples(self, is_weighted: bool, random: np.random.Generator) -> States:
        """Each run gives its share, and repeats a draw only if it has too few."""
        logs = np.array([log for log, _ in self._kept]) * is_weighted
        weights = np.exp(logs - logs.max())
        counts = random.multinomial(self._wish.n_samples, weights / weights.sum())
        parts = (
            states.take(np.arange(n), axis=1, mode="wrap")
            for (_, states), n in zip(self._kept, counts, strict=True)
        )
        return np.concatenate(list(parts), axis=1)[:, random.permutation(self._wish.n_samples)]


def _run_in_time(
    sampler: Sampler,
    size: Size,
    wish: Wish,
    seed: np.random.SeedSequence,
    deadline: float,
    is_needed: bool,
) -> Yield | None:
    return sampler.run(size, wish, seed, deadline) if is_needed or time.time() < deadline else None
