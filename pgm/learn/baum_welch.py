"""One step of fitting an HMM: by counting where the states are known, and else by Baum-Welch."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgm.chains.chain import Chain, expected_counts
from pgm.chains.constraints import allowed_labels
from pgm.chains.emissions.kind import Rules
from pgm.chains.emissions.observed import Observed
from pgm.chains.hmm import HMM
from pgm.chains.moves import Moves
from pgm.chains.scores import read_lengths
from pgm.chains.sequences import impossible_sequence
from pgm.factors.coding import as_column
from pgm.learn.em import Settings
from pgm.models.conditional import from_counts
from pgm.runtime.ragged import Bools, Floats, Ints
from pgm.runtime.workers import Shared, map_on, parts_of


class _Counts(NamedTuple):
    """Expected in some consecutive positions."""

    first: int
    weights: Floats  # of each state at each
    steps: Floats  # along each edge
    durations: Floats | float
    sequences: slice
    log_likelihoods: Floats  # of those sequences, whole


class _Sequences(NamedTuple):
    observed: Observed
    starts: Ints
    allowed: Bools | None

    def part(self, sequences: slice) -> "_Sequences":
        first, last, _ = sequences.indices(len(self.starts) - 1)
        own = slice(self.starts[first], self.starts[last])
        allowed = None if self.allowed is None else self.allowed[own]
        return _Sequences(self.observed[own], self.starts[first : last + 1] - own.start, allowed)

    def chain(self, hmm: HMM, is_batch: bool = True) -> Any:
        rows, numbers = hmm.unary(self.observed)
        if self.allowed is not None:
            own = rows[:] if numbers is None else rows[:][numbers]
            rows, numbers = np.where(self.allowed, own, -np.inf), None
        return hmm.chain_over(rows, numbers, self.starts, is_batch)

    def counts(self, hmm: HMM) -> Iterator[_Counts]:
        chain, edges = self.chain(hmm), hmm.moves.edges
        if hmm.durations is not None:
            uses = chain.expected_uses()
            steps, weights = uses.transitions[edges.sources, edges.targets], uses.unary.copy()
            durations = uses.segments.T + _completed(uses.last_segments.T, hmm.durations)
            yield _Counts(0, weights, steps, durations, slice(None), chain.log_partition())
            return
        for first, weights, windows, sequences, totals in expected_counts(chain):
            steps = windows.sum(axis=0)
            steps = steps if steps.ndim == 1 else steps[edges.sources, 0, edges.targets]
            yield _Counts(first, weights, steps, 0.0, sequences, totals)

    def all_counts(self, hmm: HMM) -> list[_Counts]:
        return list(self.counts(hmm))


def _completed(cut_off: Floats, durations: Floats) -> Floats:
    """A state that a sequence's end cuts off would have lasted that long, or longer."""
    at_least = durations[:, ::-1].cumsum(axis=1)[:, ::-1]
    shares = np.divide(cut_off, at_least, out=np.zeros(cut_off.shape), where=at_least > 0.0)
    counts: Floats = shares.cumsum(axis=1) * durations
    return counts


