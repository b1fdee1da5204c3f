"""The Bayesian Interchange Format, as bnlearn, JavaBayes, aGrUM and pgmpy write it."""

import re
from collections.abc import Iterator
from itertools import chain, product, repeat

import numpy as np

from pgm.errors import InvalidModel, PGMError, listing
from pgm.factors.aligning import spell
from pgm.factors.variable import Variable
from pgm.io.assembly import Assembly
from pgm.io.describing import as_property, position_in
from pgm.io.printing import Dialect, nodes_of
from pgm.io.source import Source
from pgm.models.gates import Family
from pgm.models.model import Model

_QUOTABLE = r'[^"\x00-\x1f]+'
_KEYWORDS = {
    "network",
    "variable",
    "probability",
    "property",
    "type",
    "discrete",
    "table",
    "default",
}
_QUOTED_OR_COMMENT = re.compile(r'"([^"\n]*)"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_USERS_HEAD = re.compile(r'[\w"]\s*\Z')  # a name; a misspelt probability ends in a bracket
_FIRST_HEAD = re.compile(r"\b(network|variable|probability)\b(.*)", re.IGNORECASE | re.DOTALL)
_LAST_HEAD = re.compile(rf".*\n[ \t]*{_FIRST_HEAD.pattern}", re.IGNORECASE | re.DOTALL)
_TYPE = re.compile(
    r"type\s+discrete\s*(?:\[\s*(\d{1,18})\s*\])?\s*=?\s*\{([^{}]*)\}\s*;?", re.IGNORECASE
)
# Some writers leave out a property's semicolon, so the next statement ends it too.
_PROPERTY = re.compile(
    r"(?:\A|(?<=[;\n]))[ \t]*property\b((?:(?!\n\s*(?:\(|table|default|type|property))[^;])*+);?",
    re.IGNORECASE,
)
_ENTRY = re.compile(r"\s*+(?:\(([^()]*+)\)|(table|default))([^;()]*+);", re.IGNORECASE)


def read_bif(source: Source) -> Model:
    return BIFReader(source).network()


def write_bif(model: Model) -> str:
    def word(text: str) -> str:
        is_bare = re.fullmatch(r"[\w.+<>=-]+", text) and text.lower() not in _KEYWORDS
        return text if is_bare else f'"{text}"'

    nodes = nodes_of(model, Dialect("BIF", _QUOTABLE, _QUOTABLE, ["position"]))[0].values()
    parts = ["network unknown {\n}\n"]
    for node in nodes:
        states = ", ".join(map(word, node.states))
        properties = "".join(
            f"  property {each};\n" for each in as_property(node.description.position)
        )
        parts.append(
            f"variable {word(node.name)} "
            f"{{\n  type discrete [ {len(node.states)} ] {{ {states} }};\n{properties}}}\n"
        )
    for node in nodes:
        given = (
            f" | {', '.join(word(parent.name) for parent in node.parents)}" if node.parents else ""
        )
        parts.append(f"probability ( {word(node.name)}{given} ) {{\n")
        row_labels = product(*(map(word, each.states) for each in node.parents))
        for states_of_parents, row in zip(row_labels, node.rows, strict=True):
            address = f"({', '.join(states_of_parents)})" if node.parents else "table"
            parts.append(f"  {address} {row.replace(' ', ', ')};\n")
        parts.append("}\n")
    return "".join(parts)


class BIFReader:
    def __init__(self, source: Source) -> None:
        # Comments go and quoted names become numbers in quotes, so that what is left splits simply.
        self._quoted: list[str] = []
        has_any = any(mark in source.text for mark in ('"', "//", "/*"))
        text = _QUOTED_OR_COMMENT.sub(self._set_aside, source.text) if has_any else source.text
        self._source = source._replace(text=self._in_bif(text))
        self._assembly = Assembly(self._source)

    def _in_bif(self, text: str) -> str:
        return text

    def _set_aside(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return "\n" * match[0].count("\n") or " "
        self._quoted.append(match[1])
        return f' "{len(self._quoted) - 1}" '

    def network(self) -> Model:
        assembly = self._assembly
        blocks = list(self._blocks(0, len(self._source.text)))
        with assembly.placing_errors():
            for keyword, head, body, offset in blocks:
                if keyword == "variable":
                    assembly.place = (offset, 0)
                    self._declare(head, body)
            for keyword, head, body, offset in blocks:
                if keyword == "probability":
                    assembly.place = (offset, 0)
                    *parents, child = family = self._family(head)
                    assembly.set_table(family, self._table(child, parents, body))
        return assembly.network()

    def _blocks(self, position: int, end: int) -> Iterator[tuple[str, str, str, int]]:
        """Each block's keyword, head, body and the body's offset.

        Prose, and users' own blocks, are passed over.
        """
        text = self._source.text
        while (start := text.find("{", position, end)) >= 0:
            before = text[position:start]
            if "}" in before:
                break
            close = self._closing_brace(start)
            # A keyword at the start of a line is taken before one within prose.
            head = _LAST_HEAD.match(f"\n{before}") or _FIRST_HEAD.search(before)
            keyword = head[1].lower() if head else ""
            if keyword == "network" and position == 0 and "{" in text[start + 1 : close]:
                # Some writers put all the others inside it.
                yield from self._blocks(start + 1, close)
            elif head:
                yield keyword, head[2], text[start + 1 : close], start + 1
            elif not _USERS_HEAD.search(before) or _TYPE.search(text, start, close):
                raise self._source.error(
                    start, "expected network, variable or probability before this brace"
                )
            position = close + 1
        if (stray := text.find("}", position, end)) >= 0:
            raise self._source.error(stray, "this brace closes no block")

    def _closing_brace(self, start: int) -> int:
        text, depth, position = self._source.text, 0, start
        while (close := text.find("}", position)) >= 0:
            depth += text.count("{", position, close) - 1
            if not depth:
                return close
            position = close + 1
        raise self._source.error(start, "this block is never closed; is the file cut short?")

    def _names(self, text: str, count: int | None = None) -> list[str]:
        """Commas are optional, unless `count` needs them: then names may hold spaces."""
        names = text.replace(",", " ").split()
        has_enough_commas = text.count(",") + 1 == count
        if len(names) != count and has_enough_commas and all(map(str.strip, text.split(","))):
            names = [name.strip() for name in text.split(",")]
        return [self._unquoted(name) for name in names] if '"' in text else names

    def _unquoted(self, name: str) -> str:
        if '"' not in name:
            return name
        if not (number := re.fullmatch(r'"(\d+)"', name)):
            raise InvalidModel("a name is only partly in quotes, or a quote is never closed")
        return self._quoted[int(number[1])]

    def _declare(self, head: str, body: str) -> None:
        name = self._unquoted(head.strip())
        declaration = _TYPE.search(body)
        rest = (
            f"{body[: declaration.start()]};{body[declaration.end() :]}".strip("; \t\n")
            if declaration
            else ""
        )
        if not declaration or (rest and _PROPERTY.sub("", rest).strip("; \t\n")):
            raise InvalidModel(
                f"{name!r} needs one line like 'type discrete [ 2 ] {{ no, yes }};' "
                "besides properties"
            )
        count = int(declaration[1]) if declaration[1] else declaration[2].count(",") + 1
        states = self._names(declaration[2], count)
        if declaration[1] and len(states) != count:
            raise InvalidModel(
                f"{name!r} declares {count} states but lists {len(states)}: {listing(states)}"
            )
        self._assembly.declare(name, states)
        if rest:
            properties = re.sub(r'"\d+"', lambda each: self._unquoted(each[0]), rest)
            self._assembly.descriptions[name] = {"position": position_in(properties)}

    def _family(self, head: str) -> Family:
        inside = re.fullmatch(r"\s*\((.*)\)\s*", head, re.DOTALL)
        listed = inside[1].replace("|", ",").strip(", \t\n") if inside else ""
        names = self._names(listed)
        if not names:
            raise InvalidModel("expected a heading like 'probability ( child | parent, parent )'")
        if not all(map(self._assembly.variables.__contains__, names)):
            names = self._names(listed, listed.count(",") + 1)
        return self._assembly.family(names[0], names[1:])

    def _table(self, child: Variable, parents: list[Variable], body: str) -> list[float]:
        """The entries, with the child fastest."""
        size = child.size
        n_entries = self._assembly.reserve_table((*parents, child))
        rows: dict[int, list[float]] = {}
        whole: dict[str, list[float]] = {}
        body = _without_properties(body, child)
        # Most files spell every row the same way, and then one lookup finds it.
        usual = self._usual_spellings(parents, n_entries // size, body)
        position = 0
        try:
            while entry := _ENTRY.match(body, position):
                position = entry.start(3)
                states, keyword, written = entry.groups()
                if keyword:
                    if (keyword := keyword.lower()) in whole:
                        raise InvalidModel(f"{child.name!r} has a second '{keyword}'")
                    whole[keyword] = self._assembly.numbers(
                        written, n_entries if keyword == "table" else size, child
                    )
                else:
                    row = usual[states] if states in usual else self._row(parents, states)
                    if row in rows:
                        raise InvalidModel(
                            f"{child.name!r} has a second row for {_spell_row(parents, row)}"
                        )
                    rows[row] = self._assembly.numbers(written, size, child)
                position = entry.end()
            if rest := body[position:].lstrip("; \t\n"):
                position = len(body) - len(rest)
                raise InvalidModel(
                    f"expected a row, 'table' or 'default' ending in ';', but found {rest[:30]!r}"
                )
        except PGMError as error:
            line_ends = body.count("\n", 0, position)
            raise self._source.error(
                self._assembly.place[0], error, lines_later=line_ends
            ) from None
        return _assembled(child, parents, n_entries // size, rows, whole)

    def _usual_spellings(self, parents: list[Variable], n_rows: int, body: str) -> dict[str, int]:
        if self._quoted or n_rows > len(body):
            return {}
        return dict(
            zip(
                map(", ".join, product(*(parent.states for parent in parents))),
                range(n_rows),
                strict=True,
            )
        )

    def _row(self, parents: list[Variable], text: str) -> int:
        states = self._names(text, len(parents))
        if len(states) != len(parents):
            raise InvalidModel(
                f"a row needs a state for each of {len(parents)} parents, not ({listing(states)})"
            )
        row = 0
        for parent, state in zip(parents, states, strict=True):
            row = row * parent.size + self._position(parent, state)
        return row

    def _position(self, parent: Variable, text: str) -> int:
        return parent.index(text)


def _without_properties(body: str, child: Variable) -> str:
    if "property" not in body.lower():
        return body
    if any(text.lower().split() == ["function", "max"] for text in _PROPERTY.findall(body)):
        raise InvalidModel(
            f"{child.name!r} has noisy-MAX parameters ('property function max') in place of a table"
        )
    return _PROPERTY.sub(lambda match: "\n" * match[0].count("\n"), body)


def _assembled(
    child: Variable,
    parents: list[Variable],
    n_rows: int,
    rows: dict[int, list[float]],
    whole: dict[str, list[float]],
) -> list[float]:
    """A row that is given overrides the `table`, and that the `default`."""
    if table := whole.get("table"):
        return [each for row in range(n_rows) for each in rows.get(row) or table[row::n_rows]]
    if len(rows) < n_rows and "default" not in whole:
        missing = next(row for row in range(n_rows) if row not in rows)
        raise InvalidModel(
            f"{child.name!r} has no "
            + (f"row for {_spell_row(parents, missing)}" if parents else "table")
        )
    return list(chain.from_iterable(map(rows.get, range(n_rows), repeat(whole.get("default", [])))))


def _spell_row(parents: list[Variable], row: int) -> str:
    return (
        spell(parents, np.unravel_index(row, [parent.size for parent in parents]))
        if parents
        else "no parents"
    )
