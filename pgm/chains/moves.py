"""An HMM's transitions, as the probabilities of its edges."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pgm.chains.scores import is_sparse_array
from pgm.engine.chain.edges import Edges, SparseTable, are_few
from pgm.errors import InvalidModel, extra
from pgm.factors.checks import as_floats, checked_table, frozen
from pgm.factors.variable import Variable
from pgm.models.conditional import needs_rescaling, rescaled_rows
from pgm.runtime.ragged import Floats, Ints, ints


@dataclass(frozen=True, eq=False)
class Moves:
    """The edges are in the order of a table's entries. A row and any stop sum to one."""

    edges: Edges
    probabilities: Floats
    stop: Floats | None
    is_shown_sparse: bool = False

    @classmethod
    def of(cls, hidden: Variable, transitions: Any, stop: Any) -> "Moves":
        stop = None if stop is None else hmm_table([hidden], stop, "stop")
        if is_sparse_array(transitions):
            entries = transitions.tocoo()
            if entries.shape != (shape := (hidden.size,) * 2):
                raise InvalidModel(f"transitions has the shape {entries.shape} but needs {shape}")
            return cls.of_entries(hidden, entries.row, entries.col, entries.data, stop)
        table = hmm_table([hidden, Variable("next", hidden.states)], transitions, "transitions")
        if stop is None:
            return cls.of_table(rescaled_rows([hidden], table, "transitions"))
        return cls.of_table(
            rescaled_rows([hidden], np.column_stack([table, stop]), "transitions with stop")
        )

    @classmethod
    def of_table(cls, table: Floats) -> Self:
        """With any stop probabilities as one more column."""
        k = len(table)
        sources, targets = table[:, :k].nonzero()
        stop = frozen(table[:, k].copy()) if table.shape[1] > k else None
        return cls(Edges(k, sources, targets), table[sources, targets], stop)

    @classmethod
    def of_entries(
        cls, hidden: Variable, rows: Any, columns: Any, values: Any, stop: Floats | None
    ) -> Self:
        """Entries in one place add up, as in SciPy."""
        k, values = hidden.size, as_floats(values, "transitions")
        places = np.ravel_multi_index((ints(rows), ints(columns)), (k, k))
        if not (is_fine := (values >= 0.0) & (values < np.inf)).all():
            source, target = (hidden.states[each] for each in divmod(places[is_fine.argmin()], k))
            raise InvalidModel(
                f"transitions holds {values[is_fine.argmin()]} from {source!r} to {target!r}; "
                "values must be finite and not negative"
            )
        places, same_as = np.unique(places[values > 0.0], return_inverse=True)
        edges, values = (
            Edges(k, *np.divmod(places, k)),
            _totals(same_as, values[values > 0.0], len(places)),
        )
        sums = _totals(edges.sources, values, k) + (0.0 if stop is None else stop)
        what = "transitions" if stop is None else "transitions with stop"
        if not needs_rescaling([hidden], np.zeros((1, 1)), sums, what):
            sums = np.ones(k)
        return cls(
            edges, values / sums[edges.sources], None if stop is None else frozen(stop / sums), True
        )

    @cached_property
    def in_full(self) -> Floats:
        return frozen(self.edges.in_full(self.probabilities, 0.0))

    @property
    def shown(self) -> Any:
        if not self.is_shown_sparse:
            return self.in_full
        entries = self.probabilities.copy(), (self.edges.sources, self.edges.targets)
        sparse = extra("scipy.sparse", "a sparse table", "scipy")
        return sparse.csr_array(entries, (self.edges.n_labels,) * 2)

    @cached_property
    def logs(self) -> Floats | SparseTable:
        with np.errstate(divide="ignore"):
            table = SparseTable(self.edges, np.log(self.probabilities))
        return table if are_few(len(self.edges), self.edges.n_labels) else np.asarray(table)

    @property
    def every_probability(self) -> Floats:
        """Of the edges, and then of any stops."""
        return self.probabilities if self.stop is None else np.append(self.probabilities, self.stop)

    def from_counts(self, counts: Floats) -> Self:
        """They are laid out as `every_probability` is. A row without any stays as it is."""
        k, n_edges = self.edges.n_labels, len(self.edges)
        rows = (
            self.edges.sources if self.stop is None else np.append(self.edges.sources, np.arange(k))
        )
        totals = np.bincount(rows, counts, k)[rows]
        values = np.divide(counts, totals, out=self.every_probability.copy(), where=totals > 0.0)
        stop = None if self.stop is None else frozen(values[n_edges:])
        return replace(self, probabilities=values[:n_edges], stop=stop)

    def with_edges(self, sources: Ints, targets: Ints) -> tuple[Self, Floats]:
        """With these edges too, at no probability; and how often each edge is among them."""
        k, n_edges = self.edges.n_labels, len(self.edges)
        every = np.append(self.edges.sources * k + self.edges.targets, sources * k + targets)
        places, numbers = np.unique(every, return_inverse=True)
        values = _totals(numbers[:n_edges], self.probabilities, len(places))
        moves = replace(self, edges=Edges(k, *np.divmod(places, k)), probabilities=values)
        return moves, _totals(numbers[n_edges:], None, len(places))

    def with_end_state(self) -> "Moves":
        """Stopping leads to one more state, which absorbs."""
        assert self.stop is not None
        k = self.edges.n_labels
        sources = np.append(self.edges.sources, np.arange(k + 1))
        edges = Edges(k + 1, sources, np.append(self.edges.targets, np.full(k + 1, k)))
        return Moves(edges, np.append(self.every_probability, 1.0), None)

    def counting_down(self, durations: Floats) -> "Moves":
        """Between pairs of a state and the steps that it has left, numbered state * L + left."""
        k, length = durations.shape
        (waiting,) = (np.arange(k * length) % length).nonzero()
        entered = self.edges.targets[:, None] * length + np.arange(length)
        sources = np.append(waiting, (self.edges.sources * length).repeat(length))
        values = np.append(
            np.ones(len(waiting)), self.probabilities[:, None] * durations[self.edges.targets]
        )
        return Moves(Edges(k * length, sources, np.append(waiting - 1, entered)), values, None)


def _totals(keys: Ints, values: Floats | None, n_keys: int) -> Floats:
    return np.bincount(keys, values, n_keys).astype(np.float64)


def hmm_table(variables: list[Variable], table: Any, what: str) -> Floats:
    """An HMM's axes have no names of the user's, so labelled ones are taken in order."""
    return checked_table(variables, table, False, what, by_name=False)
