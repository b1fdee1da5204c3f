"""A smaller problem with the same maximum, and the way back from it.

Some states are dropped, a variable that has one left leaves its tables, and variables whose buckets
are small are eliminated. That is not left to the engine, whose plans eliminate every variable, and
take longer to make than this whole pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import part, rest
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, row, starts_of
from pgm.wide.search.buckets import NONE, Buckets, cheap_buckets
from pgm.wide.search.problem import STEP_SECONDS, Problem


class _Recipe(NamedTuple):
    kept: Ragged  # each variable's states, or none if it keeps all
    state_starts: Ints  # of those that are kept
    buckets: Buckets
    members: Ragged  # the tables that go into each message
    additions: Ints  # the tables to add into their hosts
    places: Ints  # of each table in the new logs, which start with the kept states' weights
    choice_starts: Ints  # of each message


class _Scratch(NamedTuple):
    sums: Floats
    offsets: Ints
    strides: Ints  # by variable, and zero between uses


class Reduction:
    """A score of `problem`, plus `constant`, is that of the best assignment that extends it."""

    def __init__(self, original: Problem, is_kept: Bools, largest_bucket: int) -> None:
        sizes = np.add.reduceat(is_kept, original.state_starts[:-1], dtype=np.int32).astype(
            np.int64
        )
        self._is_cut = is_cut = sizes < original.sizes
        places = (is_kept & is_cut.repeat(original.sizes)).nonzero()[0]
        places -= original.state_starts[:-1].repeat(sizes * is_cut)
        self._kept, starts = Ragged(starts_of(sizes * is_cut), places), starts_of(sizes)
        self._buckets = buckets = cheap_buckets(original.scopes, sizes, largest_bucket)
        is_left = sizes > 1
        is_left[buckets.eliminated[len(original.places) :]] = False
        self.variables = is_left.nonzero()[0]  # those that the smaller problem has

        is_host = buckets.hosts == np.arange(len(buckets.hosts))
        tables = (is_host & (buckets.scopes.lengths() > 1)).nonzero()[0]
        recipe, length = _recipe(original, self._kept, buckets, tables)
        logs = np.zeros(length)
        unary = logs[: starts[-1]]
        unary[:] = original.unary[is_kept] if len(places) else original.unary
        self._choice_starts = recipe.choice_starts
        self._choices = np.empty(recipe.choice_starts[-1], np.int32)
        self.effort = _fill(original, recipe, logs, self._choices)

        self.constant = float(logs[len(unary)] + unary[starts[:-1][sizes == 1]].sum())
        unary = unary if is_left.all() else unary[is_left.repeat(sizes)]
        scopes = buckets.scopes.of_rows(tables)
        scopes = Ragged(scopes.starts, self.variables.searchsorted(scopes.items))
        self.problem = Problem.of(sizes[is_left], unary, scopes, recipe.places[tables], logs)

    def projected(self, states: Ints) -> Ints:
        """An assignment whose states are all kept, as one of the smaller problem."""
        n_below = starts_of(self._kept.items < states.repeat(self._kept.lengths()))
        ranks: Ints = np.where(self._is_cut, np.diff(n_below[self._kept.starts]), states)
        return ranks[self.variables]

    def lifted(self, states: Ints) -> Ints:
        """The best assignment of the original that extends one of the smaller problem."""
        ranks = np.zeros(len(self._buckets.sizes), np.int64)
        ranks[self.variables] = states
        run = _trace_back.compiled_if_slower_than(STEP_SECONDS * 10 * len(self._choice_starts))
        run(self._buckets, self._choices, self._choice_starts, ranks)
        ranks[self._is_cut] = self._kept.items[(self._kept.starts[:-1] + ranks)[self._is_cut]]
        return ranks


def _recipe(original: Problem, kept: Ragged, buckets: Buckets, left: Ints) -> tuple[_Recipe, int]:
    """For the tables that are left; and the length of the new logs."""
    n_given, state_starts = len(original.places), starts_of(buckets.sizes)
    n_states = state_starts[-1]
    entries, arities = buckets.entries.astype(np.int64), buckets.scopes.lengths()
    is_message, is_hosted = buckets.eliminated != NONE, buckets.hosts != NONE
    is_host = buckets.hosts == np.arange(len(entries))
    copies, sources = _copies(original, buckets, left[left < n_given])
    needs_room = np.where(is_host, arities > 1, is_message)
    needs_room[copies] = False
    starts = n_states + 1 + starts_of(entries * needs_room)
    places = starts[:-1].copy()
    places[copies] = places[sources]
    # A table of one variable is added to its weights, and a table of none to the constant.
    singles = (is_host & (arities == 1)).nonzero()[0]
    places[singles] = state_starts[buckets.scopes.items[buckets.scopes.starts[singles]]]
    places[is_host & (arities == 0)] = n_states

    is_added = is_hosted & ~(is_host & is_message)
    is_added[copies] = False
    additions = is_added.nonzero()[0]
    members = Ragged.grouping(buckets.takers + 1, len(entries) + 1)
    members = members._replace(starts=members.starts[1:])  # without those that nothing takes
    choice_starts = starts_of(entries[n_given:])
    return _Recipe(kept, state_starts, buckets, members, additions, places, choice_starts), starts[
        -1
    ]


def _copies(original: Problem, buckets: Buckets, tables: Ints) -> tuple[Ints, Ints]:
    """Those of the tables that stay as they are and can share another's entries; and whose."""
    is_changed = np.bincount(buckets.hosts + 1, minlength=len(buckets.hosts) + 1)[1:] > 1
    is_cut = (buckets.sizes < original.sizes)[original.scopes.items]
    is_changed[original.owners[is_cut]] = True
    tables = tables[~is_changed[tables]]
    _, firsts, same_as = np.unique(original.places[tables], return_index=True, return_inverse=True)
    sources = tables[firsts[same_as]]
    return tables[tables != sources], sources[tables != sources]


