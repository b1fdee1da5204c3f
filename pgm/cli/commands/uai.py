"""Solve a task of the UAI inference competitions, and print its result format."""

import math
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pgm.cli import options
from pgm.cli.explanations import scores_text
from pgm.errors import InvalidQuestion
from pgm.io.formats.uai import load_query
from pgm.runtime.ragged import Floats


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("evidence", nargs="?", metavar="EVIDENCE", help="a UAI evidence file")
    parser.add_argument(
        "--task", required=True, type=str.upper, choices=["PR", "MAR", "MAP", "MPE", "MMAP"]
    )
    parser.add_argument(
        "--query", metavar="FILE", help="the variables that MMAP maximises (default: MODEL.query)"
    )
    options.add_engine(parser)
    options.add_methods(parser)


def run(arguments: Namespace) -> int:
    is_sampled = arguments.method == "monte-carlo"
    if arguments.task in ("PR", "MAR") and not is_sampled:
        options.refuse(
            arguments, ["time_limit"], "goes with --task MAP, MPE or MMAP, or --method monte-carlo"
        )
    if arguments.task != "MMAP":
        options.refuse(arguments, ["query"], "goes with --task MMAP")
    typed = options.Typed(arguments)
    engine, given = typed.engine(), typed.observations_in(arguments.evidence)
    variables = list(typed.model.variables.values())
    solution: list[float]
    status = 0
    if arguments.task == "PR":
        solution = [engine.log_partition(given) / math.log(10)]
        errors = [engine.report.log_partition_error / math.log(10)] if is_sampled else []
    elif arguments.task == "MAR":
        marginals = engine.marginals(given=given)
        solution = _with_sizes([each.values for each in marginals.values()])
        errors = _with_sizes(list(marginals.errors.values())) if is_sampled else []
    else:
        is_marginal = arguments.task == "MMAP"
        asked = _query(arguments, len(variables)) if is_marginal else range(len(variables))
        best, status = typed.argmax(engine, [variables[number].name for number in asked], given)
        if best.gap and arguments.method == "exact":  # the format has no place for it
            print(f"pgm: {repr(best.report).strip('<>')}: {scores_text(best)}", file=sys.stderr)
        states = given | best.assignment
        solution = [len(asked)]
        for number in asked:
            position = variables[number].index(states[variables[number].name])
            solution += [number, position] if is_marginal else [position]
    print(arguments.task)
    print(*solution)
    if is_sampled:  # the format has no place for these
        print(f"pgm: {repr(engine.report).strip('<>')}", file=sys.stderr)
        print("pgm: standard errors:", *errors, file=sys.stderr)
    return status


def _with_sizes(tables: list[Floats]) -> list[float]:
    return [len(tables), *(number for each in tables for number in (each.size, *each.tolist()))]


def _query(arguments: Namespace, n_variables: int) -> list[int]:
    path = arguments.query or f"{arguments.model.removesuffix('.gz')}.query"
    if not arguments.query and not Path(path).exists():
        raise InvalidQuestion(
            f"MMAP needs its query variables: give --query FILE, or put them in {path}"
        )
    asked = load_query(path, arguments.encoding)
    if max(asked, default=0) >= n_variables:
        raise InvalidQuestion(f"{path}: the model has no variable {max(asked)}")
    return asked
