"""A noisy gate as tables that EM can fit: each effect, and the leak, is a hidden variable."""

from dataclasses import replace

import numpy as np

from pgm.factors.variable import Variable
from pgm.models.noisy_max import GateChain
from pgm.runtime.ragged import Floats


class NoisyGate:
    """`scopes` has the leak's table and then each parent's. `greatest` makes the child of them."""

    def __init__(self, rule: GateChain) -> None:
        *parents, child = rule.variables
        leak, *effects = (
            Variable(("effect on", child.name, n), child.size) for n in range(len(parents) + 1)
        )
        same = np.eye(child.size)
        self.rule = rule
        self.scopes = [(leak,), *zip(parents, effects, strict=True)]
        self.greatest = GateChain(
            (leak, *effects, child), same[0], (same,) * (len(parents) + 1), rule.levels
        )
        if rule.off is None:
            have_effect = [table[:, 1:].sum(axis=1) > 0.0 for table in rule.effects]
        else:
            have_effect = [
                np.arange(each.size) != off for each, off in zip(parents, rule.off, strict=True)
            ]
        self._free_rows = [np.ones(1, np.bool_), *(each[:, None] for each in have_effect)]
        self._own = [rule.leak, *rule.effects]

    def starts(self, random: np.random.Generator) -> list[Floats]:
        """The gate's own chances, moved away from zero and one, which EM would never leave."""
        return self.constrained(
            [each + random.uniform(0.05, 0.1, each.shape) for each in self._own]
        )

    def priors(self, pseudocount: float, prior_weight: float) -> list[Floats]:
        return [
            (pseudocount + prior_weight * own) * free
            for own, free in zip(self._own, self._free_rows, strict=True)
        ]

    def constrained(self, counts: list[Floats]) -> list[Floats]:
        """A state without an effect keeps none.

        In a noisy-OR, a parent's other states share one strength.
        """
        tables = []
        for table, own, is_free in zip(counts, self._own, self._free_rows, strict=True):
            is_shared = self.rule.off is not None and table.ndim == 2
            tables.append(
                np.where(is_free, (table * is_free).sum(axis=0) if is_shared else table, own)
            )
        return tables

    def fitted(self, tables: list[Floats]) -> GateChain:
        return replace(self.rule, leak=tables[0], effects=tuple(tables[1:]))
