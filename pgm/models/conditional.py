"""Conditional tables: the forms that users give them in, and the rule that each row sums to one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pgm.engine.arrays import Labelled, spread
from pgm.errors import InvalidModel, listing, warn_caller
from pgm.factors.aligning import labels_along, spell
from pgm.factors.checks import checked_table
from pgm.factors.factor import Factor, adopt, relabelled, stored_form, wrap
from pgm.factors.variable import Name, State, Variable
from pgm.runtime.ragged import Floats, ints, starts_of

Table: TypeAlias = ArrayLike | Mapping[Any, Any] | Factor

# A hair over the stated tolerances, since 1 - (.33 + .33 + .33) is a hair over .01.
ROW_TOLERANCE = 0.01 + 1e-7
_QUIET_TOLERANCE = 0.001 + 1e-7
ROUNDING = 1e-14


def conditional_factor(family: tuple[Variable, ...], table: Table) -> Factor:
    """The table of the last variable given the others, checked, with rows that sum to one."""
    what = f"the table of {family[-1].name!r}"
    if isinstance(table, Factor):
        factor = _in_family_order(family, table, what)
        sums = factor.sum_out(family[-1].name)
        return (
            factor / sums
            if needs_rescaling(family[:-1], factor.values, sums.values, what)
            else factor
        )
    values = checked_table(family, table, False, what)
    return adopt(family, rescaled_rows(family[:-1], values, what))


def conditional_factors(
    families: Sequence[tuple[Variable, ...]], entries: Floats
) -> Iterator[Factor]:
    """`conditional_factor` for many tables end to end, with all checked at once."""
    if not families:
        return
    shapes = [[variable.size for variable in family] for family in families]
    sizes = ints([shape[-1] for shape in shapes])
    lengths = ints(list(map(math.prod, shapes)))
    widths = sizes.repeat(lengths // sizes)
    with np.errstate(all="ignore"):
        sums = np.add.reduceat(entries, starts_of(widths)[:-1])
        gaps = abs(sums - 1.0)
        are_sound = gaps.max() <= _QUIET_TOLERANCE and entries.min() >= 0.0
    if are_sound:
        entries = entries / np.where(gaps > ROUNDING, sums, 1.0).repeat(widths)
        entries.setflags(write=False)
    spans = pairwise(starts_of(lengths).tolist())
    for family, shape, (start, stop) in zip(families, shapes, spans, strict=True):
        table = entries[start:stop].reshape(shape)
        yield wrap(family, table, False) if are_sound else conditional_factor(family, table)


def from_counts(counts: Floats, pseudocount: float | np.ndarray, before: Floats) -> Floats:
    """Rows of probabilities. A row that nothing was counted in stays as it was."""
    counts = counts + pseudocount
    totals = counts.sum(axis=-1, keepdims=True)
    rows: Floats = np.divide(counts, totals, out=np.array(before), where=totals > 0.0)
    return rows


def rescaled_rows(parents: Sequence[Variable], values: Floats, what: str) -> Floats:
    with np.errstate(over="ignore"):
        sums = values.sum(axis=-1)
    return values / sums[..., None] if needs_rescaling(parents, values, sums, what) else values


def needs_rescaling(parents: Sequence[Variable], values: Floats, sums: Floats, what: str) -> bool:
    """Whether any row is off by more than rounding. One that is far off is an error."""
    gaps = abs(sums - 1.0)
    worst = gaps.max()
    if worst > _QUIET_TOLERANCE:
        place = np.unravel_index(gaps.argmax(), np.shape(gaps))
        row = f"in {what}, the row for {spell(parents, place)}" if parents else what
        message = f"{row} sums to {sums[place]:.6g}"
        if worst > ROW_TOLERANCE:
            if parents and abs(values.sum(axis=0) - 1.0).max() <= ROW_TOLERANCE:
                raise InvalidModel(
                    f"{message}, but its columns sum to one; transpose it so that the child is last"
                )
            raise InvalidModel(f"{message}, not to one")
        n_others = np.count_nonzero(gaps > _QUIET_TOLERANCE) - 1
        warn_caller(
            f"{message} and was rescaled" + (f", as were {n_others} more" if n_others else "")
        )
    return bool(worst > ROUNDING)


def implied_states(names: Sequence[Name], table: Table) -> list[int | Sequence[State]]:
    """The states that a table suggests for each of a family's variables, for those not declared."""
    what = f"the table of {names[-1]!r}"
    if isinstance(table, Factor):
        _check_names(names, table, what)
        return [table.variables[table.names.index(name)].states for name in names]
    return labels_along(names, table, what)


def _check_names(names: Sequence[Name], factor: Factor, what: str) -> None:
    if set(factor.names) != set(names):
        raise InvalidModel(f"{what} must be over {listing(names)}, not {listing(factor.names)}")


def _in_family_order(family: tuple[Variable, ...], factor: Factor, what: str) -> Factor:
    known = {variable.name: variable for variable in family}
    _check_names(list(known), factor, what)
    table, in_logs = stored_form(relabelled(factor, known))
    return adopt(family, spread(Labelled(table, factor.names), list(known)), in_logs)
