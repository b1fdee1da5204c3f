"""Hidden Markov models, which hold no recursion: they turn observations into a Chain."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm.arguments import checked_count, checked_jobs, seeded
from pgm.chains.chain import Chain, chain_of
from pgm.chains.emissions import Categorical, Emissions, FromFunction
from pgm.chains.emissions.observed import Observed
from pgm.chains.moves import Moves, hmm_table
from pgm.chains.scores import Scores, read_lengths
from pgm.chains.segment_chain import SegmentChain
from pgm.chains.stored_hmm import hmm_document, read_hmm
from pgm.chains.tracker import Tracker, filter_in_blocks
from pgm.chains.unrolling import as_dgm, as_evidence, walk_until_stopped
from pgm.documents import Reader
from pgm.engine.chain.batch import RowSource
from pgm.engine.segments.segment_run import SegmentScores
from pgm.errors import InvalidModel
from pgm.factors.aligning import carries_labels, first_labels, labels_along
from pgm.factors.checks import frozen
from pgm.factors.coding import Marks, Missing, as_marks, decode
from pgm.factors.factor import Entries
from pgm.factors.variable import State, Variable
from pgm.limits import Memory, read_limits
from pgm.models.conditional import rescaled_rows
from pgm.models.dgm import DGM
from pgm.results import FitReport, PathExplanation
from pgm.runtime.ragged import Floats, Ints, ints

_IN_DOCUMENT = ("hidden", "missing", "_start", "_moves", "_durations", "_no_scores", "n_fitted")


class HMM:
    """p(x, y) = start(y_0) * prod transitions(y_t-1, y_t) * prod emissions(y_t, x_t) *
    stop(y_last).

    All are probabilities. With `stop`, a row of transitions and its stop probability sum to one
    together. `emissions` is a K x V table, any `Emissions`, or a function from observations to
    T x K log-likelihoods. `transitions` may be a SciPy sparse array. Tables with labels, such as
    dicts and pandas frames, are aligned by them. An observation of None or NaN is missing, and so
    is any mark named in `missing`, here or in a question.

    With `durations`, which is K x L, a state lasts from 1 to L steps before each transition.

    With `lengths`, sequences lie end to end, as in `Chain`.
    """

    missing: tuple[State, ...] = ()
    n_fitted: int | None = None  # the parameters that a fit was free to choose
    _durations: Floats | None = None

    def __init__(
        self,
        start: Entries,
        transitions: Entries,
        emissions: Entries | Emissions | Callable[[Any], ArrayLike],
        stop: Entries | None = None,
        states: Iterable[State] | None = None,
        symbols: Iterable[State] | None = None,
        *,
        durations: Entries | None = None,
        missing: Missing = None,
        max_memory: Memory = None,
        n_jobs: int | None = None,
    ) -> None:
        if states is None:
            states = first_labels(
                start,
                None if hasattr(transitions, "tocoo") else transitions,
                emissions,
                stop,
                durations,
            ) or getattr(emissions, "states", None)
        hidden = Variable("state", np.size(start) if states is None else states)  # type: ignore[arg-type]
        self.set_up(hidden, start, transitions, emissions, stop, symbols, durations)
        self.missing = tuple(as_marks(missing))
        self.settings: dict[str, Any] = {"max_memory": max_memory, "n_jobs": n_jobs}

    def set_up(
        self,
        hidden: Variable,
        start: Any,
        transitions: Any,
        emissions: Any,
        stop: Any,
        symbols: Any,
        durations: Any,
    ) -> None:
        self.hidden = hidden
        self.settings = {"max_memory": None, "n_jobs": None}
        self.report: FitReport | None = None  # `fit` says here how it went
        self._start = frozen(rescaled_rows([], hmm_table([hidden], start, "start"), "start"))
        self._moves = (
            transitions if isinstance(transitions, Moves) else Moves.of(hidden, transitions, stop)
        )
        self.emitter = _read_emissions(emissions, hidden, symbols)
        self._durations = None if durations is None else _read_durations(durations, hidden)

    def with_parameters(
        self, start: Floats, moves: Moves, emitter: Emissions, durations: Floats | None
    ) -> "HMM":
        """They are known to be valid."""
        other = copy.copy(self)
        vars(other).pop("_no_scores", None)
        other._start, other._moves, other.emitter = frozen(start), moves, emitter
        other._durations = None if durations is None else frozen(durations)
        return other

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _IN_DOCUMENT}
        is_stored = self.emitter.is_numbers_alone
        code = None if is_stored else self.emitter
        return state | {"document": hmm_document(self, list, is_stored), "emitter": code}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "document" not in state:  # release 0.1 pickled the objects themselves
            vars(self).update(state, _moves=Moves.of_table(state["_moves"]))
            state = self.__getstate__()
        others, reader = dict(state), Reader("the pickle")
        reader.check_heading(document := others.pop("document"), ["hmm"])
        vars(self).pop("_no_scores", None)
        read_hmm(self, document, reader, others.pop("emitter"))
        vars(self).update(others)

    def with_options(self, missing: Missing, max_memory: Memory) -> "HMM":
        """A copy that takes more marks as missing, and has another limit if one is given."""
        other = copy.copy(self)
        other.missing = tuple(dict.fromkeys([*self.missing, *as_marks(missing)]))
        other.settings = self.settings | ({} if max_memory is None else {"max_memory": max_memory})
        return other

    @property
    def moves(self) -> Moves:
        return self._moves

    @property
    def states(self) -> tuple[State, ...]:
        """The hidden states' labels."""
        return self.hidden.states

    @property
    def symbols(self) -> tuple[State, ...] | None:
        """The labels of the emission table's columns, if there is one."""
        return self.emitter.symbols.states if isinstance(self.emitter, Categorical) else None

    @property
    def start(self) -> Floats:
        """The first state's probabilities."""
        return self._start

    @property
    def transitions(self) -> Any:
        """K x K probabilities, as [from, to]; a sparse array, if that was given."""
        return self._moves.shown

    @property
    def stop(self) -> Floats | None:
        """Each state's probability of ending the sequence, if the model has them."""
        return self._moves.stop

    @property
    def durations(self) -> Floats | None:
        """K x L probabilities of lasting 1, 2, ... steps, if the model has them."""
        return self._durations

    @property
    def n_parameters(self) -> int:
        """How many numbers its fit was free to choose, or else a fit from here would be."""
        return (
            self.n_free(frozenset(), self.hidden.size) if self.n_fitted is None else self.n_fitted
        )

    def n_free(self, fixed: frozenset[str], n_distinct: int) -> int:
        """A probability of zero stays zero, and each row sums to one."""
        k = self.hidden.size
        counts = {
            "start": np.count_nonzero(self._start) - 1,
            "transitions": np.count_nonzero(self._moves.every_probability) - k,
            "durations": 0 if self._durations is None else np.count_nonzero(self._durations) - k,
        }
        own = 0 if "emissions" in fixed else self.emitter.n_free(n_distinct, fixed)
        return int(own + sum(count for name, count in counts.items() if name not in fixed))

    @property
    def emissions(self) -> Any:
        """The table, the `Emissions` or the function."""
        if isinstance(self.emitter, Categorical):
            return self.emitter.table.values
        return self.emitter.function if isinstance(self.emitter, FromFunction) else self.emitter

    def read(self, x: Any, missing: Missing = None) -> Observed:
        """Observations in the form that `scores` takes."""
        return self.emitter.read(x, Marks.in_sequences([*self.missing, *as_marks(missing)]))

    def chain(self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None) -> Any:
        """The states given x, as a `Chain` or a `SegmentChain` whose log Z is log p(x)."""
        observed = self.read(x, missing)
        return self.chain_over(
            *self.unary(observed), read_lengths(lengths, len(observed)), lengths is not None
        )

    def unary(self, observed: Observed) -> tuple[RowSource, Any]:
        return self.emitter.scores(
            observed, self.hidden.size, checked_jobs(self.settings["n_jobs"])
        )

    def chain_over(self, rows: RowSource, numbers: Any, starts: Ints, is_batch: bool) -> Any:
        if self._durations is None:
            return self.plain_chain(
                replace(self._no_scores, starts=starts, unary=rows, row_numbers=numbers), is_batch
            )
        k = self.hidden.size
        read_limits(self.settings["max_memory"]).check_bytes(
            16.0 * k * starts[-1], "an HMM with durations", "or use fewer positions at a time"
        )
        with np.errstate(divide="ignore"):
            # Without stop the sequence is cut off, so its last state has lasted at least so long.
            at_least = np.log(self._durations[:, ::-1].cumsum(axis=1)[:, ::-1].T)
            scores = SegmentScores(
                np.log(self._durations.T),
                np.log(self._moves.in_full),
                np.log(self._start),
                np.zeros(k) if self.stop is None else np.log(self.stop),
                rows[:] if numbers is None else rows[:][numbers],
                at_least if self.stop is None else None,
            )
        return SegmentChain.around(scores, starts, self.hidden, is_batch, **self.settings)

    @cached_property
    def _no_scores(self) -> Scores:
        """With durations, over pairs of a state and the steps that it has left."""
        start, moves = self._start, self._moves
        if self._durations is not None:
            start, moves = (
                (start[:, None] * self._durations).ravel(),
                moves.counting_down(self._durations),
            )
        with np.errstate(divide="ignore"):
            opening, closing = (
                {1: np.log(start)},
                {} if moves.stop is None else {1: np.log(moves.stop)},
            )
        return Scores(
            len(start),
            1,
            ints([0, 0]),
            np.empty((0, len(start))),
            None,
            moves.logs,
            opening,
            closing,
        )

    def forward_scores(self, unary: Floats, starts: Ints) -> Scores:
        """From T x K log-likelihoods, for filtering, whose results `by_state` reads."""
        if self._durations is not None:
            unary = unary.repeat(self._durations.shape[1], axis=1)
        return replace(self._no_scores, starts=starts, unary=unary)

    def by_state(self, logs: Floats) -> Floats:
        weights = np.exp(logs)
        if self._durations is None:
            return weights
        return np.asarray(weights.reshape(*logs.shape[:-1], *self._durations.shape).sum(axis=-1))

    def plain_chain(self, scores: Scores, is_batch: bool) -> Chain:
        labels = (
            self.hidden
            if scores.n_labels == self.hidden.size
            else Variable("state", scores.n_labels)
        )
        return chain_of(scores, labels, is_batch, **self.settings)

    def log_likelihood(
        self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None
    ) -> Any:
        """log p(x), or an array of one for each sequence."""
        return self.chain(x, lengths, missing=missing).log_partition()

    def marginals(
        self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None
    ) -> Floats:
        """Smoothing: P(y_t | all of x), as T x K."""
        marginals: Floats = self.chain(x, lengths, missing=missing).marginals()
        return marginals

    def marginal_blocks(
        self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None
    ) -> Iterator[tuple[int, Floats]]:
        """The same in bounded memory, a block at a time, each with its first position."""
        chain = self.chain(x, lengths, missing=missing)
        return (
            chain.marginal_blocks() if isinstance(chain, Chain) else iter([(0, chain.marginals())])
        )

    def aic(self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None) -> float:
        """Akaike's criterion, 2 n_parameters - 2 log p(x). Lower is better."""
        return 2.0 * (
            self.n_parameters - float(np.sum(self.log_likelihood(x, lengths, missing=missing)))
        )

    def bic(self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None) -> float:
        """The Bayesian criterion, n_parameters log T - 2 log p(x). Lower is better."""
        chain = self.chain(x, lengths, missing=missing)
        return self.n_parameters * math.log(max(len(chain), 1)) - 2.0 * float(
            np.sum(chain.log_partition())
        )

    def argmax(
        self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None
    ) -> PathExplanation:
        """The Viterbi path, whose log score is log p(x, y)."""
        best: PathExplanation = self.chain(x, lengths, missing=missing).argmax()
        return best

    def filter(
        self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None
    ) -> Floats:
        """P(y_t | x up to t), as T x K. The sequence may go on, so `stop` plays no part."""
        observed = self.read(x, missing)
        starts = read_lengths(lengths, len(observed))
        return filter_in_blocks(self, observed, starts, lengths is not None)

    def tracker(self) -> Tracker:
        """A filter that takes one observation at a time."""
        return Tracker(self, self._no_scores.opening[1])

    def next_symbol(self, x: Any = ()) -> Floats:
        """The probability of each symbol coming after x.

        With `stop`, what is left is that of the end.
        """
        tracker = self.tracker()
        tracker.extend(x)
        return tracker.next_symbol()

    def sample(
        self, length: int | None = None, seed: int | np.random.Generator | None = None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Observations and their states, of the given length or until the model stops."""
        random = seeded(seed)
        if length is None:
            path = walk_until_stopped(self, random)
        else:
            starts, k = ints([0, checked_count(length, "length")]), self.hidden.size
            numbered = copy.copy(self)
            numbered.hidden = Variable("state", k)
            (path,) = numbered.chain_over(
                np.zeros((1, k)), np.zeros(length, np.int64), starts, False
            ).sample(1, random)
        return self.emitter.sample(path, random), decode(self.hidden, path)

    def to_dgm(self, length: int) -> DGM:
        """The HMM unrolled, with variables ("state", t) and, if it has symbols, ("symbol", t).

        With `stop`, states and symbols gain an absorbing "<end>", and there is a last ("state",
        length).
        """
        return as_dgm(self, checked_count(length, "length"))

    def evidence(self, x: Any) -> dict[str, Any]:
        """The `given` and `likelihood` that stand for x in `to_dgm(len(x))`."""
        return as_evidence(self, self.read(x))

    def __repr__(self) -> str:
        emitted = (
            f"{len(self.symbols):,} symbols"
            if self.symbols
            else f"emissions from {self.emissions!r:.60}"
        )
        return f"<HMM with {self.hidden.size} states and {emitted}>"


def _read_durations(durations: Any, hidden: Variable) -> Floats:
    """Labelled columns are lengths."""
    lengths: Any = (
        np.shape(durations)[-1] if not carries_labels(durations) and np.ndim(durations) else 1
    )
    if carries_labels(durations):
        lengths = labels_along(range(2), durations, "durations", by_name=False)[1]
    scope = [
        hidden,
        Variable("duration", range(1, (lengths if isinstance(lengths, int) else len(lengths)) + 1)),
    ]
    return frozen(rescaled_rows([hidden], hmm_table(scope, durations, "durations"), "durations"))


def _read_emissions(emissions: Any, hidden: Variable, symbols: Iterable[State] | None) -> Emissions:
    if not isinstance(emissions, Emissions) and not callable(emissions):
        return Categorical.of(emissions, hidden, symbols)
    if symbols is not None:
        raise InvalidModel("only a table of emissions has symbols")
    if isinstance(emissions, Emissions):
        return emissions.in_order_of(hidden)
    return FromFunction(emissions, hidden)
