"""Score labels: token accuracy, and entity precision, recall and F1 as conlleval counts them."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import zip_longest

from pgm.cli import options
from pgm.cli.commands import tag
from pgm.cli.sentences import add_reading, for_tagging, label_of
from pgm.errors import FormatError, InvalidQuestion
from pgm.io.corpora import read_batches
from pgm.io.corpus_formats import ColumnFormat, CorpusFormat, CRFsuite, Sentence
from pgm.taggers.evaluation import EntityCounts, evaluate

Pair = tuple[list[str], list[str]]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "gold",
        nargs="?",
        default="-",
        metavar="GOLD",
        help="alone, its last two columns are gold and predicted",
    )
    parser.add_argument(
        "predicted", nargs="?", metavar="PREDICTED", help="the same tokens with other labels"
    )
    parser.add_argument("--model", metavar="MODEL", help="predict with this tagger")
    parser.add_argument("--json", action="store_true", help="print JSON, with shares from 0 to 1")
    parser.add_argument(
        "--strict",
        action="store_true",
        help="count only well-formed entities, as seqeval's strict mode",
    )
    tag.add_decoding(parser)
    add_reading(parser)


def run(arguments: Namespace) -> None:
    if arguments.model and arguments.predicted:
        raise InvalidQuestion("give either a file of predictions or --model")
    if not arguments.model:
        options.refuse(
            arguments, ["decoder", "constraints", "jobs", "max_memory"], "goes with --model"
        )
    pairs = list(
        (_by_model if arguments.model else _in_two_files if arguments.predicted else _in_one_file)(
            arguments
        )
    )
    result = evaluate(
        [gold for gold, _ in pairs], [predicted for _, predicted in pairs], strict=arguments.strict
    )
    if not arguments.json:
        print(result)
        return
    data = {
        "tokens": result.n_tokens,
        "accuracy": result.accuracy,
        **(_data(result.entities) if result.by_kind else {}),
    }
    print(
        json.dumps(
            data | {"by_kind": {kind: _data(each) for kind, each in result.by_kind.items()}},
            indent=2,
        )
    )


def _data(counts: EntityCounts) -> dict[str, float]:
    return {
        "precision": counts.precision,
        "recall": counts.recall,
        "f1": counts.f1,
        **counts._asdict(),
    }


def _sentences(
    path: str, kind: str | None, arguments: Namespace
) -> Iterator[tuple[CorpusFormat, Sentence]]:
    for form, sentences in read_batches(path, kind, arguments.encoding):
        yield from ((form, sentence) for sentence in sentences if sentence.rows)


def _by_model(arguments: Namespace) -> Iterator[Pair]:
    tagger = tag.decoding_tagger(arguments)
    for form, sentences, x in for_tagging(tagger, arguments.gold, arguments):
        predicted = tagger.predict(x, arguments.decoder or "viterbi")
        for sentence, labels in zip(sentences, predicted, strict=True):
            yield (
                form.labels(sentence, label_of(tagger, form, arguments)),
                list(map(str, labels)),
            )


def _in_one_file(arguments: Namespace) -> Iterator[Pair]:
    golds, predictions, name = set(), set(), arguments.gold
    for form, sentence in _sentences(arguments.gold, arguments.format, arguments):
        if type(form) is not ColumnFormat:
            raise InvalidQuestion(
                f"{form.name} has one label a token; give a file of predictions too, or --model"
            )
        last, name = form.label_column(sentence, None), form.name
        own = last - 1 if arguments.label is None else form.label_column(sentence, arguments.label)
        if own == last:
            raise InvalidQuestion(
                "the last column has the predictions, so --label must name another"
            )
        gold, predicted = ([row[column] for row in sentence.rows] for column in (own, last))
        golds.update(gold)
        predictions.update(predicted)
        yield gold, predicted
    if len(golds) > 1 and len(golds & predictions) < len(predictions) / 4:
        # Such as parts of speech, and chunks.
        raise FormatError(
            f"{name}: "
            "the last two columns must be gold and predicted labels, but they are not alike"
        )


def _in_two_files(arguments: Namespace) -> Iterator[Pair]:
    # Tagging that format writes columns.
    kind = None if arguments.format == "crfsuite" else arguments.format
    both = (
        _sentences(arguments.gold, arguments.format, arguments),
        _sentences(arguments.predicted, kind, arguments),
    )
    for gold, predicted in zip_longest(*both):
        if gold is None or predicted is None:
            form, sentence = gold or predicted
            raise form.error(sentence.first_line, "the other file has ended before this sentence")
        words, others = ([row[0] for row in sentence.rows] for _, sentence in (gold, predicted))
        if len(words) != len(others) or (words != others and not isinstance(gold[0], CRFsuite)):
            raise predicted[0].error(
                predicted[1].first_line,
                f"the words are not those at line {gold[1].first_line} of {gold[0].name}",
            )
        # Tagging a file of columns adds one, which has the predictions.
        is_alike = type(gold[0]) is type(predicted[0]) and len(gold[1].rows[0]) == len(
            predicted[1].rows[0]
        )
        yield (
            gold[0].labels(gold[1], arguments.label),
            predicted[0].labels(predicted[1], arguments.label if is_alike else None),
        )
