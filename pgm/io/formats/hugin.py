"""Hugin's NET language, which SamIam, GeNIe and bnlearn also write."""

import re
from collections.abc import Iterator

from pgm.errors import InvalidModel
from pgm.io.assembly import Assembly, interval_labels
from pgm.io.printing import nodes_of
from pgm.io.source import Source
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
            elif kind in ("decision", "discrete decision", "utility"):
                assembly.declare(name, _states(attributes), kind.split()[-1])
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
        for name, parents, attributes, assembly.place in potentials:
            *_, child = scope = assembly.family(name, parents)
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
            _, position = _attributes(text, position)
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


def _unescaped(text: str) -> str:
    """A backslash before any other character is no escape, and stays."""
    return re.sub(r'\\([n"\\])', lambda match: "\n" if match[1] == "n" else match[1], text)


def write_hugin(model: Model) -> str:
    nodes = nodes_of(
        model, "NET", rf"(?!(?:{_KEYWORDS})\Z)[A-Za-z_][A-Za-z0-9_]*", r'[^"\\\x00-\x1f]+'
    )
    parts = ["net\n{\n}\n"]
    for node in nodes:
        states = " ".join(f'"{state}"' for state in node.states)
        body = f"    states = ({states});\n" if states else ""
        parts.append(f"{node.kind.replace('chance', 'node')} {node.name}\n{{\n{body}}}\n")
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
        body = f"    data = {lists[0]};\n" if lists else ""
        parts.append(f"potential ({node.name}{given})\n{{\n{body}}}\n")
    return "\n".join(parts)
