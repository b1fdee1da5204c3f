"""CRF++ templates: lines such as `U05:%x[-1,0]/%x[0,0]`, whose macros name nearby tokens' cells.

Lines are expanded on the numbers of the cells' texts. Only each distinct result is spelt out, once.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, repeat
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from pgm.cases.text import FilePath, decoded, opened
from pgm.errors import FormatError
from pgm.runtime.jit import kernel
from pgm.runtime.ragged import IntRows, Ints
from pgm.taggers.attributes.listed import BadToken
from pgm.taggers.attributes.occurrences import Numbering, Occurrences
from pgm.taggers.attributes.vocabulary import PackedNames

FARTHEST = 1000  # tokens that a macro may look ahead or back
MOST_BYTES = 1_000_000  # of a template file
_MACRO = re.compile(r"%x\[\s*([-+]?[0-9]{1,9})\s*,\s*([0-9]{1,9})\s*\]")


class Line(NamedTuple):
    texts: list[str]  # before, between and after the macros
    cells: list[tuple[int, Any]]  # each macro's offset and column
    number: int = 0


class CodedTexts(NamedTuple):
    """Token t has the text `texts[codes[t]]`."""

    codes: Ints
    texts: list[str]

    @classmethod
    def of(cls, cells: Iterable[str]) -> "CodedTexts":
        numbers: dict[str, int] = defaultdict(count().__next__)
        return cls(np.fromiter(map(numbers.__getitem__, cells), np.int64), list(numbers))


class Template:
    def __init__(self, text: str, name: str = "the template") -> None:
        self.text, self.name = text, name
        numbered = enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1)
        lines = [
            self._parsed(line, number)
            for number, line in numbered
            if line and not line.startswith("#")
        ]
        if not lines:
            raise FormatError(f"{name} has no line that starts with U or B")
        plain = next((line for line in lines if line.texts[0][0] == "B" and not line.cells), None)
        self.has_transitions, self.plain_line = plain is not None, plain and plain.texts[0]
        self.lines = [line for line in lines if line is not plain]
        self.columns = sorted({column for line in lines for _, column in line.cells})

    def _parsed(self, line: str, number: int) -> Line:
        parts = _MACRO.split(line)
        texts = parts[::3]
        cells = list(zip(map(int, parts[1::3]), map(int, parts[2::3]), strict=True))
        if line[0] not in "UB":
            cause = "a line starts with U, for a label, or B, for a pair of labels"
        elif any("%" in text for text in texts):
            cause = "a macro looks like %x[-1,0]: an offset in tokens, and a column from 0"
        elif any(abs(offset) > FARTHEST for offset, _ in cells):
            cause = f"an offset is past the limit of {FARTHEST:,} tokens"
        else:
            return Line(texts, cells, number)
        raise FormatError(f"{self.name}, line {number}: cannot read {line!r:.80}; {cause}")

    def reader_of(self, column: int) -> str:
        """The first line that reads a column, for a message."""
        number = next(
            line.number for line in self.lines if column in map(itemgetter(1), line.cells)
        )
        return f"{self.name}, line {number}, reads column {column}"

    def occurrences(self, tokens: list[Any], starts: Ints, number: Numbering) -> Occurrences:
        kinds = set(map(type, tokens))
        rows = (
            tokens
            if kinds <= {list, tuple}
            else [(each,) if isinstance(each, str) else each for each in tokens]
        )
        columns = {}
        for column in self.columns:
            try:
                codes, texts = CodedTexts.of(map(itemgetter(column), rows))
            except (IndexError, KeyError, TypeError):
                raise self._misfit(rows, column) from None
            columns[column] = CodedTexts(codes, list(map(str, texts)))
        return expanded(self.lines, columns, starts, number)

    def _misfit(self, rows: list[Any], column: int) -> BadToken:
        def has_cell(row: Any) -> bool:
            is_row = isinstance(row, list | tuple | np.ndarray)
            return (
                is_row
                and len(row) > column
                and not isinstance(row[column], list | dict | set | np.ndarray)
            )

        position = next(position for position, row in enumerate(rows) if not has_cell(row))
        return BadToken(
            position,
            f"{self.reader_of(column)} (from 0), which {rows[position]!r:.60} does not have",
        )


def read_template(template: FilePath, encoding: str | None = None) -> Template:
    """A file's path, or the text itself."""
    if isinstance(template, str) and ("%x[" in template or "\n" in template or template == "B"):
        return Template(template.removeprefix("\ufeff"))
    with opened(template) as file:
        name, data = os.fspath(template), file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise FormatError(f"{name}: a template may have at most {MOST_BYTES:,} bytes")
    return Template("".join(decoded(name, [data], encoding)), name)


