"""A chain's scores: checked as the user gave them, and arranged as the engine takes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgm.engine.chain.batch import RowSource
from pgm.engine.chain.chain_run import ChainRun
from pgm.engine.chain.edges import SparseTable, sparse_if_few
from pgm.engine.chain.layout import Layout
from pgm.errors import InvalidModel, TooLarge
from pgm.factors.checks import MOST_ENTRIES, as_floats
from pgm.runtime.ragged import Floats, Ints, ints, offsets_in, starts_of

# A table over the first or last j labels, or a list of such tables with different j.
Ends = ArrayLike | Sequence[ArrayLike] | None


@dataclass(frozen=True)
class Scores:
    """Log scores of sequences that lie end to end.

    A table applies wherever it has all its labels.
    """

    n_labels: int
    order: int
    starts: Ints  # of each sequence, and then the total length
    unary: RowSource
    row_numbers: Ints | None  # if given, position t has the scores unary[row_numbers[t]]
    # Order + 1 axes, and before them one for the step if each has its own.
    transitions: Floats | SparseTable | None
    # By the number of first labels seen; beside per-step tables, may be one a sequence.
    opening: dict[int, Floats]
    closing: dict[int, Floats]

    @property
    def n_positions(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def offsets(self) -> Ints:
        """How far each position lies into its sequence."""
        return offsets_in(self.starts)

    @property
    def has_own_tables(self) -> bool:
        return self.transitions is not None and self.transitions.ndim > self.order + 1

    @property
    def table_offsets(self) -> Ints:
        """For each of the engine's tables, how far into a sequence its step leads."""
        return (
            self.offsets[self.offsets > 0] if self.has_own_tables else np.arange(1, self.order + 1)
        )

    @property
    def n_table_entries(self) -> int:
        """Of the engine's tables, of which a question makes a few copies."""
        if self.transitions is None:
            return 0
        if isinstance(self.transitions, SparseTable):
            return len(self.transitions.edges)
        n_steps = (
            self.n_positions - np.count_nonzero(self.lengths) if self.has_own_tables else self.order
        )
        return int(n_steps * self.n_labels ** (self.order + 1))

    def unary_at(self, positions: slice = slice(None)) -> Floats:
        return (
            self.unary[positions]
            if self.row_numbers is None
            else self.unary[:][self.row_numbers[positions]]
        )

    def sum_by_sequence(self, values: Floats) -> Floats:
        """Add up one value a position."""
        totals = np.zeros(len(self.lengths))
        totals[self.lengths > 0] = np.add.reduceat(values, self.starts[:-1][self.lengths > 0])
        return totals

    def terms(self) -> Iterator[tuple[Ints, Floats]]:
        """Every score: the positions at which some tables' labels end, and a table for each."""
        groups = [(np.arange(self.n_positions), self.unary_at(), 1)]
        if self.transitions is not None:
            groups.append(
                (
                    (self.offsets >= self.order).nonzero()[0],
                    np.asarray(self.transitions),
                    self.order + 1,
                )
            )
        groups += [
            (self.starts[:-1][self.lengths >= n] + n - 1, table, n)
            for n, table in self.opening.items()
        ]
        groups += [
            (self.starts[1:][self.lengths >= n] - 1, table, n) for n, table in self.closing.items()
        ]
        for ends, tables, n in groups:
            yield ends, np.broadcast_to(tables, (len(ends),) + (self.n_labels,) * n)

    def of_path(self, labels: Ints) -> Floats:
        """Each sequence's total score for these labels."""
        gained = np.zeros(self.n_positions)
        for ends, tables in self.terms():
            windows = [labels[ends - back] for back in reversed(range(tables.ndim - 1))]
            gained[ends] += tables[np.arange(len(ends)), *windows]
        return self.sum_by_sequence(gained)

    def arranged(self, n_jobs: int | None) -> ChainRun:
        k, depth = self.n_labels, max(self.order, 1)
        tables, own_tables = np.empty((0, 1, 1, 1)), ints([])
        edges = None
        if isinstance(self.transitions, SparseTable):
            tables, edges = self.transitions.logs[None], self.transitions.edges
        elif self.transitions is not None:
            tables = self._with_first_steps(self.transitions).reshape(-1, k, k ** (depth - 1), k)
            own_tables = (
                starts_of(np.maximum(self.lengths - 1, 0)) if self.has_own_tables else own_tables
            )
        ends = np.zeros((depth + 1, k**depth))
        ends[0, :k], ends[0, k:] = self.opening.get(1, 0.0), -np.inf
        for n, table in self.closing.items():
            ends[n:] += np.tile(table.ravel(), k ** (depth - n))
        layout = Layout(k, k ** (depth - 1), self.order, self.starts, own_tables, edges is not None)
        return ChainRun(layout, tables, ends, self.unary, self.row_numbers, n_jobs, edges)

    def _with_first_steps(self, steps: Floats) -> Floats:
        """The steps that lack a full history carry the tables of the first labels."""
        if self.order == 1:
            return steps
        k, offsets = self.n_labels, self.table_offsets
        tables = np.zeros((len(offsets), *[k] * (self.order + 1)))
        tables[offsets >= self.order] = steps
        for n in self.opening.keys() - {1}:
            tables[offsets == n - 1] = self.opening[n].reshape(
                -1, *[1] * (self.order + 1 - n), *[k] * n
            )
        return tables


