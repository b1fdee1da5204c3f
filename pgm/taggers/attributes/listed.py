"""Features that the user lists for each token, read as python-crfsuite reads them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from functools import reduce
from itertools import compress, repeat
from numbers import Real
from operator import iadd
from typing import Any

import numpy as np

from pgm.runtime.ragged import Floats, Ints, starts_of
from pgm.taggers.attributes.occurrences import ALL_ONES, Numbering, Occurrences
from pgm.taggers.attributes.vocabulary import PackedNames

LARGEST_VALUE = 1e100  # so that no sum of scores overflows
_PLAIN_NUMBERS = {bool, int, float, np.float64, np.float32, np.int64, np.int32, np.bool_}


class BadToken(Exception):
    """Holds the token's number and the cause."""


def listed(tokens: list[Any], number: Numbering) -> Occurrences:
    found = _all_plain(tokens, number) or _one_by_one(tokens, number)
    if len(found.values) and not (is_fine := abs(found.values) <= LARGEST_VALUE).all():
        entry = int(is_fine.argmin())
        cause = (
            f"a feature's value is {found.values[entry]}, "
            f"but must be a number within ±{LARGEST_VALUE:g}"
        )
        raise BadToken(int(found.tokens()[entry]), cause)
    return found


def _all_plain(tokens: list[Any], number: Numbering) -> Occurrences | None:
    """Lists of strings, and flat dicts, need no Python loop over their features."""
    kinds = set(map(type, tokens))
    if not (kinds <= {list, tuple} or kinds == {dict}):
        return None
    starts = starts_of(np.fromiter(map(len, tokens), np.int64, len(tokens)))
    try:
        names = PackedNames.of(reduce(iadd, tokens, []))
    except TypeError:
        return None
    if kinds != {dict}:
        return Occurrences(starts, number(names))
    given: list[Any] = reduce(iadd, map(dict.values, tokens), [])
    flags = bytearray(map(isinstance, given, repeat(str)))
    is_text, values = np.frombuffer(flags, np.bool_), ALL_ONES
    if not is_text.all():
        numbers = list(compress(given, (~is_text).tobytes()))
        values = np.ones(len(given))
        if not set(map(type, numbers)) <= _PLAIN_NUMBERS:
            return None
        values[~is_text] = np.fromiter(numbers, np.float64, len(numbers))
        given = list(compress(given, flags))
    return Occurrences(starts, number(names.with_suffixes(is_text, PackedNames.of(given))), values)


def _one_by_one(tokens: list[Any], number: Numbering) -> Occurrences:
    owners, names, values = [], [], []
    vectors: dict[tuple[str, int], dict[int, Any]] = defaultdict(dict)
    for position, token in enumerate(tokens):
        try:
            if isinstance(token, str | bytes | Real):
                raise TypeError(
                    f"the other tokens list their features, but this one is {token!r:.40}"
                )
            for name, value in _flattened("", token):
                if isinstance(value, np.ndarray):
                    vectors[name, len(value)][position] = value
                else:
                    owners.append(position)
                    names.append(name)
                    values.append(value)
        except (TypeError, UnicodeDecodeError) as error:
            raise BadToken(position, str(error)) from None
    parts: list[tuple[Ints, Ints, Floats]] = [
        (np.array(owners, np.int64), number(PackedNames.of(names)), np.array(values, float))
    ]
    for (prefix, size), rows in vectors.items():
        attributes = np.tile(
            number(PackedNames.of([f"{prefix}{axis}" for axis in range(size)])), len(rows)
        )
        parts.append(
            (
                np.repeat(list(rows), size),
                attributes,
                np.concatenate(list(rows.values()), dtype=float),
            )
        )
    return Occurrences.joined(len(tokens), parts)


def _flattened(prefix: str, features: Any) -> Iterator[tuple[str, Any]]:
    """Names with their values.

    A dense vector stays whole, with the start of its coordinates' names.
    """
    if isinstance(features, Mapping):
        for key, value in features.items():
            if isinstance(value, Real | np.bool_):
                yield prefix + _text(key), value
            else:
                yield from _flattened(f"{prefix}{_text(key)}:", value)
    elif isinstance(features, str | bytes):
        yield prefix + _text(features), 1.0
    elif (
        hasattr(features, "__array__")
        and (vector := np.asarray(features)).dtype.kind in "fiub"
        and vector.ndim == 1
    ):
        yield prefix, vector
    elif isinstance(features, list | tuple | Set | np.ndarray):
        names = [prefix + _text(item) for item in features]
        yield from zip(sorted(names) if isinstance(features, Set) else names, repeat(1.0))
    else:
        raise TypeError(
            f"{prefix or 'it '}{features!r:.40} is not text, a number, a list, a dict or a vector"
        )


def _text(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(
            f"a feature's name must be text, not {name!r:.40}; "
            "give numbers in a dict or a NumPy array"
        )
    return name.decode() if isinstance(name, bytes) else name
