"""A large factor as a product of small tables, over its own variables and some helpers.

    factor(x) = sum over the helpers of the product of the pieces

Every constraint and gate is one of these, and nothing else is known of it when a question is
answered. Most are chains: an automaton reads the variables in turn, and helper i is its memory of
the first i of them.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from pgm.engine.arrays import Labelled, contract
from pgm.engine.semirings import SUM_PRODUCT, Semiring
from pgm.errors import TooLarge
from pgm.factors.checks import MOST_ENTRIES, frozen
from pgm.runtime.ragged import Floats, Ints, ints
from pgm.tuning import TUNING

_ON_PLAIN_NUMBERS = Semiring(np.add, np.multiply)


class Piece(NamedTuple):
    scope: tuple[int, ...]  # the factor's own variables are numbered first, and then the helpers
    table: Floats
    in_logs: bool = False

    def converted(self, in_logs: bool) -> Labelled:
        needs_logs = in_logs and not self.in_logs
        return Labelled(np.log(self.table) if needs_logs else self.table, self.scope)


@dataclass(frozen=True, eq=False)
class Expansion:
    """In a gate, each piece is the conditional table of its last axis: a helper, or the child."""

    sizes: tuple[int, ...]  # of the factor's own variables
    helper_sizes: tuple[int, ...]
    pieces: tuple[Piece, ...]
    # Whether the own variables leave the helpers no choice. Only then may those be maximised.
    is_deterministic: bool = True
    chains: tuple[range, ...] = ()  # the pieces of each automaton that has no output

    @cached_property
    def n_entries(self) -> int:
        """Counting a table that is shared each time."""
        return sum(piece.table.size for piece in self.pieces)

    @cached_property
    def n_stored(self) -> int:
        """Counting a table that is shared once."""
        return sum({id(piece.table): piece.table.size for piece in self.pieces}.values())

    def as_kept(self) -> "Expansion":
        """A small factor is quicker to use as one table."""
        is_small = math.prod(self.sizes) <= TUNING.most_entries_in_full
        return self.written_out if is_small or not self.sizes else self

    @cached_property
    def written_out(self) -> "Expansion":
        return Expansion(self.sizes, (), (self.given({}),))

    def given(self, positions: Mapping[int, int]) -> Piece:
        """One table over the own variables, but for those that are fixed at these positions."""
        free = tuple(axis for axis in range(len(self.sizes)) if axis not in positions)
        pieces = [
            piece._replace(
                scope=tuple(each for each in piece.scope if each not in positions),
                table=piece.table[
                    (*(positions.get(each, slice(None)) for each in piece.scope), ...)
                ],
            )
            for piece in self.pieces
        ]
        if not any(piece.in_logs for piece in pieces):
            try:
                with np.errstate(over="raise", under="raise"):
                    return self._multiplied_out(pieces, free, in_logs=False)
            except FloatingPointError:
                pass
        with np.errstate(under="ignore", divide="ignore"):
            return self._multiplied_out(pieces, free, in_logs=True)

    def _multiplied_out(self, pieces: list[Piece], free: tuple[int, ...], in_logs: bool) -> Piece:
        """A helper is summed out at the last piece that has it."""
        semiring = SUM_PRODUCT if in_logs else _ON_PLAIN_NUMBERS
        last_use: dict[Hashable, int] = {
            axis: place for place, piece in enumerate(pieces) for axis in piece.scope
        }
        one = Labelled(np.array(0.0 if in_logs else 1.0), ())
        whole, part = Labelled(np.full([self.sizes[axis] for axis in free], one.array), free), one
        for place, piece in enumerate(pieces):
            axes = dict.fromkeys([*part.axes, *piece.scope])
            kept = [axis for axis in axes if axis in free or last_use[axis] > place]
            part = contract(semiring, [part, piece.converted(in_logs)], kept)
            if set(kept) <= set(free):
                whole, part = contract(semiring, [whole, part], free), one
        return Piece(free, frozen(whole.array), in_logs)

    def reordered(self, positions: Mapping[int, list[int]]) -> Self:
        """With the states of some own variables taken from these positions."""

        def moved(piece: Piece) -> Piece:
            table = piece.table
            for axis, variable in enumerate(piece.scope):
                if variable in positions:
                    table = frozen(table.take(positions[variable], axis))
            return piece._replace(table=table)

        return replace(self, pieces=tuple(map(moved, self.pieces)))

    def has_pieces_of(self, other: "Expansion") -> bool:
        return len(self.pieces) == len(other.pieces) and all(
            (ours.scope, ours.in_logs) == (theirs.scope, theirs.in_logs)
            and np.array_equal(ours.table, theirs.table)
            for ours, theirs in zip(self.pieces, other.pieces, strict=True)
        )

    def determined_by(self, is_fixed: Sequence[bool]) -> list[int]:
        """The helpers that have no choice once these own variables are fixed."""
        n_own = len(self.sizes)
        if not self.is_deterministic:
            return []
        if all(is_fixed):
            return list(range(n_own, n_own + len(self.helper_sizes)))
        known = {axis for axis in range(n_own) if is_fixed[axis]}
        for *earlier, last in (piece.scope for piece in self.pieces):
            if last >= n_own and known.issuperset(earlier):
                known.add(last)
        return sorted(axis for axis in known if axis >= n_own)


def chain(links: Sequence[tuple[Floats, bool]], is_deterministic: bool = True) -> Expansion:
    """From tables, and whether they are logs, over a helper, a variable and the next helper.

    The first has no helper before it. The last has none after it, but may have a gate's child.
    """
    sizes = [table.shape[min(place, 1)] for place, (table, _) in enumerate(links)]
    output = links[-1][0].shape[min(len(links), 2) :]
    n_own = len(links) + len(output)
    helpers = list(range(n_own, n_own + len(links) - 1))
    following = [*([each] for each in helpers), [len(links)] * len(output)]
    pieces = tuple(
        Piece((*helpers[place - 1 : place], place, *following[place]), table, in_logs)
        for place, (table, in_logs) in enumerate(links)
    )
    helper_sizes = tuple(table.shape[-1] for table, _ in links[:-1])
    chains = () if output else (range(len(links)),)
    return Expansion((*sizes, *output), helper_sizes, pieces, is_deterministic, chains)


def automaton(
    symbols: Sequence[tuple[int, ...]],
    step: Callable[[Ints, Ints], Ints],
    endings: Floats,
    in_logs: bool = False,
) -> Expansion:
    """The chain of a machine whose memory starts at zero and becomes `step(memory, symbol)`.

    `symbols` has a number for each state of each variable. `endings` has the weight of each last
    memory, or for a gate a row of the child's probabilities. Any memory past those has no weight.
    """
    n_memories = len(endings)
    if (n_entries := n_memories**2 * sum(map(len, set(symbols[1:-1])))) > MOST_ENTRIES:
        raise TooLarge(
            f"a constraint that tells {n_memories:,} counts apart would have {n_entries:,} "
            f"entries; the limit is {MOST_ENTRIES:,}"
        )
    nothing = np.full((1, *endings.shape[1:]), -np.inf if in_logs else 0.0)
    weights = np.concatenate([endings, nothing])
    if not symbols:
        return Expansion(
            endings.shape[1:], (), (Piece((0,) * (endings.ndim - 1), weights[0], in_logs),)
        )

    @cache
    def link(own: tuple[int, ...], is_first: bool, is_last: bool) -> tuple[Floats, bool]:
        moves = step(np.arange(n_memories)[:, None], ints(own))[0 if is_first else slice(None)]
        if is_last:
            return frozen(weights[np.minimum(moves, n_memories)]), in_logs
        return frozen(1.0 * (moves[..., None] == np.arange(n_memories))), False

    last = len(symbols) - 1
    return chain([link(own, place == 0, place == last) for place, own in enumerate(symbols)])


def product_of(
    sizes: tuple[int, ...], parts: Iterable[tuple[Sequence[int], Expansion]]
) -> Expansion:
    """Of deterministic expansions, each over some of the variables."""
    helper_sizes: list[int] = []
    pieces: list[Piece] = []
    chains: list[range] = []
    for axes, part in parts:
        first, n_pieces = len(sizes) + len(helper_sizes), len(pieces)
        numbers = [*axes, *range(first, first + len(part.helper_sizes))]
        helper_sizes += part.helper_sizes
        pieces += (
            piece._replace(scope=tuple(numbers[each] for each in piece.scope))
            for piece in part.pieces
        )
        chains += (range(n_pieces + each.start, n_pieces + each.stop) for each in part.chains)
    pieces = pieces or [Piece((0,) * bool(sizes), frozen(np.ones(sizes[:1])))]
    return Expansion(sizes, tuple(helper_sizes), tuple(pieces), chains=tuple(chains))
