"""Filling gaps with draws from a graph, so that the search can count complete rows.

Alternating this with the search is stochastic structural EM. Each gap is drawn given its row's
other values, which costs the same however wide the graph is.
"""

from __future__ import annotations  # or naming np.random would import it

import math

import numpy as np

from pgm.cases.rows import Cases
from pgm.models.conditional import from_counts
from pgm.runtime.ragged import Floats, Ints, ints

_N_SWEEPS, _N_DRAWS = 4, 4


class FilledRows:
    def __init__(self, cases: Cases, random: np.random.Generator) -> None:
        self._cases, self._random, self.weights = cases, random, cases.weights
        self.sizes = ints([each.size for each in cases.variables.values()])
        self.codes = np.array([cases.columns[name] for name in cases.variables], np.uint16)
        self._gaps = [(~cases.shows(name)).nonzero()[0] for name in cases.variables]
        self.has_gaps = any(map(len, self._gaps))
        for column, size, gaps in zip(self.codes, self.sizes, self._gaps, strict=True):
            if len(gaps):
                counts = np.bincount(column, self.weights, size + 1)[:size] + 1e-9
                column[gaps] = random.choice(size, len(gaps), p=counts / counts.sum())

    def refill(self, parents: list[list[int]]) -> None:
        families = [[*own, child] for child, own in enumerate(parents)]
        around: list[list[int]] = [[] for _ in families]
        for child, family in enumerate(families):
            for member in family:
                around[member].append(child)
        for _ in range(_N_SWEEPS):
            tables = list(map(self._log_table, families))
            for variable, gaps in enumerate(self._gaps):
                states = np.arange(self.sizes[variable])[:, None]
                logs = self._random.gumbel(size=(len(states), len(gaps)))
                for child in around[variable]:
                    place = (
                        states if each == variable else self.codes[each, gaps]
                        for each in families[child]
                    )
                    logs += tables[child][tuple(place)]
                self.codes[variable, gaps] = logs.argmax(axis=0)

    def several_draws(self, parents: list[list[int]]) -> Cases:
        """Complete cases, among which the draws of a row share its weight."""
        draws = []
        for _ in range(2 * _N_DRAWS):
            self.refill(parents)
            draws.append(self.codes.copy())
        cases, codes = self._cases, np.hstack(draws[_N_DRAWS:]).astype(np.int64)
        weights = np.tile(cases.row_weights / _N_DRAWS, _N_DRAWS)
        return Cases(
            len(weights), cases.variables, dict(zip(cases.variables, codes, strict=True)), weights
        )

    def _log_table(self, family: list[int]) -> Floats:
        shape = self.sizes[family].tolist()
        entries: Ints = np.ravel_multi_index(tuple(self.codes[family]), shape)
        counts = np.bincount(entries, self.weights, math.prod(shape)).reshape(shape)
        return np.log(from_counts(counts * 1.0, 1 / shape[-1], np.ones(shape)))
