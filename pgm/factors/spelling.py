"""Finding a name or a state as people write it, and telling it from a missing value."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

_AMBIGUOUS = object()


def is_missing(value: object) -> bool:
    """None, NaN, or pandas' NA and NaT, which are known by name so that pandas is not imported."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def trimmed(value: object) -> str:
    return unicodedata.normalize("NFKC", str(value)).strip()


def folded(value: object) -> Hashable:
    """Text without its case or a spreadsheet's leading apostrophe, or the number it spells."""
    text = " ".join(trimmed(value).removeprefix("'").casefold().split())
    try:
        number = float(text)
    except ValueError:
        return text
    return number if abs(number) < 2**53 and "_" not in text else text


class Labels:
    """Finds a label as it is, or else by its text, or else folded, where just one label fits."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self._exact = {label: label for label in labels}
        self._by_key: dict[Callable[[object], Hashable], dict[Hashable, Any]] = {}

    def find(self, value: Any, otherwise: Any = None) -> Any:
        try:
            if value in self._exact:
                return self._exact[value]
        except TypeError:  # it is not hashable
            return otherwise
        if is_missing(value):
            return otherwise
        for key in (trimmed, folded):
            found = self._index(key).get(key(value), _AMBIGUOUS)
            if found is not _AMBIGUOUS:
                return found
        return otherwise

    def _index(self, key: Callable[[object], Hashable]) -> dict[Hashable, Any]:
        if key not in self._by_key:
            index: dict[Hashable, Any] = {}
            for label in self._exact:
                spelling = key(label)
                index[spelling] = _AMBIGUOUS if spelling in index else label
            self._by_key[key] = index
        return self._by_key[key]
