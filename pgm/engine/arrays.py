"""One step of elimination on an array library, in any semiring."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.engine.semirings import Semiring


class Labelled(NamedTuple):
    """An array with a label for each axis."""

    array: NDArray[Any]
    axes: Sequence[Hashable]


def spread(table: Labelled, axes: Sequence[Hashable]) -> NDArray[Any]:
    """A view of the table along `axes`, with length one where it has no such axis."""
    own = {axis: position for position, axis in enumerate(table.axes)}
    turned = table.array.transpose([own[axis] for axis in axes if axis in own])
    return turned.reshape([table.array.shape[own[axis]] if axis in own else 1 for axis in axes])


def contract(semiring: Semiring, tables: Sequence[Labelled], kept: Sequence[Hashable]) -> Labelled:
    """Multiply the tables, and add up every axis that is not kept."""
    dropped = list(
        dict.fromkeys(axis for table in tables for axis in table.axes if axis not in kept)
    )
    product, *others = (spread(table, [*dropped, *kept]) for table in tables)
    kind = object if product.dtype == object else None  # or a lone integer would become a word
    for other in others:
        product = np.asarray(semiring.multiply(product, other), kind)
    for _ in dropped:
        product = semiring.add.reduce(product, axis=0)
    return Labelled(np.asarray(product, kind), kept)
