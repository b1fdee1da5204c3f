"""Numbers for the names of attributes.

A dict of a few hundred thousand strings misses the cache four times a lookup, under the
interpreter's lock, and that would be most of the time of tagging. So names are joined into bytes,
and a kernel looks them up.
"""

from collections.abc import Collection
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.runtime.jit import helper, kernel, pays
from pgm.runtime.ragged import Bools, Ints, ints, starts_of

Bytes = NDArray[np.uint8]
_NAMES_AT_ONCE = 2**17  # in learning, since room is made for all of them to be new
_NUMBER_BITS = 32  # of a slot; the rest holds some of the name's hash
_DICT_SECONDS = 3e-7  # for each name
_COLON = ord(":")


class PackedNames(NamedTuple):
    """UTF-8 text end to end, with a zero after each name."""

    starts: Ints
    text: Bytes

    @classmethod
    def of(cls, names: Collection[str]) -> "PackedNames":
        """Raises TypeError if any is not text."""
        data = bytearray("\0".join(names), "utf-8", "surrogatepass")
        data += b"\0" * bool(len(names))
        text = np.frombuffer(data, np.uint8)
        starts = np.zeros(len(names) + 1, np.int64)
        if _find_starts.compiled_if_slower_than(3e-6 + 1e-9 * len(text))(text, starts) != len(
            names
        ):
            # A name holds a zero of its own.
            starts = starts_of(
                np.array([len(name.encode("utf-8", "surrogatepass")) + 1 for name in names])
            )
        return cls(starts, text)

    def with_suffixes(self, has_one: Bools, suffixes: "PackedNames") -> "PackedNames":
        """Some of the names get a colon, and the next of the suffixes."""
        joined = PackedNames(
            np.zeros_like(self.starts), np.empty(len(self.text) + len(suffixes.text), np.uint8)
        )
        _join.compiled_if_slower_than(2e-5 + 1e-8 * len(joined.text))(
            self, has_one, suffixes, joined
        )
        return joined

    def where(self, wanted: Bools) -> "PackedNames":
        lengths = np.diff(self.starts)
        return PackedNames(
            starts_of(lengths[wanted]), self.text[: self.starts[-1]][wanted.repeat(lengths)]
        )

    def tolist(self) -> list[str]:
        data = self.text[: self.starts[-1]].tobytes()
        names = data.decode("utf-8", "surrogatepass").split("\0")[:-1]
        if len(names) == len(self.starts) - 1:
            return names
        return [
            data[start : stop - 1].decode("utf-8", "surrogatepass")
            for start, stop in pairwise(self.starts)
        ]


class Vocabulary:
    """It is a dict until the kernel has earned its price."""

    def __init__(self, names: PackedNames | None = None) -> None:
        self._numbers: _Dict | _HashTable = _Dict()
        if names is not None:
            self.add(names, is_all=True)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def names(self) -> PackedNames:
        return self._numbers.names

    def find(self, names: PackedNames) -> Ints:
        """Each name's number, or -1."""
        return self._numbers_for(names).find(names)

    def add(self, names: PackedNames, is_all: bool = False) -> Ints:
        """Each name's number. A new name gets the next. With `is_all`, no more will follow."""
        return self._numbers_for(names).add(names, is_all)

    def _numbers_for(self, names: PackedNames) -> "_Dict | _HashTable":
        numbers = self._numbers
        if isinstance(numbers, _Dict) and pays([_look_up], _DICT_SECONDS * len(names.starts)):
            numbers = self._numbers = _HashTable(numbers.names)
        return numbers


class _Dict(dict[str, int]):
    @property
    def names(self) -> PackedNames:
        return PackedNames.of(self)

    def find(self, names: PackedNames) -> Ints:
        return np.fromiter(map(self.get, names.tolist(), repeat(-1)), np.int64)

    def add(self, names: PackedNames, is_all: bool) -> Ints:
        return ints([self.setdefault(name, len(self)) for name in names.tolist()])


