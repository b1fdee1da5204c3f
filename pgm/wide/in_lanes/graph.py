"""A model laid out for propagation in lanes.

A *unit* takes one turn: a table, or the whole chain of an automaton, whose helpers then need no
beliefs. An *edge* joins a unit to one of its variables.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgm.engine.tables import PackedTables
from pgm.engine.task import Skeleton
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, ints, starts_of

# No cavity is taken as less than this, unless it is zero. Products of up to ten stay in range.
LEAST_CAVITY, _LEAST_PRODUCT = 2.0**-100, 2.0**-1000


class Units(NamedTuple):
    """Places are in a space that has the beliefs first, then the messages, and then scratch."""

    entries: Floats  # each table and link, scaled to a greatest of one
    first_edges: Ints  # of each unit, and then their number
    n_memories: Ints  # of each unit, or zero for a table
    tables: Ints  # for each edge, where its link, or its unit's table, starts in `entries`
    sizes: Ints  # of each edge's variable
    beliefs: Ints  # the place of each edge's variable's
    messages: Ints  # the place of each edge's, and then that of the scratch
    state_starts: Ints  # of each variable that has beliefs
    are_binary: Bools  # chains of two states and memories


class Layout(NamedTuple):
    units: Units
    unit_of: Ints  # for each table
    scratch: int  # its length
    n_entries: int  # that the units read in one turn each


def laid_out(
    skeleton: Skeleton, stored: PackedTables, chains: Sequence[Sequence[int]]
) -> Layout | None:
    """None if plain numbers cannot hold the model. `chains` has the tables of each automaton."""
    sizes, scopes = skeleton
    arities, n_tables = scopes.lengths(), len(scopes.starts) - 1
    with np.errstate(under="ignore"):
        least = stored.floors[:n_tables] * LEAST_CAVITY ** np.maximum(arities - 1.0, 0.0)
    if least.min(initial=1.0) < _LEAST_PRODUCT:
        return None

    links = Ragged.of(chains)
    is_first, is_last = np.zeros((2, len(links.items)), np.bool_)
    is_first[links.starts[:-1]] = is_last[links.starts[1:] - 1] = True
    read = scopes.items[scopes.starts[links.items] + ~is_first]
    helpers = scopes.items[scopes.starts[links.items + 1] - 1]  # but for the last of a chain
    n_memories = sizes[helpers[is_first]]
    is_dense = arities > 0
    is_dense[links.items] = False
    dense = is_dense.nonzero()[0]
    own = scopes.of_rows(dense)

    has_beliefs = np.ones(len(sizes), np.bool_)
    has_beliefs[helpers[~is_last]] = False
    state_starts = starts_of(sizes[has_beliefs])
    variables = np.concatenate([read, own.items])
    kinds = np.column_stack(
        [stored.places[links.items], sizes[read], n_memories[links.owners()], is_first, is_last]
    )
    entries, link_starts = _with_links(stored, kinds)
    first_edges = starts_of(np.concatenate([links.lengths(), own.lengths()]))
    are_binary = np.zeros(len(first_edges) - 1, np.bool_)
    are_binary[: len(chains)] = np.bincount(links.owners(), (kinds[:, 1:3] != 2).any(axis=1)) == 0
    units = Units(
        entries=entries,
        first_edges=first_edges,
        n_memories=np.concatenate([n_memories, np.zeros_like(dense)]),
        tables=np.concatenate([link_starts, stored.places[dense].repeat(own.lengths())]),
        sizes=sizes[variables],
        beliefs=state_starts[starts_of(has_beliefs)[variables]],
        messages=state_starts[-1] + starts_of(sizes[variables]),
        state_starts=state_starts,
        are_binary=are_binary,
    )
    unit_of = np.full(n_tables, -1)
    unit_of[links.items], unit_of[dense] = links.owners(), len(chains) + np.arange(len(dense))
    n_ones = np.bincount(own.owners(), sizes[own.items] == 1, len(dense))
    work = np.concatenate(
        [(links.lengths() + 3) * n_memories, (3 + n_ones) * np.diff(stored.starts)[dense]]
    )
    scratch = (2 * np.diff(units.messages[first_edges]) + work).max(initial=0)
    return Layout(units, unit_of, int(scratch), int(stored.starts[-2]))


def _with_links(stored: PackedTables, kinds: Ints) -> tuple[Floats, Ints]:
    """The plain tables, and then each distinct link as memories x states x memories.

    The memory is zero before the first link and after the last.
    """
    distinct, same_as = np.unique(kinds, axis=0, return_inverse=True)
    tables = [stored.entries[: len(stored.entries) // 2]]
    for place, size, n_memories, is_first, is_last in distinct.tolist():
        link = np.zeros((n_memories, size, n_memories))
        used = link[: 1 if is_first else None, :, : 1 if is_last else None]
        used[...] = stored.entries[place : place + used.size].reshape(used.shape)
        tables.append(link / (link.max() or 1.0))
    starts = starts_of(ints([each.size for each in tables]))
    return np.concatenate(tables, axis=None), starts[1 + same_as.ravel()]
