"""CRFsuite's model files. All numbers are little-endian, and places are offsets in bytes.

After a header come the weights; the labels and the attributes, each in a hash table; and for each
label and each attribute, the numbers of its weights.
"""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm.errors import FormatError, InvalidModel
from pgm.io.formats.foreign_taggers import decoded_names, reading, tagger_of
from pgm.runtime.ragged import Ints, Ragged, ints, offsets_in, starts_of
from pgm.taggers.attributes.features import LISTED
from pgm.taggers.groups import EDGES, PAIRS, STATES
from pgm.taggers.loglinear import CRF

_HEADER, _CHUNK, _NAMES = struct.Struct("<4sI4s9I"), struct.Struct("<4s2I"), struct.Struct("<4s5I")
_WEIGHT = np.dtype([("is_pair", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_VERSION, _BYTE_ORDER, _N_TABLES = 100, 0x62445371, 256


def read_crfsuite(name: str, data: bytes, encoding: str | None) -> CRF:
    with reading(name, "CRFsuite"):
        _, size, kind, version, _, k, n_attributes, at_weights, at_labels, at_attributes, *_ = (
            _HEADER.unpack_from(data)
        )
        if (kind, version) != (b"FOMC", _VERSION) or size != len(data):
            raise InvalidModel(
                f"it has {len(data):,} bytes, and says {size:,} in version {version} of {kind!r}"
            )
        labels = decoded_names(name, _names_at(data, at_labels, k), encoding)
        attributes = decoded_names(name, _names_at(data, at_attributes, n_attributes), encoding)
        n_weights = _CHUNK.unpack_from(data, at_weights)[2]
        weights = np.frombuffer(data, _WEIGHT, n_weights, at_weights + _CHUNK.size)
        if weights["label"].max(initial=0) >= k or weights["is_pair"].max(initial=0) > 1:
            raise InvalidModel("a weight has an unknown label or type")
        keys = weights["source"].astype(np.int64) * k + weights["label"]
        groups = {
            group: (keys[is_own], weights["weight"][is_own])
            for group, is_own in (
                (STATES, weights["is_pair"] == 0),
                (PAIRS, weights["is_pair"] == 1),
            )
        }
        return tagger_of(labels, attributes, None, groups)


def _names_at(data: bytes, start: int, count: int) -> list[bytes]:
    mark, _, _, _, n_names, at_places = _NAMES.unpack_from(data, start)
    if mark != b"CQDB" or n_names != count:
        raise InvalidModel("a table of names is not where the header says")
    places = np.frombuffer(data, "<u4", count, start + at_places).astype(np.int64) + start + 8
    if (np.diff(np.sort(places)) < 9).any():
        raise InvalidModel("two names lie in one place")
    ends = [
        data.index(b"\0", place, place + struct.unpack_from("<I", data, place - 4)[0])
        for place in places.tolist()
    ]
    if sum(ends) - places.sum() > len(data):
        raise InvalidModel("names overlap")
    return [data[place:end] for place, end in zip(places.tolist(), ends, strict=True)]


def write_crfsuite(tagger: Any) -> bytes:
    if cause := _misfit(tagger):
        raise FormatError(f"CRFsuite's format cannot hold {cause}; save it as .pgm")
    model, k = tagger.learnt, tagger.learnt.labels.size
    weights = np.zeros(len(model.keys[STATES]) + len(model.keys[PAIRS]), _WEIGHT)
    n_states, attributes = len(model.keys[STATES]), model.features.attributes
    weights["is_pair"][n_states:] = 1
    weights["source"], weights["label"] = np.divmod(
        np.append(model.keys[STATES], model.keys[PAIRS]), k
    )
    weights["weight"] = np.append(model.values[STATES], model.values[PAIRS])
    data, places = bytearray(_HEADER.size), []
    for part in (
        _CHUNK.pack(b"FEAT", _CHUNK.size + weights.nbytes, len(weights)) + weights.tobytes(),
        _name_table(list(model.labels.states)),
        _name_table(attributes),
    ):
        places.append(len(data))
        data += part
    data += bytes(-len(data) % 4)
    sources = weights["source"].astype(np.int64)
    # CRFsuite leaves room for two more labels.
    for mark, own, first, count in (
        (b"LFRF", sources[n_states:], n_states, k + 2),
        (b"AFRF", sources[:n_states], 0, len(attributes)),
    ):
        places.append(len(data))
        data += _references(mark, Ragged.grouping(own, count), first, len(data))
    _HEADER.pack_into(
        data, 0, b"lCRF", len(data), b"FOMC", _VERSION, 0, k, len(attributes), *places
    )
    return bytes(data)


def _misfit(tagger: Any) -> str | None:
    if not isinstance(tagger, CRF) or hasattr(tagger.learnt, "segments"):
        return "any tagger but a linear-chain CRF"
    model = tagger.learnt
    causes = {
        "a template or the built-in features of words": model.features.kind != LISTED,
        "a markov_order of 2": model.order > 1,
        "attributes of transitions": len(model.keys[EDGES]) > 0,
        "constraints": tagger.constraints is not None,
        "labels that are not text": not all(isinstance(each, str) for each in model.labels.states),
    }
    return next((cause for cause, is_there in causes.items() if is_there), None)


def _references(mark: bytes, numbers: Ragged, first: int, start: int) -> bytes:
    """Where each list is, and then the lists, each after its length."""
    lengths = numbers.lengths()
    lists = np.insert(numbers.items + first, numbers.starts[:-1], lengths)
    places = start + _CHUNK.size + 4 * (len(lengths) + starts_of(lengths + 1)[:-1])
    body = np.append(places, lists).astype("<u4").tobytes()
    return _CHUNK.pack(mark, _CHUNK.size + len(body), len(lengths)) + body


def _name_table(names: list[str]) -> bytes:
    """Records of a number and a name; 256 tables with open addressing; and each number's record."""
    if (bad := next((each for each in names if "\0" in each), None)) is not None:
        raise FormatError(f"CRFsuite's format cannot hold the name {bad!r:.60}; save it as .pgm")
    keys = [each.encode() + b"\0" for each in names]
    records = b"".join(
        struct.pack("<2I", number, len(key)) + key for number, key in enumerate(keys)
    )
    places = _NAMES.size + 8 * _N_TABLES + starts_of(ints(list(map(len, keys))) + 8)
    hashes = _hashes(keys).astype(np.int64)
    sizes = 2 * np.bincount(hashes % _N_TABLES, minlength=_N_TABLES)
    firsts, slots = starts_of(sizes), [(0, 0)] * int(sizes.sum())
    tables = hashes % _N_TABLES
    for code, place, first, size in zip(
        *(each.tolist() for each in (hashes, places[:-1], firsts[tables], sizes[tables])),
        strict=True,
    ):
        slot = (code >> 8) % size
        while slots[first + slot][1]:
            slot = (slot + 1) % size
        slots[first + slot] = code, place
    directory = np.column_stack([np.where(sizes > 0, places[-1] + 8 * firsts[:-1], 0), sizes])
    at_places = places[-1] + 8 * len(slots)
    header = _NAMES.pack(
        b"CQDB", at_places + 4 * len(keys), 0, _BYTE_ORDER, len(keys), at_places if keys else 0
    )
    words = [np.array(each, "<u4").tobytes() for each in (directory, slots, places[:-1])]
    return b"".join([header, words[0], records, *words[1:]])


def _hashes(keys: list[bytes]) -> NDArray[np.uint32]:
    """Bob Jenkins's lookup3, for all keys at once: three words take in twelve bytes at a time."""
    lengths = ints(list(map(len, keys)))
    n_blocks = (lengths + 11) // 12
    firsts: Ints = starts_of(n_blocks)
    text = np.zeros(12 * firsts[-1], np.uint8)
    text[(12 * firsts[:-1]).repeat(lengths) + offsets_in(starts_of(lengths))] = np.frombuffer(
        b"".join(keys), np.uint8
    )
    blocks, words = (
        text.view("<u4").reshape(-1, 3),
        np.tile((lengths + 0xDEADBEEF).astype(np.uint32), (3, 1)),
    )

    def rotated(word: Any, bits: int) -> Any:
        return word << bits | word >> 32 - bits

    own = np.arange(len(keys))
    for block in range(n_blocks.max(initial=0)):
        words[:, own] += blocks[firsts[own] + block].T
        own = own[n_blocks[own] > block + 1]
        mixed = words[:, own]
        for turn, bits in enumerate((4, 6, 8, 16, 19, 4)):
            this, after, before = (mixed[(turn + each) % 3] for each in range(3))
            this[:] = (this - before) ^ rotated(before, bits)
            before += after
        words[:, own] = mixed
    for turn, bits in enumerate((14, 11, 25, 16, 4, 14, 24)):
        this, before = words[(turn + 2) % 3], words[(turn + 1) % 3]
        this[:] = (this ^ before) - rotated(before, bits)
    return words[2]  # type: ignore[no-any-return]
