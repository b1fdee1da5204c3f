"""A model's tables, packed into the one buffer that every plan reads."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from pgm.engine.numerics import SAFE_PRODUCT
from pgm.runtime.jit import helper
from pgm.runtime.lanes import rest
from pgm.runtime.ragged import Bools, Floats, Ints, ints, offsets_in, starts_of

ONES = -1  # the last table holds a single one, which plans repeat along any axis


class PackedTables(NamedTuple):
    """Each table twice: as plain numbers of at most one, and in the second half as logs.

    Tables that are one and the same share their entries.
    """

    entries: Floats
    places: Ints  # of each table in either half
    starts: Ints  # as if none were shared, which is how results for each entry are laid out
    log_scales: Floats  # what each table's plain numbers were divided by
    floors: Floats  # the least nonzero plain number, or zero if plain numbers cannot hold the table


def pack(arrays: Sequence[Floats], in_logs: Sequence[bool]) -> PackedTables:
    """Pack tables that are given as plain numbers or, where `in_logs` says so, as logs."""
    return pack_stacks(arrays, in_logs, ints([array.size for array in arrays]))


def pack_stacks(
    stacks: Sequence[Floats], in_logs: Sequence[bool], lengths: Ints, counts: Ints | None = None
) -> PackedTables:
    """Each stack stands for a count of tables of one length. It holds them all, or one for all."""
    are_logs = np.array(in_logs, np.bool_)
    if counts is None and len(set(map(id, stacks))) == len(stacks):
        return pack_flat(stacks, lengths, are_logs)
    counts = np.ones_like(lengths) if counts is None else counts
    identities = 2 * ints(list(map(id, stacks))) + are_logs
    _, firsts, same_as = np.unique(identities, return_index=True, return_inverse=True)
    is_first = firsts[same_as] == np.arange(len(stacks))
    n_held = ints([stack.size for stack in stacks]) // lengths
    n_stored = n_held * is_first
    distinct = list(compress(stacks, is_first))
    packed = pack_flat(distinct, lengths.repeat(n_stored), are_logs.repeat(n_stored))
    tables = starts_of(n_stored)[firsts[same_as]].repeat(counts)
    tables += offsets_in(starts_of(counts)) % n_held.repeat(counts)
    tables = np.append(tables, ONES)
    starts = starts_of(np.diff(packed.starts)[tables])
    return PackedTables(
        packed.entries,
        packed.places[tables],
        starts,
        packed.log_scales[tables],
        packed.floors[tables],
    )


def pack_flat(pieces: Sequence[Floats], lengths: Ints, in_logs: Bools) -> PackedTables:
    """As `pack`, for tables of these lengths that lie end to end in the pieces."""
    lengths = np.concatenate([lengths, [1]])
    starts = starts_of(lengths)
    firsts = starts[:-1]
    entries = np.empty(2 * starts[-1])
    plain, logs = entries.reshape(2, -1)
    np.concatenate([*pieces, np.ones(1)], axis=None, out=plain)
    with np.errstate(all="ignore"):
        np.log(plain, out=logs)
        # Dividing by a power of two rounds nothing.
        exponents = np.frexp(np.maximum.reduceat(plain, firsts))[1]
        log_scales = exponents * np.log(2.0)
        given = plain.copy() if in_logs.any() else None
        np.ldexp(plain, (-exponents).repeat(lengths), out=plain)
        if given is not None:
            logged = np.append(in_logs, False)
            inside = logged.repeat(lengths)
            logs[inside] = given[inside]
            log_scales[logged] = np.nan_to_num(
                np.maximum.reduceat(logs, firsts)[logged], neginf=0.0
            )
            plain[inside] = np.exp(logs - log_scales.repeat(lengths))[inside]
    floors = np.minimum.reduceat(np.where(logs > -np.inf, plain, 1.0), firsts)
    floors[floors < SAFE_PRODUCT] = 0.0
    return PackedTables(entries, firsts, starts, log_scales, floors)


@helper(inline=True)
def logs_of(tables: PackedTables) -> Floats:
    return rest(tables.entries, len(tables.entries) >> 1)


def over_each_table(tables: PackedTables, operation: np.ufunc, values: Floats) -> Floats:
    """Reduce values that are laid out as the logs are, to one number a table."""
    firsts, same_as = np.unique(tables.places, return_inverse=True)
    reduced: Floats = operation.reduceat(values, firsts)[same_as]
    return reduced
