"""How each format of corpus writes a sentence's tokens and labels."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from pgm.cases.formulas import is_number
from pgm.errors import FormatError, InvalidQuestion, listing
from pgm.taggers.training.gold import WeightedLabels

CONLLU_COLUMNS = ("form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_WORD_ID, _OTHER_ID = re.compile(r"[0-9]+"), re.compile(r"[0-9]+[-.][0-9]+")
_ATTRIBUTE = re.compile(r"((?:[^:\\]|\\.?)*)(?::(.*))?")
_ESCAPE = re.compile(r"\\([:\\])")


class Sentence(NamedTuple):
    first_line: int
    lines: list[str]  # as written, comments and all
    rows: list[list[str]]  # each token's cells
    places: Sequence[int]  # each token's place among the lines
    weight: float = 1.0


class CorpusFormat(ABC):
    after_sentence: tuple[str, ...] = ("",)  # lines

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def sentence(self, first_line: int, lines: list[str]) -> Sentence: ...

    @abstractmethod
    def label_column(self, sentence: Sentence, column: str | None) -> int: ...

    @abstractmethod
    def tagged(
        self,
        sentence: Sentence,
        column: str | None,
        labels: list[str],
        notes: list[list[str]] | None,
    ) -> list[str]:
        """The sentence's lines with these labels, and with some notes on each token."""

    def labels(self, sentence: Sentence, column: str | None) -> list[Any]:
        """None stands for a label that the file leaves unknown."""
        position = self.label_column(sentence, column)
        labels = [
            None if row[position] in self._unknown(position) else row[position]
            for row in sentence.rows
        ]
        if sentence.weight == 1.0:
            return labels
        weighted = WeightedLabels(labels)
        weighted.weight = sentence.weight
        return weighted

    def _unknown(self, position: int) -> tuple[str, ...]:
        return ("",)

    def error(self, line: int, cause: str) -> FormatError:
        return FormatError(f"{self.name}, line {line}: {cause}")


class ColumnFormat(CorpusFormat):
    """Cells are parted by tabs, or in a line without tabs by spaces.

    The label is the last, unless another is named.
    """

    _first: tuple[int, int] | None = None  # a line, and how many cells it has

    def sentence(self, first_line: int, lines: list[str]) -> Sentence:
        rows = [line.split("\t" if "\t" in line else " ") for line in lines]
        if (
            any("" in row for row in rows)
            or " \t" in (text := "\t".join(lines))
            or "\t " in text
            or text != text.strip(" ")
        ):
            rows = [self._cells(line.strip(" \t")) for line in lines]
            rows = self._with_space_tokens(rows, lines)
        are_quoted = (len(cell) > 1 and cell[0] == cell[-1] == '"' for row in rows for cell in row)
        if len(rows[0]) > 1 and all(are_quoted):  # as a spreadsheet exports it
            rows = [[cell[1:-1].replace('""', '"') for cell in row] for row in rows]
        line, width = self._first = self._first or (first_line, len(rows[0]))
        if set(map(len, rows)) != {width}:
            place = next(place for place, row in enumerate(rows) if len(row) != width)
            cause = f"this line has {len(rows[place])} columns, but line {line} has {width}"
            raise self.error(
                first_line + place,
                f"{cause}; every line that is not blank is a token, "
                "unless format= (--format) says otherwise",
            )
        return Sentence(first_line, lines, rows, range(len(lines)))

    def _with_space_tokens(self, rows: list[list[str]], lines: list[str]) -> list[list[str]]:
        """Spaces before the first tab are the token, where the line would otherwise lack one."""
        width = self._first[1] if self._first else max(2, *map(len, rows))
        tokens = (line.partition("\t")[0] for line in lines)
        return [
            [token, *row] if token.isspace() and len(row) == width - 1 else row
            for token, row in zip(tokens, rows, strict=True)
        ]

    def _cells(self, line: str) -> list[str]:
        return [
            text for cell in line.split("\t" if "\t" in line else " ") if (text := cell.strip(" "))
        ]

    def label_column(self, sentence: Sentence, column: str | None) -> int:
        if len(sentence.rows[0]) < 2:
            raise self.error(
                sentence.first_line,
                "a line needs a word and then a label, parted by tabs or spaces",
            )
        width = len(sentence.rows[0])
        if column is None:
            return width - 1
        if not re.fullmatch(r"-?[0-9]{1,9}", column) or not 0 < abs(int(column)) < width:
            raise InvalidQuestion(
                f"{self.name} has {width} columns, "
                f"so the label's is a number from 1 to {width - 1}, not {column!r}"
            )
        return int(column) % width

    def tagged(
        self,
        sentence: Sentence,
        column: str | None,
        labels: list[str],
        notes: list[list[str]] | None,
    ) -> list[str]:
        gap = (
            " "
            if sentence.rows
            and len(sentence.rows[0]) > 1
            and not any("\t" in line for line in sentence.lines)
            else "\t"
        )
        gap = "\t" if any(" " in label for label in labels) else gap
        added = (
            [[label] for label in labels]
            if notes is None
            else [[a, *b] for a, b in zip(labels, notes, strict=True)]
        )
        return [gap.join(row + more) for row, more in zip(self._kept(sentence), added, strict=True)]

    def _kept(self, sentence: Sentence) -> list[list[str]]:
        return sentence.rows


