"""Write exact samples of a model as CSV."""

from argparse import ArgumentParser, Namespace

from pgm.arguments import checked_count, seeded
from pgm.cli import options
from pgm.cli.csv_output import csv_output, rows_per_block, state_cells

_MOST_CELLS = 2**22


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "names", nargs="*", default=[], metavar="NAME", help="the columns (default: every variable)"
    )
    parser.add_argument("-n", "--count", type=int, default=1000, help="rows (default: %(default)s)")
    parser.add_argument("--seed", type=int, help="for the same rows each time")
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    options.add_evidence(parser)
    options.add_engine(parser)


def run(arguments: Namespace) -> None:
    typed = options.Typed(arguments)
    random = seeded(arguments.seed)
    n = checked_count(arguments.count, "-n")
    engine = typed.engine()
    evidence = typed.evidence()
    names = typed.names(arguments.names) or list(typed.model.variables)
    per_block = rows_per_block(len(names), engine.max_memory, _MOST_CELLS)
    engine.sample(0, names, **evidence)  # any error comes before the header does
    with csv_output(arguments.output, names) as write:
        for start in range(0, n, per_block):
            drawn = engine.sample(min(per_block, n - start), names, **evidence, seed=random)
            write([state_cells(column) for column in drawn.values()])
