"""One file a format, and the table of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pgm.errors import FormatError
from pgm.io.assembly import Assembly
from pgm.io.elements import Element
from pgm.io.formats import bif, dimacs, dsc, hugin, native, netica, uai, xdsl, xmlbif
from pgm.io.source import Source
from pgm.models.model import Model


class TextFormat(NamedTuple):
    suffixes: list[str]
    write: Callable[[Model], str]
    read: Callable[[Source], Any]
    mark: str  # a pattern that only its text has, for a file whose suffix says nothing


class XMLFormat(NamedTuple):
    suffixes: list[str]
    write: Callable[[Model], str]
    read: Callable[[Element, Assembly], None]
    tag: str  # the outermost, in lower case


def _only_read(kind: str) -> Callable[[Model], str]:
    def refuse(_: Model) -> str:
        raise FormatError(f"pgm reads {kind} files, but does not write them")

    return refuse


FORMATS: list[TextFormat | XMLFormat] = [
    TextFormat([".uai"], uai.write_uai, uai.read_uai, r"\A\s*(markov|bayes)\s"),
    TextFormat([".json"], native.write_json, native.read_json, r"\A\s*\{"),
    TextFormat([".dne", ".dnet"], _only_read("Netica"), netica.read_netica, netica.MARK),
    TextFormat([".dsc"], _only_read("DSC"), dsc.read_dsc, dsc.MARK),
    TextFormat([".bif"], bif.write_bif, bif.read_bif, r"\btype\s+discrete\b"),
    TextFormat([".net"], hugin.write_hugin, hugin.read_hugin, r"\bpotential\s*\("),
    TextFormat([".cnf", ".wcnf"], _only_read("DIMACS"), dimacs.read_dimacs, dimacs.MARK),
    XMLFormat([".xdsl"], xdsl.write_xdsl, xdsl.read_xdsl, "smile"),
    XMLFormat([".xml", ".xmlbif", ".bifxml"], xmlbif.write_xmlbif, xmlbif.read_xmlbif, "bif"),
]