class PlainText(ColumnFormat):
    """A sentence a line, with spaces between its words and no labels."""

    def sentence(self, first_line: int, lines: list[str]) -> Sentence:
        tokens = self._tokens(lines[0])
        return Sentence(first_line, tokens, [[token] for token in tokens], [0] * len(tokens))

    def _tokens(self, line: str) -> list[str]:
        return line.split()

    def label_column(self, sentence: Sentence, column: str | None) -> int:
        raise InvalidQuestion(f"{self.name} is read as plain text, which has no labels")


class Characters(PlainText):
    """A sentence a line, in which each character but a space is a token."""

    def _tokens(self, line: str) -> list[str]:
        return list("".join(line.split()))


class Segmented(PlainText):
    """A sentence a line. Each character is a token, labelled with its place in its word."""

    after_sentence = ()
    _written = 0  # lines

    def sentence(self, first_line: int, lines: list[str]) -> Sentence:
        rows = [
            [character, place]
            for word in lines[0].split()
            for character, place in zip(word, _places_in(word), strict=True)
        ]
        return Sentence(first_line, lines, rows, [0] * len(rows))

    def label_column(self, sentence: Sentence, column: str | None) -> int:
        if column is not None:
            raise InvalidQuestion(f"{self.name} is segmented text, which has no columns to name")
        return 1

    def tagged(
        self,
        sentence: Sentence,
        column: str | None,
        labels: list[str],
        notes: list[list[str]] | None,
    ) -> list[str]:
        if notes is not None or not set(labels) <= set("BMES"):
            raise InvalidQuestion(
                "segmented text shows only the labels B, M, E and S; use --format characters"
            )
        marks = [" " * (label in "BS") + "{}" + " " * (label in "ES") for label in labels]
        text = "".join(map(str.format, marks, (row[0] for row in sentence.rows)))
        # Blank lines are kept, so that the lines match those of the input.
        blanks, self._written = sentence.first_line - self._written - 1, sentence.first_line
        return [""] * blanks + [" ".join(text.split())]


def _places_in(word: str) -> str:
    return "S" if len(word) == 1 else "B" + "M" * (len(word) - 2) + "E"