class _HashTable:
    def __init__(self, names: PackedNames) -> None:
        self._size = 0
        self._room = PackedNames(np.zeros(1, np.int64), np.empty(0, np.uint8))
        self._slots = np.full(1, -1)
        self.add(names, is_all=True)

    def __len__(self) -> int:
        return self._size

    @property
    def names(self) -> PackedNames:
        return PackedNames(
            self._room.starts[: self._size + 1], self._room.text[: self._room.starts[self._size]]
        )

    def find(self, names: PackedNames) -> Ints:
        return self._look_up(names, may_add=False)

    def add(self, names: PackedNames, is_all: bool) -> Ints:
        if is_all and not self._size:
            self._make_room(len(names.starts) - 1, len(names.text))
        numbers = [np.empty(0, np.int64)]
        for first in range(0, len(names.starts) - 1, _NAMES_AT_ONCE):
            starts = names.starts[first : first + _NAMES_AT_ONCE + 1]
            n_names = self._size + len(starts) - 1
            n_bytes = len(self.names.text) + starts[-1] - starts[0]
            if n_names >= len(self._room.starts) or n_bytes > len(self._room.text):
                self._make_room(2 * n_names, 2 * n_bytes)
            numbers.append(self._look_up(PackedNames(starts, names.text), may_add=True))
        return np.concatenate(numbers)

    def _make_room(self, n_names: int, n_bytes: int) -> None:
        known, self._size = self.names, 0
        self._room = PackedNames(np.zeros(n_names + 1, np.int64), np.empty(n_bytes, np.uint8))
        self._slots = np.full(1 << (3 * n_names // 2).bit_length(), -1)
        self._look_up(known, may_add=True)

    def _look_up(self, names: PackedNames, may_add: bool) -> Ints:
        numbers = np.empty(len(names.starts) - 1, np.int64)
        size = _look_up.compiled_if_slower_than(2e-5 * len(numbers))(
            self._slots, self._room, self._size, may_add, names, numbers
        )
        if may_add:
            self._size = size
        return numbers


def _find_all_starts(text: Bytes, starts: Ints) -> int:
    (zeros,) = (text == 0).nonzero()
    if len(zeros) == len(starts) - 1:
        starts[1:] = zeros + 1
    return len(zeros)


@kernel(0.1, uncompiled=_find_all_starts)
def _find_starts(text: Bytes, starts: Ints) -> int:
    """Count the zeros.

    Writing at every byte, and moving on at a zero, leaves no branch to mispredict.
    """
    count, last = 0, len(starts) - 1
    for position in range(len(text)):
        starts[np.uint64(min(count + 1, last))] = position + 1
        count += int(text[position] == 0)
    return count


def _join_all(
    names: PackedNames, has_suffix: Bools, suffixes: PackedNames, out: PackedNames
) -> None:
    lengths = np.zeros((len(has_suffix), 2), np.int64)
    lengths[:, 0], lengths[has_suffix, 1] = np.diff(names.starts), np.diff(suffixes.starts)
    is_of_suffix = np.tile([False, True], len(lengths)).repeat(lengths.ravel())
    out.text[~is_of_suffix], out.text[is_of_suffix] = names.text, suffixes.text
    out.starts[:] = starts_of(lengths.sum(axis=1))
    out.text[(out.starts[:-1] + lengths[:, 0] - 1)[has_suffix]] = _COLON


@kernel(0.2, uncompiled=_join_all)
def _join(names: PackedNames, has_suffix: Bools, suffixes: PackedNames, out: PackedNames) -> None:
    end = n_taken = 0
    for name in range(len(has_suffix)):
        end = _copy(names, name, out.text, end)
        if has_suffix[name]:
            out.text[end - 1] = _COLON
            end = _copy(suffixes, n_taken, out.text, end)
            n_taken += 1
        out.starts[name + 1] = end


@helper(inline=True)
def _copy(names: PackedNames, name: int, text: Bytes, end: int) -> int:
    for position in range(names.starts[name], names.starts[name + 1]):
        text[np.uint64(end)] = names.text[np.uint64(position)]
        end += 1
    return end


@kernel(0.4, has_fixed_types=True)
def _look_up(
    slots: Ints, known: PackedNames, size: int, may_add: bool, names: PackedNames, numbers: Ints
) -> int:
    """Open addressing.

    Hashes come first, in `numbers`, so that the slots' loads need not wait for them.
    """
    mask, low_bits = len(slots) - 1, (1 << _NUMBER_BITS) - 1
    for name in range(len(numbers)):
        code = 0  # masked so that nothing overflows, which compiled code may assume
        for position in range(names.starts[name], names.starts[name + 1]):
            code = (code * 1021 + int(names.text[np.uint64(position)])) & (2**52 - 1)
        numbers[name] = (code & (2**26 - 1)) * 0x9E3779B97 + (code >> 26) * 0x6C078965B
    for name in range(len(numbers)):
        tag = numbers[name] >> _NUMBER_BITS
        slot = ((numbers[name] >> 26) ^ (numbers[name] >> 7)) & mask
        while slots[slot] >= 0 and not (
            slots[slot] >> _NUMBER_BITS == tag
            and _are_equal(names, name, known, slots[slot] & low_bits)
        ):
            slot = (slot + 1) & mask
        if slots[slot] < 0 and may_add:
            slots[slot] = tag << _NUMBER_BITS | size
            known.starts[size + 1] = _copy(names, name, known.text, known.starts[size])
            size += 1
        numbers[name] = slots[slot] & low_bits if slots[slot] >= 0 else -1
    return size


@helper(inline=True)
def _are_equal(names: PackedNames, name: int, others: PackedNames, other: int) -> bool:
    start = names.starts[name]
    other_start = others.starts[other]
    length = names.starts[name + 1] - names.starts[name]
    if others.starts[other + 1] - other_start != length:
        return False
    for offset in range(length):
        if names.text[np.uint64(start + offset)] != others.text[np.uint64(other_start + offset)]:
            return False
    return True
