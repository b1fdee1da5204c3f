"""Emissions of symbols, from a table."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm.chains.emissions.kind import Parametric, Refit
from pgm.documents import Document, Reader, Spelling, labels_in
from pgm.engine.chain.chain_run import RowSource
from pgm.errors import InvalidQuestion, listing
from pgm.factors.aligning import carries_labels, labels_along
from pgm.factors.checks import as_floats, checked_table
from pgm.factors.coding import Marks, as_column, decode, encode_sequence
from pgm.factors.factor import Factor, adopt
from pgm.factors.variable import State, Variable
from pgm.models.conditional import from_counts, rescaled_rows
from pgm.runtime.jit import kernel
from pgm.runtime.ragged import FloatRows, Floats, Ints

END_TO_END = "lay sequences end to end, with lengths="


class Categorical(Parametric):
    document_keys = ("emissions", "symbols")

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
        cls, x: Any, marks: Marks, hidden: Variable, random: np.random.Generator
    ) -> Iterator[Self]:
        symbols = Variable("symbol", symbols_in(x, marks))
        observed = encode_sequence(symbols, x, "the observations", marks)
        counts = np.bincount(observed)[: symbols.size]
        while True:
            weights = counts * random.uniform(0.1, 1.0, (hidden.size, symbols.size)) ** 2
            yield cls(adopt((hidden, symbols), weights / weights.sum(axis=1, keepdims=True)))

    def as_document(self, spell: Spelling) -> Document:
        return {"symbols": spell(self.symbols.states), "emissions": self.table.values}

    @classmethod
    def from_document(cls, document: Document, reader: Reader, hidden: Variable) -> Self:
        return cls.of(reader.array(document["emissions"]), hidden, labels_in(document["symbols"]))

    def read(self, x: Any, marks: Marks) -> Ints:
        if both := list(filter(marks.names, self.symbols.states if marks.named else ())):
            raise InvalidQuestion(
                f"{listing(both)} cannot be both a symbol and a mark for a missing one"
            )
        return encode_sequence(self.symbols, x, "the observations", marks)

    def log_likelihoods(self, observed: Ints) -> tuple[RowSource, Ints | None]:
        return (
            (self._rows[observed], None)
            if len(observed) < len(self._rows)
            else (self._rows, observed)
        )

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        drawn = np.empty(len(states), np.int64)
        for state in np.unique(states):
            here = states == state
            drawn[here] = random.choice(
                self.symbols.size, np.count_nonzero(here), p=self.table.values[state]
            )
        return decode(self.symbols, drawn)

    def refitter(self, observed: Ints, pseudocount: float) -> Refit:
        return lambda emissions, weights: emissions._refitted(observed, weights, pseudocount)

    def _refitted(self, observed: Ints, weights: Floats, pseudocount: float) -> "Categorical":
        counts = np.zeros(self._rows.shape)
        _add_rows.compiled_if_slower_than(1e-5 + 2e-8 * weights.size)(observed, weights, counts)
        return Categorical(
            Factor(self.table.variables, from_counts(counts[:-1].T, pseudocount, self.table.values))
        )

    def log_prior(self, pseudocount: float) -> float:
        return pseudocount * float(self.table.log_values.sum())


def symbols_in(x: Any, marks: Marks) -> list[State]:
    """The distinct observations, sorted if they can be."""
    column = as_column(x, "the observations")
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


@kernel(0.1, uncompiled=lambda numbers, rows, totals: np.add.at(totals, numbers, rows))
def _add_rows(row_numbers: Ints, rows: FloatRows, totals: FloatRows) -> None:
    for position in range(len(row_numbers)):
        for column in range(rows.shape[1]):
            totals[np.uint64(row_numbers[position]), column] += rows[position, column]
