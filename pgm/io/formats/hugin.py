"""Hugin's NET language, which SamIam, GeNIe and bnlearn also write."""

import re
from collections.abc import Iterator
from typing import Any

from pgm.errors import FormatError, InvalidModel
from pgm.io.assembly import Assembly, interval_labels
from pgm.io.describing import NODE_SIZE, PARTS, TO_SEAL, box_at, digits, numbers_in
from pgm.io.printing import Dialect, nodes_of
from pgm.io.source import Source
from pgm.models.descriptions import Description, Extra
from pgm.models.model import Model

_STRING = r'"((?:[^"\\\n]|\\.)*+)"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|%[^\n]*")
_STRING_OR_WORD = re.compile(rf'{_STRING}|([^\s(),"]+)')
_BLOCK = re.compile(rf'\s*+([^{{}}"]*+)\{{((?:[^{{}}"]++|{_STRING})*+)\}}')
# Only an expression may hold an equals sign. Anywhere else, one shows that a semicolon is missing.
_ATTRIBUTE = re.compile(
    rf'[\s;]*+(?P<name>(?P<expression>(?i:model_data))|[^\s=;"{{}}]++)\s*+='
    rf'(?P<value>(?:[^;"={{}}]++|{_STRING}|(?(expression)=|(?!)))*+);'
)
_CLASS = re.compile(r"\s*class\s+\w+\s*\{", re.IGNORECASE)
_POTENTIAL = re.compile(r"potential\s*\(\s*([^\s|()]+)\s*(?:\|([^|()]*))?\)", re.IGNORECASE)
_DESCRIBING = re.compile(r"(?i:states|state_values|label|position)|HR_Desc|HR_State_\d+")
_NAMING = re.compile("HR_Link|inputs|outputs|subtype")  # which speak of other nodes, or of states
_VALUE = re.compile(rf'(?:[^;"{{}}%]++|{_STRING})*+')
_KEYWORDS = (
    "net|class|node|discrete|continuous|decision|utility|function|temporal|instance|potential"
)


class _Attributes(dict[str, str]):
    """Names keep their case, so a user's `States` is not `states`.

    Another case serves only in its absence.
    """

    def __missing__(self, name: str) -> str:
        return next((value for key, value in self.items() if key.lower() == name), "")


def read_hugin(source: Source) -> Model:
    text = _STRING_OR_COMMENT.sub(
        lambda match: match[0] if match[1] is not None else "", source.text
    )
    assembly, potentials = Assembly(source._replace(text=text)), []
    of_net, of_nodes = _Attributes(), {}
    with assembly.placing_errors():
        for head, attributes in _blocks(assembly):
            kind = " ".join(head.lower().split()[:-1])
            name = (head.split() or [""])[-1]
            if family := _POTENTIAL.fullmatch(head):
                potentials.append(
                    (
                        family[1],
                        (family[2] or "").replace(",", " ").split(),
                        attributes,
                        assembly.place,
                    )
                )
            elif kind in ("node", "discrete node"):
                assembly.declare(name, _states(attributes))
                of_nodes[name] = attributes
            elif kind in ("decision", "discrete decision", "utility"):
                assembly.declare(name, _states(attributes), kind.split()[-1])
                of_nodes[name] = attributes
            elif head.lower().startswith("instance"):
                raise InvalidModel(
                    "this class has an instance of another; save it from Hugin as a flat net"
                )
            elif kind and re.match("continuous|decision|utility|function|discrete|temporal", kind):
                raise InvalidModel(
                    f"{name!r} is a {kind.removesuffix(' node')} node; "
                    "pgm reads only discrete nodes"
                )
            elif head.lower().split("\n")[-1].strip() != "net":
                raise InvalidModel(f"expected net, node or potential, but found {head[:40]!r}")
            else:
                of_net.update(attributes)
        size = numbers_in(of_net["node_size"]) or list(NODE_SIZE)
        for owner, attributes in [(None, of_net), *of_nodes.items()]:
            n_states = assembly.variables[owner].size if owner else 0
            assembly.descriptions[owner] = _described(attributes, n_states, size)
        for name, parents, attributes, assembly.place in potentials:
            *_, child = scope = assembly.family(name, parents)
            assembly.descriptions[name]["extras"] += (
                Extra("potential", key, text=value.strip(), seal=TO_SEAL)
                for key, value in attributes.items()
                if key.lower() != "data"
            )
            if not assembly.has_table(name):  # any data are a policy to start from
                continue
            if not attributes["data"]:
                raise InvalidModel(
                    f"the potential of {name!r} has no data; have Hugin generate its table"
                )
            entries = assembly.numbers(
                re.sub("[()]", " ", attributes["data"]), assembly.reserve_table(scope), child
            )
            # As Hugin does, so percentages are common.
            assembly.set_table(scope, entries, are_weights=True)
    return assembly.network()


def _blocks(assembly: Assembly) -> Iterator[tuple[str, _Attributes]]:
    """Those of a net, or of the one class that a file holds."""
    text = assembly.source.text
    opening = _CLASS.match(text)
    position = opening.end() if opening else 0
    while True:
        if opening:
            of_class, position = _attributes(text, position)
            yield "net", of_class
        if not (block := _BLOCK.match(text, position)):
            break
        assembly.place = (block.start(1), 0)
        attributes, position = _attributes(text, block.start(2))
        if rest := text[position : block.end(2)].lstrip("; \t\n"):
            assembly.place = (block.end(2) - len(rest), 0)
            raise InvalidModel("expected an attribute like 'name = value;'")
        yield block[1].strip(), attributes
        position = block.end()
    rest = text[position:].lstrip()
    if rest.rstrip() != ("}" if opening else ""):
        assembly.place = (len(text) - len(rest), 0)
        if _CLASS.match(rest.removeprefix("}")):
            raise InvalidModel(
                "this is an object-oriented network of several classes; "
                "save it from Hugin as a flat net"
            )
        raise InvalidModel(
            f"expected a block in braces at {rest[:30]!r}; "
            "is the file cut short, or a quote never closed?"
        )


