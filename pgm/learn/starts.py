"""What fitting any graph's tables needs first: the size of the job, and where it starts."""

import math
from collections.abc import Collection

import numpy as np

from pgm.cases.rows import Cases
from pgm.errors import TooLarge, listing
from pgm.factors.factor import Structured
from pgm.factors.variable import Name, Variable
from pgm.models.model import Model
from pgm.runtime.ragged import Floats

MOST_FITTED_ENTRIES = 100_000_000  # in all the tables

Scope = tuple[Variable, ...]


def check_sizes(scopes: list[Scope], is_directed: bool) -> None:
    sizes = [math.prod(variable.size for variable in scope) for scope in scopes]
    if sum(sizes) > MOST_FITTED_ENTRIES:
        scope = scopes[sizes.index(max(sizes))]
        what = (
            f"{scope[-1].name!r}, with its {len(scope) - 1} parents,"
            if is_directed
            else listing(each.name for each in scope)
        )
        raise TooLarge(
            f"the table of {what} would have {max(sizes):,} entries; "
            f"a fit's limit is {MOST_FITTED_ENTRIES:,} in all"
        )


def hidden_in(cases: Cases, names: Collection[Name]) -> list[Name]:
    return [name for name in names if not cases.shows(name).any()]


def is_complete(cases: Cases, names: Collection[Name]) -> bool:
    """Whether every row that tells anything shows all of these variables."""
    is_void = cases.row_weights == 0.0
    return all((cases.shows(name) | is_void).all() for name in names)


def starting_tables(
    model: Model, scopes: list[Scope], cases: Cases, seen: list[Floats], random: np.random.Generator
) -> list[Floats]:
    """Tables from the rows that show them whole.

    One over a hidden variable starts as the model has it, or at random.

    The model's own is shaken a little, since EM never leaves tables that treat the hidden states
    alike.
    """
    own = {table.variables: table for table in model.factors if not isinstance(table, Structured)}
    hidden = set(hidden_in(cases, model.declared))
    row_weight = cases.total_weight / max(cases.n_rows, 1) or 1.0
    starts = []
    for scope, counts in zip(scopes, seen, strict=True):
        if hidden.isdisjoint(each.name for each in scope):
            starts.append(counts + min(row_weight, 1.0))
        elif scope in own:
            starts.append(own[scope].normalize().values * random.uniform(0.95, 1.05, counts.shape))
        else:
            starts.append(random.uniform(0.2, 1.0, counts.shape))
    return starts
