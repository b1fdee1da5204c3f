"""What a search maximises: a sum of tables of logs, and a log weight for each state."""

from typing import NamedTuple

import numpy as np

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.inputs import strides_of
from pgm.engine.tables import logs_of
from pgm.engine.task import ABSENT, Task
from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, offsets_in, row, starts_of

STEP_SECONDS = 4.5e-7  # uncompiled, for a unit of effort, which is about a nanosecond compiled


class DistinctTables(NamedTuple):
    places: Ints
    lengths: Ints
    same_as: Ints  # which of these each of the problem's tables is

    def end_to_end(self, logs: Floats) -> Floats:
        return logs.take(self.places.repeat(self.lengths) + offsets_in(starts_of(self.lengths)))


class Problem(NamedTuple):
    """An *edge* is an axis of a table: an item of `scopes`. A state of weight -inf is ruled out."""

    sizes: Ints
    state_starts: Ints
    unary: Floats  # by state
    scopes: Ragged
    places: Ints  # of each table in `logs`, which several may share
    logs: Floats
    strides: Ints  # of each edge
    owners: Ints  # the table of each edge
    holders: Ragged  # each variable's edges

    @classmethod
    def of(
        cls, sizes: Ints, unary: Floats, scopes: Ragged, places: Ints, logs: Floats
    ) -> "Problem":
        strides = strides_of(Ragged(scopes.starts, sizes[scopes.items]))
        owners, holders = scopes.owners(), Ragged.grouping(scopes.items, len(sizes))
        return cls(sizes, starts_of(sizes), unary, scopes, places, logs, strides, owners, holders)

    @classmethod
    def posed_by(cls, task: Task, model: ConditionedModel) -> "Problem":
        """It has every variable. One that takes no part has only its first state."""
        sizes, scopes = task.skeleton
        places, logs = model.stored.places[task.tables], logs_of(model.stored)
        unary, is_irrelevant = model.log_priors(), task.stages == ABSENT
        is_irrelevant[task.observed] = False
        unary[is_irrelevant.repeat(sizes)] = -np.inf
        unary[model.state_starts[:-1][is_irrelevant]] = 0.0
        return cls.of(sizes, unary, scopes.of_rows(task.tables), places, logs)

    def unfixed_states(self) -> Bools:
        """All but the others of a variable that has one possible state.

        Dropping every impossible state would give each table that is shared a copy of its own.
        """
        is_possible = self.unary > -np.inf
        counts = np.add.reduceat(is_possible, self.state_starts[:-1], dtype=np.int32)
        is_unfixed: Bools = is_possible | (counts != 1).repeat(self.sizes)
        return is_unfixed

    def among(self, variables: Ints, tables: Ints) -> "Problem":
        """Some of the tables, and all of their variables in ascending order."""
        scopes = self.scopes.of_rows(tables)
        scopes = Ragged(scopes.starts, variables.searchsorted(scopes.items))
        unary = self.unary[self.states_of(variables)]
        return Problem.of(self.sizes[variables], unary, scopes, self.places[tables], self.logs)

    def states_of(self, variables: Ints) -> Ints:
        """Their places in whatever is by state."""
        return Ragged(self.state_starts, self.sizes).positions(variables).items

    def tables_of(self, variables: Ints) -> Ints:
        return np.unique(self.owners[self.holders.of_rows(variables).items])

    def n_entries(self, sizes: Ints) -> Floats:
        """Of each table, if the variables had these sizes. Every table must have a variable."""
        lengths = sizes[self.scopes.items].astype(np.float64)
        products: Floats = np.multiply.reduceat(lengths, self.scopes.starts[:-1])
        return products

    def distinct_tables(self) -> "DistinctTables":
        places, firsts, same_as = np.unique(self.places, return_index=True, return_inverse=True)
        return DistinctTables(places, self.n_entries(self.sizes).astype(np.int64)[firsts], same_as)

    def terms(self, states: Ints) -> tuple[Floats, Floats]:
        """What each variable and each table adds to an assignment's score."""
        offsets = starts_of(states[self.scopes.items] * self.strides)[self.scopes.starts]
        entries = self.places + offsets[1:] - offsets[:-1]
        return self.unary[self.state_starts[:-1] + states], self.logs[entries]

    def score(self, states: Ints) -> float:
        of_variables, of_tables = self.terms(states)
        return float(of_variables.sum() + of_tables.sum())

    def best_of(self, one: Ints, other: Ints) -> Ints:
        """Where two assignments differ, each connected region from the one that is better there.

        Fewer zeros are better, and a tie goes to the other.
        """
        regions = self.components(one != other)
        labels = np.zeros(len(one), np.int64)
        labels[regions.items] = regions.owners() + 1
        of_tables = np.maximum.reduceat(labels[self.scopes.items], self.scopes.starts[:-1])
        of_terms = np.concatenate([labels, of_tables])
        old, new = (np.concatenate(self.terms(each)) for each in (one, other))
        was_zero, is_zero = old == -np.inf, new == -np.inf
        old[was_zero], new[is_zero] = 0.0, 0.0
        repairs = np.bincount(of_terms, was_zero) - np.bincount(of_terms, is_zero)
        is_better = np.where(repairs, repairs > 0, np.bincount(of_terms, new - old) >= 0.0)
        return np.where(is_better[labels], other, one)

    def only(self, *assignments: Ints) -> Bools:
        """By state, whether one of the assignments has it."""
        is_used = np.zeros(len(self.unary), np.bool_)
        for states in assignments:
            is_used[self.state_starts[:-1] + states] = True
        return is_used

    def reach(self, roots: Ints, is_open: Bools, most: int) -> Ragged:
        """A row for each root that no earlier one reached: the open variables that it leads to.

        They come nearest first, and `most` of them in all.
        """
        found = Ragged(np.zeros(len(roots) + 1, np.int64), np.empty(most, np.int64))
        run = _breadth_first.compiled_if_slower_than(STEP_SECONDS * 5 * len(self.owners))
        n_rows = run(self, roots, is_open.copy(), found)
        return Ragged(found.starts[: n_rows + 1], found.items[: found.starts[n_rows]])

    def components(self, is_open: Bools) -> Ragged:
        roots = is_open.nonzero()[0]
        return self.reach(roots, is_open, len(roots))


@kernel(0.2)
def _breadth_first(problem: Problem, roots: Ints, is_open: Bools, found: Ragged) -> int:
    n_rows = n_done = n_found = 0
    for root in roots:
        if is_open[root] and n_found < len(found.items):
            n_found = _take(root, is_open, found.items, n_found)
            while n_done < n_found < len(found.items):
                for edge in row(problem.holders, found.items[n_done]):
                    for other in row(problem.scopes, problem.owners[edge]):
                        if is_open[other] and n_found < len(found.items):
                            n_found = _take(other, is_open, found.items, n_found)
                n_done += 1
            n_rows += 1
            found.starts[n_rows] = n_found
    return n_rows


@helper(inline=True)
def _take(variable: int, is_open: Bools, found: Ints, n_found: int) -> int:
    is_open[variable], found[n_found] = False, variable
    return n_found + 1
