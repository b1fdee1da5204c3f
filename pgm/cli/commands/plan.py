"""Show how a query would be answered and what it would cost, or each step's numbers."""

from argparse import ArgumentParser, Namespace
from typing import Any

import pgm
from pgm.cli import options
from pgm.cli.commands import query
from pgm.cli.json_output import as_json
from pgm.factors.factor import Factor

_FIELDS = ("question", "order", "sliced", "width", "work", "peak_bytes", "steps")


def configure(parser: ArgumentParser) -> None:
    query.add_questions(parser)
    parser.add_argument("--trace", action="store_true", help="run it, and print every factor")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="its induced graph and junction tree, as .svg or .png",
    )


def run(arguments: Namespace) -> None:
    typed = options.Typed(arguments)
    question = arguments.question if arguments.top is None else "top_k"
    names = typed.names(arguments.names) or list(typed.model.variables)
    asked = names if arguments.names or question == "marginal" else None
    engine, evidence = typed.engine(), typed.evidence()
    plan = engine.plan(question, asked, **evidence)
    if arguments.output:
        pgm.draw(plan, arguments.output)
    if not arguments.trace:
        print(
            as_json({field: getattr(plan, field) for field in _FIELDS}) if arguments.json else plan
        )
        return
    trace = engine.trace(question, asked, **evidence)
    if not arguments.json:
        print(trace.text())
        return
    steps = [
        {
            "variable": step.variable,
            "operation": step.operation,
            "inputs": list(map(_as_data, step.inputs)),
            "factor": _as_data(step.factor),
        }
        for step in trace
    ]
    choices = [[each.variable, each.state] for each in trace.choices]
    print(as_json({"steps": steps, "result": _as_data(trace.result), "choices": choices}))


def _as_data(factor: Factor) -> dict[str, Any]:
    return {"name": factor.name, "variables": factor.names, "log_table": factor.log_values.tolist()}
