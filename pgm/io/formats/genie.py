"""What an XDSL file says beyond its numbers, most of it in the section that GeNIe draws from."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from pgm.errors import FormatError
from pgm.io.assembly import Assembly
from pgm.io.describing import LOST, TO_SEAL, box_at, digits, numbers_in
from pgm.io.elements import Element
from pgm.io.printing import Node
from pgm.models.descriptions import Description, Extra

_LOOK = [
    Extra("genie", "interior", (("color", "ffffff"),)),
    Extra("genie", "outline", (("color", "000000"),)),
    Extra("genie", "font", (("color", "000000"), ("name", "Arial"), ("size", "8"))),
]
_READ = {"state", "parents", "probabilities", "utilities", "resultingstates", "strengths"}
_READ |= {"parameters", "intervals", "pointvalues", "nodes", "dynamic", "extensions"}
_DESCRIBING = {"name", "position", "comment", "state", "node"}
# These name no variable, state or arc, and so outlast any edit.
_LASTING = {"interior", "outline", "font", "barchart", "link", "textbox", "plate", "submodel"}
_LASTING |= {"property", "properties"}
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read_descriptions(root: Element, assembly: Assembly) -> None:
    genie = next((each for part in root.all("extensions") for each in part.all("genie")), None)
    genie = genie or Element("genie", {}, root.place)
    drawn = {each.attributes.get("id"): (each, home) for each, home in _nodes_in(genie, "")}
    own = [
        _attributes("xdsl", "smile", root, "version"),
        _attributes("genie", "genie", genie, "version", "app", "name"),
        *(_attributes("xdsl", "slices", each) for each in root.all("dynamic")),
        *_extras("xdsl", root, _READ),
        *_extras("genie", genie, _DESCRIBING),
    ]
    for element in root.one("nodes").children:
        name, states = element.attributes.get("id", ""), element.all("state")
        if element.tag == "mau":
            own.append(Extra(LOST, "the mau nodes, whose weights are in the utilities"))
            continue
        picture, home = drawn.get(name, (Element("node", {}, root.place), ""))
        comments = {each.attributes.get("id"): _comment(each) for each in picture.all("state")}
        flags = [_attributes("xdsl", "state", each, "id", "label") for each in states]
        extras = [
            _attributes("xdsl", "node", element, "id", "dynamic"),
            Extra("xdsl", "states", children=tuple(flags), seal=TO_SEAL),
            Extra("genie", "home", text=home),
        ]
        is_said = [extras[0].attributes, any(each.attributes for each in flags), home]
        assembly.descriptions[name] = {
            "title": _text(picture, "name"),
            "comment": _comment(picture),
            "position": numbers_in(_text(picture, "position")),
            "state_labels": [each.attributes.get("label", "") for each in states],
            "state_comments": [comments.get(each.attributes.get("id"), "") for each in states],
            "state_values": numbers_in(_text(element, "pointvalues")),
            "intervals": numbers_in(_text(element, "intervals")),
            "extras": [
                *(extra for extra, said in zip(extras, is_said, strict=True) if said),
                *_extras("xdsl", element, _READ),
                *_extras("genie", picture, _DESCRIBING),
            ],
        }
    title = genie.attributes.get("name", "")
    assembly.descriptions[None] = {"title": title, "comment": _comment(genie), "extras": own}


def _nodes_in(element: Element, home: str) -> Iterator[tuple[Element, str]]:
    """Each with the id of its submodel."""
    yield from ((each, home) for each in element.all("node"))
    for submodel in element.all("submodel"):
        yield from _nodes_in(submodel, submodel.attributes.get("id", ""))


def _text(element: Element, tag: str) -> str:
    return "".join(piece for each in element.all(tag)[:1] for piece in each.pieces)


def _comment(element: Element) -> str:
    return _text(element, "comment").replace("\\n", "\n")


def _attributes(place: str, tag: str, element: Element, *known: str) -> Extra:
    pairs = element.attributes.items()
    return Extra(place, tag, tuple((key, value) for key, value in pairs if key not in known))


def _extras(
    place: str, element: Element, known: Iterable[str], is_outermost: bool = True
) -> list[Extra]:
    return [
        _attributes(place, each.tag, each)._replace(
            text="" if each.children else "".join(each.pieces),
            children=tuple(_extras(place, each, ["node"] * (each.tag == "submodel"), False)),
            seal=TO_SEAL * (is_outermost and each.tag not in _LASTING),
        )
        for each in element.children
        if each.tag not in known
    ]


def as_xml(extra: Extra, depth: int) -> Iterator[str]:
    pairs = "".join(f' {key}="{_escaped(value)}"' for key, value in extra.attributes)
    start, end = f"{'  ' * depth}<{extra.tag}{pairs}", f"</{extra.tag}>"
    if extra.children:
        yield f"{start}>"
        for child in extra.children:
            yield from as_xml(child, depth + 1)
        yield f"{'  ' * depth}{end}"
    else:
        yield f"{start}>{_escaped(extra.text)}{end}" if extra.text else f"{start} />"


def _escaped(text: str) -> str:
    if found := _NOT_IN_XML.search(text):
        raise FormatError(f"XDSL cannot hold the character {found[0]!r} in {text!r:.40}")
    return re.sub(r"[\t\n\r]", lambda each: f"&#{ord(each[0])};", html.escape(text))


def tagged(tag: str, words: Iterable[str]) -> list[Extra]:
    """An element, if it would have any text."""
    return [Extra("", tag, text=text)] if (text := " ".join(words)) else []


def parent_of(tag: str, children: Iterable[Extra], *more: Extra, **attributes: str) -> Extra:
    """It takes the attributes of `more` too."""
    attributes |= {key: value for each in more for key, value in each.attributes}
    return Extra("", tag, tuple(attributes.items()), children=tuple(children))


def extras_by_tag(description: Description, place: str, *tags: str) -> list[list[Extra]]:
    """Those of each of these tags, and then all others."""
    own = [each for each in description.extras if each.place == place]
    others = [each for each in own if each.tag not in tags]
    return [*([each for each in own if each.tag == tag] for tag in tags), others]


def extensions(nodes: Sequence[Node], whole: Description) -> Extra:
    """Parents come first. Without this section, pyAgrum refuses the file."""
    settings, plates, others = extras_by_tag(whole, "genie", "genie", "plate")
    boxes, by_home = _boxes(nodes, may_move=not settings), defaultdict(list)
    for node in nodes:
        own = node.description
        home, *looks, rest = extras_by_tag(own, "genie", "home", *(each.tag for each in _LOOK))
        commented = zip(node.states, own.state_comments, strict=False)
        children = [
            *tagged("name", [own.title or node.name]),
            *((found or [usual])[0] for found, usual in zip(looks, _LOOK, strict=True)),
            *tagged("position", (str(round(each)) for each in boxes[node.name])),
            *_commented(own.comment),
            *(parent_of("state", _commented(text), id=state) for state, text in commented if text),
            *rest,
        ]
        by_home[home[0].text if home else ""].append(parent_of("node", children, id=node.name))

    def filled(extra: Extra) -> Extra:
        if extra.tag != "submodel":
            return extra
        inner = by_home.pop(dict(extra.attributes).get("id", ""), [])
        return extra._replace(children=(*map(filled, extra.children), *inner))

    others = list(map(filled, others))
    outside = chain.from_iterable(by_home.values())
    children = [*_commented(whole.comment), *plates, *outside, *others]
    title = whole.title or "network"
    genie = parent_of("genie", children, *settings, version="1.0", app="pgm", name=title)
    return parent_of("extensions", [genie])


def _commented(comment: str) -> list[Extra]:
    return tagged("comment", [comment.replace("\n", "\\n")])


def _boxes(nodes: Sequence[Node], may_move: bool) -> Mapping[str, Sequence[float]]:
    """Nodes without a position stand in layers, below any that have one."""
    given = {each.name: each.description.position for each in nodes if each.description.position}
    corner = [min([0.0, *(box[axis] for box in given.values())]) * may_move for axis in (0, 1)]
    boxes = {
        name: [edge - start for edge, start in zip(box, corner * 2, strict=True)]
        for name, box in given.items()
    }
    top, depths = max((box[3] for box in boxes.values()), default=0.0), dict[str, int]()
    in_layer: Counter[int] = Counter()
    for node in (each for each in nodes if each.name not in given):
        above = (depths.get(each.name, -1) for each in node.parents)
        depth = depths[node.name] = max(above, default=-1) + 1
        boxes[node.name] = box_at([20 + 140 * in_layer[depth], top + 20 + 90 * depth])
        in_layer[depth] += 1
    return boxes


def scale_of(description: Description) -> list[Extra]:
    edges = tagged("intervals", map(digits, description.intervals))
    return edges or tagged("pointvalues", map(digits, description.state_values))
