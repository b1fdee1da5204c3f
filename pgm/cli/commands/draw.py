"""Draw a model as SVG or PNG."""

import sys
from argparse import ArgumentParser, Namespace

from pgm.cli import options
from pgm.drawing import draw
from pgm.models.model import Model


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="ending in .svg or .png (default: SVG on standard output)",
    )
    options.add_evidence(parser)
    parser.add_argument(
        "--posteriors", action="store_true", help="put each variable's posterior in its node"
    )
    parser.add_argument("--positions", action="store_true", help="keep the file's own layout")
    parser.add_argument(
        "--claim", help='shade what a claim like "A _|_ B | C" is given, and mark an open path'
    )
    parser.add_argument(
        "--as", dest="kind", choices=["mrf", "factor-graph"], help="convert the model first"
    )


def run(arguments: Namespace) -> None:
    typed = options.Typed(arguments)
    model: Model = typed.model
    if arguments.kind:
        model = model.to_mrf() if arguments.kind == "mrf" else model.to_factor_graph()
    verdict, evidence = None, typed.evidence()
    if arguments.claim:
        x, y, given, context = typed.claim(arguments.claim)
        evidence["given"] |= context
        verdict = model.separated(x, y, list(dict.fromkeys([*given, *evidence["given"]])))
    picture = draw(
        model,
        arguments.output,
        **evidence,
        posteriors=arguments.posteriors,
        verdict=verdict,
        positions=arguments.positions,
    )
    if not arguments.output:
        sys.stdout.buffer.write(picture.svg.encode())