def read_scores(
    unary: ArrayLike,
    transitions: ArrayLike | None,
    start: Ends,
    stop: Ends,
    lengths: ArrayLike | None,
    order: int,
) -> Scores:
    rows = checked_logs(unary, "unary")
    if is_sparse_array(transitions):
        raise InvalidModel(
            "what a sparse array leaves out is zero, and a chain's scores are logs; "
            "give a full table with -inf for the forbidden steps, or probabilities to pgm.HMM"
        )
    steps: Any = None if transitions is None else checked_logs(transitions, "transitions")
    if rows.shape == (0,) and steps is not None and steps.ndim:
        rows = rows.reshape(0, steps.shape[-1])
    if rows.ndim != 2 or rows.shape[1] == 0:
        hint = "; lay sequences end to end, with lengths=" if rows.ndim == 3 else ""
        raise InvalidModel(
            f"unary needs a row a position and a column a label, not the shape {rows.shape}{hint}"
        )
    k, starts = rows.shape[1], read_lengths(lengths, len(rows))
    if order > 60 or max(order, 1) * k ** (order + 1) > MOST_ENTRIES:
        raise TooLarge(
            f"order {order} with {k} labels needs tables past the limit of {MOST_ENTRIES:,} entries"
        )
    shared = (k,) * (order + 1)
    per_step = (int(np.maximum(np.diff(starts) - order, 0).sum()), *shared)
    if steps is not None and steps.shape not in (shared, per_step):
        hint = "; is unary transposed?" if steps.shape == (len(rows),) * 2 else ""
        if steps.ndim > order + 1 and set(steps.shape) == {k}:
            hint = f"; for a shared table of a higher order, pass markov_order={steps.ndim - 1}"
        raise InvalidModel(
            f"transitions has the shape {steps.shape} but needs {shared}, "
            f"or {per_step} for one table a step{hint}"
        )
    if order == 0:
        rows, steps = rows if steps is None else rows + steps, None
    elif steps is None:
        steps = np.broadcast_to(0.0, shared)
    elif steps.shape == per_step and len(steps) and steps.strides[0] == 0:
        steps = steps[0]  # a broadcast of one table
    if order == 1 and steps.ndim == 2:
        steps = sparse_if_few(steps)
    return Scores(
        k,
        order,
        starts,
        rows,
        None,
        steps,
        _read_ends(start, "start", k, order),
        _read_ends(stop, "stop", k, order),
    )


def is_sparse_array(table: Any) -> bool:
    """SciPy's, without importing it."""
    return hasattr(table, "tocoo")


def checked_logs(table: ArrayLike, what: str) -> Floats:
    """A private copy. Even a read-only array may be a view of memory that its owner writes to."""
    shape = None
    if isinstance(table, np.ndarray) and table.size and 0 in table.strides:
        # A broadcast stays as small.
        shape = table.shape
        table = table[tuple(slice(None) if stride else slice(1) for stride in table.strides)]
    logs = as_floats(table, what)
    if not logs.max(initial=0.0) < np.inf:
        place = np.unravel_index((~(logs < np.inf)).argmax(), logs.shape)
        raise InvalidModel(
            f"{what} holds {logs[place]} at {list(map(int, place))}; "
            "log scores must be finite or -inf"
        )
    return logs if shape is None else np.broadcast_to(logs, shape)


def read_lengths(lengths: ArrayLike | None, n_positions: int) -> Ints:
    """Where each sequence starts, and then the total length."""
    if lengths is None:
        return ints([0, n_positions])
    counts = np.asarray(lengths)
    if counts.ndim != 1 or (counts.size and (counts.dtype.kind not in "iu" or counts.min() < 0)):
        raise InvalidModel("lengths must be a list of whole numbers that are not negative")
    if counts.max(initial=0) > n_positions or counts.sum() != n_positions:
        raise InvalidModel(
            f"lengths add up to {sum(counts.tolist()):,}, but there are {n_positions:,} positions"
        )
    return starts_of(counts.astype(np.int64))


def _read_ends(ends: Any, what: str, k: int, order: int) -> dict[int, Floats]:
    is_list = (
        isinstance(ends, list | tuple) and len({checked_logs(each, what).ndim for each in ends}) > 1
    )
    tables: dict[int, Floats] = {}
    for each in [] if ends is None else ends if is_list else [ends]:
        table = checked_logs(each, what)
        if not 1 <= table.ndim <= max(order, 1) or set(table.shape) != {k}:
            more = f", or up to {order} such axes" if order > 1 else ""
            raise InvalidModel(f"{what} has the shape {table.shape} but needs ({k},){more}")
        tables[table.ndim] = tables.get(table.ndim, 0.0) + table
    return tables
