"""Label sentences with a trained tagger. Standard input is answered as it arrives."""

import math
import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

from pgm.chains.chain import Chain
from pgm.cli import options
from pgm.cli.sentences import add_reading, for_tagging, label_of, load_tagger
from pgm.errors import InvalidQuestion
from pgm.io.corpus_formats import CoNLLU
from pgm.io.writing import writing
from pgm.taggers.tagger import DECODERS, by_sentence


class _Answer(NamedTuple):
    paths: list[tuple[list[Any], float | None]]
    notes: list[list[str]] | None


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from pgm train or pgm.save")
    parser.add_argument(
        "data", nargs="*", default=["-"], metavar="DATA", help="default: standard input"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    add_decoding(parser)
    parser.add_argument(
        "--marginals", action="store_true", help="add LABEL/PROBABILITY for every label"
    )
    parser.add_argument(
        "--n-best",
        type=int,
        metavar="N",
        help="each sentence N times, with its rank and probability",
    )
    add_reading(parser)


def add_decoding(parser: ArgumentParser) -> None:
    parser.add_argument("--decoder", choices=DECODERS, help="default: viterbi")
    parser.add_argument(
        "--constraints", metavar="SCHEME", help="IOB2, BIOES or BMES (default: as in training)"
    )
    options.add_jobs(parser)
    options.add_max_memory(parser)


def decoding_tagger(arguments: Namespace) -> Any:
    tagger = load_tagger(arguments.model).set_params(
        max_memory=arguments.max_memory, n_jobs=arguments.jobs
    )
    return tagger.set_params(constraints=arguments.constraints or tagger.constraints)


def run(arguments: Namespace) -> None:
    if arguments.n_best is not None and (arguments.n_best < 1 or arguments.decoder == "marginal"):
        raise InvalidQuestion("--n-best takes a number from 1, and goes with the Viterbi decoder")
    tagger = decoding_tagger(arguments)
    with writing(arguments.output) if arguments.output else nullcontext(sys.stdout.buffer) as file:
        for path in arguments.data:
            for form, sentences, x in for_tagging(tagger, path, arguments):
                if not isinstance(form, CoNLLU):
                    options.refuse(
                        arguments,
                        ["label"],
                        "is for CoNLL-U; other formats get the labels as a last column",
                    )
                answers = [
                    each
                    for batch in tagger.answers(x, partial(_answers, arguments))
                    for each in batch
                ]
                heading = (
                    "# rank = {}\n# probability = {:.6g}"
                    if isinstance(form, CoNLLU)
                    else "# {} {:.6g}"
                )
                lines = []
                for sentence, (paths, notes) in zip(sentences, answers, strict=True):
                    for rank, (labels, probability) in enumerate(paths):
                        lines += [] if probability is None else [heading.format(rank, probability)]
                        lines += form.tagged(
                            sentence,
                            label_of(tagger, form, arguments),
                            list(map(str, labels)),
                            notes,
                        )
                        lines += form.after_sentence
                file.write(("\n".join(lines) + "\n").encode())
                if not arguments.output:
                    file.flush()


def _answers(arguments: Namespace, chain: Chain) -> list[_Answer]:
    paths: list[Any]
    if arguments.n_best:
        found = chain.top_k(arguments.n_best)
        paths = [
            [(each.assignment.tolist(), math.exp(each.log_probability)) for each in best]
            for best in found
        ]
    else:
        paths = [
            [(labels, None)]
            for labels in by_sentence(
                chain, DECODERS[arguments.decoder or "viterbi"](chain).tolist()
            )
        ]
    if not arguments.marginals:
        return [_Answer(each, None) for each in paths]
    forms = [str(label).replace("%", "%%") + "/%.6f" for label in chain.labels]
    notes = by_sentence(
        chain, [list(map(str.__mod__, forms, row)) for row in chain.marginals().tolist()]
    )
    return list(map(_Answer, paths, notes))
