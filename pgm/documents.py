"""What all documents of pgm's own format share. `docs/json.md` describes the format.

A document is dicts, lists and arrays. Files hold it as JSON, and pickles hold it as it is.
"""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgm.errors import FormatError, InvalidModel, PGMError, listing

VERSION = 2  # the latest, which is the one written
HEADING = ["format", "version", "kind"]
STORED_TYPES = {"int64": "<i8", "float64": "<f8"}  # of arrays that are set aside as bytes
_FAULTS = (PGMError, AttributeError, OverflowError, TypeError, ValueError, RecursionError)

Document: TypeAlias = dict[str, Any]
# From a tuple of labels to what stands for them: `plain` in a file, and `list` in a pickle.
Spelling: TypeAlias = Callable[[Any], Any]


class Reader:
    """`name` is for messages, and `members` has the arrays that the document sets aside."""

    def __init__(self, name: str, members: dict[str, bytes] | None = None) -> None:
        self.name, self._members = name, members or {}

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """A value of the wrong type fails where it is first used, and is reported by its place."""
        try:
            yield
        except _FAULTS as error:
            is_placed = isinstance(error, FormatError) and str(error).startswith(f"{self.name}, ")
            raise FormatError(error if is_placed else f"{self.name}, {place}: {error}") from None
        except KeyError as error:
            raise FormatError(f"{self.name}, {place}: {error} is missing") from None

    def check_heading(self, document: Any, kinds: Collection[str]) -> None:
        with self.at("at the top"):
            if not isinstance(document, dict) or document.get("format") != "pgm":
                raise InvalidModel('a model file has "format": "pgm"')
            if (version := document["version"]) not in range(1, VERSION + 1):
                raise InvalidModel(
                    f"this pgm reads up to version {VERSION}, not {version!r}; a newer one may"
                )
            if document["kind"] not in kinds:
                raise InvalidModel(f"the kind must be one of {listing(kinds)}")

    def array(self, value: Any, dtype: type = float) -> NDArray[Any]:
        """An array of the document, whether it is written out as lists or set aside."""
        if isinstance(value, dict):
            stored = STORED_TYPES[value["array"].rpartition(".")[2]]
            value = np.frombuffer(self._members[value["array"]], stored).reshape(value["shape"])
        array = np.asarray(value)
        return array.astype(dtype, casting="same_kind" if array.size else "unsafe")


def headed(document: Document) -> Document:
    return {"format": "pgm", "version": VERSION, **document}


def check_keys(entry: Any, allowed: list[str]) -> None:
    if not isinstance(entry, dict):
        raise InvalidModel(f"expected an object with the keys {listing(allowed)}")
    if strangers := sorted(entry.keys() - {*allowed, "comment"}):
        raise InvalidModel(f"{strangers[0]!r} is not one of the keys {listing(allowed)}")


def label_in(value: Any) -> Any:
    return tuple(map(label_in, value)) if isinstance(value, list) else value


def labels_in(values: Any) -> list[Any]:
    if not isinstance(values, list):
        raise InvalidModel(f"expected a list, not {values!r:.40}")
    return list(map(label_in, values))


def texts_in(document: Document, key: str) -> list[str]:
    texts = document[key]
    if not isinstance(texts, list) or not set(map(type, texts)) <= {str}:
        raise InvalidModel(f"{key} must be a list of texts")
    return texts


def plain(label: Any) -> Any:
    """A label, or a tuple of them, as JSON holds it."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, tuple):
        return list(map(plain, label))
    is_finite_float = type(label) is float and math.isfinite(label)
    if label is None or type(label) in (str, int, bool) or is_finite_float:
        return label
    raise FormatError(
        f"JSON cannot hold the label {label!r}; "
        "labels may be text, finite numbers, Booleans, None or tuples"
    )
