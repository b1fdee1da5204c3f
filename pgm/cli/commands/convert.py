"""Save a model in another format."""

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
        help="ending in .bif, .xml, .net, .xdsl, .uai or .json",
    )
    parser.add_argument(
        "-o", "--output", dest="named_output", metavar="OUTPUT", help="the same, as an option"
    )


def run(arguments: Namespace) -> None:
    if (arguments.output is None) == (arguments.named_output is None):
        raise InvalidQuestion("name one file to write")
    save(options.Typed(arguments).model, arguments.output or arguments.named_output)
