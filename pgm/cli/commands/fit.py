"""Learn a model's tables from a CSV file of cases."""

from argparse import ArgumentParser, Namespace

from pgm.cli import options
from pgm.io.files import check_destination, save
from pgm.learn.fitting import fit


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("data", metavar="CASES", help="a CSV file with a column a variable")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="for the fitted model"
    )
    parser.add_argument(
        "--pseudocount", type=float, default=0.0, help="joins each count (default: 0)"
    )
    parser.add_argument(
        "--max-iterations", type=int, default=1000, metavar="N", help="default: %(default)s"
    )
    parser.add_argument(
        "--fixed", action="append", metavar="NAME", help="a DGM's table to keep; repeatable"
    )
    parser.add_argument(
        "--tied", action="append", metavar="A,B,...", help="a DGM's tables that are one; repeatable"
    )
    parser.add_argument(
        "--prior-weight", type=float, metavar="N", help="cases that the present tables are worth"
    )
    parser.add_argument("--tolerance", type=float, default=1e-7, help="default: %(default)g")
    parser.add_argument("--seed", type=int, default=0, help="for the start of hidden variables")
    options.add_cases(parser)
    options.add_max_memory(parser)
    options.add_max_work(parser)
    options.add_scheduler(parser)


def run(arguments: Namespace) -> None:
    typed = options.Typed(arguments)
    check_destination(typed.model, arguments.output)
    if not typed.model.structure.is_directed:
        options.refuse(arguments, ["fixed", "tied"], "names the tables of a DGM")
    names = [
        "pseudocount",
        "prior_weight",
        "max_iterations",
        "tolerance",
        "seed",
        "executor",
        "max_memory",
        "max_work",
    ]
    fitted = fit(
        typed.model,
        arguments.data,
        fixed=typed.names(arguments.fixed or []),
        tied=[typed.names(each.split(",")) for each in arguments.tied or []],
        **options.given_in(arguments, names),
        **typed.reading()._asdict(),
    )
    save(fitted, arguments.output)
    print(repr(fitted.report).strip("<>"))
