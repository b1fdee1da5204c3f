"""Reading a corpus, a batch of sentences at a time."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any

from pgm.cases.text import FilePath, decoded, opened
from pgm.errors import FormatError, InvalidQuestion, listing
from pgm.io.corpus_formats import FORMATS, CoNLLU, CorpusFormat, CRFsuite, PlainText, Sentence
from pgm.io.recognising import check_spaced, format_of
from pgm.io.source import located
from pgm.tuning import TUNING

LONGEST_SENTENCE = 200_000_000  # characters


def read_batches(
    path: FilePath, kind: str | None, encoding: str | None
) -> Iterator[tuple[CorpusFormat, list[Sentence]]]:
    """The sentences of a file, or of standard input for "-", as they arrive.

    The first of them tell the format.
    """
    name, form = "standard input" if path == "-" else os.fspath(path), None
    with opened(located(path), allows_stdin=True) as file:
        blocks = iter(lambda: file.read1(TUNING.corpus_bytes_per_read), b"")  # type: ignore[union-attr]
        texts = decoded(name, blocks, encoding)
        is_by_line = kind is not None and issubclass(FORMATS[kind], PlainText)
        batches = _paragraphs(name, texts, is_by_line)
        for paragraphs in batches:
            if form is None:
                if os.path.isfile(path):
                    # Its last sentence comes in a batch of its own, and is worth waiting for.
                    paragraphs += next(batches, [])
                opening = [line for _, lines in paragraphs for line in lines]
                if kind == "text":
                    check_spaced(name, opening)
                form = FORMATS[kind or format_of(name, opening)](name)
            yield form, [form.sentence(*each) for each in paragraphs]


def load_corpus(
    path: FilePath,
    *,
    columns: bool = False,
    label: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> tuple[list[list[Any]], list[list[Any]]]:
    """A tagger's X and y from CoNLL columns, CoNLL-U or CRFsuite's format.

    A token is its word; with `columns` its cells for a template, the label's left out or blanked;
    and in CRFsuite's format its features. `label` is the label's column: in CoNLL-U a name, by
    default "upos", and in columns a number from 0, by default the last. A label that the file
    leaves unknown is None.
    """
    if format not in (None, *FORMATS):
        raise InvalidQuestion(f"the format is one of {listing(FORMATS)}, not {format!r}")
    x: list[list[Any]] = []
    y, named = [], None if label is None else str(label)
    for form, batch in read_batches(path, format, encoding):
        column = form.label_column(batch[0], named)
        sentences = [each for each in batch if each.rows]
        y += [form.labels(each, named) for each in sentences]
        if isinstance(form, CRFsuite):
            if columns:
                raise InvalidQuestion(
                    f"{form.name} is in CRFsuite's format, which has features and no columns"
                )
            x += map(form.features, sentences)
        elif columns:
            # Later ones keep their numbers.
            blank = ["_"] * (isinstance(form, CoNLLU) or column + 1 < len(batch[0].rows[0]))
            x += [
                [row[:column] + blank + row[column + 1 :] for row in each.rows]
                for each in sentences
            ]
        else:
            x += [[row[0] for row in each.rows] for each in sentences]
    return x, y


def _paragraphs(
    name: str, texts: Iterator[str], is_by_line: bool
) -> Iterator[list[tuple[int, list[str]]]]:
    """Runs of lines that are not blank, or each such line, with its first line's number."""
    rest, n_lines, ended_in_return = "", 0, False
    lines: list[str] = []
    size = 0
    for text in chain(texts, ["\n\n\n"]):
        text, ended_in_return = text[ended_in_return and text[0] == "\n" :], text[-1] == "\r"
        if (size := size + len(text)) > LONGEST_SENTENCE:
            cause = (
                f"a sentence passes the limit of {LONGEST_SENTENCE:,} characters; "
                "a blank line ends one"
            )
            raise FormatError(f"{name}, line {n_lines + 1 - len(lines)}: {cause}")
        first, *whole = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        rest += first
        if not whole:
            continue
        whole, rest, found = [rest, *whole[:-1]], whole[-1], []
        for line in whole:
            n_lines += 1
            is_blank = not line.strip(" \t")
            if not is_blank and not is_by_line:
                lines.append(line)
                continue
            if not is_blank:
                found.append((n_lines, [line]))
            elif lines:
                found.append((n_lines - len(lines), lines))
            lines, size = [], 0
        if found:
            yield found
