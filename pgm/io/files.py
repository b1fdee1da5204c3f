"""Which reader or writer a file needs."""

import os
import re
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pgm.cases.text import FilePath
from pgm.errors import FormatError, InvalidModel, TooLarge
from pgm.io import archive
from pgm.io.assembly import MOST_FILE_ENTRIES, Assembly
from pgm.io.elements import parse_xml
from pgm.io.formats import FORMATS, TextFormat, XMLFormat
from pgm.io.formats.native import (
    holds_labels_of,
    read_json,
    sequence_models,
)
from pgm.io.json_text import as_json
from pgm.io.source import MOST_BYTES, Source, located, read_bytes
from pgm.io.writing import check_writable, writing
from pgm.models.blocks import n_entries_in
from pgm.models.model import Model
from pgm.models.undirected import Undirected

if TYPE_CHECKING:  # a graph's file should not wait for the taggers to be imported
    from pgm.chains.dynamic.network import DynamicNetwork
    from pgm.chains.hmm import HMM
    from pgm.taggers.tagger import Tagger


_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}
_SUFFIXES = ", ".join(sorted(_BY_SUFFIX))
_XML_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\s\0]*<")


def load(path: FilePath, *, encoding: str | None = None) -> Any:
    """Read a graph in [any known format](files.md), an HMM, or a tagger, CRFsuite's or CRF++'s too.

    "example:NAME" is one of the bundled models. `encoding` is for text that is not UTF-8 and does
    not say so.
    """
    path = located(path)
    name, data = os.fspath(path), read_bytes(path)
    if data.startswith(archive.MARK):
        return read_json(*archive.unpacked(name, data))
    # These are imported late, since a graph's file should not wait for the taggers.
    if data.startswith(b"lCRF"):
        return import_module("pgm.io.formats.crfsuite").read_crfsuite(name, data, encoding)
    if data.startswith(b"d\0\0\0\0\0\0\0"):
        return import_module("pgm.io.formats.crfpp").read_crfpp_binary(name, data, encoding)
    if _XML_START.match(data):
        return _from_xml(name, data, encoding)
    source = Source.of(name, data, encoding)
    if source.text.startswith("version: 100\ncost-factor:"):
        return import_module("pgm.io.formats.crfpp").read_crfpp_text(source)
    if isinstance(named := _BY_SUFFIX.get(_suffix(name)), TextFormat):
        return named.read(source)
    for each in FORMATS:
        if isinstance(each, TextFormat) and re.search(each.mark, source.text, re.IGNORECASE):
            return each.read(source)
    raise source.error(0, f"the text is not in a known format ({_SUFFIXES})")


def save(model: "Model | DynamicNetwork | HMM | Tagger", path: FilePath) -> None:
    """Write a graph in the format that the suffix names, gzipped after ".gz".

    Of these, .json holds the most.

    An HMM or a tagger is written as JSON after ".json", for CRFsuite after ".crfsuite", and
    otherwise as an archive that loads sooner.
    """
    check_destination(model, path)
    suffix = _suffix(os.fspath(path))
    try:
        if isinstance(model, Model):
            data = _as_text(model, suffix).encode()
        elif _is_dynamic(model):
            data = _dynamic_as_text(model, suffix).encode()
        elif suffix == ".crfsuite":
            data = import_module("pgm.io.formats.crfsuite").write_crfsuite(model)
        else:
            document = sequence_models().as_document(model)
            data = as_json(document).encode() if suffix == ".json" else archive.packed(document)
    except UnicodeEncodeError as error:
        raise FormatError(
            f"a name or state holds {error.object[error.start]!r}, which is not valid text"
        ) from None
    if len(data) > MOST_BYTES:
        raise TooLarge(
            f"{os.fspath(path)} would pass the limit of {MOST_BYTES:,} bytes, "
            "and could not be loaded"
        )
    with writing(path) as file:
        file.write(data)


def _as_text(model: Model, suffix: str) -> str:
    n_entries = n_entries_in(model.tables) if isinstance(model, Undirected) else 0
    if n_entries > MOST_FILE_ENTRIES:
        raise TooLarge(
            f"a file has each factor's table in full, which here makes {n_entries:,} entries; "
            f"the limit is {MOST_FILE_ENTRIES:,}"
        )
    try:
        return _BY_SUFFIX[suffix].write(model)
    except FormatError as refusal:
        if suffix == ".json" or not holds_labels_of(model):
            raise
        raise FormatError(f"{refusal}; save it as .json") from None


def _is_dynamic(model: object) -> bool:
    from pgm.chains.dynamic.network import DynamicNetwork

    return isinstance(model, DynamicNetwork)


def _dynamic_as_text(model: Any, suffix: str) -> str:
    from pgm.io.formats.dynamic import write_dynamic_json, write_dynamic_xdsl

    return write_dynamic_json(model) if suffix == ".json" else write_dynamic_xdsl(model)


def check_destination(model: object, path: FilePath) -> None:
    """Fail as `save` would, so that a wrong name need not wait for a long fit."""
    if not isinstance(model, Model) and _is_dynamic(model):
        if _suffix(name := os.fspath(path)) not in (".json", ".xdsl"):
            raise FormatError(f"{name}: a dynamic network is saved as .json or .xdsl")
        check_writable(name)
        return
    if not isinstance(model, Model) and not isinstance(model, sequence_models().SequenceModel):
        raise InvalidModel(f"save takes a model and then a path, not a {type(model).__name__}")
    name, suffix = os.fspath(path), _suffix(os.fspath(path))
    if isinstance(model, Model) and suffix not in _BY_SUFFIX:
        raise FormatError(f"{name}: the name must end in one of {_SUFFIXES}")
    if not isinstance(model, Model) and suffix in _BY_SUFFIX.keys() - {".json"}:
        raise FormatError(
            f"{name}: {suffix} files hold graphs; name a {type(model).__name__} .pgm or .json"
        )
    check_writable(name)


def _from_xml(name: str, data: bytes, encoding: str | None) -> Any:
    root, assembly = parse_xml(name, data, encoding), Assembly(Source(name, ""))
    readers = {each.tag: each.read for each in FORMATS if isinstance(each, XMLFormat)}
    with assembly.placing_errors():
        if root.tag not in readers:
            raise InvalidModel(
                f"the XML starts with <{root.tag}>, but XMLBIF has <BIF> and XDSL has <smile>"
            )
        readers[root.tag](root, assembly)
        return assembly.finish(assembly.network())


def _suffix(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]
