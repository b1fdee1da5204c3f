"""Weigh what each finding does to a posterior, and find those that conflict."""

from argparse import ArgumentParser, Namespace

from pgm.cli import events
from pgm.cli.json_output import as_json


def configure(parser: ArgumentParser) -> None:
    events.add_event(parser)


def run(arguments: Namespace) -> None:
    found = events.answer(arguments, "explain")
    data = {
        "posterior": found.posterior,
        "conflict": found.conflict,
        "conflicting": list(map(str, found.conflicting)),
        "findings": {str(name): each._asdict() for name, each in found.items()},
    }
    print(as_json(data) if arguments.json else found)
