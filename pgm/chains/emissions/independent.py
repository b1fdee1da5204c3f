"""Emissions of several tracks, which are independent given the state."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm.chains.emissions.categorical import Categorical
from pgm.chains.emissions.kind import Emissions, Rules, from_kind_document, kind_document
from pgm.chains.emissions.observed import Computed, Observed, Tally
from pgm.documents import Document, Reader, Spelling, check_keys, labels_in
from pgm.engine.chain.batch import RowSource
from pgm.errors import InvalidModel, InvalidQuestion, PGMError, listing
from pgm.factors.aligning import first_labels
from pgm.factors.coding import NO_MARKS, Marks
from pgm.factors.variable import Name, Variable
from pgm.runtime.ragged import Floats, Ints, ints, starts_of


class Independent(Emissions):
    """`tracks` is a list of emissions or tables, or a dict of them by the name of their column.

    Observations are rows with a cell for each track, or a column for each of its coordinates. Any
    cell may be missing.
    """

    kind = "independent"
    _n_states: int | None = None  # known once it is in an HMM

    def __init__(self, tracks: Sequence[Any] | Mapping[Name, Any]) -> None:
        if not isinstance(tracks, Sequence | Mapping) or not tracks:
            raise InvalidModel("Independent takes a list or a dict of emissions, one a track")
        self._names = list(tracks) if isinstance(tracks, Mapping) else None
        self._tracks = list(tracks.values() if isinstance(tracks, Mapping) else tracks)
        labelled = (
            each.states if isinstance(each, Emissions) else first_labels(each)
            for each in self._tracks
        )
        self.states = next((tuple(each) for each in labelled if each), None)

    @property
    def tracks(self) -> Any:
        """In the form that was given."""
        return self._named(
            [each.table.values if isinstance(each, Categorical) else each for each in self._tracks]
        )

    @property
    def symbols(self) -> Any:
        """For each track, the labels of its table's columns, or None."""
        return self._named(
            [
                each.symbols.states if isinstance(each, Categorical) else None
                for each in self._tracks
            ]
        )

    def _named(self, items: list[Any]) -> Any:
        return items if self._names is None else dict(zip(self._names, items, strict=True))

    def _with(self, tracks: Iterator[Emissions]) -> Self:
        other = type(self)(self._named(list(tracks)))
        other._n_states = self._n_states
        return other

    @property
    def width(self) -> int:  # type: ignore[override]
        return sum(each.width for each in self._tracks)

    def in_order_of(self, hidden: Variable) -> Emissions:
        ordered = self._with(
            each.in_order_of(hidden)
            if isinstance(each, Emissions)
            else Categorical.of(each, hidden, None)
            for each in self._tracks
        )
        ordered._n_states = hidden.size
        return ordered

    def read(self, x: Any, marks: Marks) -> Observed:
        columns, parts = columns_of(x, self._names, [each.width for each in self._tracks]), []
        for name, track, column in zip(
            self._names or range(len(columns)), self._tracks, columns, strict=True
        ):
            try:
                parts.append(track.read(column, marks))
            except PGMError as error:
                raise type(error)(f"in the track {name!r}, {error}") from None
        if len(lengths := set(map(len, parts))) > 1:
            raise InvalidQuestion(f"the tracks differ in length: {listing(sorted(lengths))}")
        return _Tracks(parts)

    def log_likelihoods(self, x: Any) -> Floats:
        """The sum of the tracks' own."""
        if self._n_states is None:
            raise InvalidQuestion("tracks are read with their states: ask an HMM's `emissions`")
        return self.scores(self.read(x, NO_MARKS), self._n_states, None)[0][:]

    def scores(
        self, observed: Observed, n_states: int, n_jobs: int | None
    ) -> tuple[RowSource, None]:
        parts = [
            track.scores(own, n_states, 1)
            for track, own in zip(self._tracks, observed.values, strict=True)
        ]
        n_jobs = n_jobs if self.is_numbers_alone else 1
        return Computed(partial(_add_up, parts), range(len(observed)), n_states, n_jobs), None

    def refitted(self, tally: Any, rules: Rules) -> Emissions:
        return self._with(
            each.refitted(own, rules) for each, own in zip(self._tracks, tally.parts, strict=True)
        )

    def obeying(self, rules: Rules, n_states: int) -> Emissions:
        return self._with(each.obeying(rules, n_states) for each in self._tracks)

    def n_free(self, n_states: int, fixed: frozenset[str]) -> int:
        return sum(each.n_free(n_states, fixed) for each in self._tracks)

    def log_prior(self, pseudocount: float) -> float:
        return sum(each.log_prior(pseudocount) for each in self._tracks)

    def takes(self) -> frozenset[str]:
        return frozenset().union(*(each.takes() for each in self._tracks))

    @property
    def is_numbers_alone(self) -> bool:
        return self.is_ours and all(each.is_numbers_alone for each in self._tracks)

    @property
    def is_fitted_by_counting(self) -> bool:
        return all(each.is_fitted_by_counting for each in self._tracks)

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        """A column for each coordinate."""
        return np.column_stack([each.sample(states, random) for each in self._tracks])

    def as_document(self, spell: Spelling) -> Document:
        named = {} if self._names is None else {"names": spell(tuple(self._names))}
        return {**named, "tracks": [kind_document(each, spell) for each in self._tracks]}

    @classmethod
    def from_document(cls, document: Document, reader: Reader, hidden: Variable) -> Self:
        check_keys(document, ["names", "tracks"])
        tracks = [from_kind_document(each, reader, hidden) for each in document["tracks"]]
        return cls(
            dict(zip(labels_in(document["names"]), tracks, strict=True))
            if "names" in document
            else tracks
        )


