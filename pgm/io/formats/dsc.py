"""Microsoft's DSC, as bnlearn writes it: BIF in other words, with rows addressed by position."""

import re

from pgm.errors import InvalidModel
from pgm.factors.variable import Variable
from pgm.io.formats.bif import BIFReader
from pgm.io.source import Source
from pgm.models.model import Model

MARK = r"\A\s*belief\s+network\b"

# None of these moves a line, so that errors keep their place.
_AS_BIF = {
    r"\A(\s*)belief[ \t]+network\b[^\n{]*": r"\1",
    r"\bnode(?=\s+[^\s{}]+\s*\{)": "variable",
    r"\btype([ \t]*)[:=](?=\s*discrete)": r"type \1",
    r"\b(?:name|position|label|category|comment)[ \t]*[:=]": "property ",
    r"(\)|\bdefault)[ \t]*[:=]": r"\1",
    r"(\)\s*\{)(?=\s*[-+.\d])": r"\1 table ",
}


def read_dsc(source: Source) -> Model:
    return _DSCReader(source).network()


class _DSCReader(BIFReader):
    def _in_bif(self, text: str) -> str:
        for pattern, replacement in _AS_BIF.items():
            text = re.sub(pattern, replacement, text)
        return text

    def _usual_spellings(self, parents: list[Variable], n_rows: int, body: str) -> dict[str, int]:
        if parents and re.match(r"\s*table\b", body):
            raise InvalidModel("with parents, each row starts with their states' positions")
        return {}

    def _position(self, parent: Variable, text: str) -> int:
        if not re.fullmatch(r"\d{1,9}", text) or int(text) >= parent.size:
            raise InvalidModel(f"{parent.name!r} has no state at the position {text!r}")
        return int(text)
