"""A model's tables, packed into the one buffer that every plan reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgm.engine.numerics import SAFE_PRODUCT
from pgm.runtime.ragged import Bools, Floats, Ints, ints, starts_of

ONES = -1  # the last table holds a single one, which plans repeat along any axis


class PackedTables(NamedTuple):
    """Each table twice: as plain numbers of at most one, and in the second half as logs."""

    entries: Floats
    starts: Ints
    log_scales: Floats  # what each table's plain numbers were divided by
    floors: Floats  # the least nonzero plain number, or zero if plain numbers cannot hold the table


def pack(arrays: Sequence[Floats], in_logs: Sequence[bool]) -> PackedTables:
    """Pack tables that are given as plain numbers or, where `in_logs` says so, as logs."""
    return pack_flat(arrays, ints([array.size for array in arrays]), np.array(in_logs, np.bool_))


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
    return PackedTables(entries, starts, log_scales, floors)


def logs_of(tables: PackedTables) -> Floats:
    return tables.entries[tables.starts[-1] :]
