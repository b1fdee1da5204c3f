"""XML as elements that know their lines.

Entities are refused, so nothing is fetched or expanded.
"""

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from pgm.cases.text import decoded
from pgm.errors import FormatError, InvalidModel

MOST_DEPTH = 100
_DECLARATION = re.compile(rb"""<\?xml[^>]*\bencoding\s*=\s*["']([\w.-]+)""")


@dataclass(slots=True)
class Element:
    """Tags and attribute names are in lower case, without any namespace prefix."""

    tag: str
    attributes: dict[str, str]
    place: tuple[int, int]
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> "Element":
        if len(found := self.all(tag)) != 1:
            raise InvalidModel(f"<{self.tag}> needs one <{tag}> but has {len(found)}")
        return found[0]

    def words(self, tag: str) -> list[str]:
        """The words of a child that may be absent."""
        return self.one(tag).text.split() if self.all(tag) else []


def parse_xml(name: str, data: bytes, encoding: str | None) -> Element:
    """The file's own declaration of its encoding holds, unless another is named.

    Expat itself knows few.
    """
    declared = _DECLARATION.match(data)
    text = "".join(decoded(name, [data], encoding or (declared and declared[1].decode()) or None))
    open_elements = [Element("", {}, (0, 0))]

    def refuse(cause: str) -> None:
        raise FormatError(f"{name}, line {parser.CurrentLineNumber}: {cause}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > MOST_DEPTH:
            refuse(f"elements are nested deeper than the limit of {MOST_DEPTH}")
        lowered = {key.lower(): value for key, value in attributes.items()}
        element = Element(
            tag.rpartition(":")[2].lower(), lowered, (0, parser.CurrentLineNumber - 1)
        )
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def entity(entity_name: str, *_: object) -> None:
        refuse(f"the XML entity {entity_name!r} is never expanded")

    parser = expat.ParserCreate()
    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        hint = "; XMLBIF 0.2 is not read, so save it as 0.3" if data.startswith(b"<?XML") else ""
        raise FormatError(
            f"{name}, line {error.lineno}: the XML is not well formed: "
            f"{expat.ErrorString(error.code)}{hint}"
        ) from None
    return open_elements[0].children[0]
