"""Which reader or writer a file needs."""

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pgm.cases.text import FilePath
from pgm.errors import FormatError, InvalidModel, TooLarge
from pgm.io import archive
from pgm.io.assembly import Assembly
from pgm.io.bif import read_bif, write_bif
from pgm.io.document import Reader, as_text, headed
from pgm.io.hugin import read_hugin, write_hugin
from pgm.io.native import GRAPHS, GraphReader, holds_labels_of, write_json
from pgm.io.source import MOST_BYTES, Source, located, read_bytes
from pgm.io.uai import read_uai, write_uai
from pgm.io.writing import check_writable, writing
from pgm.io.xdsl import read_xdsl, write_xdsl
from pgm.io.xml import parse_xml
from pgm.io.xmlbif import read_xmlbif, write_xmlbif
from pgm.models.model import Model

if TYPE_CHECKING:  # a graph's file should not wait for the taggers to be imported
    from pgm.chains.hmm import HMM
    from pgm.taggers.tagger import Tagger


def read_json(source: Source, members: dict[str, bytes] | None = None) -> Any:
    reader = Reader(source)
    document = reader.document([*GRAPHS, "hmm", "crf", "memm", "hmm_tagger"])
    if document["kind"] in GRAPHS:
        return GraphReader(reader).model(document)
    return _sequence_models().read_sequence_model(reader, document, members or {})


# A format's suffix, its reader, and what marks its text when the suffix says nothing.
_TEXT_READERS: dict[str, tuple[Callable[[Source], Model], str]] = {
    ".uai": (read_uai, r"\A\s*(markov|bayes)\s"),
    ".json": (read_json, r"\A\s*\{"),
    ".bif": (read_bif, r"\btype\s+discrete\b"),
    ".net": (read_hugin, r"\bpotential\s*\("),
}
_XML_READERS = {"bif": read_xmlbif, "smile": read_xdsl}  # by the outermost tag
_XML_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\s\0]*<")
_WRITERS = {
    ".bif": write_bif,
    ".json": write_json,
    ".net": write_hugin,
    ".uai": write_uai,
    ".xdsl": write_xdsl,
    **dict.fromkeys([".xml", ".xmlbif", ".bifxml"], write_xmlbif),
}


def load(path: FilePath, *, encoding: str | None = None) -> Any:
    """Read a graph from a BIF, XMLBIF, NET, XDSL, UAI or JSON file, or an HMM or tagger that `save` wrote.

    "example:NAME" is one of the bundled models. `encoding` is for text that is not UTF-8 and does not say so.
    """
    path = located(path)
    name, data = os.fspath(path), read_bytes(path)
    if data.startswith(archive.MARK):
        return read_json(*archive.unpacked(name, data))
    if data.startswith(b"lCRF"):
        raise FormatError(f"{name} is a model of CRFsuite's, which pgm does not read; train on the same data")
    if _XML_START.match(data):
        return _from_xml(name, data, encoding)
    source = Source.of(name, data, encoding)
    if (suffix := _suffix(name)) in _TEXT_READERS:
        return _TEXT_READERS[suffix][0](source)
    for read, mark in _TEXT_READERS.values():
        if re.search(mark, source.text, re.IGNORECASE):
            return read(source)
    raise source.error(0, f"the text is not in a known format ({', '.join(_WRITERS)})")


def save(model: "Model | HMM | Tagger", path: FilePath) -> None:
    """Write a graph in the format that the suffix names, gzipped after ".gz". Of these, .json holds the most.

    An HMM or a tagger is written as JSON after ".json", and otherwise as an archive that loads sooner.
    """
    check_destination(model, path)
    suffix = _suffix(os.fspath(path))
    try:
        if isinstance(model, Model):
            data = _as_text(model, suffix).encode()
        else:
            document = headed(_sequence_models().as_document(model))
            data = as_text(document).encode() if suffix == ".json" else archive.packed(document)
    except UnicodeEncodeError as error:
        raise FormatError(f"a name or state holds {error.object[error.start]!r}, which is not valid text") from None
    if len(data) > MOST_BYTES:
        raise TooLarge(f"{os.fspath(path)} would pass the limit of {MOST_BYTES:,} bytes, and could not be loaded")
    with writing(path) as file:
        file.write(data)


def _as_text(model: Model, suffix: str) -> str:
    try:
        return _WRITERS[suffix](model)
    except FormatError as refusal:
        if suffix == ".json" or not holds_labels_of(model):
            raise
        raise FormatError(f"{refusal}; save it as .json") from None


def check_destination(model: object, path: FilePath) -> None:
    """Fail as `save` would, so that a wrong name need not wait for a long fit."""
    if not isinstance(model, Model) and not isinstance(model, _sequence_models().SequenceModel):
        raise InvalidModel(f"save takes a model and then a path, not a {type(model).__name__}")
    name, suffix = os.fspath(path), _suffix(os.fspath(path))
    if isinstance(model, Model) and suffix not in _WRITERS:
        raise FormatError(f"{name}: the name must end in one of {', '.join(_WRITERS)}")
    if not isinstance(model, Model) and suffix in _WRITERS.keys() - {".json"}:
        raise FormatError(f"{name}: {suffix} files hold graphs; name a {type(model).__name__} .pgm or .json")
    check_writable(name)


def _sequence_models() -> Any:
    from pgm.io import sequence_models

    return sequence_models


def _from_xml(name: str, data: bytes, encoding: str | None) -> Model:
    root, assembly = parse_xml(name, data, encoding), Assembly(Source(name, ""))
    with assembly.placing_errors():
        if root.tag not in _XML_READERS:
            raise InvalidModel(f"the XML starts with <{root.tag}>, but XMLBIF has <BIF> and XDSL has <smile>")
        _XML_READERS[root.tag](root, assembly)
    return assembly.network()


def _suffix(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]
