"""A document as JSON text, and back."""

import json
from functools import partial
from typing import Any

import numpy as np

from pgm.documents import Document
from pgm.errors import FormatError
from pgm.factors.variable import repeated
from pgm.io.extremes import exact, may_have_extremes
from pgm.io.source import Source


def parsed(source: Source) -> Any:
    try:
        has_extremes = '"table"' in source.text and may_have_extremes(source.text)
        parse_float = exact if has_extremes else None
        return json.loads(source.text, object_pairs_hook=_without_repeats, parse_float=parse_float)
    except json.JSONDecodeError as error:
        raise source.error(error.pos, f"this is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise FormatError(f"{source.name}: the JSON is nested too deeply") from None
    except ValueError as error:
        raise FormatError(f"{source.name}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entry := dict(pairs)) < len(pairs):
        twice = repeated(key for key, _ in pairs)
        raise ValueError(f"the key {twice!r} stands twice in one object")
    return entry


def as_json(document: Document) -> str:
    """A key a line, with arrays written out."""
    spell = partial(json.dumps, default=np.ndarray.tolist)
    lines = (f'  "{key}": {spell(value)}' for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"
