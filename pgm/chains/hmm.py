"""Hidden Markov models, which hold no recursion: they turn observations into a Chain."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm.arguments import checked_count, seeded
from pgm.chains.chain import Chain, chain_of, filtered
from pgm.chains.emissions import KINDS
from pgm.chains.emissions.categorical import Categorical
from pgm.chains.emissions.from_function import FromFunction
from pgm.chains.emissions.kind import Emissions
from pgm.chains.scores import Scores, read_lengths
from pgm.chains.stored_hmm import hmm_arguments, hmm_document
from pgm.chains.tracker import Tracker
from pgm.documents import Reader
from pgm.errors import InvalidModel, InvalidQuestion, TooLarge
from pgm.factors.aligning import first_labels
from pgm.factors.checks import checked_table, frozen
from pgm.factors.coding import Marks, Missing, as_marks, decode
from pgm.factors.factor import Entries, adopt
from pgm.factors.variable import State, Variable
from pgm.limits import Memory
from pgm.models.conditional import rescaled_rows
from pgm.models.dgm import DGM
from pgm.results import FitReport, PathExplanation
from pgm.runtime.ragged import Floats, Ints, ints

END = "<end>"
LONGEST_SAMPLE = 10_000_000  # of an HMM that chooses its own length
_IN_DOCUMENT = ("hidden", "missing", "_start", "_moves", "_no_scores")


class HMM:
    """p(x, y) = start(y_0) * prod transitions(y_t-1, y_t) * prod emissions(y_t, x_t) *
    stop(y_last).

    All are probabilities. With `stop`, a row of transitions and its stop probability sum to one
    together. `emissions` is a K x V table, a `Gaussian`, or a function from observations to T x K
    log-likelihoods. Tables with labels, such as dicts and pandas frames, are aligned by them. An
    observation of None or NaN is missing, and so is any mark named in `missing`, here or in a
    question.

    With `lengths`, sequences lie end to end, as in `Chain`.
    """

    missing: tuple[State, ...] = ()

    def __init__(
        self,
        start: Entries,
        transitions: Entries,
        emissions: Entries | Emissions | Callable[[Any], ArrayLike],
        stop: Entries | None = None,
        states: Iterable[State] | None = None,
        symbols: Iterable[State] | None = None,
        *,
        missing: Missing = None,
        max_memory: Memory = None,
        n_jobs: int | None = None,
    ) -> None:
        if states is None:
            states = first_labels(start, transitions, emissions, stop) or getattr(
                emissions, "states", None
            )
        self.hidden = hidden = Variable("state", np.size(start) if states is None else states)  # type: ignore[arg-type]
        self.missing = tuple(as_marks(missing))
        self.settings: dict[str, Any] = {"max_memory": max_memory, "n_jobs": n_jobs}
        self.report: FitReport | None = None  # `fit` says here how it went
        self._start = frozen(rescaled_rows([], _table([hidden], start, "start"), "start"))
        moves = _table([hidden, Variable("next", hidden.states)], transitions, "transitions")
        if stop is not None:
            moves = np.column_stack([moves, _table([hidden], stop, "stop")])
        self._moves = frozen(
            rescaled_rows(
                [hidden], moves, "transitions" if stop is None else "transitions with stop"
            )
        )
        self.emitter = _read_emissions(emissions, hidden, symbols)
        with np.errstate(divide="ignore"):
            opening, steps = {1: np.log(self._start)}, np.log(self.transitions)
            closing = {} if self.stop is None else {1: np.log(self.stop)}
        self._no_scores = Scores(
            hidden.size, 1, ints([0, 0]), steps[:0], None, steps, opening, closing
        )

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _IN_DOCUMENT}
        code = None if type(self.emitter) in KINDS.values() else self.emitter
        return state | {"document": hmm_document(self, list), "emitter": code}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "document" not in state:  # release 0.1 pickled the objects themselves
            vars(self).update(state)
            state = self.__getstate__()
        others, reader = dict(state), Reader("the pickle")
        reader.check_heading(document := others.pop("document"), ["hmm"])
        HMM.__init__(self, **hmm_arguments(document, reader, others.pop("emitter")))
        vars(self).update(others)

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's keyword arguments."""
        return {"missing": self.missing, **self.settings}

    def with_options(self, missing: Missing, max_memory: Memory) -> "HMM":
        """A copy that takes more marks as missing, and has another limit if one is given."""
        other = copy.copy(self)
        other.missing = tuple(dict.fromkeys([*self.missing, *as_marks(missing)]))
        other.settings = self.settings | ({} if max_memory is None else {"max_memory": max_memory})
        return other

    @property
    def moves(self) -> Floats:
        """The transitions, and any stop probabilities as one more column."""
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
    def transitions(self) -> Floats:
        """K x K probabilities, as [from, to]."""
        return self._moves[:, : self.hidden.size]

    @property
    def stop(self) -> Floats | None:
        """Each state's probability of ending the sequence, if the model has them."""
        return self._moves[:, -1] if self._moves.shape[1] > self.hidden.size else None

    @property
    def emissions(self) -> Any:
        """The table, the Gaussian or the function."""
        if isinstance(self.emitter, Categorical):
            return self.emitter.table.values
        return self.emitter.function if isinstance(self.emitter, FromFunction) else self.emitter

    def read(self, x: Any, missing: Missing = None) -> NDArray[Any]:
        """Observations in the form that `scores` takes."""
        return self.emitter.read(x, Marks.in_sequences([*self.missing, *as_marks(missing)]))

    def chain(self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None) -> Chain:
        """The chain of hidden states given x, whose log Z is log p(x)."""
        observed = self.read(x, missing)
        return self.chain_with(
            self.scores(observed, read_lengths(lengths, len(observed))), lengths is not None
        )

    def scores(self, observed: Any, starts: Ints) -> Scores:
        """The log scores of observations that the emitter has read."""
        unary, row_numbers = self.emitter.log_likelihoods(observed)
        return replace(self._no_scores, starts=starts, unary=unary, row_numbers=row_numbers)

    def chain_with(self, scores: Scores, is_batch: bool = False) -> Chain:
        return chain_of(scores, self.hidden, is_batch, **self.settings)

    def log_likelihood(
        self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None
    ) -> Any:
        """log p(x), or an array of one for each sequence."""
        return self.chain(x, lengths, missing=missing).log_partition()

    def marginals(
        self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None
    ) -> Floats:
        """Smoothing: P(y_t | all of x), as T x K."""
        return self.chain(x, lengths, missing=missing).marginals()

    def argmax(
        self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None
    ) -> PathExplanation:
        """The Viterbi path, whose log score is log p(x, y)."""
        return self.chain(x, lengths, missing=missing).argmax()

    def filter(
        self, x: Any, lengths: ArrayLike | None = None, *, missing: Missing = None
    ) -> Floats:
        """P(y_t | x up to t), as T x K. The sequence may go on, so `stop` plays no part."""
        return np.exp(filtered(self.chain(x, lengths, missing=missing))[0])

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
            path = self._walk_until_stopped(random)
        else:
            length = checked_count(length, "length")
            unseen = replace(
                self._no_scores,
                starts=ints([0, length]),
                unary=np.broadcast_to(0.0, (length, self.hidden.size)),
            )
            numbered = Variable("state", self.hidden.size)
            (path,) = chain_of(unseen, numbered, False, **self.settings).sample(1, random)
        return self.emitter.sample(path, random), decode(self.hidden, path)

    def _walk_until_stopped(self, random: np.random.Generator) -> Ints:
        if self.stop is None:
            raise InvalidQuestion(
                "an HMM without stop probabilities never ends, so a sample needs a length"
            )
        k, (first, moves) = self.hidden.size, self._with_end_state()
        pieces: list[Ints] = []
        with np.errstate(divide="ignore"):
            first, moves = np.log(first), np.log(moves)
        while (n_drawn := sum(map(len, pieces))) < LONGEST_SAMPLE:
            length = min(n_drawn + 32, 2**20 // k + 1)
            (path,) = Chain(np.zeros((length, k + 1)), moves, first).sample(1, random)
            pieces.append(path[path < k])
            if path[-1] == k:
                return np.concatenate(pieces)
            first = moves[path[-1]]
        raise TooLarge(
            f"the HMM had not stopped after the limit of {LONGEST_SAMPLE:,} steps; give a length"
        )

    def _with_end_state(self) -> tuple[Floats, Floats]:
        """The start and transitions with an absorbing state that stopping leads to."""
        return np.append(self._start, 0.0), np.vstack(
            [self._moves, np.eye(self.hidden.size + 1)[-1]]
        )

    def to_dgm(self, length: int) -> DGM:
        """The HMM unrolled, with variables ("state", t) and, if it has symbols, ("symbol", t).

        With `stop`, states and symbols gain an absorbing "<end>", and there is a last ("state",
        length).
        """
        ends = [END] * (self.stop is not None)
        first, moves = self._with_end_state() if ends else (self._start, self._moves)
        net = DGM()
        for t in range(checked_count(length, "length") + len(ends)):
            net.add(
                ("state", t),
                [*self.states, *ends],
                moves if t else first,
                parents=[("state", t - 1)] if t else [],
            )
        if self.symbols:
            table = np.pad(self.emissions, (0, len(ends)))
            table[len(self.states) :, -1] = 1.0
            for t in range(length):
                net.add(("symbol", t), [*self.symbols, *ends], table, parents=[("state", t)])
        return net

    def evidence(self, x: Any) -> dict[str, Any]:
        """The `given` and `likelihood` that stand for x in `to_dgm(len(x))`."""
        observed = self.read(x)
        length, ends = len(observed), [END] * (self.stop is not None)
        given, likelihood = {("state", length): END} if ends and length else {}, {}
        for t, row in enumerate(self.scores(observed, ints([0, length])).unary_at()):
            if self.symbols and observed[t] < len(self.symbols):
                given["symbol", t] = self.symbols[observed[t]]
            else:
                state = Variable(("state", t), [*self.states, *ends])
                likelihood[state.name] = adopt(
                    (state,), np.append(row, [-np.inf] * len(ends)), in_logs=True
                )
        return {"given": given, "likelihood": likelihood}

    def __repr__(self) -> str:
        emitted = (
            f"{len(self.symbols):,} symbols"
            if self.symbols
            else f"emissions from {self.emissions!r:.60}"
        )
        return f"<HMM with {self.hidden.size} states and {emitted}>"


def _table(variables: list[Variable], table: Any, what: str) -> Floats:
    """An HMM's axes have no names of the user's, so labelled ones are taken in order."""
    return checked_table(variables, table, False, what, by_name=False)


def _read_emissions(emissions: Any, hidden: Variable, symbols: Iterable[State] | None) -> Emissions:
    if not isinstance(emissions, Emissions) and not callable(emissions):
        return Categorical.of(emissions, hidden, symbols)
    if symbols is not None:
        raise InvalidModel("only a table of emissions has symbols")
    if isinstance(emissions, Emissions):
        return emissions.in_order_of(hidden)
    return FromFunction(emissions, hidden)