class CRFsuite(ColumnFormat):
    """The label, and then attributes, each `name` or `name:value`, parted by tabs."""

    def sentence(self, first_line: int, lines: list[str]) -> Sentence:
        rows, places, weight = [], [], 1.0
        for place, line in enumerate(lines):
            label, *attributes = line.strip(" ").split("\t")
            if label.startswith("@weight:"):
                weight = self._weight(
                    first_line + place, label.removeprefix("@weight:"), attributes
                )
            else:
                rows.append([_ESCAPE.sub(r"\1", label) if "\\" in label else label, *attributes])
                places.append(place)
        return Sentence(first_line, lines, rows, places, weight)

    def _weight(self, line: int, text: str, others: list[str]) -> float:
        if any(others) or not is_number(text) or not 0.0 <= float(text) < math.inf:
            raise self.error(
                line,
                "a sentence's weight has a line of its own, like @weight:5, and is not negative",
            )
        return float(text)

    def label_column(self, sentence: Sentence, column: str | None) -> int:
        if column not in (None, "0"):
            raise InvalidQuestion(
                f"{self.name} is in CRFsuite's format, "
                f"whose label is the first cell and not {column!r}"
            )
        return 0

    def features(self, sentence: Sentence) -> list[Any]:
        return [
            self._token(sentence.first_line + place, sentence.lines[place])
            for place in sentence.places
        ]

    def _token(self, number: int, line: str) -> Any:
        text = line.partition("\t")[2].rstrip(" ")
        if "\\\\" not in text and text.count(":") == text.count("\\:"):
            return list(filter(None, text.replace("\\:", ":").split("\t")))
        values: dict[str, float] = {}
        for cell in filter(None, text.split("\t")):
            name, value = _ATTRIBUTE.findall(cell)[0]
            name = _ESCAPE.sub(r"\1", name)
            try:
                values[name] = values.get(name, 0.0) + float(value or 1)
            except ValueError:
                raise self.error(
                    number, f"in {cell!r:.60}, what follows the colon is no number; write \\:"
                ) from None
        return values

    def _kept(self, sentence: Sentence) -> list[list[str]]:
        return [[row[0] or "_"] for row in sentence.rows]


class CoNLLU(CorpusFormat):
    """Rows leave out the ID, so that the word is column 0 here too.

    Ranges and empty nodes are no tokens.
    """

    def sentence(self, first_line: int, lines: list[str]) -> Sentence:
        rows, places = [], []
        for place, line in enumerate(lines):
            if line.startswith("#"):
                continue
            number, *cells = line.strip(" \t").split("\t")
            if len(cells) != len(CONLLU_COLUMNS) or "" in cells:
                n_cells = len(cells) + 1 - cells.count("")
                raise self.error(
                    first_line + place,
                    f"CoNLL-U has 10 columns parted by tabs, but this line fills {n_cells}",
                )
            if _WORD_ID.fullmatch(number):
                rows.append(cells)
                places.append(place)
                if int(number[:20]) != len(rows):
                    raise self.error(
                        first_line + place,
                        f"word {len(rows)} of a sentence has the ID {number:.20}",
                    )
            elif not _OTHER_ID.fullmatch(number):
                raise self.error(
                    first_line + place, f"{number!r:.40} is no ID such as 3, 3-4 or 8.1"
                )
        return Sentence(first_line, lines, rows, places)

    def label_column(self, sentence: Sentence, column: str | None) -> int:
        if (name := (column or "upos").lower()) not in CONLLU_COLUMNS[1:]:
            raise InvalidQuestion(
                f"the label's column is one of {listing(CONLLU_COLUMNS[1:])}, not {column!r}"
            )
        return CONLLU_COLUMNS.index(name)

    def _unknown(self, position: int) -> tuple[str, ...]:
        """In other columns an underscore may be a value: no features, or an underscore's lemma."""
        return ("_",) if CONLLU_COLUMNS[position] in ("upos", "xpos", "head", "deprel") else ()

    def tagged(
        self,
        sentence: Sentence,
        column: str | None,
        labels: list[str],
        notes: list[list[str]] | None,
    ) -> list[str]:
        lines, target = list(sentence.lines), self.label_column(sentence, column)
        for token, (place, row) in enumerate(zip(sentence.places, sentence.rows, strict=True)):
            cells = [*row[:target], labels[token], *row[target + 1 :]]
            if notes is not None:
                kept = [
                    each
                    for each in cells[-1].split("|")
                    if each != "_" and not each.startswith("Marginals=")
                ]
                cells[-1] = "|".join(
                    [*kept, "Marginals=" + ",".join(notes[token]).replace("|", "\\p")]
                )
            lines[place] = "\t".join([str(token + 1), *cells])
        return lines


FORMATS: dict[str, type[CorpusFormat]] = {
    "columns": ColumnFormat,
    "conllu": CoNLLU,
    "crfsuite": CRFsuite,
    "text": PlainText,
    "characters": Characters,
    "segmented": Segmented,
}
