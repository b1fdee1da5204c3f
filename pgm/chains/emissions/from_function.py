"""Emissions that a user's function scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm.chains.emissions.kind import Emissions, Rules, checked_scores
from pgm.chains.emissions.observed import Observed, without_gaps
from pgm.documents import Document, Spelling
from pgm.errors import FormatError, InvalidQuestion
from pgm.factors.coding import Marks
from pgm.factors.variable import Variable
from pgm.runtime.ragged import Floats, Ints


class FromFunction(Emissions):
    """It is called once, as the observations are read, and is never shown a missing one."""

    def __init__(self, function: Callable[[Any], ArrayLike], states: Variable) -> None:
        self.function, self._n_states = function, states.size

    def read(self, x: Any, marks: Marks) -> Observed:
        seen, present = without_gaps(x, marks)
        rows = np.zeros((len(present), self._n_states))
        if present.any():
            shape = (len(seen), self._n_states)
            rows[present] = checked_scores(self.function(seen), shape, "the emission function")
        return Observed(rows)

    def log_likelihoods(self, x: Floats) -> Floats:
        return x

    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]:
        raise InvalidQuestion(
            "a function of log-likelihoods cannot be sampled from; chain([None] * n) samples states"
        )

    def refit(self, x: Floats, weights: Floats) -> Emissions:
        return self

    def obeying(self, rules: Rules, n_states: int) -> Emissions:
        if rules.tied:
            raise InvalidQuestion("a function of log-likelihoods has no parameters to tie")
        return self

    def n_free(self, n_states: int, fixed: frozenset[str]) -> int:
        return 0

    @property
    def is_numbers_alone(self) -> bool:
        return False

    def as_document(self, spell: Spelling) -> Document:
        raise FormatError("this HMM's emissions are a function, and a model file holds no code")
