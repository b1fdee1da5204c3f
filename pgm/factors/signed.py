"""Tables whose numbers may be negative: utilities, and the terms of an expectation."""

from itertools import product
from typing import Any

import numpy as np

from pgm.engine.arrays import Labelled, spread
from pgm.errors import InvalidModel, listing
from pgm.factors.aligning import aligned, spell
from pgm.factors.checks import as_floats, checked_shape
from pgm.factors.factor import Factor, relabelled
from pgm.factors.variable import Variable
from pgm.runtime.ragged import Floats


def signed_table(variables: list[Variable], table: Any, what: str) -> Floats:
    """From any form of table, or from a function of the states."""
    names, shape = [each.name for each in variables], tuple(checked_shape(variables))
    if isinstance(table, Factor):
        if set(table.names) != set(names):
            raise InvalidModel(f"{what} is a factor over {listing(table.names)}")
        values = relabelled(table, dict(zip(names, variables, strict=True))).values
        return spread(Labelled(values, table.names), names)
    if callable(table):
        values = as_floats([table(*each) for each in product(*(v.states for v in variables))], what)
        values = values.reshape(shape) if values.ndim == 1 else values
    else:
        values = as_floats(aligned(variables, table, what), what)
    if values.shape != shape:
        raise InvalidModel(f"{what} has the shape {values.shape} but needs {shape}")
    return values


def check_finite(variables: list[Variable], table: Floats, what: str) -> None:
    if not np.isfinite(table).all():
        place = np.argwhere(~np.isfinite(table))[0]
        raise InvalidModel(
            f"{what} holds {table[tuple(place)]} at {spell(variables, place)}; "
            "values must be finite"
        )