def expanded(
    lines: Sequence[Line], columns: dict[Any, CodedTexts], starts: Ints, number: Numbering
) -> Occurrences:
    """One attribute for each token and line.

    Outside its sentence a macro reads _B-1, _B-2... or _B+1, _B+2...
    """
    n_tokens, lengths = int(starts[-1]), np.diff(starts)
    cells = {
        cell: row
        for row, cell in enumerate(dict.fromkeys(cell for line in lines for cell in line.cells))
    }
    offsets = np.array([offset for offset, _ in cells], np.int64)[:, None]
    reach = int(abs(offsets).max(initial=0))
    texts = [f"_B{offset:+d}" for offset in range(-reach, reach + 1)]
    first_texts = {}
    for column, each in columns.items():
        first_texts[column] = len(texts)
        texts += each.texts
    spelling = np.array(texts, object)
    codes = np.empty((len(cells), n_tokens), np.int64)
    for (_, column), row in cells.items():
        np.add(columns[column].codes, first_texts[column], out=codes[row])
    positions = np.arange(n_tokens) + offsets
    inside = positions.clip(starts[:-1].repeat(lengths), starts[1:].repeat(lengths) - 1)
    codes = np.where(
        inside == positions, np.take_along_axis(codes, inside, 1), positions - inside + reach
    )

    find = _distinct.compiled_if_slower_than(len(lines) * (1e-5 + 2e-7 * n_tokens))
    kinds = np.empty((len(lines), n_tokens), np.int64)
    examples = np.empty(n_tokens, np.int64)
    table = np.empty(1 << (2 * n_tokens).bit_length(), np.int64)
    names = list[str]()
    for line, own_kinds in zip(lines, kinds, strict=True):
        rows = [cells[cell] for cell in line.cells]
        found = examples[: find(codes, np.array(rows, np.int64), table, own_kinds, examples)]
        own_kinds += len(names)
        pieces: list[Iterable[str]] = [repeat(line.texts[0], len(found))]
        for row, text in zip(rows, line.texts[1:], strict=True):
            pieces += [spelling[codes[row, found]].tolist(), *[repeat(text)] * bool(text)]
        names += map("".join, zip(*pieces, strict=False))
    return Occurrences(
        np.arange(n_tokens + 1) * len(lines), number(PackedNames.of(names))[kinds.T.ravel()]
    )


def _distinct_by_dict(codes: Ints, rows: Ints, _: Ints, kinds: Ints, examples: Ints) -> int:
    columns = zip(*codes[rows].tolist(), strict=True) if len(rows) else [()] * len(kinds)
    kinds[:], distinct = CodedTexts.of(cast("Any", columns))
    examples[kinds[::-1]] = np.arange(len(kinds))[::-1]
    return len(distinct)


@kernel(0.2, uncompiled=_distinct_by_dict)
def _distinct(codes: IntRows, rows: Ints, table: Ints, kinds: Ints, examples: Ints) -> int:
    """Number the distinct columns of some rows, note where each first stands, and count them."""
    table[:] = -1
    n_kinds, mask = 0, len(table) - 1
    for token in range(codes.shape[1]):
        slot = 0
        for row in rows:
            slot = ((slot + codes[row, token]) * 1_540_483_477) & 0x7FFFFFFF
            slot ^= slot >> 13
        while True:
            slot &= mask
            if table[slot] < 0:
                table[slot], examples[n_kinds] = n_kinds, token
                n_kinds += 1
                break
            is_same = True
            for row in rows:
                is_same &= codes[row, token] == codes[row, examples[table[slot]]]
            if is_same:
                break
            slot += 1
        kinds[token] = table[slot]
    return n_kinds
