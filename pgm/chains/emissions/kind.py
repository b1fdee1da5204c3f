"""What a kind of emissions does: it turns observations into unary scores, and learns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pgm.documents import Document, Reader, Spelling
from pgm.engine.chain.chain_run import RowSource
from pgm.factors.coding import Marks
from pgm.factors.variable import Variable
from pgm.runtime.ragged import Floats, Ints


class Emissions(ABC):
    @abstractmethod
    def read(self, x: Any, marks: Marks) -> NDArray[Any]:
        """The observations, checked, in the form that the other methods take."""

    @abstractmethod
    def log_likelihoods(self, observed: Any) -> tuple[RowSource, Ints | None]:
        """Rows of scores, and each position's row unless every position has its own."""

    @abstractmethod
    def sample(self, states: Ints, random: np.random.Generator) -> NDArray[Any]: ...

    @abstractmethod
    def refitter(self, observed: Any, pseudocount: float) -> "Refit":
        """A function from emissions, and each position's weights by state, to better ones."""

    def in_order_of(self, hidden: Variable) -> "Emissions":
        """With parameters for each of an HMM's states, in their order."""
        return self

    def log_prior(self, pseudocount: float) -> float:
        return 0.0


Refit = Callable[[Any, Floats], Emissions]


class Parametric(Emissions):
    """Emissions that are numbers alone, so that `fit` can guess them and a file can hold them."""

    document_keys: ClassVar[tuple[str, ...]]  # only this kind's documents have the first

    @classmethod
    @abstractmethod
    def guesses(
        cls, x: Any, marks: Marks, hidden: Variable, random: np.random.Generator
    ) -> Iterator[Self]:
        """Random starts for a fit to these observations, without end."""

    @abstractmethod
    def as_document(self, spell: Spelling) -> Document: ...

    @classmethod
    @abstractmethod
    def from_document(cls, document: Document, reader: Reader, hidden: Variable) -> Self: ...