class Data:
    """Observations and labels, read once for every iteration."""

    def __init__(
        self,
        hmm: HMM,
        x: Any,
        lengths: ArrayLike | None,
        labels: Any,
        settings: Settings,
        rules: Rules,
    ) -> None:
        self._rules, observed = rules, hmm.read(x)
        self.n_positions, self._learns_emissions = len(observed), "emissions" not in rules.fixed
        need = 8.0 * hmm.hidden.size * observed.n_tallied * self._learns_emissions
        settings.limits.check_bytes(need, "the weights of the observations", "or fit to less data")
        # What the given model rules out gets no pseudocount.
        self._supports = [each > 0.0 for each in _rows_of(hmm)]
        starts, self._is_batch = read_lengths(lengths, len(observed)), lengths is not None
        is_used = np.diff(starts) > 0
        self._firsts, self._lasts = starts[:-1][is_used], starts[1:][is_used] - 1
        if hasattr(labels, "__array__") and np.ndim(labels) == 1:
            labels = as_column(labels, "labels")
        allowed = None if labels is None else allowed_labels(hmm.hidden, labels, len(observed))
        are_known = allowed is not None and bool((allowed.sum(axis=1) == 1).all())
        self.is_labelled = are_known and hmm.durations is None
        self._whole, self._executor = _Sequences(observed, starts, allowed), settings.executor
        self._parts = [] if self._executor is None else parts_of(len(starts) - 1)
        self._shards = [Shared(self._whole.part(part)) for part in self._parts]

    def foresee(self, hmm: HMM, n_steps: float) -> None:
        if (
            n_steps > 1
            and self._executor is None
            and isinstance(chain := self._whole.chain(hmm), Chain)
        ):
            chain._arranged.foresee_marginals(n_steps)

    def _counts(self, hmm: HMM) -> Iterator[_Counts]:
        if self._executor is None:
            yield from self._whole.counts(hmm)
            return
        shared, numbers = Shared(hmm), range(len(self._whole.starts) - 1)
        found = map_on(
            self._executor, _Sequences.all_counts, [(each, shared) for each in self._shards]
        )
        for part, blocks in zip(self._parts, found, strict=True):
            for each in blocks:
                own, first = (
                    numbers[part][each.sequences],
                    self._whole.starts[numbers[part].start] + each.first,
                )
                yield each._replace(first=first, sequences=slice(own.start, own.stop))

    def step(self, hmm: HMM) -> tuple[HMM, float]:
        """One iteration of Baum-Welch, and the objective before it."""
        log_likelihoods = np.zeros(len(self._whole.starts) - 1)

        def possible() -> Iterator[_Counts]:
            for each in self._counts(hmm):
                log_likelihoods[each.sequences] = each.log_likelihoods
                if each.log_likelihoods.min(initial=0.0) == -np.inf:
                    chain = self._whole.chain(hmm, self._is_batch)
                    raise impossible_sequence(chain, int(log_likelihoods.argmin()))
                yield each

        return self._updated(hmm, hmm.moves, possible()), float(
            log_likelihoods.sum()
        ) + self._log_prior(hmm)

    def _log_prior(self, hmm: HMM) -> float:
        if not (pseudocount := self._rules.pseudocount):
            return 0.0
        rows = zip(_NAMES, _rows_of(hmm), self._supports, strict=True)
        logs = sum(
            np.log(each[may]).sum() for name, each, may in rows if name not in self._rules.fixed
        )
        own = hmm.emitter.log_prior(pseudocount) if self._learns_emissions else 0.0
        return pseudocount * float(logs) + own

    def counted(self, hmm: HMM) -> HMM:
        assert self._whole.allowed is not None
        path = self._whole.allowed.argmax(axis=1)
        moves, steps = hmm.moves.with_edges(
            np.delete(path, self._lasts), np.delete(path, self._firsts)
        )
        self._supports[1] = moves.every_probability > 0.0
        weights = self._whole.allowed.astype(np.float64)
        return self._updated(hmm, moves, [_Counts(0, weights, steps, 0.0, slice(0), steps)])

    def _updated(self, hmm: HMM, moves: Moves, blocks: Iterable[_Counts]) -> HMM:
        rules, k = self._rules, hmm.hidden.size
        tally = self._whole.observed.tally(k) if self._learns_emissions else None
        (starts, stops), steps, durations = (
            np.zeros((2, k)),
            np.zeros(len(moves.edges)),
            np.zeros(()),
        )
        for first, weights, own_steps, own_durations, _, _ in blocks:
            for totals, positions in ((starts, self._firsts), (stops, self._lasts)):
                own = positions[slice(*positions.searchsorted([first, first + len(weights)]))]
                totals += weights[own - first].sum(axis=0)
            steps, durations = steps + own_steps, durations + own_durations
            if tally is not None:
                tally.add(first, weights)
        extra = [rules.pseudocount * each for each in self._supports]
        start, lasting = hmm.start, hmm.durations
        if "start" not in rules.fixed:
            start = from_counts(starts, extra[0], start)
        if "transitions" not in rules.fixed:
            moves = moves.from_counts(
                extra[1] + (steps if moves.stop is None else np.append(steps, stops))
            )
        if lasting is not None and "durations" not in rules.fixed:
            lasting = from_counts(durations, extra[2], lasting)
        emitter = hmm.emitter if tally is None else hmm.emitter.refitted(tally, rules)
        return hmm.with_parameters(start, moves, emitter, lasting)


_NAMES = ("start", "transitions", "durations")


def _rows_of(hmm: HMM) -> list[Floats]:
    return [
        hmm.start,
        hmm.moves.every_probability,
        np.empty(0) if hmm.durations is None else hmm.durations,
    ]
