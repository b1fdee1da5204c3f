"""Emissions of symbols, from a table."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm.chains.emissions.kind import Emissions, Rules, pooled
from pgm.chains.emissions.observed import LONGEST_WIDE, Observed, Tally, number_type
from pgm.documents import Document, Reader, Spelling, check_keys, labels_in
from pgm.engine.chain.batch import RowSource
from pgm.errors import InvalidQuestion, listing
from pgm.factors.aligning import carries_labels, labels_along
from pgm.factors.checks import as_floats, checked_table
from pgm.factors.coding import NO_MARKS, Marks, as_column, decode, encode, encode_sequence
from pgm.factors.factor import Factor, adopt
from pgm.factors.variable import State, Variable
from pgm.models.conditional import from_counts, rescaled_rows
from pgm.runtime.ragged import Floats, Ints

END_TO_END = "lay sequences end to end, with lengths="
_SHORTEST_TEXT_IN_PIECES, _PIECE = 2**12, 2**20


class Categorical(Emissions):
    kind = "categorical"

    def __init__(self, table: Factor) -> None:
        self.table = table
        self.symbols = table.variables[1]
        # The last is for a missing symbol.
        self._rows = np.zeros((self.symbols.size + 1, len(table.values)))
        self._rows[:-1] = table.log_values.T

    @classmethod
    def of(cls, emissions: Any, hidden: Variable, symbols: Iterable[State] | None) -> Self:
        """From a user's table, which may name the symbols itself."""
        has_labels = carries_labels(emissions) or (
            isinstance(emissions, list) and any(map(carries_labels, emissions))
        )
        if symbols is None and has_labels:
            rows, symbols = labels_along(range(2), emissions, "emissions", by_name=False)
            if (
                isinstance(rows, list)
                and isinstance(symbols, list)
                and set(symbols) == set(hidden.states) != set(rows)
            ):
                symbols = rows  # the states label the columns
        elif symbols is None:
            table = as_floats(emissions, "emissions")
            is_transposed = table.ndim == 2 and len(table) != hidden.size == table.shape[1]
            symbols = range(table.shape[0 if is_transposed else -1] if table.ndim else 1)
        scope = (hidden, Variable("symbol", symbols))
        values = checked_table(scope, emissions, False, "emissions", by_name=False)
        return cls(adopt(scope, rescaled_rows([hidden], values, "emissions")))

    @classmethod
    def guesses(
        cls, x: Any, marks: Marks, hidden: Variable, random: np.random.Generator, rules: Rules
    ) -> Iterator[Self]:
        symbols = Variable("symbol", symbols_in(x, marks))
        numbers = _encoded(symbols, x, marks)
        pieces = np.array_split(numbers, len(numbers) // _PIECE + 1)
        counts = np.sum(
            [np.bincount(each, minlength=symbols.size + 1)[:-1] for each in pieces], axis=0
        )
        while True:
            weights = counts * random.uniform(0.1, 1.0, (hidden.size, symbols.size)) ** 2
            yield cls(adopt((hidden, symbols), weights / weights.sum(axis=1, keepdims=True)))

    def as_document(self, spell: Spelling) -> Document:
        return {"symbols": spell(self.symbols.states), "emissions": self.table.values}

    @classmethod
    def from_document(cls, document: Document, reader: Reader, hidden: Variable) -> Self:
        check_keys(document, ["symbols", "emissions"])
        return cls.of(reader.array(document["emissions"]), hidden, labels_in(document["symbols"]))

    def read(self, x: Any, marks: Marks) -> Observed:
        if both := list(filter(marks.names, self.symbols.states if marks.named else ())):
            raise InvalidQuestion(
                f"{listing(both)} cannot be both a symbol and a mark for a missing one"
            )
        return Observed(range(self.symbols.size), _encoded(self.symbols, x, marks))

    def log_likelihoods(self, x: Any) -> Floats:
        return self._rows.take(_encoded(self.symbols, x, NO_MARKS), axis=0)

    def scores(
        self, observed: Observed, n_states: int, n_jobs: int | None
    ) -> tuple[RowSource, Any]:
        is_short = len(observed) < len(self._rows)
        return (self._rows[observed.numbers], None) if is_short else (self._rows, observed.numbers)

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        drawn = np.empty(len(states), np.int64)
        for state in np.unique(states):
            here = states == state
            drawn[here] = random.choice(
                self.symbols.size, np.count_nonzero(here), p=self.table.values[state]
            )
        return decode(self.symbols, drawn)

    def refitted(self, tally: Tally, rules: Rules) -> Emissions:
        counts = pooled(tally.weights, rules).T
        return self._with(from_counts(counts, rules.pseudocount, self.table.values))

    def of_states(self, order: Ints) -> Emissions:
        return self._with(self.table.values[order])

    def _with(self, table: Floats) -> Emissions:
        return Categorical(Factor(self.table.variables, table))

    def n_free(self, n_states: int, fixed: frozenset[str]) -> int:
        return n_states * (self.symbols.size - 1)

    def log_prior(self, pseudocount: float) -> float:
        return pseudocount * float(self.table.log_values.sum())


def _encoded(symbols: Variable, x: Any, marks: Marks) -> NDArray[Any]:
    """A genome is read in pieces, into narrow integers."""
    shortest = _SHORTEST_TEXT_IN_PIECES if isinstance(x, str | bytes) else LONGEST_WIDE
    if (
        not isinstance(x, str | bytes | list | np.ndarray)
        or not np.iterable(x)
        or len(x) < shortest
    ):
        return encode_sequence(symbols, x, "the observations", marks)
    numbers = np.empty(len(x), number_type(len(x), symbols.size))
    for first in range(0, len(x), _PIECE):
        own, piece = slice(first, first + _PIECE), x[first : first + _PIECE]
        if (codes := _as_bytes(piece)) is None:
            column = as_column(piece, "the observations")
            numbers[own] = encode(symbols, column, marks, partial(_place, range(first, len(x))))
            continue
        (distinct,) = np.bincount(codes).nonzero()
        firsts = [first + int((codes == each).argmax()) for each in distinct]
        by_code = np.zeros(256, numbers.dtype)
        by_code[distinct] = encode(
            symbols, [x[each] for each in firsts], marks, partial(_place, firsts)
        )
        by_code.take(codes, out=numbers[own])
    return numbers


def _as_bytes(piece: Any) -> NDArray[np.uint8] | None:
    piece = piece.encode() if isinstance(piece, str) and piece.isascii() else piece
    return np.frombuffer(piece, np.uint8) if isinstance(piece, bytes) else None


def _place(positions: Sequence[int], row: int) -> str:
    return f"at position {positions[row]} of the observations"


def symbols_in(x: Any, marks: Marks) -> list[State]:
    """The distinct observations, sorted if they can be."""
    column = list(dict.fromkeys(x)) if isinstance(x, str) else as_column(x, "the observations")
    try:
        distinct = dict.fromkeys(
            np.unique(column).tolist() if isinstance(column, np.ndarray) else column
        )
    except TypeError:
        raise InvalidQuestion(f"observations must be symbols or numbers; {END_TO_END}") from None
    symbols = [each for each in distinct if not marks.cover(each)]
    try:
        return sorted(symbols)
    except TypeError:
        return symbols
