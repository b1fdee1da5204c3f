"""Hugin's NET language, which SamIam, GeNIe and bnlearn also write."""

import math
import re
from collections.abc import Iterator

import numpy as np

from pgm.errors import InvalidModel
from pgm.io.assembly import Assembly, numbers
from pgm.io.source import Source
from pgm.io.spelling import nodes_of
from pgm.models.dgm import DGM
from pgm.models.model import Model

_STRING = r'"((?:[^"\\\n]|\\.)*+)"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|%[^\n]*")
_BLOCK = re.compile(rf'\s*+([^{{}}"]*+)\{{((?:[^{{}}"]++|{_STRING})*+)\}}')
_ATTRIBUTE = re.compile(rf'[\s;]*+([^\s=;"]++)\s*+=((?:[^;"=]++|{_STRING})*+);')
_POTENTIAL = re.compile(r"potential\s*\(\s*([^\s|()]+)\s*(?:\|([^|()]*))?\)", re.IGNORECASE)
_ROUNDING = 1e-14


def read_hugin(source: Source) -> DGM:
    text = _STRING_OR_COMMENT.sub(lambda match: match[0] if match[1] is not None else "", source.text)
    assembly, potentials = Assembly(source._replace(text=text)), []
    with assembly.placing_errors():
        for head, attributes in _blocks(assembly):
            kind, name = " ".join(head.lower().split()[:-1]), (head.split() or [""])[-1]
            if family := _POTENTIAL.fullmatch(head):
                potentials.append((family[1], (family[2] or "").replace(",", " ").split(), attributes, assembly.place))
            elif kind in ("node", "discrete node"):
                assembly.declare(name, _states(name, attributes))
            elif kind and re.match("continuous|decision|utility|function|discrete|temporal|instance", kind):
                raise InvalidModel(
                    f"{name!r} is a {kind.removesuffix(' node')} node; pgm reads only discrete chance nodes"
                )
            elif head.lower().split("\n")[-1].strip() != "net":
                raise InvalidModel(f"expected net, node or potential, but found {head[:40]!r}")
        for name, parents, attributes, assembly.place in potentials:
            *_, child = scope = assembly.family(name, parents)
            if "data" not in attributes:
                raise InvalidModel(f"the potential of {name!r} has no data; have Hugin generate its table")
            entries = numbers(re.sub("[()]", " ", attributes["data"]), assembly.reserve_table(scope), child)
            # Hugin takes a row as weights, so percentages and counts are common.
            rows = np.reshape(entries, (-1, child.size))
            with np.errstate(all="ignore"):
                sums = rows.sum(axis=1, keepdims=True)
            is_weights = (sums > 0.0) & (sums < math.inf) & (abs(sums - 1.0) > _ROUNDING)
            assembly.set_table(scope, (rows / np.where(is_weights, sums, 1.0)).ravel())
    return assembly.network()


def _blocks(assembly: Assembly) -> Iterator[tuple[str, dict[str, str]]]:
    text, position = assembly.source.text, 0
    while block := _BLOCK.match(text, position):
        assembly.place, attributes, position = (block.start(1), 0), {}, block.start(2)
        while attribute := _ATTRIBUTE.match(text, position, block.end(2)):
            attributes[attribute[1].lower()], position = attribute[2], attribute.end()
        if text[position : block.end(2)].strip("; \t\n"):
            assembly.place = (block.end(2) - len(text[position : block.end(2)].lstrip()), 0)
            raise InvalidModel("expected an attribute like 'name = value;'")
        yield block[1].strip(), attributes
        position = block.end()
    if rest := text[position:].lstrip():
        assembly.place = (len(text) - len(rest), 0)
        if rest.lower().startswith("class"):
            raise InvalidModel("this is an object-oriented network (a class); save it from Hugin as a flat net")
        raise InvalidModel(
            f"expected a block in braces at {rest[:30]!r}; is the file cut short, or a quote never closed?"
        )


def _states(name: str, attributes: dict[str, str]) -> list[str]:
    """Labels that are left empty give way to the states' values, or else to their numbers."""
    labels = [re.sub(r"\\(.)", r"\1", label) for label in re.findall(_STRING, attributes.get("states", ""))]
    values = re.sub("[()]", " ", attributes.get("state_values", "")).split()
    if any(labels) or not labels:
        return labels
    if len(values) == len(labels) + 1:
        return [f"{low} - {high}" for low, high in zip(values, values[1:], strict=False)]  # noqa: RUF007
    return values if len(values) == len(labels) else list(map(str, range(len(labels))))


def write_hugin(model: Model) -> str:
    nodes = nodes_of(model, "NET", r"[A-Za-z_][A-Za-z0-9_]*", r'[^"\\\x00-\x1f]+')
    parts = ["net\n{\n}\n"]
    for node in nodes:
        states = " ".join(f'"{state}"' for state in node.states)
        parts.append(f"node {node.name}\n{{\n    states = ({states});\n}}\n")
    for node in nodes:
        lists = [f"({row})" for row in node.rows]
        for size in (len(parent.states) for parent in reversed(node.parents)):
            lists = [
                "({})".format("\n        ".join(lists[start : start + size])) for start in range(0, len(lists), size)
            ]
        given = "".join([" |" * bool(node.parents), *(f" {parent.name}" for parent in node.parents)])
        parts.append(f"potential ({node.name}{given})\n{{\n    data = {lists[0]};\n}}\n")
    return "\n".join(parts)
