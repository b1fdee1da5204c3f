"""Finding the header and separator of a CSV file whose columns are not known beforehand."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from pgm.cases.formulas import is_number, unguarded
from pgm.cases.header import LINES_SEARCHED, Header
from pgm.errors import FormatError

_SEPARATORS = "\t;|, "  # of those that part the lines equally well, the first is likeliest meant


def any_header(
    file_name: str, lines_from: Callable[[int], Iterator[str]], line: int | None
) -> Header:
    """Unless its line is given, from 1: the first that has a heading for nearly every column."""
    first = 0 if line is None else line - 1
    text = list(islice(lines_from(first), 2 * LINES_SEARCHED))
    tables = {separator: _rows(text, separator) for separator in _SEPARATORS}
    widths = {
        separator: Counter(len(cells) for *_, cells in rows if len(cells) > 1).most_common(1)
        for separator, rows in tables.items()
    }
    counts = {separator: found[0][1] for separator, found in widths.items() if found}
    counts = {each: n for each, n in counts.items() if each != " " or 2 * n > len(tables[each])}
    marks = {each: n for each, n in counts.items() if each != " " and 2 * n > len(tables[each])}
    separator = max(marks or counts or {",": 0}, key=lambda each: counts.get(each, 0))
    rows = tables[separator]
    n_filled = max((_n_filled(cells) for *_, cells in rows[len(rows) // 2 :]), default=0)
    for start, n_lines, cells in rows:
        is_full = len(cells) >= n_filled and _n_filled(cells) >= max(n_filled - 1, min(n_filled, 2))
        if line is not None or is_full:
            headings = [unguarded(each).strip() for each in cells]
            while headings and not headings[-1]:
                headings.pop()
            if line is None and sum(map(is_number, headings)) * 2 > len(headings):
                raise FormatError(
                    f"{file_name}, line {start + 1}: this looks like data, and not like a header; "
                    "add a line of names, or confirm it with header= (--header)"
                )
            return Header(
                first + start, n_lines, separator, headings, [each or None for each in headings]
            )
    raise FormatError(f"{file_name}: there is no header")


def _n_filled(cells: list[str]) -> int:
    return sum(bool(each.strip()) for each in cells)


def _rows(lines: list[str], separator: str) -> list[tuple[int, int, list[str]]]:
    """Those with anything in them: where each starts, its number of lines, and its cells."""
    reader, start, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0, []
    try:
        for cells in reader:
            rows += [(start, reader.line_num - start, cells)] * bool(_n_filled(cells))
            start = reader.line_num
    except csv.Error:
        pass  # the rows that are read in earnest say what is wrong
    return rows
