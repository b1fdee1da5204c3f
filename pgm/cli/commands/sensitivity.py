"""Rank the table entries that a posterior depends on most."""

from argparse import ArgumentParser, Namespace

from pgm.cli import events
from pgm.cli.json_output import as_json
from pgm.factors.display import columns
from pgm.inference.questions.sensitivity import Entry


def configure(parser: ArgumentParser) -> None:
    events.add_event(parser)
    parser.add_argument("--top", type=int, default=10, metavar="N", help="entries (default: 10)")
    parser.add_argument(
        "--to", type=float, metavar="P", help="the smallest changes that bring the posterior to P"
    )


def run(arguments: Namespace) -> None:
    found = events.answer(arguments, "sensitivity")
    entries: list[tuple[Entry, dict[str, float]]]
    if arguments.to is None:
        entries, rows = (
            [(each, {}) for each in found.ranked(arguments.top)],
            found.rows(arguments.top),
        )
    else:
        changes = found.changes_to(arguments.to, arguments.top)
        entries = [(entry, {"needed": value}) for entry, value in changes]
        rows = [["entry", "value", f"for {arguments.to:g}"]]
        rows += [[entry.label, f"{entry.value:.6g}", f"{value:.6g}"] for entry, value in changes]
    listed = [
        {"entry": each.label, "value": each.value, "derivative": each.derivative, **more}
        for each, more in entries
    ]
    table = (
        columns(rows)
        if entries
        else "no one entry can do that"
        if arguments.to
        else "no entry moves it"
    )
    data = {"posterior": found.posterior, "entries": listed}
    print(as_json(data) if arguments.json else f"{found.heading}\n{table}")
