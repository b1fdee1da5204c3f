"""CSV files as spreadsheets save them, read once from end to end, a block of rows at a time."""

import csv
import io
import os
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, count, islice
from typing import Any, NamedTuple

from pgm.cases.header import HeaderSearch
from pgm.cases.text import FilePath, decoded, opened
from pgm.cases.unnamed import any_header
from pgm.errors import FormatError
from pgm.factors.variable import Name, Variable
from pgm.tuning import TUNING

LONGEST_ROW = 4_000_000  # characters
CELLS_PER_BLOCK = 2**16
_LAST_LINE = (
    "\ufdd0"  # no text has this character; inside a cell, it shows that a quote was never closed
)
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or another ZIP file",
    b"\xd0\xcf\x11\xe0": "an older Excel workbook",
}


class RowBlock(NamedTuple):
    """Some rows' cells end to end, and the line that each row ends on."""

    cells: list[str]
    lines: list[int]

    def column(self, place: int) -> list[str]:
        return self.cells[place :: len(self.cells) // len(self.lines)]


class Sheet:
    """An empty row is skipped; but if every column is a variable, it is a case unseen."""

    def __init__(
        self,
        path: FilePath,
        declared: Mapping[Name, Variable | None] | None,
        expected: Collection[Any],
        encoding: str | None,
        header_line: int | None,
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        self.name = os.fspath(path)
        self._unread, self._top = _lines(self.name, encoding), list[str]()
        if declared is None:
            header = any_header(self.name, self._lines_from, header_line)
        else:
            search = HeaderSearch(self.name, self._lines_from, declared, expected)
            header = search.found() if header_line is None else search.at(header_line)
        self._header, self.headings = header, header.headings
        self._keeps_empty_rows = None not in header.names and header.separator != " "

    def _lines_from(self, first: int) -> Iterator[str]:
        for number in count(first):
            self._top += islice(self._unread, max(number + 1 - len(self._top), 0))
            if number >= len(self._top):
                return
            yield self._top[number]

    def blocks(self, rows_per_block: int | None = None) -> Iterator[RowBlock]:
        width = len(self.headings)
        rows_per_block = rows_per_block or max(CELLS_PER_BLOCK // width, 64)
        n_above = self._header.first_line + self._header.n_lines
        text: Iterator[str] = chain(self._top[n_above:], self._unread, [_LAST_LINE])
        if width == 1:  # where a line of spaces would pass for an empty cell
            text = (line if line.strip() else "" for line in text)
        reader = csv.reader(text, delimiter=self._header.separator, skipinitialspace=True)
        cells, lines, line = list[str](), list[int](), n_above
        try:
            for row in reader:
                if row and row[-1].endswith(_LAST_LINE):
                    if row == [_LAST_LINE]:
                        break
                    raise csv.Error
                line = n_above + reader.line_num
                if (len(row) == width and row[0].strip()) or self._is_case(row, line):
                    cells += row
                    lines.append(line)
                if len(lines) == rows_per_block:
                    yield RowBlock(cells, lines)
                    cells, lines = [], []
        except csv.Error:
            raise FormatError(f"{self.name}, line {line + 1}: a quote is never closed") from None
        if lines:
            yield RowBlock(cells, lines)

    def _is_case(self, row: list[str], line: int) -> bool:
        """For a row that may be empty or of the wrong length.

        Empty cells past the header's are cut off.
        """
        width = len(self.headings)
        if not any(map(str.strip, row)):
            return len(row) == width and self._keeps_empty_rows
        if len(row) < width or any(map(str.strip, row[width:])):
            raise FormatError(
                f"{self.name}, line {line}: "
                f"the row has {len(row)} cells, but the header has {width}"
            )
        del row[width:]
        return True


def _lines(name: str, encoding: str | None) -> Iterator[str]:
    """Each with its line end. The last of a read waits for the next, since it may be cut short."""
    with opened(name) as file:
        if kind := _NOT_TEXT.get(file.peek(4)[:4]):  # type: ignore[union-attr]
            raise FormatError(f"{name} is {kind}; save it as CSV, or pass a data frame")
        rest, n_lines = "", 0
        for text in decoded(name, iter(lambda: file.read(TUNING.bytes_per_read), b""), encoding):
            *whole, rest = io.StringIO(rest + text, newline="").readlines()
            yield from whole
            n_lines += len(whole)
            if len(rest) > LONGEST_ROW:
                raise FormatError(
                    f"{name}, line {n_lines + 1}: "
                    f"a row passes the limit of {LONGEST_ROW:,} characters"
                )
        if rest:
            yield rest
