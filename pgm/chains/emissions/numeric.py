"""What all emissions of numbers or vectors share: labelled parameters, and named coordinates."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pgm.chains.emissions.kind import Emissions, Rules
from pgm.chains.emissions.observed import Observed, Tally
from pgm.chains.emissions.points import coordinates_in, read_points
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.aligning import aligned, carries_labels, labels_along, n_axes
from pgm.factors.checks import as_floats
from pgm.factors.coding import NO_MARKS, Marks
from pgm.factors.variable import Name, Variable
from pgm.runtime.ragged import Floats


class Numeric(Emissions):
    """A NaN in an observation is a missing coordinate."""

    coordinates: tuple[Name, ...] | None = None

    def _tables(
        self, coordinates: Iterable[Name] | None, n_leading: int = 1, **tables: Any
    ) -> list[Floats]:
        """Parameters, aligned by any labels. Axes after the leading ones are coordinates."""
        axes: dict[int, Any] = {}
        if coordinates is not None:
            axes[n_leading] = list(Variable("coordinate", coordinates).states)
        for what, table in tables.items():
            found = (
                labels_along(range(n_axes(table)), table, what, by_name=False)
                if carries_labels(table)
                else []
            )
            for axis, labels in enumerate(found):
                if isinstance(axes.get(place := min(axis, n_leading), 0), int):
                    axes[place] = labels
        named = {axis: tuple(each) for axis, each in axes.items() if not isinstance(each, int)}
        self.states, self.coordinates = named.get(0), named.get(n_leading)

        def in_order(what: str, table: Any) -> Any:
            scope = [
                Variable(axis or "state", axes[min(axis, n_leading)])
                for axis in range(n_axes(table))
            ]
            return aligned(scope, table, what, by_name=False)

        return [
            as_floats(in_order(what, table) if carries_labels(table) else table, what)
            for what, table in tables.items()
        ]

    def _take_shape(self, table: Floats, what: str, n_leading: int = 1) -> None:
        """From a table with a number or a vector for each state."""
        if table.ndim - n_leading not in (0, 1) or not table.size or not np.isfinite(table).all():
            raise InvalidModel(f"{what} must be finite, with a number or a vector for each state")
        self._n_states, self._what, self._point_shape = len(table), what, table.shape[n_leading:]
        self.width = table.shape[-1] if self._point_shape else 1
        if self.coordinates is not None and len(self.coordinates) != self.width:
            raise InvalidModel(
                f"{len(self.coordinates)} coordinates are named, but the {what} have {self.width}"
            )

    def in_order_of(self, hidden: Variable) -> Emissions:
        if self._n_states != hidden.size:
            raise InvalidModel(f"there are {hidden.size} states but {self._n_states} {self._what}")
        if self.states is None:
            return self
        positions = dict(zip(self.states, range(hidden.size), strict=True))
        return self.of_states(np.asarray(aligned([hidden], positions, self._what)))

    def read(self, x: Any, marks: Marks) -> Observed:
        if self.coordinates is not None and (columns := coordinates_in(x)) is not None:
            x = x[[columns[Variable("column", columns).index(name)] for name in self.coordinates]]
        points = read_points(x, marks)
        if len(points) and points.shape[1] != self.width:
            raise InvalidQuestion(
                f"an observation has {points.shape[1]} coordinates, "
                f"but the {self._what} have {self.width}"
            )
        return Observed(points.reshape(-1, self.width))

    def log_likelihoods(self, x: Any) -> Floats:
        rows, numbers = self.scores(self.read(x, NO_MARKS), self._n_states, None)
        return rows[:] if numbers is None else rows[:][numbers]

    def refit(self, x: Any, weights: Floats) -> Emissions:
        tally, weights = (
            Tally(self.read(x, NO_MARKS), self._n_states),
            as_floats(weights, "weights"),
        )
        if weights.shape != (shape := (len(tally.observed), self._n_states)):
            raise InvalidQuestion(f"weights has the shape {weights.shape} but needs {shape}")
        tally.add(0, weights)
        return self._better(tally, Rules())

    # A user's subclass of one of these is asked by the public methods, which it may have changed.

    def fill(self, values: Any, out: Floats) -> None:
        if self._is_changed("log_likelihoods"):
            Emissions.fill(self, values.reshape(-1, *self._point_shape), out)
        else:
            self._fill(values, out)

    def refitted(self, tally: Tally, rules: Rules) -> Emissions:
        return (Emissions.refitted if self._is_changed("refit") else type(self)._better)(
            self, tally, rules
        )

    def _is_changed(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Numeric, method)

    def _fill(self, points: Floats, out: Floats) -> None:
        raise NotImplementedError

    def _better(self, tally: Tally, rules: Rules) -> Emissions:
        raise NotImplementedError
