"""Fitting an HMM: by counting where the states are known, and by Baum-Welch where they are not."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgm.chains.chain import Chain, expected_counts, impossible_sequence
from pgm.chains.constraints import allowed_labels
from pgm.chains.emissions import KINDS
from pgm.chains.emissions.kind import Emissions
from pgm.chains.hmm import HMM
from pgm.chains.scores import read_lengths
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.coding import Marks, Missing, as_column
from pgm.factors.variable import State, Variable
from pgm.learn.em import Settings, run_em
from pgm.learn.observations import checked_kind, kind_of
from pgm.limits import Memory
from pgm.models.conditional import from_counts
from pgm.results import FitReport
from pgm.runtime.ragged import Bools, Floats, Ints
from pgm.runtime.workers import Shared, map_on, parts_of

_N_GUESSES, _TRIAL_ITERATIONS = 8, 25


def fit_hmm(
    model: HMM | int | Iterable[State],
    x: Any,
    lengths: ArrayLike | None,
    settings: Settings,
    labels: Any,
    emissions: str | None,
    missing: Missing,
    max_memory: Memory,
) -> HMM:
    x = x if hasattr(x, "__len__") else as_column(x, "the observations")
    emissions = checked_kind(emissions)
    if not len(x):
        raise InvalidQuestion("there are no observations to fit to")
    if isinstance(model, HMM):
        if emissions is not None and not isinstance(model.emitter, KINDS[emissions]):
            raise InvalidQuestion(
                f"emissions is {emissions!r}, but the HMM has its own, of another kind"
            )
        starts = [model.with_options(missing, max_memory)]
    elif isinstance(model, int | np.integer | Iterable):
        hidden = Variable("state", model)
        need = 8.0 * hidden.size * (5 * _N_GUESSES * hidden.size + 4 * len(x))
        settings.limits.check_bytes(
            need, f"fitting {hidden.size:,} states", "or fit fewer, or to less data"
        )
        kind = kind_of(x, emissions, Marks.in_sequences(missing), lengths is not None)
        guesses = KINDS[kind].guesses(x, Marks.in_sequences(missing), hidden, settings.random)
        options = {"missing": missing, "max_memory": max_memory}
        starts = list(_random_hmms(hidden, guesses, settings.random, options))
    else:
        raise InvalidModel(
            "fit takes a model, or the number or names of an HMM's states, "
            f"not a {type(model).__name__}"
        )
    data = _Data(starts[0], x, lengths, labels, settings)
    least_gain = settings.least_gain(len(x))
    if data.is_labelled:
        fitted = data.counted(starts[0])
        report = FitReport((data.step(fitted)[1],), True)
    else:
        n_trial_steps = len(starts) * _TRIAL_ITERATIONS if starts[1:] else 0
        data.foresee(starts[0], n_trial_steps + settings.max_iterations * (least_gain is None))
        if len(starts) > 1:
            trials = [run_em(data.step, start, _TRIAL_ITERATIONS, least_gain) for start in starts]
            starts = [max(trials, key=lambda trial: trial[1].history[-1])[0]]
        fitted, report = run_em(data.step, starts[0], settings.max_iterations, least_gain)
    fitted.report = report
    return fitted


def _random_hmms(
    hidden: Variable, guesses: Iterator[Emissions], random: np.random.Generator, options: Any
) -> Iterator[HMM]:
    """Every other one is sticky, since states tend either to last or to take turns."""
    k = hidden.size
    for turn, emissions in enumerate(list(islice(guesses, _N_GUESSES))):
        weights = random.uniform(0.5, 1.0, (k, k)) + 2 * k * np.eye(k) * (turn % 2 == 0)
        transitions = weights / weights.sum(axis=1, keepdims=True)
        yield HMM(np.full(k, 1 / k), transitions, emissions, None, hidden.states, **options)


class _Sequences(NamedTuple):
    observed: Any
    starts: Ints
    allowed: Bools | None

    def part(self, sequences: slice) -> "_Sequences":
        first, last, _ = sequences.indices(len(self.starts) - 1)
        own = slice(self.starts[first], self.starts[last])
        allowed = None if self.allowed is None else self.allowed[own]
        return _Sequences(self.observed[own], self.starts[first : last + 1] - own.start, allowed)

    def chain(self, hmm: HMM, is_batch: bool = True) -> Chain:
        chain = hmm.chain_with(hmm.scores(self.observed, self.starts), is_batch)
        return chain if self.allowed is None else chain.constrain(allowed=self.allowed)

    def counts(self, hmm: HMM) -> tuple[Floats, Floats, Floats]:
        return expected_counts(self.chain(hmm))


class _Data:
    """Observations and labels, read once for every iteration."""

    def __init__(
        self, hmm: HMM, x: Any, lengths: ArrayLike | None, labels: Any, settings: Settings
    ) -> None:
        self._observed, self._pseudocount = hmm.read(x), settings.pseudocount
        self._refit = hmm.emitter.refitter(self._observed, settings.pseudocount)
        # A start or a move that the given model rules out gets no pseudocount.
        self._may_start, self._may_move = hmm.start > 0.0, hmm.moves > 0.0
        self._starts = read_lengths(lengths, len(self._observed))
        self._is_batch = lengths is not None
        is_used = np.diff(self._starts) > 0
        self._firsts = self._starts[:-1][is_used]
        self._lasts = self._starts[1:][is_used] - 1
        if hasattr(labels, "__array__") and np.ndim(labels) == 1:
            labels = as_column(labels, "labels")
        self._allowed = (
            None if labels is None else allowed_labels(hmm.hidden, labels, len(self._observed))
        )
        self.is_labelled = self._allowed is not None and bool(
            (self._allowed.sum(axis=1) == 1).all()
        )
        self._whole = _Sequences(self._observed, self._starts, self._allowed)
        self._executor = settings.executor
        parts = [slice(None)] if self._executor is None else parts_of(len(self._starts) - 1)
        self._shards = [Shared(self._whole.part(part)) for part in parts]

    def foresee(self, hmm: HMM, n_steps: float) -> None:
        if n_steps > 1 and self._executor is None:
            hmm.scores(self._observed, self._starts).arranged(1).foresee_marginals(n_steps)

    def step(self, hmm: HMM) -> tuple[HMM, float]:
        """One iteration of Baum-Welch, and the objective before it."""
        shared = Shared(hmm)
        found = map_on(
            self._executor, _Sequences.counts, [(shard, shared) for shard in self._shards]
        )
        weights, pairs, log_likelihoods = (
            map(np.concatenate, zip(*found, strict=True)) if found[1:] else found[0]
        )
        if log_likelihoods.min() == -np.inf:
            raise impossible_sequence(
                self._whole.chain(hmm, self._is_batch), int(log_likelihoods.argmin())
            )
        objective = float(log_likelihoods.sum())
        if self._pseudocount:
            logs = (
                np.log(hmm.start[self._may_start]).sum() + np.log(hmm.moves[self._may_move]).sum()
            )
            objective += self._pseudocount * float(logs) + hmm.emitter.log_prior(self._pseudocount)
        return self._updated(
            hmm, weights, pairs.sum(axis=0).reshape(hmm.transitions.shape)
        ), objective

    def counted(self, hmm: HMM) -> HMM:
        assert self._allowed is not None
        k, path = hmm.hidden.size, self._allowed.argmax(axis=1)
        steps = np.delete(path[:-1] * k + path[1:], self._lasts[:-1])
        return self._updated(
            hmm,
            self._allowed.astype(np.float64),
            np.bincount(steps, minlength=k * k).reshape(k, k).astype(float),
        )

    def _updated(self, hmm: HMM, weights: Floats, pairs: Floats) -> HMM:
        k = hmm.hidden.size
        counts = (
            pairs
            if hmm.stop is None
            else np.column_stack([pairs, weights[self._lasts].sum(axis=0)])
        )
        start = from_counts(
            weights[self._firsts].sum(axis=0), self._pseudocount * self._may_start, hmm.start
        )
        moves = from_counts(counts, self._pseudocount * self._may_move, hmm.moves)
        stop = None if hmm.stop is None else moves[:, k]
        return HMM(
            start, moves[:, :k], self._refit(hmm.emitter, weights), stop, hmm.states, **hmm.options
        )
