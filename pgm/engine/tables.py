"""A model's tables, packed into the one buffer that every plan reads."""

from collections.abc import Sequence
from itertools import compress, pairwise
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
    return shared_among(packed, tables)


def shared_among(packed: PackedTables, tables: Ints) -> PackedTables:
    """Tables that are these of the packed ones."""
    tables = np.append(tables, ONES)
    starts = starts_of(np.diff(packed.starts)[tables])
    scales, floors = packed.log_scales[tables], packed.floors[tables]
    return PackedTables(packed.entries, packed.places[tables], starts, scales, floors)


def pack_flat(pieces: Sequence[Floats], lengths: Ints, in_logs: Bools) -> PackedTables:
    """As `pack`, for tables of these lengths that lie end to end in the pieces."""
    lengths = np.concatenate([lengths, [1]])
    starts = starts_of(lengths)
    firsts = starts[:-1]
    entries = np.empty(2 * starts[-1])
    plain, logs = entries.reshape(2, -1)
    np.concatenate([*pieces, np.ones(1)], axis=None, out=plain)
    log_scales, in_logs = np.empty(len(lengths)), np.append(in_logs, False)
    changes = (in_logs[1:] != in_logs[:-1]).nonzero()[0] + 1
    with np.errstate(all="ignore"):
        for first, last in pairwise([0, *changes.tolist(), len(lengths)]):
            own = slice(starts[first], starts[last])
            complete = _from_logs if in_logs[first] else _from_plain
            log_scales[first:last] = complete(plain[own], logs[own], lengths[first:last])
    has_zeros = logs.min() == -np.inf
    floors = np.minimum.reduceat(
        np.where(logs > -np.inf, plain, 1.0) if has_zeros else plain, firsts
    )
    floors[floors < SAFE_PRODUCT] = 0.0
    return PackedTables(entries, firsts, starts, log_scales, floors)


def _from_plain(plain: Floats, logs: Floats, lengths: Ints) -> Floats:
    """Fill in the logs, scale each table, and return the log scales."""
    np.log(plain, out=logs)
    # Dividing by a power of two rounds nothing.
    exponents = np.frexp(np.maximum.reduceat(plain, starts_of(lengths)[:-1]))[1]
    np.ldexp(plain, (-exponents).repeat(lengths), out=plain)
    log_scales: Floats = exponents * np.log(2.0)
    return log_scales


def _from_logs(plain: Floats, logs: Floats, lengths: Ints) -> Floats:
    """As `_from_plain`, where what stands in `plain` is logs."""
    logs[:] = plain
    tops: Floats = np.maximum.reduceat(logs, starts_of(lengths)[:-1])
    tops[tops == -np.inf] = 0.0
    plain -= tops.repeat(lengths)
    np.exp(plain, out=plain)
    return tops


@helper(inline=True)
def logs_of(tables: PackedTables) -> Floats:
    return rest(tables.entries, len(tables.entries) >> 1)


def over_each_table(tables: PackedTables, operation: np.ufunc, values: Floats) -> Floats:
    """Reduce values that are laid out as the logs are, to one number a table."""
    firsts, same_as = np.unique(tables.places, return_inverse=True)
    reduced: Floats = operation.reduceat(values, firsts)[same_as]
    return reduced


def logs_by_entry(tables: PackedTables, which: Ints | None = None) -> Floats:
    """Of all tables or some, as if none were shared, which is how results are laid out."""
    which = np.arange(len(tables.starts) - 2) if which is None else which
    lengths = np.diff(tables.starts)[which]
    places = tables.places[which].repeat(lengths) + offsets_in(starts_of(lengths))
    logs: Floats = logs_of(tables)[places]
    return logs


def support_of(tables: PackedTables) -> PackedTables:
    """With one in place of every entry that is not zero."""
    has_weight = logs_of(tables) > -np.inf
    entries = np.concatenate([1.0 * has_weight, np.where(has_weight, 0.0, -np.inf)])
    n_tables = len(tables.places)
    return tables._replace(entries=entries, log_scales=np.zeros(n_tables), floors=np.ones(n_tables))
