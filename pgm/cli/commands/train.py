"""Train a tagger on CoNLL columns, CoNLL-U or CRFsuite's format."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from pgm.cli import options
from pgm.cli.sentences import add_reading, load_tagger, tokens_of
from pgm.errors import InvalidQuestion
from pgm.io.corpora import read_batches
from pgm.io.corpus_formats import CONLLU_COLUMNS, CoNLLU
from pgm.io.files import check_destination, save
from pgm.io.source import read_source
from pgm.taggers.attributes.templates import read_template
from pgm.taggers.hmm_tagger import HMMTagger
from pgm.taggers.loglinear import CRF, LogLinear
from pgm.taggers.memm import MEMM
from pgm.taggers.tagger import Tagger

_MODELS: dict[str, type[Tagger]] = {"crf": CRF, "memm": MEMM, "hmm": HMMTagger}
_PARAMETERS: dict[str, dict[str, Any]] = {
    "template": {
        "metavar": "FILE",
        "help": "in CRF++'s syntax (default: built-in features of the first column)",
    },
    "c1": {"type": float, "help": "the L1 penalty (default: 0)"},
    "c2": {"type": float, "help": "the L2 penalty (default: 1)"},
    "markov_order": {
        "type": int,
        "metavar": "N",
        "help": "0, 1 or 2 (default: 1, and 2 for an HMM)",
    },
    "max_segment": {"type": int, "metavar": "N", "help": "score whole entities of up to N tokens"},
    "min_freq": {"type": float, "metavar": "N", "help": "drop what is seen fewer times"},
    "all_possible_states": {
        "action": "store_true",
        "help": "a weight for each attribute with every label",
    },
    "all_possible_transitions": {
        "action": "store_true",
        "help": "a weight for every pair of labels",
    },
    "transition_attributes": {
        "action": "append",
        "metavar": "START",
        "help": "these attributes score pairs too",
    },
    "constraints": {"metavar": "SCHEME", "help": "IOB2, BIOES or BMES, in training and in tagging"},
    "max_iterations": {"type": int, "metavar": "N", "help": "default: 2000"},
    "delta": {
        "type": float,
        "help": "stop when ten iterations gain less than this share (default: 4e-5)",
    },
    "verbose": {"action": "store_true", "help": "print the objective at each iteration"},
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="labelled files, or - for standard input"
    )
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="for the tagger")
    parser.add_argument(
        "--model", choices=_MODELS, default="crf", type=str.lower, help="default: crf"
    )
    for name, details in _PARAMETERS.items():
        parser.add_argument(_flag(name), default=SUPPRESS, **details)
    parser.add_argument(
        "--word-list",
        action="append",
        default=[],
        metavar="FILE",
        help="a phrase a line, for --max-segment",
    )
    parser.add_argument("--warm-start", metavar="MODEL", help="start from this tagger's weights")
    parser.add_argument(
        "--missing", action="append", default=[], metavar="MARK", help="stands for an unknown label"
    )
    add_reading(parser)
    options.add_jobs(parser)
    options.add_max_memory(parser)
    options.add_scheduler(parser)


def run(arguments: Namespace) -> None:
    tagger = _MODELS[arguments.model](max_memory=arguments.max_memory, n_jobs=arguments.jobs)  # type: ignore[call-arg]
    given = {name: value for name, value in vars(arguments).items() if name in _PARAMETERS}
    if arguments.format == "segmented":
        given.setdefault("constraints", "BMES")
    if arguments.warm_start:
        given["warm_start"] = True
    if arguments.word_list:
        lines = (
            read_source(path, arguments.encoding).text.splitlines() for path in arguments.word_list
        )
        given["word_lists"] = {
            str(n): list(filter(str.strip, each)) for n, each in enumerate(lines)
        }
    if arguments.executor is not None:
        given["executor"] = arguments.executor
    if strangers := given.keys() - tagger.defaults().keys():
        raise InvalidQuestion(f"{_flag(min(strangers))} does not go with --model {arguments.model}")
    check_destination(tagger, arguments.output)
    template = read_template(given["template"], arguments.encoding) if "template" in given else None
    tagger.set_params(**given | ({"template": template.text + "\n"} if template else {}))
    if arguments.warm_start:
        if not isinstance(earlier := load_tagger(arguments.warm_start), LogLinear):
            raise InvalidQuestion(
                f"{arguments.warm_start} is an HMM, which has no weights to start from"
            )
        tagger.learnt = earlier.learnt
    y: list[list[Any]] = []
    save(tagger.fit(_sentences(arguments, tagger, template, y), y), arguments.output)
    summary = f"{len(y):,} sentences, {sum(map(len, y)):,} tokens, {len(tagger.classes_):,} labels"
    if isinstance(tagger, LogLinear):
        summary += f", {tagger.n_weights_:,} weights; {repr(tagger.report_).strip('<>')}"
    print(summary)


def _sentences(
    arguments: Namespace, tagger: Tagger, template: Any, y: list[list[Any]]
) -> Iterator[Any]:
    """As they are read, so that they need not all be held. Their labels go to `y` meanwhile."""
    shared = dict.fromkeys(arguments.missing)  # one text for each label, and None for the marks
    for path in arguments.data:
        for form, sentences in read_batches(path, arguments.format, arguments.encoding):
            column = form.label_column(sentences[0], arguments.label)
            x = tokens_of(form, sentences, template, column)
            for labels in (form.labels(each, arguments.label) for each in sentences):
                labels[:] = map(shared.setdefault, labels, labels)  # in place, for its weight
                y.append(labels)
            if isinstance(form, CoNLLU):
                tagger.column = CONLLU_COLUMNS[column]
            else:  # as text if it is not the last, since it then has to be named
                tagger.column = (
                    column if column == form.label_column(sentences[0], None) else str(column)
                )
            yield from x


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-").replace("executor", "scheduler").replace("lists", "list")
