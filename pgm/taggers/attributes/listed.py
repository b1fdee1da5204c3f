"""Features that the user lists for each token, read as python-crfsuite reads them."""

from collections import defaultdict
from collections.abc import Mapping, Set
from functools import reduce
from itertools import accumulate, compress, repeat
from numbers import Real
from operator import iadd
from typing import Any

import numpy as np

from pgm.runtime.ragged import Floats, Ints, ints
from pgm.taggers.attributes.occurrences import ALL_ONES, Numbering, Occurrences
from pgm.taggers.attributes.vocabulary import PackedNames

LARGEST_VALUE = 1e100  # so that no sum of scores overflows
_FEW_FEATURES = 300
_PLAIN_NUMBERS = {bool, int, float, np.float64, np.float32, np.int64, np.int32, np.bool_}


class BadToken(Exception):
    """Holds the token's number and the cause."""


def listed(tokens: list[Any], number: Numbering) -> Occurrences:
    found = _all_plain(tokens, number) or _one_by_one(tokens, number)
    if len(found.values) and not abs(found.values).max() <= LARGEST_VALUE:
        entry = int((abs(found.values) <= LARGEST_VALUE).argmin())
        cause = (
            f"a feature's value is {found.values[entry]}, "
            f"but must be a number within ±{LARGEST_VALUE:g}"
        )
        raise BadToken(int(found.tokens()[entry]), cause)
    return found


def _all_plain(tokens: list[Any], number: Numbering) -> Occurrences | None:
    """Lists of strings, and flat dicts, need no Python loop over their features."""
    kinds = set(map(type, tokens))
    if not (kinds <= {list, tuple} or (kinds == {dict} and _are_many_and_flat(tokens))):
        return None
    starts = np.fromiter(accumulate(map(len, tokens), initial=0), np.int64, len(tokens) + 1)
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


def _are_many_and_flat(tokens: list[Any]) -> bool:
    return len(tokens) * len(tokens[0]) > _FEW_FEATURES and dict not in map(
        type, tokens[0].values()
    )


def _one_by_one(tokens: list[Any], number: Numbering) -> Occurrences:
    flat, starts = _Flat(), [0]
    for flat.position, token in enumerate(tokens):
        try:
            if type(token) is not dict and isinstance(token, str | bytes | Real):
                raise TypeError(
                    f"the other tokens list their features, but this one is {token!r:.40}"
                )
            flat.add("", token)
        except (TypeError, UnicodeDecodeError) as error:
            raise BadToken(flat.position, str(error)) from None
        starts.append(len(flat.names))
    found = Occurrences(
        ints(starts), number(PackedNames.of(flat.names)), np.array(flat.values, float)
    )
    if not (vectors := flat.vectors):
        return found
    parts: list[tuple[Ints, Ints, Floats]] = [(found.tokens(), found.attributes, found.values)]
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


class _Flat:
    """Names with their values. A dense vector stays whole, under the start of its names."""

    def __init__(self) -> None:
        self.position, self.names, self.values = 0, list[str](), list[Any]()
        self.vectors: dict[tuple[str, int], dict[int, Any]] = defaultdict(dict)

    def add(self, prefix: str, features: Any) -> None:
        add_name, add_value = self.names.append, self.values.append
        if type(features) is dict or isinstance(features, Mapping):
            for key, value in features.items():
                name, kind = prefix + (key if type(key) is str else _text(key)), type(value)
                if kind is str:
                    add_name(f"{name}:{value}")
                    add_value(1.0)
                elif kind in _PLAIN_NUMBERS or (kind is not dict and isinstance(value, Real)):
                    add_name(name)
                    add_value(value)
                else:
                    self.add(f"{name}:", value)
        elif isinstance(features, str | bytes):
            add_name(prefix + _text(features))
            add_value(1.0)
        elif (
            hasattr(features, "__array__")
            and (vector := np.asarray(features)).dtype.kind in "fiub"
            and vector.ndim == 1
        ):
            self.vectors[prefix, len(vector)][self.position] = vector
        elif isinstance(features, list | tuple | Set | np.ndarray):
            names = [prefix + _text(item) for item in features]
            self.names += sorted(names) if isinstance(features, Set) else names
            self.values += [1.0] * len(names)
        else:
            raise TypeError(
                f"{prefix or 'it '}{features!r:.40} is not text, a number, a list, "
                "a dict or a vector"
            )


def _text(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(
            f"a feature's name must be text, not {name!r:.40}; "
            "give numbers in a dict or a NumPy array"
        )
    return name.decode() if isinstance(name, bytes) else name
