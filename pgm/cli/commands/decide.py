"""Find an influence diagram's best policies and their expected utility."""

from argparse import ArgumentParser, Namespace

from pgm.cli import options
from pgm.errors import InvalidQuestion
from pgm.factors.display import columns


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "--value-of",
        action="append",
        metavar="NAME",
        help="what learning it is worth; repeat for several together",
    )
    parser.add_argument("--before", metavar="DECISION", help="when it would be learnt")
    options.add_evidence(parser)
    options.add_engine(parser)


def run(arguments: Namespace) -> None:
    typed = options.Typed(arguments)
    engine, evidence = typed.engine(), typed.evidence()
    if (arguments.value_of is None) != (arguments.before is None):
        raise InvalidQuestion("--value-of and --before go together")
    if arguments.value_of:
        names, decision = typed.names(arguments.value_of), typed.name(arguments.before)
        print(
            f"value of information: {engine.value_of_information(names, decision, **evidence):.8g}"
        )
        return
    strategy = engine.decide(**evidence)
    print(f"expected utility: {strategy.expected_utility:.8g}")
    for policy in strategy.policies.values():
        print(f"\n{columns(policy.rows(most=None))}")
