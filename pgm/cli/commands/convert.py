"""Save a model in another format."""

import os
from argparse import ArgumentParser, Namespace

from pgm.cli import options
from pgm.errors import InvalidQuestion
from pgm.io.files import save


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "output",
        nargs="?",
        metavar="OUTPUT",
        help="ending in .bif, .xml, .net, .xdsl, .uai or .json; or .pgm or .crfsuite",
    )
    parser.add_argument(
        "-o", "--output", dest="named_output", metavar="OUTPUT", help="the same, as an option"
    )


def run(arguments: Namespace) -> None:
    if (arguments.output is None) == (arguments.named_output is None):
        raise InvalidQuestion("name one file to write")
    is_file = os.path.exists(arguments.model)  # which may hold any kind of model
    model = options.load_model(arguments) if is_file else options.Typed(arguments).model
    save(model, arguments.output or arguments.named_output)
