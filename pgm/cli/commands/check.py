"""Settle independence claims, and say why."""

import dataclasses
import json
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from pgm.cases.rows import read_cases
from pgm.cli import options
from pgm.cli.notation import is_claim
from pgm.errors import FormatError, InvalidQuestion, PGMError
from pgm.inference.questions.independence import FALSE, GUARANTEED, ONLY_THESE_NUMBERS, Independence
from pgm.io.source import read_source
from pgm.learn.significance import implied_claims, run_tests
from pgm.models.structure import Claim

_STATUS = {FALSE: 1, ONLY_THESE_NUMBERS: 3, GUARANTEED: 0}  # the worst first; 2 is for errors


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "claims",
        nargs="*",
        default=[],
        metavar="CLAIM",
        help='like "A _|_ B, C | D, E=yes", or a file of one a line',
    )
    parser.add_argument(
        "--tolerance", type=float, help="the largest gap that counts as none (default: 1e-9)"
    )
    parser.add_argument(
        "--data",
        metavar="CASES",
        help="test against a CSV file; without a claim, all that the graph implies",
    )
    parser.add_argument(
        "--alpha", type=float, help="the chance of any false rejection (default: 0.05)"
    )
    options.add_cases(parser)
    options.add_engine(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, at full precision")
    parser.epilog = (
        "Exit status: 0 if the graph guarantees every claim, 1 if any is false, "
        "3 if any holds only for these numbers."
    )


def run(arguments: Namespace) -> int:
    typed = options.Typed(arguments)
    claims = [claim for text in arguments.claims for claim in _claims(typed, text, arguments)]
    if arguments.data:
        options.refuse(arguments, ["tolerance", *options.ENGINE_OPTIONS], "does not go with --data")
        return _against_data(typed, claims, arguments)
    if not claims:
        raise InvalidQuestion("give a claim, or --data to test all that the graph implies")
    options.refuse(arguments, ["alpha", *options.CASE_OPTIONS], "goes with --data")
    engine, tolerance = typed.engine(), options.given_in(arguments, ["tolerance"])
    verdicts = [
        engine.independent(x, y, given, **tolerance, context=context)
        for x, y, given, context in claims
    ]
    print(
        json.dumps(list(map(_data, verdicts)), indent=2)
        if arguments.json
        else "\n".join(map(repr, verdicts))
    )
    return next(
        status for word, status in _STATUS.items() if any(each.verdict == word for each in verdicts)
    )


def _claims(typed: options.Typed, text: str, arguments: Namespace) -> list[Any]:
    if is_claim(text) or not os.path.exists(text):
        return [typed.claim(text)]
    source, claims = read_source(text, arguments.encoding), []
    for number, line in enumerate(source.text.split("\n")):
        if claim := f" {line}".expandtabs().partition(" #")[0].strip():
            try:
                claims.append(typed.claim(claim))
            except PGMError as error:
                raise source.error(0, error, lines_later=number) from None
    if not claims:
        raise FormatError(f"{text}: the file has no claim")
    return claims


def _against_data(typed: options.Typed, claims: list[Any], arguments: Namespace) -> int:
    model = typed.model
    cases = read_cases(arguments.data, model.declared, typed.reading())
    alpha = options.given_in(arguments, ["alpha"])
    named = [(Claim(x, y, [*given, *context]), context) for x, y, given, context in claims]
    tests = run_tests(
        cases, named or [(claim, {}) for claim in implied_claims(model, cases)], **alpha
    )
    rejected = [test for test in tests if not test]
    if arguments.json:
        print(
            json.dumps(
                [
                    dataclasses.asdict(test) | {"claim": str(test.claim), "verdict": test.verdict}
                    for test in tests
                ],
                indent=2,
            )
        )
    elif named:
        print(*tests, sep="\n")
    else:
        n_weak = sum(test.is_sparse or not test.degrees_of_freedom for test in tests)
        print(
            *rejected,
            f"the data reject {len(rejected)} of {len(tests)} implied claims; "
            f"{n_weak} had sparse counts",
            sep="\n",
        )
    return _STATUS[FALSE] if rejected else 0


def _data(verdict: Independence) -> dict[str, Any]:
    separation, example = verdict.separated, verdict.counterexample
    return {
        **separation.claim._asdict(),
        "context": verdict.context,
        "verdict": verdict.verdict,
        "gap": verdict.gap,
        "mutual_information": verdict.mutual_information,
        "counterexample": example and dataclasses.asdict(example),
        "path": separation.path,
        "blockers": separation.blockers,
    }
