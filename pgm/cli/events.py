"""What the commands about one event's posterior share."""

from argparse import ArgumentParser, Namespace
from typing import Any

import pgm
from pgm.cli import options


def add_event(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "event", nargs="+", metavar="NAME=STATE", help="whose posterior it is about"
    )
    options.add_evidence(parser)
    options.add_engine(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="a tornado chart, as .svg or .png")
    parser.add_argument("--json", action="store_true", help="print JSON, at full precision")


def answer(arguments: Namespace, question: str) -> Any:
    typed = options.Typed(arguments)
    found = getattr(typed.engine(), question)(typed.findings(arguments.event), **typed.evidence())
    if arguments.output:
        pgm.draw(found, arguments.output)
    return found