def _fill(original: Problem, recipe: _Recipe, logs: Floats, choices: NDArray[np.int32]) -> float:
    """Return the effort."""
    buckets, n_given = recipe.buckets, len(original.places)
    cliques = buckets.entries[n_given:] * buckets.sizes[buckets.eliminated[n_given:]]
    hosts = buckets.entries[buckets.hosts[recipe.additions]]
    n_terms = cliques @ (recipe.members.lengths()[n_given:] + 1) + hosts.sum()
    effort = float(100 * len(buckets.entries) + 2 * n_terms)
    room = int(max(cliques.max(initial=1), hosts.max(initial=1)))
    scratch = _Scratch(np.empty(room), np.empty(room, np.int64), np.zeros_like(buckets.sizes))
    run = _combine.compiled_if_slower_than(STEP_SECONDS * effort)
    run(original, recipe, scratch, logs, choices)
    return effort


@kernel(0.8)
def _combine(
    original: Problem, recipe: _Recipe, scratch: _Scratch, logs: Floats, choices: NDArray[np.int32]
) -> None:
    buckets, n_given = recipe.buckets, len(original.places)
    for message in range(n_given, len(buckets.entries)):
        variable, length = buckets.eliminated[message], int(buckets.entries[message])
        size, first = buckets.sizes[variable], recipe.state_starts[variable]
        sums = part(scratch.sums, 0, size * length)
        for entry in range(len(sums)):
            sums[entry] = 0.0
        for table in row(recipe.members, message):
            _add(original, recipe, scratch, logs, table, message, variable, sums)
        out = part(logs, recipe.places[message], length)
        chosen = part(choices, recipe.choice_starts[message - n_given], length)
        for entry in range(length):
            best, top = 0, -np.inf
            for state in range(size):
                total = sums[state * length + entry] + logs[first + state]
                best, top = (state, total) if total > top else (best, top)
            out[entry] += top
            chosen[entry] = best
    for table in recipe.additions:
        host = buckets.hosts[table]
        _add(original, recipe, scratch, logs, table, host, NONE, rest(logs, recipe.places[host]))


@helper(inline=True)
def _add(
    original: Problem,
    recipe: _Recipe,
    scratch: _Scratch,
    logs: Floats,
    table: int,
    host: int,
    slowest: int,
    sums: Floats,
) -> None:
    """Add a table into sums over the host's variables, and any one more along the slowest axis."""
    strides, offsets, is_given = scratch.strides, scratch.offsets, table < len(original.places)
    scope = row(original.scopes, table) if is_given else row(recipe.buckets.scopes, table)
    sizes = original.sizes if is_given else recipe.buckets.sizes
    offsets[0], stride = 0, 1
    for axis in range(len(scope) - 1, -1, -1):
        strides[scope[axis]] = stride
        if len(row(recipe.kept, scope[axis])) == 1:
            offsets[0] += stride * row(recipe.kept, scope[axis])[0]
        stride *= sizes[scope[axis]]
    axes, length = row(recipe.buckets.scopes, host), 1
    for axis in range(len(axes) - 1, -1 if slowest == NONE else -2, -1):
        variable = axes[axis] if axis >= 0 else slowest
        states, size = row(recipe.kept, variable), recipe.buckets.sizes[variable]
        for rank in range(size - 1, -1, -1):
            shift = strides[variable] * (states[rank] if is_given and len(states) else rank)
            longer = part(offsets, rank * length, length)
            for entry in range(length):
                longer[entry] = offsets[entry] + shift
        length *= size
    for variable in scope:
        strides[variable] = 0
    entries = (
        rest(original.logs, original.places[table])
        if is_given
        else rest(logs, recipe.places[table])
    )
    for entry in range(length):
        sums[entry] += entries[np.uint64(offsets[entry])]


@kernel(0.2)
def _trace_back(
    buckets: Buckets, choices: NDArray[np.int32], choice_starts: Ints, ranks: Ints
) -> None:
    n_given = len(buckets.entries) - len(choice_starts) + 1
    for message in range(len(buckets.entries) - 1, n_given - 1, -1):
        entry = 0
        for variable in row(buckets.scopes, message):
            entry = entry * buckets.sizes[variable] + ranks[variable]
        ranks[buckets.eliminated[message]] = choices[choice_starts[message - n_given] + entry]
