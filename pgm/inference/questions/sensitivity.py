"""How a posterior changes with each entry of the model's tables.

The posterior is P = N / D, the weight of the event and the evidence over that of the evidence. Both
are linear in any one entry, and a reverse sweep gives every slope at once. If an entry moves by d,

    P(d) = (P + a d) / (1 + b d),    where a and b are the slopes of N and D, over D.
"""

from typing import NamedTuple

import numpy as np

from pgm.arguments import checked_amount, checked_count
from pgm.engine.tables import logs_by_entry
from pgm.engine.task import Task
from pgm.errors import InvalidQuestion
from pgm.factors.display import as_html, columns
from pgm.factors.variable import Name, State
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Question
from pgm.runtime.ragged import Floats, Ints, Ragged, offsets_in, starts_of

SWING = 0.1  # how far an entry moves each way in a tornado chart
_ROUNDING = 1e-13  # a difference that is this share of its terms is taken as zero


class OutsidesQuestion(Question):
    """A barren table's rows sum to one whatever they hold, so it has no effect."""

    def task(self, network: Network) -> Task:
        return self.task_over(
            network, self.relevant_to(network, self.asked or ()), wants_outsides=True
        )


class Entry(NamedTuple):
    """One entry of the table that is `Sensitivity`'s under the key `table`.

    The posterior is `low` and `high` with the entry at the two ends of its `span`.
    """

    table: Name
    states: dict[Name, State]
    label: str
    value: float
    derivative: float
    span: tuple[float, float]
    low: float
    high: float


class Change(NamedTuple):
    """The `value` at which an `entry` brings the posterior to where it was asked to be."""

    entry: Entry
    value: float


