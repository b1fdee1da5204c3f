"""Everything that pgm raises on purpose."""

import sys
import warnings
from collections.abc import Hashable, Iterable, Sequence
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any


class PGMError(Exception):
    """The base of all pgm's errors."""


class InvalidModel(PGMError, ValueError):
    """A variable, table or graph does not describe a model."""


class InvalidQuestion(PGMError, ValueError):
    """A question or its settings make no sense, such as an order that repeats a name."""


class UnknownName(PGMError, KeyError):
    """A variable or state that the model does not have."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes


class ImpossibleEvidence(PGMError):
    """The evidence has probability zero. `conflict` names observations that cannot all hold."""

    def __init__(self, message: str, conflict: Sequence[Hashable] = ()) -> None:
        super().__init__(message)
        self.conflict = list(conflict)


class Unidentifiable(PGMError):
    """Observations alone cannot determine a causal effect. The message says why."""


class TooLarge(PGMError):
    """A job needs more memory or work than its limit allows."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a search for the argmax. `best` is the Explanation that it had reached."""

    def __init__(self, best: Any) -> None:
        super().__init__()
        self.best = best

    def __reduce__(self) -> tuple[Any, ...]:
        return Interrupted, (self.best,)


class FormatError(PGMError, ValueError):
    """A file cannot be read. The message names the place."""


class MissingExtra(PGMError, ImportError):
    """A feature needs a library that is not installed."""


_PACKAGES = {
    "draw": '"pygraphviz>=2"',
    "torch": "torch",
    "dask": '"dask[distributed]"',
    "pandas": "pandas",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
}


def extra(module: str, feature: str, name: str) -> Any:
    """Import a module that comes with one of pgm's extras."""
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtra(
            f'{feature} needs the "{name}" extra: pip install {_PACKAGES[name]}'
        ) from None


def listing(items: Iterable[object], most: int = 12) -> str:
    """Items as a message shows them: quoted, and cut short if there are many."""
    shown = [repr(item) for item in islice(items, most + 1)]
    return ", ".join(shown if len(shown) <= most else [*shown[:most], "..."])


def warn_caller(message: str) -> None:
    """Warn at the first line outside the package, which is the one that the user can change."""
    package, frame, level = str(Path(__file__).parent), sys._getframe(), 1
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
