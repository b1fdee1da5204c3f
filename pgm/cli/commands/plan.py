"""Show how a query would be answered and what it would cost, without running it."""

import json
from argparse import ArgumentParser, Namespace

from pgm.cli import options
from pgm.cli.commands import query


def configure(parser: ArgumentParser) -> None:
    query.add_questions(parser)


def run(arguments: Namespace) -> None:
    typed = options.Typed(arguments)
    question = arguments.question if arguments.top is None else "top_k"
    names = typed.names(arguments.names) or list(typed.model.variables)
    plan = typed.engine().plan(
        question, names if arguments.names or question == "marginal" else None, **typed.evidence()
    )
    fields = ("question", "order", "sliced", "width", "work", "peak_bytes", "steps")
    print(
        json.dumps({field: getattr(plan, field) for field in fields}, indent=2)
        if arguments.json
        else plan
    )
