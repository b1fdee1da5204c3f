"""A factor that is zero but for some rows. Its one helper says which row holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np

from pgm.errors import InvalidModel, TooLarge, UnknownName
from pgm.factors.aligning import spell
from pgm.factors.checks import MOST_ENTRIES, as_floats, describe, frozen
from pgm.factors.expansions import Expansion, Piece
from pgm.factors.variable import Variable, is_mapping
from pgm.runtime.ragged import Floats, Ints, ints


@dataclass(frozen=True, eq=False)
class SparseRows(Expansion):
    """Piece i is over the helper and variable i. The last also has the weights."""

    positions: Ints = field(kw_only=True)  # rows x variables
    weights: Floats = field(kw_only=True)
    in_logs: bool = field(kw_only=True)

    @classmethod
    def of(
        cls, sizes: tuple[int, ...], positions: Ints, weights: Floats, in_logs: bool = False
    ) -> Self:
        if not len(positions):  # a helper needs a state
            positions, weights, in_logs = np.zeros((1, len(sizes)), np.int64), np.zeros(1), False
        if (n_entries := len(positions) * sum(sizes)) > MOST_ENTRIES:
            raise TooLarge(
                f"{len(positions):,} rows over {sum(sizes):,} states make {n_entries:,} entries; "
                f"the limit is {MOST_ENTRIES:,}"
            )
        pieces = []
        for axis, size in enumerate(sizes):
            fits = positions[:, axis, None] == np.arange(size)
            is_last = axis == len(sizes) - 1
            nothing = -np.inf if in_logs else 0.0
            table = np.where(fits, weights[:, None], nothing) if is_last else 1.0 * fits
            pieces.append(Piece((len(sizes), axis), frozen(table), in_logs and is_last))
        return cls(
            sizes,
            (len(positions),),
            tuple(pieces),
            positions=positions,
            weights=weights,
            in_logs=in_logs,
        )

    def as_kept(self) -> Expansion:
        is_dense = np.prod(self.sizes, dtype=float) <= self.n_entries
        return self.written_out if is_dense else super().as_kept()

    def given(self, positions: Mapping[int, int]) -> Piece:
        free = [axis for axis in range(len(self.sizes)) if axis not in positions]
        fits = (self.positions[:, list(positions)] == list(positions.values())).all(axis=1)
        table = np.full([1, *(self.sizes[axis] for axis in free)], -np.inf if self.in_logs else 0.0)
        table[(np.zeros(fits.sum(), int), *self.positions[fits][:, free].T)] = self.weights[fits]
        return Piece(tuple(free), frozen(table[0, ...]), self.in_logs)

    def reordered(self, positions: Mapping[int, list[int]]) -> Self:
        moved = self.positions.copy()
        for axis, sources in positions.items():
            moved[:, axis] = np.argsort(sources)[moved[:, axis]]
        return self.of(self.sizes, moved, self.weights, self.in_logs)

    def reweighted(self, last_table: Floats, in_logs: bool) -> Self:
        """The same rows, with the weights that this table has in place of the last piece's."""
        return self.of(self.sizes, self.positions, last_table.max(axis=1), in_logs)


def read_rows(variables: Sequence[Variable], rows: Any) -> SparseRows:
    """From a dict of states to weights, or from a list of the states that have the weight one."""
    what = describe(variables)
    if hasattr(rows, "columns") or isinstance(rows, str) or not isinstance(rows, Iterable):
        raise InvalidModel(
            f"{what} needs a dict from tuples of states to weights, or a list of such tuples"
        )
    levels = getattr(getattr(rows, "index", None), "names", [])  # of a pandas Series
    names = [variable.name for variable in variables]
    if any(level in names and level != name for level, name in zip(levels, names, strict=False)):
        raise InvalidModel(
            f"the index of {what} has the levels {list(levels)}; put them in its order"
        )
    pairs = list(cast("Any", rows).items()) if is_mapping(rows) else [(row, 1.0) for row in rows]
    return sparse_rows(variables, [row for row, _ in pairs], [weight for _, weight in pairs])


def sparse_rows(
    variables: Sequence[Variable], states: list[Any], numbers: Any, in_logs: bool = False
) -> SparseRows:
    what = describe(variables)
    if not variables:
        raise InvalidModel("a factor from rows needs at least one variable")
    positions = ints([_positions(variables, row, what) for row in states])
    positions = positions.reshape(len(states), len(variables))
    weights = as_floats(numbers, f"the weights of {what}")
    if weights.ndim != 1:
        raise InvalidModel(f"{what} needs one number for each row")
    if (is_wrong := ~((weights >= (-np.inf if in_logs else 0.0)) & (weights < np.inf))).any():
        row = is_wrong.argmax()
        raise InvalidModel(
            f"{what} holds {weights[row]} at {spell(variables, positions[row])}; "
            "values must be finite and not negative"
        )
    distinct, counts = np.unique(positions, axis=0, return_counts=True)
    if len(distinct) < len(positions):
        raise InvalidModel(f"{what} has two rows for {spell(variables, distinct[counts.argmax()])}")
    return SparseRows.of(tuple(each.size for each in variables), positions, weights, in_logs)


def _positions(variables: Sequence[Variable], row: Any, what: str) -> list[int]:
    is_listed = isinstance(row, tuple | list | np.ndarray)
    if len(variables) == 1 and (
        not is_listed or len(row) != 1 or tuple(row) in variables[0].positions
    ):
        row, is_listed = (row,), True
    if not is_listed or len(row) != len(variables):
        raise InvalidModel(f"{what} has the row {row!r}; each needs {len(variables)} states")
    try:
        return list(map(Variable.index, variables, row))
    except UnknownName as error:
        raise InvalidModel(f"in the row {row!r} of {what}, {error}") from None