class _Rows:
    """Of a DGM's conditional tables, end to end."""

    def __init__(self, network: Network, values: Floats, tables: Ints) -> None:
        sizes = network.skeleton.sizes[tables]
        self._lengths = sizes.repeat(np.diff(network.stored.starts)[tables] // sizes)
        self._firsts, self._values = starts_of(self._lengths)[:-1], values
        self._is_most = values > 0.5  # where taking it from the row's total would lose digits
        self._rest = self._of_others(values)

    def _of_others(self, terms: Floats) -> Floats:
        small = np.where(self._is_most, 0.0, terms)
        totals, large = (np.add.reduceat(each, self._firsts) for each in (small, terms - small))
        others: Floats = totals.repeat(self._lengths) - small
        return others + np.where(self._is_most, 0.0, large.repeat(self._lengths))

    def in_proportion(self, slopes: Floats) -> Floats:
        """The rest of the row makes up for an entry: in proportion, or evenly if it is zero."""
        others = self._of_others(slopes * self._values)
        means = np.divide(others, self._rest, out=slopes.copy(), where=self._rest > 0.0)
        if (
            is_alone := (self._rest <= 0.0) & ((n := self._lengths.repeat(self._lengths)) > 1)
        ).any():
            means[is_alone] = self._of_others(slopes)[is_alone] / (n[is_alone] - 1)
        return slopes - means


class Sensitivity(dict[Name, Floats]):
    """A dict with the derivative of a `posterior` in each entry of each table, shaped as the table.

    A DGM's tables go by their variables, and the rest of an entry's row stays in proportion. An
    undirected model's go by their positions in `factors`.
    """

    def __init__(
        self, network: Network, event: str, posterior: float, tables: Ints, slopes: list[Floats]
    ) -> None:
        """The slopes of N and D are for the entries of these tables. No other has any effect."""
        self._network, self.event, self.posterior, self._tables = network, event, posterior, tables
        starts = network.stored.starts
        self._starts, places = Ragged(starts, starts).positions(tables)
        self._values = np.exp(logs_by_entry(network.stored, tables))
        rounding = _ROUNDING * (slopes[0] + posterior * slopes[1])
        if network.is_directed and len(tables):
            slopes = list(map(_Rows(network, self._values, tables).in_proportion, slopes))
        self._of_top, self._of_bottom = slopes
        self._derivatives = self._of_top - posterior * self._of_bottom
        self._derivatives[abs(self._derivatives) <= rounding] = 0.0
        everywhere = np.zeros(starts[-2])
        everywhere[places] = self._derivatives
        by_table = enumerate(network.by_table(everywhere)[: network.n_factors])
        super().__init__((self._key(t), each) for t, each in by_table if t not in network.expanded)

    def _key(self, table: int) -> Name:
        return self._network.variables[table].name if self._network.is_directed else table

    def ranked(self, n: int = 10) -> list[Entry]:
        """The n entries of the steepest effect. Of a row of two, only the second is listed."""
        order = self._best(-abs(self._derivatives), self._derivatives != 0.0, n)
        return list(map(self._entry, order))

    def changes_to(self, posterior: float, n: int = 10) -> list[Change]:
        """The n smallest moves of one entry that bring the posterior to this value."""
        if checked_amount(posterior, "posterior") > 1.0:
            raise InvalidQuestion(f"a posterior is at most one, not {posterior}")
        with np.errstate(all="ignore"):
            moves = (posterior - self.posterior) / (self._of_top - posterior * self._of_bottom)
            values = self._values + moves
            is_possible = 1.0 + self._of_bottom * moves > 1e-9
        highest = 1.0 if self._network.is_directed else np.finfo(float).max
        is_valid = is_possible & (values >= -1e-12) & (values <= highest + 1e-12)
        is_valid &= self._derivatives != 0.0
        order = self._best(abs(moves), is_valid, n)
        return [Change(self._entry(at), float(np.clip(values[at], 0.0, highest))) for at in order]

    def _best(self, costs: Floats, is_wanted: np.ndarray, n: int) -> list[int]:
        network, lengths = self._network, np.diff(self._starts)
        if network.is_directed:
            is_pair = (network.skeleton.sizes[self._tables] == 2).repeat(lengths)
            is_wanted = is_wanted & ~(is_pair & (offsets_in(self._starts) % 2 == 0))
        places = is_wanted.nonzero()[0]
        best: list[int] = places[
            costs[places].argsort(kind="stable")[: checked_count(n, "n")]
        ].tolist()
        return best

    def _entry(self, place: int) -> Entry:
        network, own = self._network, int(self._starts.searchsorted(place, "right")) - 1
        table, value = int(self._tables[own]), float(self._values[place])
        variables = [network.variables[each] for each in network.scopes[table]]
        positions = np.unravel_index(place - self._starts[own], network.shapes[table])
        states = {v.name: v.states[at] for v, at in zip(variables, positions, strict=True)}
        words = [f"{name}={state}" for name, state in states.items()]
        if network.is_directed:
            label = f"P({words[-1]}{' | ' * bool(words[1:])}{', '.join(words[:-1])})"
            span = max(value - SWING, 0.0), min(value + SWING, 1.0)
        else:
            label = f"{network.labels[table]}({', '.join(words)})"
            span = value * (1.0 - SWING), value * (1.0 + SWING)
        low, high = (self._posterior_at(place, end - value) for end in span)
        return Entry(
            self._key(table), states, label, value, float(self._derivatives[place]), span, low, high
        )

    def _posterior_at(self, place: int, move: float) -> float:
        """Where the evidence becomes impossible, its limit."""
        top, bottom = float(self._of_top[place]), float(self._of_bottom[place])
        if 1.0 + bottom * move < 1e-12:
            return self.posterior
        above = self.posterior + top * move
        return (
            min(above / (1.0 + bottom * move), 1.0) if above > _ROUNDING * self.posterior else 0.0
        )

    def rows(self, n: int = 10) -> list[list[str]]:
        return [["entry", "value", "derivative"]] + [
            [each.label, f"{each.value:.6g}", f"{each.derivative:+.4g}"] for each in self.ranked(n)
        ]

    @property
    def heading(self) -> str:
        return f"P({self.event}) = {self.posterior:.6g}"

    def __repr__(self) -> str:
        return f"{self.heading}\n{columns(self.rows())}"

    def _repr_html_(self) -> str:
        return as_html(self.heading, self.rows())