def _add_up(parts: list[tuple[RowSource, Any]], positions: range, out: Floats) -> None:
    own, out[:] = slice(positions.start, positions.stop), 0.0
    for rows, numbers in parts:
        out += rows[own] if numbers is None else rows[:].take(numbers[own], axis=0)


class _Tracks(Observed):
    def __len__(self) -> int:
        return len(self.values[0])

    def __getitem__(self, positions: slice) -> Observed:
        return _Tracks([each[positions] for each in self.values])

    def tally(self, n_states: int) -> Any:
        return _Tallies([each.tally(n_states) for each in self.values])

    @property
    def n_tallied(self) -> int:
        return sum(each.n_tallied for each in self.values)


class _Tallies:
    def __init__(self, parts: list[Tally]) -> None:
        self.parts = parts

    def add(self, first: int, weights: Floats) -> None:
        for each in self.parts:
            each.add(first, weights)


def columns_of(x: Any, names: list[Name] | None, widths: list[int]) -> list[Any]:
    """Each track's observations."""
    headings = list(x) if isinstance(x, Mapping) else list(getattr(x, "columns", ()))
    if names is not None and headings and headings != list(range(len(headings))):
        return [x[headings[Variable("column", headings).index(name)]] for name in names]
    if headings:
        columns = [x[each] for each in headings]
    elif isinstance(x, np.ndarray) and x.ndim == 2:
        columns = list(x.T)
    else:
        columns = _columns_in_rows(list(x), widths)
    if len(columns) == len(widths):
        return columns
    if len(columns) != sum(widths):
        raise InvalidQuestion(
            f"an observation has {len(columns):,} cells, but there are {len(widths)} tracks, "
            f"with {sum(widths)} coordinates in all; give a row for each position"
        )
    spans = pairwise(starts_of(ints(widths)).tolist())
    return [columns[a] if b == a + 1 else _side_by_side(columns[a:b]) for a, b in spans]


def _side_by_side(columns: list[Any]) -> NDArray[Any]:
    arrays = [
        np.ma.filled(each.astype(float), np.nan) if np.ma.isMaskedArray(each) else np.asarray(each)
        for each in columns
    ]
    return np.column_stack(
        [each.astype(object) if each.dtype.kind == "U" else each for each in arrays]
    )


def _columns_in_rows(rows: list[Any], widths: list[int]) -> list[Any]:
    seen = [row for row in rows if not NO_MARKS.cover(row)]
    if not all(isinstance(row, Sequence | np.ndarray) and not isinstance(row, str) for row in seen):
        raise InvalidQuestion("each observation must be a row, with a cell for each track")
    if len(lengths := set(map(len, seen))) > 1:
        raise InvalidQuestion(f"the observations are rows of {listing(sorted(lengths))} cells")
    blank = [None] * (lengths.pop() if lengths else len(widths))
    filled = [blank if NO_MARKS.cover(row) else row for row in rows]
    return [[row[cell] for row in filled] for cell in range(len(blank))]
