"""What the tagging commands share: reading sentences in the form that a tagger takes."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any, cast

from pgm.errors import InvalidModel, InvalidQuestion
from pgm.io.corpora import read_batches
from pgm.io.corpus_formats import FORMATS, ColumnFormat, CoNLLU, CorpusFormat, CRFsuite, Sentence
from pgm.io.files import load
from pgm.taggers.attributes.features import LISTED
from pgm.taggers.attributes.templates import Template
from pgm.taggers.tagger import Tagger

_LEAST_WORDS_OF_PROSE = 4


def add_reading(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, help="default: as the first sentences show")
    parser.add_argument(
        "--label",
        metavar="COLUMN",
        help="a name in CoNLL-U, or a number from 0 (default: the model's, upos or the last)",
    )
    parser.add_argument("--encoding", help="of any file that does not say its own (default: utf-8)")


def tokens_of(
    form: CorpusFormat, sentences: list[Sentence], template: Template | None, hidden: int | None
) -> list[list[Any]]:
    """A template must not read the `hidden` column, which has the labels."""
    if isinstance(form, CRFsuite):
        if template:
            raise InvalidQuestion(
                f"{form.name} is in CRFsuite's format, which has no columns for a template"
            )
        return list(map(form.features, sentences))
    if not template:
        return [[row[0] for row in each.rows] for each in sentences]
    first = next((each for each in sentences if each.rows), None)
    for column in template.columns if first else []:
        if first and (column == hidden or column >= len(first.rows[0])):
            cause = "holds the labels" if column == hidden else "this line does not have"
            raise form.error(
                first.first_line + first.places[0],
                f"{template.reader_of(column)} (from 0), which {cause}",
            )
    return [each.rows for each in sentences]


def label_of(tagger: Tagger, form: CorpusFormat, arguments: Namespace) -> str | None:
    """The label's column as asked for, or else as the tagger learnt it in this format."""
    if arguments.label is not None or not isinstance(tagger.column, str):
        return cast("str | None", arguments.label)
    is_alike = type(form) is ColumnFormat if tagger.column.isdecimal() else isinstance(form, CoNLLU)
    return tagger.column if is_alike else None


def load_tagger(path: str) -> Tagger:
    if not isinstance(tagger := load(path), Tagger):
        raise InvalidModel(
            f"{path} holds a {type(tagger).__name__}, not a tagger; pgm train makes one"
        )
    return tagger


def for_tagging(
    tagger: Tagger, path: str, arguments: Namespace
) -> Iterator[tuple[CorpusFormat, list[Sentence], list[list[Any]]]]:
    features = getattr(getattr(tagger.learnt, "tokens", tagger.learnt), "features", None)
    is_listed = features is not None and features.kind == LISTED
    kind = arguments.format or ("crfsuite" if is_listed else None)
    may_be_prose = kind is None and not (features and features.template)
    for form, sentences in read_batches(path, kind, arguments.encoding):
        if is_listed != isinstance(form, CRFsuite):
            raise InvalidQuestion(
                "the model was trained on "
                f"{'lists of features' if is_listed else 'words or columns'}, "
                f"but {form.name} is {'not ' * is_listed}in CRFsuite's format"
            )
        first, hidden = sentences[0], None
        if (
            isinstance(form, CoNLLU)
            and isinstance(tagger.column, str)
            and not tagger.column.isdecimal()
        ):
            hidden = form.label_column(first, tagger.column)
        if (
            type(form) is ColumnFormat
            and isinstance(tagger.column, int)
            and len(first.rows[0]) > tagger.column + 1
        ):
            cause = (
                f"this line has {len(first.rows[0])} columns, "
                f"but the model was trained on {tagger.column + 1}"
            )
            raise form.error(first.first_line, f"{cause}; for a sentence a line, use --format text")
        if may_be_prose and type(form) is ColumnFormat and _is_prose(sentences, tagger):
            raise form.error(
                first.first_line,
                "this line could be a sentence, or one token's columns; "
                "say which with --format text or --format columns",
            )
        may_be_prose = False
        yield (
            form,
            sentences,
            tokens_of(form, sentences, features.template if features else None, hidden),
        )


def _is_prose(sentences: list[Sentence], tagger: Tagger) -> bool:
    """Lines that stand alone, with several cells parted by spaces and no label among them."""
    labels = set(map(str, tagger.classes_))
    return all(
        len(each.rows) == 1
        and len(each.rows[0]) >= _LEAST_WORDS_OF_PROSE
        and "\t" not in each.lines[0]
        and labels.isdisjoint(each.rows[0][1:])
        for each in sentences
    )
