"""CRF++'s model files, in text and binary.

Each attribute has the place of its first weight among all. One from a U line has a weight for
every label, and one from a B line for every pair.
"""

import re
import struct
from typing import Any

import numpy as np

from pgm.errors import InvalidModel
from pgm.io.formats.foreign_taggers import decoded_names, reading, tagger_of
from pgm.io.source import Source
from pgm.runtime.ragged import Floats, ints
from pgm.taggers.attributes.templates import Template
from pgm.taggers.groups import EDGES, PAIRS, STATES
from pgm.taggers.loglinear import CRF

_HEADER = struct.Struct("<Iid3I")
_TEXT_HEADER = re.compile(r"version: 1\d\d\ncost-factor: (\S+)\nmaxid: (\d+)\nxsize: \d+")
_LONGEST_NAME = 10_000


def read_crfpp_text(source: Source) -> CRF:
    with reading(source.name, "CRF++"):
        head, labels, template, rest = source.text.split("\n\n", 3)
        entries, numbers = f"\n{rest}".split("\n\n", 1)
        if not (header := _TEXT_HEADER.fullmatch(head)):
            raise InvalidModel(
                "its first four lines are not a version, cost-factor, maxid and xsize"
            )
        weights = np.array(numbers.split(), np.float64) * float(header[1])
        if len(weights) != int(header[2]):
            raise InvalidModel(f"it has {len(weights):,} weights of {int(header[2]):,}")
        pairs = [line.split(" ", 1) for line in entries.split("\n") if line]
        return _tagger(
            labels.split("\n"), template, {name: int(place) for place, name in pairs}, weights
        )


def read_crfpp_binary(name: str, data: bytes, encoding: str | None) -> CRF:
    with reading(name, "CRF++"):
        _, _, factor, n_weights, _, trie_size = _HEADER.unpack_from(data)
        lists, position = [], _HEADER.size
        for _ in ("labels", "templates"):
            end = position + 4 + struct.unpack_from("<I", data, position)[0]
            lists.append(
                decoded_names(
                    name, list(filter(None, data[position + 4 : end].split(b"\0"))), encoding
                )
            )
            position = end
        if (size := position + trie_size + 4 * n_weights) != len(data):
            raise InvalidModel(f"it has {len(data):,} bytes, and says {size:,}")
        keys = _keys_of_trie(np.frombuffer(data, "<i4", trie_size // 4, position).reshape(-1, 2))
        places = dict(zip(decoded_names(name, list(keys), encoding), keys.values(), strict=True))
        weights = (
            np.frombuffer(data, "<f4", n_weights, position + trie_size).astype(np.float64) * factor
        )
        return _tagger(lists[0], "\n".join(lists[1]), places, weights)


def _keys_of_trie(units: Any) -> dict[bytes, int]:
    """A double array: the child of the base b for the byte c is unit b + c + 1, whose check is b.

    Unit b itself ends a key, and has -1 less its value for a base.
    """
    bases, checks = units.T.astype(np.int64)
    (used,) = (checks > 0).nonzero()
    used = used[checks[used].argsort(kind="stable")]
    firsts = checks[used].searchsorted(np.arange(len(bases) + 1)).tolist()
    children, own_bases, keys = used.tolist(), bases.tolist(), {}
    waiting, n_left = [(own_bases[0], b"")], len(children)
    while waiting:
        base, key = waiting.pop()
        for unit in children[firsts[base] : firsts[base + 1]]:
            if (n_left := n_left - 1) < 0 or len(key) > _LONGEST_NAME:
                raise InvalidModel("its tree of attributes has a cycle")
            if unit == base:
                keys[key] = -own_bases[unit] - 1
            else:
                waiting.append((own_bases[unit], key + bytes([unit - base - 1])))
    return keys


def _tagger(labels: list[str], text: str, places: dict[str, int], weights: Floats) -> CRF:
    template, k = Template(text + "\n", "its template"), len(labels)
    has_pairs = template.plain_line in places
    pairs = [places.pop(template.plain_line or "")] if has_pairs else []
    firsts, is_edge = (
        ints(list(places.values())),
        np.array([each.startswith("B") for each in places], bool),
    )
    groups, n_left = {}, len(weights)
    for group, numbers, starts, width in (
        (STATES, (~is_edge).nonzero()[0], firsts[~is_edge], k),
        (EDGES, is_edge.nonzero()[0], firsts[is_edge], k * k),
        (PAIRS, ints([0] * has_pairs), ints(pairs), k * k),
    ):
        if (n_left := n_left - len(starts) * width) < 0 or starts.min(initial=0) < 0:
            raise InvalidModel("its attributes need more weights than it has")
        columns = np.arange(width if len(starts) else 0)
        groups[group] = (
            (numbers[:, None] * width + columns).ravel(),
            weights[starts[:, None] + columns].ravel(),
        )
    return tagger_of(labels, list(places), template, groups)
