"""Fitting an HMM: by counting where the states are known, and by Baum-Welch where they are not."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgm.chains.chain import Chain, expected_counts, impossible_sequence
from pgm.chains.constraints import allowed_labels
from pgm.chains.hmm import HMM
from pgm.chains.scores import read_lengths
from pgm.engine.ragged import Bools, Floats, Ints
from pgm.engine.workers import Shared, map_on
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.coding import as_column
from pgm.factors.variable import State, Variable
from pgm.inference.batches import parts_of
from pgm.learn.em import Report, Settings, climb
from pgm.learn.guess import guesses
from pgm.models.conditional import from_counts

_N_GUESSES, _TRIAL_ITERATIONS = 8, 25


def fit_hmm(
    model: HMM | int | Iterable[State],
    x: Any,
    lengths: ArrayLike | None,
    labels: Any,
    settings: Settings,
) -> HMM:
    x = x if hasattr(x, "__len__") else as_column(x, "the observations")
    if not len(x):
        raise InvalidQuestion("there are no observations to fit to")
    if isinstance(model, HMM):
        starts = [model]
    elif isinstance(model, int | np.integer | Iterable):
        starts = guesses(Variable("state", model), x, _N_GUESSES, settings.random)
    else:
        raise InvalidModel(
            f"fit takes a model, or the number or names of an HMM's states, not a {type(model).__name__}"
        )
    data = _Data(starts[0], x, lengths, labels, settings)
    least_gain = settings.least_gain(len(x))
    if data.is_labelled:
        fitted = data.counted(starts[0])
        report = Report((data.step(fitted)[1],), True)
    else:
        if len(starts) > 1:
            trials = [climb(data.step, start, _TRIAL_ITERATIONS, least_gain) for start in starts]
            starts = [max(trials, key=lambda trial: trial[1].history[-1])[0]]
        fitted, report = climb(data.step, copy.copy(starts[0]), settings.max_iterations, least_gain)
    fitted.report = report
    return fitted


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

    def __init__(self, hmm: HMM, x: Any, lengths: ArrayLike | None, labels: Any, settings: Settings) -> None:
        self._observed, self._pseudocount = hmm.emitter.read(x), settings.pseudocount
        self._starts, self._is_batch = read_lengths(lengths, len(self._observed)), lengths is not None
        is_used = np.diff(self._starts) > 0
        self._firsts, self._lasts = self._starts[:-1][is_used], self._starts[1:][is_used] - 1
        if hasattr(labels, "__array__") and np.ndim(labels) == 1:
            labels = as_column(labels, "labels")
        self._allowed = None if labels is None else allowed_labels(hmm.hidden, labels, len(self._observed))
        self.is_labelled = self._allowed is not None and bool((self._allowed.sum(axis=1) == 1).all())
        self._whole, self._executor = _Sequences(self._observed, self._starts, self._allowed), settings.executor
        parts = [slice(None)] if self._executor is None else parts_of(len(self._starts) - 1)
        self._shards = [Shared(self._whole.part(part)) for part in parts]

    def step(self, hmm: HMM) -> tuple[HMM, float]:
        """One iteration of Baum-Welch, and the objective before it."""
        shared = Shared(hmm)
        found = map_on(self._executor, _Sequences.counts, [(shard, shared) for shard in self._shards])
        weights, pairs, log_likelihoods = map(np.concatenate, zip(*found, strict=True)) if found[1:] else found[0]
        if log_likelihoods.min() == -np.inf:
            raise impossible_sequence(self._whole.chain(hmm, self._is_batch), int(log_likelihoods.argmin()))
        objective = float(log_likelihoods.sum())
        if self._pseudocount:
            with np.errstate(divide="ignore"):
                logs = sum(np.log(each).sum() for each in (hmm.start, hmm.transitions, hmm.stop) if each is not None)
            objective += self._pseudocount * float(logs) + hmm.emitter.log_prior(self._pseudocount)
        return self._updated(hmm, weights, pairs.sum(axis=0).reshape(hmm.transitions.shape)), objective

    def counted(self, hmm: HMM) -> HMM:
        assert self._allowed is not None
        k, path = hmm.hidden.size, self._allowed.argmax(axis=1)
        steps = np.delete(path[:-1] * k + path[1:], self._lasts[:-1])
        return self._updated(
            hmm, self._allowed.astype(np.float64), np.bincount(steps, minlength=k * k).reshape(k, k).astype(float)
        )

    def _updated(self, hmm: HMM, weights: Floats, pairs: Floats) -> HMM:
        start = from_counts(weights[self._firsts].sum(axis=0), self._pseudocount, hmm.start)
        if hmm.stop is None:
            transitions, stop = from_counts(pairs, self._pseudocount, hmm.transitions), None
        else:
            counts = np.column_stack([pairs, weights[self._lasts].sum(axis=0)])
            moves = from_counts(counts, self._pseudocount, np.column_stack([hmm.transitions, hmm.stop]))
            transitions, stop = moves[:, :-1], moves[:, -1]
        emitter = hmm.emitter.refit(self._observed, weights, self._pseudocount)
        return HMM(start, transitions, emitter, stop, hmm.states, **hmm.settings)
