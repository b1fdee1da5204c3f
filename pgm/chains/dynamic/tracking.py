"""Filtering a dynamic network, one observation at a time."""

from collections.abc import Mapping

import numpy as np

from pgm.chains.dynamic.blocks import Pattern
from pgm.chains.dynamic.sweeps import Sweeper
from pgm.chains.dynamic.template import Template
from pgm.factors.coding import IN_CASES, position_of
from pgm.factors.factor import adopt
from pgm.factors.variable import Name, State, as_mapping, unknown_variable
from pgm.limits import Limits
from pgm.results import Marginals
from pgm.runtime.ragged import ints


class DynamicTracker:
    """`log_likelihood` is that of the `n_steps` so far. It keeps the tables it started with."""

    def __init__(self, template: Template, limits: Limits) -> None:
        self._sweeper = Sweeper(
            template, Pattern(frozenset(), frozenset(template.variables)), limits
        )
        self._belief = np.zeros(1)
        self.n_steps, self.log_likelihood = 0, 0.0

    def update(self, given: Mapping[Name, State] | None = None) -> Marginals:
        """Take a step, and give its posteriors. An impossible observation changes nothing."""
        template, seen = self._sweeper.template, as_mapping(given, "given")
        for name in seen.keys() - template.variables.keys():
            raise unknown_variable(name, template.variables)
        row = [
            position_of(each, seen[name], IN_CASES) if name in seen else each.size
            for name, each in template.variables.items()
        ]
        codes = np.broadcast_to(ints(row), (template.n_early + 1, len(row)))  # only the last counts
        rows = range(template.n_early, len(codes))
        found, gains, self._belief = next(
            self._sweeper.filtered(codes, rows, self.n_steps, self._belief)
        )
        self.n_steps, self.log_likelihood = self.n_steps + 1, self.log_likelihood + float(gains[0])
        return Marginals(
            (name, adopt((each,), found[0, template.spans[name]]))
            for name, each in template.variables.items()
        )
