"""One group of weights times the tokens' attributes.

A weight's *key* is attribute * width + column, where a column is the labels that it is for, as a
number in base K. Tagging multiplies once, straight from `WeightRows`. Training multiplies hundreds
of times, both ways, so it first lays the work out as `Products`.

On CoNLL-2000 these products take a third of the time of `scipy.sparse`, whose weights must be
dense for every attribute.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.engine.chain.layout import padded
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import WIDTH, load, plus_product, splat, store
from pgm.runtime.ragged import FloatRows, Floats, Ints, Ragged, offsets_in, starts_of, whole_lanes
from pgm.taggers.attributes.occurrences import ALL_ONES, Occurrences

Places = NDArray[np.uint32]


class WeightRows(NamedTuple):
    """The columns of each attribute that have a weight."""

    width: int
    columns: Ragged
    weights: Floats

    @classmethod
    def of(cls, keys: Ints, weights: Floats, width: int, n_attributes: int) -> "WeightRows":
        attributes, columns = np.divmod(keys, width)
        return cls(
            width,
            Ragged(starts_of(np.bincount(attributes, minlength=n_attributes)), columns),
            weights,
        )

    def times(self, found: Occurrences) -> Floats:
        scores = np.zeros((found.n_tokens, self.width))
        seconds = 6e-5 + len(found.attributes) * (2e-8 + 2e-9 * self.width)
        _add_rows.compiled_if_slower_than(seconds)(self, found, scores)
        return scores


def _add_all_rows(rows: WeightRows, found: Occurrences, scores: Floats) -> None:
    found = found.where(found.attributes >= 0)
    slots = rows.columns.positions(found.attributes)
    entries = slots.owners()
    terms = rows.weights[slots.items] * (found.values[entries] if len(found.values) else 1.0)
    cells = found.tokens()[entries] * rows.width + rows.columns.items[slots.items]
    np.add.at(scores.reshape(-1), cells, terms)


@kernel(0.2, has_fixed_types=True, uncompiled=_add_all_rows)
def _add_rows(rows: WeightRows, found: Occurrences, scores: FloatRows) -> None:
    starts, columns = rows.columns
    for token in range(len(scores)):
        for entry in range(found.starts[token], found.starts[token + 1]):
            attribute, value = found.attributes[entry], _value(found.values, entry)
            if attribute >= 0:
                for slot in range(starts[attribute], starts[attribute + 1]):
                    scores[token, np.uint64(columns[np.uint64(slot)])] += (
                        value * rows.weights[np.uint64(slot)]
                    )


class Products(NamedTuple):
    """Every product of a weight and a value that some tokens need: whole rows, then cells."""

    width: int
    row_starts: Ints  # for each token, into `rows`
    rows: Places  # where a row of weights starts
    row_values: Floats
    cells: Places  # token * width + column
    slots: Places  # each cell's weight
    cell_values: Floats
    scale: float  # of all the values

    def times(self, weights: Floats) -> Floats:
        flat = np.empty((len(self.row_starts) - 1) * self.width + WIDTH)
        _multiply.compiled_if_slower_than(self._seconds)(self, weights, flat)
        if self.scale != 1.0:
            flat[:-WIDTH] *= self.scale
        return flat[:-WIDTH].reshape(-1, self.width)

    def add_transposed(self, counts: Floats, by_token: Floats) -> None:
        uses = padded(by_token if self.scale == 1.0 else by_token * self.scale)
        _multiply_transposed.compiled_if_slower_than(self._seconds)(self, counts, uses)

    @property
    def _seconds(self) -> float:
        return 6e-7 * (len(self.cells) + self.width * (len(self.rows) + len(self.row_starts)))


class Packing:
    """A group's weights for the attributes of some tokens alone.

    `positions` finds them in the group; -1 is padding.
    """

    def __init__(self, keys: Ints, width: int, found: Occurrences) -> None:
        self._scale = (value := found.only_value) or 1.0
        found = found._replace(values=ALL_ONES) if value else found.where(found.values != 0.0)
        used, numbers, n_uses = _renumbered(found.attributes)
        firsts, room = keys.searchsorted(used * width), whole_lanes(width)
        lengths = keys.searchsorted((used + 1) * width) - firsts
        # A whole row costs a step for each of its lanes at every use, and its padding is copied in
        # and out.
        self._is_row = n_uses * (lengths - 1 - room // WIDTH) > 2 * (room - lengths)
        order = np.argsort(~self._is_row, kind="stable")
        starts = starts_of(np.where(self._is_row, room, lengths)[order])
        self._starts, self._lengths = np.empty_like(used), lengths
        self._starts[order] = starts[:-1]
        offsets = offsets_in(starts_of(lengths))
        places = firsts.repeat(lengths) + offsets
        columns = keys[places] % width
        slots = self._starts.repeat(lengths) + np.where(
            self._is_row.repeat(lengths), columns, offsets
        )
        self.positions = np.full(starts[-1], -1)
        self._columns = np.zeros(starts[-1], np.int64)
        self.positions[slots], self._columns[slots] = places, columns
        self._width, self._found = width, found._replace(attributes=numbers)

    def products(self, first: int, last: int) -> Products:
        found = self._found.of_tokens(first, last)
        is_row = self._is_row[found.attributes]
        whole, single = found.where(is_row), found.where(~is_row)
        lengths = self._lengths[single.attributes]
        slots = self._starts[single.attributes].repeat(lengths) + offsets_in(starts_of(lengths))
        cells = (single.tokens() * self._width).repeat(lengths) + self._columns[slots]
        return Products(
            self._width,
            whole.starts,
            self._starts[whole.attributes].astype(np.uint32),
            whole.values,
            cells.astype(np.uint32),
            slots.astype(np.uint32),
            single.values.repeat(lengths) if len(single.values) else ALL_ONES,
            self._scale,
        )


def _renumbered(attributes: Ints) -> tuple[Ints, Ints, Ints]:
    """As `np.unique` with the inverse and the counts, but without a sort."""
    counts = np.bincount(attributes)
    used = counts.nonzero()[0]
    n_uses, counts[used] = counts[used], np.arange(len(used))
    return used, counts[attributes], n_uses


@helper(inline=True)
def _value(values: Floats, entry: int) -> float:
    return float(values[np.uint64(entry)]) if len(values) else 1.0


@kernel(0.2, has_fixed_types=True)
def _multiply(products: Products, weights: Floats, scores: Floats) -> None:
    """A token's last lanes spill into the next token's scores, which are written after them."""
    width, starts, rows = products.width, products.row_starts, products.rows
    for token in range(len(starts) - 1):
        for column in range(0, width, WIDTH):
            total = splat(0.0)
            for entry in range(starts[token], starts[token + 1]):
                row = load(weights, rows[np.uint64(entry)] + column)
                total = plus_product(total, splat(_value(products.row_values, entry)), row)
            store(scores, token * width + column, total)
    for entry in range(len(products.cells)):
        scores[products.cells[entry]] += (
            _value(products.cell_values, entry) * weights[products.slots[entry]]
        )


@kernel(0.2, has_fixed_types=True)
def _multiply_transposed(products: Products, counts: Floats, by_token: Floats) -> None:
    width, starts, rows = products.width, products.row_starts, products.rows
    for token in range(len(starts) - 1):
        for column in range(0, width, WIDTH):
            uses = load(by_token, token * width + column)
            for entry in range(starts[token], starts[token + 1]):
                place, value = (
                    rows[np.uint64(entry)] + column,
                    splat(_value(products.row_values, entry)),
                )
                store(counts, place, plus_product(load(counts, place), value, uses))
    for entry in range(len(products.cells)):
        counts[products.slots[entry]] += (
            _value(products.cell_values, entry) * by_token[products.cells[entry]]
        )