def _attributes(text: str, position: int) -> tuple[_Attributes, int]:
    """Those that stand from a position on, and where they end."""
    attributes = _Attributes()
    while attribute := _ATTRIBUTE.match(text, position):
        attributes[attribute["name"]], position = attribute["value"], attribute.end()
    return attributes, position


def _states(attributes: _Attributes) -> list[str]:
    """Labels that are left empty give way to the states' values, or else to their numbers."""
    labels = [
        bare or _unescaped(quoted) for quoted, bare in _STRING_OR_WORD.findall(attributes["states"])
    ]
    values = re.sub("[()]", " ", attributes["state_values"]).split()
    if any(labels) or not labels:
        return labels
    if len(values) == len(labels) + 1:
        return interval_labels(values)
    return values if len(values) == len(labels) else list(map(str, range(len(labels))))


def _described(attributes: _Attributes, n_states: int, size: list[float]) -> dict[str, Any]:
    """Hugin's y grows upwards."""

    def text(name: str) -> str:
        return "".join(map(_unescaped, re.findall(_STRING, attributes[name])))

    point, values = numbers_in(attributes["position"]), numbers_in(attributes["state_values"])
    has_comments = any(key.startswith("HR_State_") for key in attributes)
    return {
        "title": text("label"),
        "comment": text("HR_Desc"),
        "position": box_at([x * sign + 0.0 for x, sign in zip(point, (1, -1), strict=False)], size),
        "state_comments": [text(f"HR_State_{each}") for each in range(n_states * has_comments)],
        "intervals" if len(values) == n_states + 1 else "state_values": values,
        "extras": [
            Extra("net", key, text=value.strip(), seal=TO_SEAL * bool(_NAMING.match(key)))
            for key, value in attributes.items()
            if not _DESCRIBING.fullmatch(key) and not (key == "subtype" and values)
        ],
    }


def _unescaped(text: str) -> str:
    """A backslash before any other character is no escape, and stays."""
    return re.sub(r'\\([n"\\])', lambda match: "\n" if match[1] == "n" else match[1], text)


def write_hugin(model: Model) -> str:
    holds = {"decisions", "net", "potential", *PARTS} - {"state_labels"}
    names = rf"(?!(?:{_KEYWORDS})\Z)[A-Za-z_][A-Za-z0-9_]*"
    by_name, whole = nodes_of(model, Dialect("NET", names, r'[^"\\\x00-\x1f]+', holds))
    nodes = by_name.values()
    # A layout from elsewhere is turned over without leaving the page.
    tops = [each.description.position[1] for each in nodes if each.description.position]
    is_native = any(each.place == "net" for each in whole.extras)
    height = 0.0 if is_native else max([0.0, *tops])
    parts = [_block("net", _fields(whole, height))]
    for node in nodes:
        states = {"states": f"({' '.join(map(_quoted, node.states))})"} if node.states else {}
        head = f"{node.kind.replace('chance', 'node')} {node.name}"
        parts.append(_block(head, states | _fields(node.description, height)))
    for node in nodes:
        lists = [f"({row})" if node.states or not node.parents else row for row in node.rows]
        for size in (len(parent.states) for parent in reversed(node.parents)):
            lists = [
                "({})".format("\n        ".join(lists[start : start + size]))
                for start in range(0, len(lists), size)
            ]
        given = "".join(
            [" |" * bool(node.parents), *(f" {parent.name}" for parent in node.parents)]
        )
        fields = _extras(node.description, "potential") | ({"data": lists[0]} if lists else {})
        parts.append(_block(f"potential ({node.name}{given})", fields))
    return "\n".join(parts)


def _block(head: str, fields: dict[str, str]) -> str:
    body = "".join(f"    {name} = {value};\n" for name, value in fields.items())
    return f"{head}\n{{\n{body}}}\n"


def _fields(description: Description, height: float) -> dict[str, str]:
    texts = {"label": description.title, "HR_Desc": description.comment}
    texts |= {f"HR_State_{n}": each for n, each in enumerate(description.state_comments)}
    fields = {name: _quoted(text) for name, text in texts.items() if text}
    if description.position:
        left, top, *_ = description.position
        fields["position"] = f"({round(left)} {round(height - top)})"
    if values := description.intervals or description.state_values:
        fields["subtype"] = "interval" if description.intervals else "number"
        fields["state_values"] = f"({' '.join(map(digits, values)).replace('inf', 'infinity')})"
    return _extras(description, "net") | fields


def _extras(description: Description, place: str) -> dict[str, str]:
    extras = {each.tag: each.text for each in description.extras if each.place == place}
    for name, value in extras.items():
        if not _VALUE.fullmatch(value) or name.lower() == "data" or _DESCRIBING.fullmatch(name):
            raise FormatError(f"NET cannot hold the extra {name} = {value!r:.40}")
    return extras


def _quoted(text: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", text).replace("\r\n", "\n").replace("\r", "\n")
    return '"{}"'.format(escaped.replace("\n", "\\n"))
