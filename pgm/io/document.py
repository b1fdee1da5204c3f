"""What all documents of pgm's own JSON format share. `docs/json.md` describes the format."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pgm.errors import FormatError, InvalidModel, PGMError, listing
from pgm.factors.variable import repeated
from pgm.io.extremes import exact, may_have_extremes
from pgm.io.source import Source

VERSION = 2  # the latest, which is the one written


class Reader:
    def __init__(self, source: Source) -> None:
        self.source = source

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """A value of the wrong type fails wherever it is first used, and is reported here by its place."""
        try:
            yield
        except KeyError as error:
            raise FormatError(
                f"{self.source.name}, {place}: {error if isinstance(error, PGMError) else f'{error} is missing'}"
            ) from None
        except (PGMError, AttributeError, OverflowError, TypeError, ValueError, RecursionError) as error:
            raise FormatError(f"{self.source.name}, {place}: {error}") from None

    def document(self, kinds: Iterable[str]) -> dict[str, Any]:
        document = _parsed(self.source)
        with self.at("at the top"):
            if not isinstance(document, dict) or document.get("format") != "pgm":
                raise InvalidModel('a model file has "format": "pgm"')
            if document["version"] not in range(1, VERSION + 1):
                raise InvalidModel(
                    f"this pgm reads up to version {VERSION}, not {document['version']!r}; a newer one may"
                )
            if document["kind"] not in kinds:
                raise InvalidModel(f"the kind must be one of {listing(kinds)}")
        return document


def _parsed(source: Source) -> Any:
    try:
        parse_float = exact if may_have_extremes(source.text) and '"table"' in source.text else None
        return json.loads(source.text, object_pairs_hook=_without_repeats, parse_float=parse_float)
    except json.JSONDecodeError as error:
        raise source.error(error.pos, f"this is not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise FormatError(
            f"{source.name}: {'the JSON is nested too deeply' if isinstance(error, RecursionError) else error}"
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entry := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {repeated(key for key, _ in pairs)!r} stands twice in one object")
    return entry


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


def plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, tuple):
        return list(map(plain, label))
    if label is None or type(label) in (str, int, bool) or (type(label) is float and math.isfinite(label)):
        return label
    raise FormatError(
        f"JSON cannot hold the label {label!r}; labels may be text, finite numbers, Booleans, None or tuples"
    )


def headed(document: dict[str, Any]) -> dict[str, Any]:
    return {"format": "pgm", "version": VERSION, **document}


def as_text(document: dict[str, Any]) -> str:
    """A key a line, with arrays written out."""
    lines = (f'  "{key}": {json.dumps(value, default=np.ndarray.tolist)}' for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"
