"""Netica's DNET-1 text, of which pgm reads the nodes and their tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pgm.cases.formulas import is_number
from pgm.errors import InvalidModel
from pgm.factors.variable import Variable
from pgm.io.assembly import Assembly, listed_outcomes
from pgm.io.describing import NODE_SIZE, box_at, numbers_in
from pgm.io.source import Source
from pgm.models.model import Model

MARK = r"~->\[DNET-1\]->~|^\s*bnet\s+\w+\s*\{"

# The brackets and commas of a list are passed over, since a table's shape is known.
_TOKEN = re.compile(
    r'//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:[^"\\]|\\.)*+"|[{};="]|(?:[^\s(),{};="/]|/(?![/*]))++)',
    re.DOTALL,
)
_KINDS = {"NATURE": "chance", "DECISION": "decision", "UTILITY": "utility"}


@dataclass
class _Node:
    offset: int
    fields: dict[str, list[str]] = field(default_factory=dict)

    def word(self, name: str, otherwise: str) -> str:
        return (self.fields.get(name) or [otherwise])[0]


def read_netica(source: Source) -> Model:
    assembly = Assembly(source)
    with assembly.placing_errors():
        nodes = [each for each in _nodes(assembly) if each[1].word("kind", "") != "CONSTANT"]
        for name, node in nodes:
            assembly.place = (node.offset, 0)
            _declare(name, node, assembly)
        for name, node in nodes:
            assembly.place = (node.offset, 0)
            _fill(name, node, assembly)
    return assembly.network()


def _nodes(assembly: Assembly) -> Iterator[tuple[str, _Node]]:
    """Each with the fields that it inherits from any `define`."""
    heads: list[list[str]] = []  # of the open blocks
    words: list[str] = []
    classes: dict[str, _Node] = {}
    node, n_nets = None, 0
    for token in _TOKEN.finditer(assembly.source.text):
        assembly.place = (token.start(), 0)
        if token[1] == '"' or (token[1] == "}" and not heads):
            raise InvalidModel(
                "this quote is never closed" if token[1] == '"' else "this brace closes no block"
            )
        if token[1] == "{":
            heads.append(words)
            if (n_nets := n_nets + (len(heads) == 1)) > 1:
                raise InvalidModel("a second net starts here; save each in a file of its own")
            if len(heads) == 2 and "node" in words[:2] and words[-1] != "node":
                node = _inheriting(token.start(), words[words.index("node") + 2 :], classes)
        elif token[1] == ";" and node and len(heads) == 2 and words[1:2] == ["="]:
            if "=" in words[2:]:
                raise InvalidModel(f"a semicolon is missing after {words[0]}")
            node.fields[words[0]] = words[2:]
        elif token[1] == ";" and node and words[:2] == ["center", "="]:
            node.fields["center"] = words[2:]
        elif token[1] == ";" and len(heads) == 1 and words[:1] in (["title"], ["comment"]):
            assembly.descriptions.setdefault(None, {})[words[0]] = _text(words[2:])
        elif token[1] == "}":
            if words:
                raise InvalidModel(f"a semicolon is missing after {words[0]}")
            head = heads.pop()
            if node and len(heads) == 1:
                if head[0] == "define":
                    classes[head[2]] = node
                else:
                    yield head[1], node
                node = None
        if token[1] in ("{", "}", ";"):
            words = []
        elif token[1]:
            words.append(token[1])
    if heads:
        raise InvalidModel("a block is never closed; is the file cut short?")


def _inheriting(offset: int, bases: list[str], classes: dict[str, _Node]) -> _Node:
    if len(bases) > 1 or not classes.keys() >= set(bases):
        raise InvalidModel("a node can inherit from one class, which is defined before it")
    return _Node(offset, dict(classes[bases[0]].fields) if bases else {})


def _declare(name: str, node: _Node, assembly: Assembly) -> None:
    if (kind := node.word("kind", "NATURE")) not in _KINDS:
        raise InvalidModel(f"{name!r} is a {kind.lower()} node, which pgm does not read")
    if any(not is_number(each) or float(each) for each in node.fields.get("delays", [])):
        raise InvalidModel(f"{name!r} has a time delay; expand the net in time in Netica first")
    states = [] if kind == "UTILITY" else _states(name, node, assembly)
    assembly.declare(name, states, _KINDS[kind])
    levels, centre = (
        numbers_in(" ".join(node.fields.get(key, []))) for key in ("levels", "center")
    )
    assembly.descriptions[name] = {
        "title": _text(node.fields.get("title", [])),
        "comment": _text(node.fields.get("comment", [])),
        "position": box_at([at - size / 2 for at, size in zip(centre, NODE_SIZE, strict=False)]),
        "state_labels": [_text([each]) for each in node.fields.get("statetitles", [])],
        "state_comments": [_text([each]) for each in node.fields.get("statecomments", [])],
        "intervals" if len(levels) > len(states) else "state_values": levels * bool(states),
    }


def _text(strings: list[str]) -> str:
    """A backslash at the end of a line continues it, past any indentation."""
    joined = re.sub(r"\\\n\s*", "", "".join(each[1:-1] for each in strings))
    return re.sub(r"\\(.)", lambda each: {"n": "\n", "t": "\t"}.get(each[1], each[1]), joined)


def _states(name: str, node: _Node, assembly: Assembly) -> list[str]:
    """By their names, or else their intervals, titles, values or numbers."""
    if states := node.fields.get("states"):
        return states
    if node.word("discrete", "TRUE") == "FALSE":
        return list(_intervals(name, node).states)
    titles = [each.strip('"') for each in node.fields.get("statetitles", [])]
    if labels := (titles if all(titles) else []) or node.fields.get("levels"):
        return labels
    if not re.fullmatch(r"\d{1,6}", count := node.word("numstates", "")):
        raise InvalidModel(f"{name!r} has no states")
    return list(map(str, range(assembly.reserve(int(count), Variable(name, 1)))))


def _intervals(name: str, node: _Node) -> Variable:
    edges = [each.replace("INFINITY", "inf") for each in node.fields.get("levels", [])]
    if not edges:
        raise InvalidModel(f"{name!r} is a continuous node; discretize it in Netica first")
    return Variable.from_edges(
        name, [float(each) if is_number(each) else float("nan") for each in edges]
    )


def _fill(name: str, node: _Node, assembly: Assembly) -> None:
    *_, child = family = assembly.family(name, node.fields.get("parents", []))
    if not assembly.has_table(name):
        return
    numbers = "functable" if node.word("kind", "") == "UTILITY" else "probs"
    if numbers in node.fields:
        text = " ".join(node.fields[numbers])
        assembly.set_table(family, assembly.numbers(text, assembly.reserve_table(family), child))
    elif "functable" in node.fields:
        is_continuous = node.word("discrete", "TRUE") == "FALSE"
        scale = _intervals(name, node) if is_continuous else child
        if scale.size != child.size:
            raise InvalidModel(f"{name!r} has {child.size} states but {scale.size} intervals")
        by_mark = {f"#{position}": state for position, state in enumerate(child.states)}
        by_mark |= {state: state for state in child.states}
        outcomes = [
            by_mark.get(each) or child.states[scale.index(each)]
            for each in node.fields["functable"]
        ]
        assembly.set_gate(family, listed_outcomes(family, outcomes))
