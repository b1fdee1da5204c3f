"""Finding a CSV file's header and separator, below any title."""

import csv
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from pgm.cases.formulas import is_number, unguarded
from pgm.errors import FormatError, listing
from pgm.factors.coding import IN_CASES
from pgm.factors.spelling import Labels
from pgm.factors.variable import Name, Variable

LINES_SEARCHED = 50
_SEPARATORS = ",;\t| "
_NO_STATE = object()


class Header(NamedTuple):
    """A line that may be the header, as one separator parts it."""

    first_line: int  # from 0
    n_lines: int  # a quoted heading may hold a line break
    separator: str
    headings: list[str]
    names: list[Name | None]  # the variable of each heading

    @property
    def n_names(self) -> int:
        return len(set(self.names) - {None})


class HeaderSearch:
    """The header is the first line with a variable's name, unless that proves a title.

    `lines_from(n)` gives the file's lines from the nth on. `expected` has other headings that may
    stand there.
    """

    def __init__(
        self,
        file_name: str,
        lines_from: Callable[[int], Iterator[str]],
        declared: Mapping[Name, Variable | None],
        expected: Collection[Any],
    ) -> None:
        self._file_name, self._lines_from, self._declared = file_name, lines_from, declared
        self._names, self._expected = Labels(declared), Labels(expected)

    def at(self, line: int) -> Header:
        """The header that the user placed, counting lines from 1."""
        if (header := self._candidate(line - 1)) is None:
            raise FormatError(
                f"{self._file_name}, line {line}: this header has none of {listing(self._declared)}"
            )
        return header

    def found(self) -> Header:
        best = None
        for candidate in filter(None, map(self._candidate, range(LINES_SEARCHED))):
            if best is None or self._shows_title(candidate, best):
                best = candidate
            if best.n_names == len(self._declared):
                break
        if best is None:
            raise FormatError(
                f"{self._file_name}: no line near the top is a header with any of the "
                f"names {listing(self._declared)}"
            )
        if self._may_be_states(best):
            for line in range(best.first_line):
                if len(self._parted(line, best.separator).headings) == len(best.headings):
                    raise self._doubt(line, best.first_line)
        return best

    def _shows_title(self, later: Header, earlier: Header) -> bool:
        """Whether the later line is the header, and the earlier one a title."""
        is_wider = len(later.headings) > len(earlier.headings)
        if later.n_names + is_wider <= earlier.n_names:
            return False
        if self._may_be_states(later):
            if is_wider and later.n_names > earlier.n_names:
                raise self._doubt(earlier.first_line, later.first_line)
            return False
        is_another_table = is_wider or later.separator != earlier.separator
        if is_another_table or not self._is_row_below(later, earlier):
            return True
        if not all(self._declared[name] for name in earlier.names if name is not None):
            raise self._doubt(earlier.first_line, later.first_line)
        return False

    def _is_row_below(self, later: Header, earlier: Header) -> bool:
        for name, cell, own_name in zip(earlier.names, later.headings, later.names, strict=False):
            if name is None or IN_CASES.cover(cell):
                continue
            variable = self._declared[name]
            if (
                own_name == name
                if variable is None
                else Labels(variable.states).find(cell, _NO_STATE) is _NO_STATE
            ):
                return False
        return True

    def _may_be_states(self, line: Header) -> bool:
        """Whether every name in a line could be data, as the numbers of a UAI model can."""
        cells = (
            cell for cell, name in zip(line.headings, line.names, strict=True) if name is not None
        )
        return all(is_number(cell) or self._states.find(cell) is not None for cell in cells)

    @cached_property
    def _states(self) -> Labels:
        variables = filter(None, self._declared.values())
        return Labels(
            state for each in variables for state in each.states if isinstance(state, str)
        )

    def _doubt(self, one: int, other: int) -> FormatError:
        return FormatError(
            f"{self._file_name}: the header could be line {one + 1} or line {other + 1}; "
            "say which with header= (--header)"
        )

    def _candidate(self, line: int) -> Header | None:
        """The line as the separator that shows the most names parts it, if any does."""
        text = "".join(islice(self._lines_from(line), 1))
        is_open = text.count('"') % 2 == 1  # then the separator may come on a later line
        found = [
            self._parted(line, each)
            for each in _SEPARATORS
            if each == "," or each in text or is_open
        ]
        # Spaces part the words of a title too, so they count only where every word is a heading.
        found = [
            each
            for each in found
            if each.n_names and (each.separator != " " or self._are_all_known(each))
        ]
        return max(found, key=lambda each: each.n_names, default=None)

    def _are_all_known(self, line: Header) -> bool:
        others = (
            cell for cell, name in zip(line.headings, line.names, strict=True) if name is None
        )
        return all(self._expected.find(cell) is not None for cell in others)

    def _parted(self, line: int, separator: str) -> Header:
        reader = csv.reader(self._lines_from(line), delimiter=separator, skipinitialspace=True)
        try:
            headings = list(map(unguarded, next(reader, [])))
        except csv.Error:
            headings = []
        while headings and not headings[-1].strip():
            headings.pop()
        names = {heading: self._names.find(heading) for heading in set(headings)}
        return Header(line, reader.line_num, separator, headings, list(map(names.get, headings)))
