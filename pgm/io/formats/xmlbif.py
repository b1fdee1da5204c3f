"""XMLBIF 0.3, as Weka, AIspace, BNJ and aGrUM write it."""

import html

from pgm.errors import InvalidModel
from pgm.io.assembly import Assembly
from pgm.io.describing import as_property, position_in
from pgm.io.elements import Element
from pgm.io.printing import Dialect, nodes_of
from pgm.models.model import Model

_TEXT = r"(?!\s)[^\x00-\x1f\ud800-\udfff\ufffe\uffff]+(?<!\s)"


def read_xmlbif(root: Element, assembly: Assembly) -> None:
    assembly.place, network = root.place, root.one("network")
    for element in network.all("variable"):
        assembly.place = element.place
        name = element.one("name").text
        kind = element.attributes.get("type", "nature").lower()
        if kind not in ("nature", "discrete", "chance", "decision", "utility"):
            raise InvalidModel(f"{name!r} is a {kind} node; pgm reads only discrete nodes")
        assembly.declare(name, [outcome.text for outcome in element.all("outcome")], kind)
        if properties := " ".join(each.text for each in element.all("property")):
            assembly.descriptions[name] = {"position": position_in(properties)}
    for element in network.all("definition"):
        assembly.place = element.place
        family = assembly.family(
            element.one("for").text, [given.text for given in element.all("given")]
        )
        if assembly.has_table(family[-1].name):
            assembly.set_table(
                family,
                assembly.numbers(
                    element.one("table").text, assembly.reserve_table(family), family[-1]
                ),
            )


def write_xmlbif(model: Model) -> str:
    def tagged(tag: str, texts: list[str]) -> str:
        return "".join(f"    <{tag}>{html.escape(text, quote=False)}</{tag}>\n" for text in texts)

    nodes = nodes_of(model, Dialect("XMLBIF", _TEXT, _TEXT, ["decisions", "position"]))[0].values()
    parts = [
        '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n'
        "  <NAME>network</NAME>\n"
    ]
    for node in nodes:
        labels = tagged("NAME", [node.name]) + tagged("OUTCOME", node.states or ["0"])
        labels += tagged("PROPERTY", as_property(node.description.position))
        kind = node.kind.replace("chance", "nature")
        parts.append(f'  <VARIABLE TYPE="{kind}">\n{labels}  </VARIABLE>\n')
    for node in nodes:
        family = tagged("FOR", [node.name]) + tagged(
            "GIVEN", [parent.name for parent in node.parents]
        )
        table = tagged("TABLE", ["  ".join(node.rows)] if node.rows else [])
        parts.append(f"  <DEFINITION>\n{family}{table}  </DEFINITION>\n")
    return "".join([*parts, "</NETWORK>\n</BIF>\n"])
