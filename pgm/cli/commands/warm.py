"""Compile every kernel now, so that no later command or program waits for one."""

from argparse import ArgumentParser, Namespace

from pgm.cli import options
from pgm.warming import WORK, warm


def configure(parser: ArgumentParser) -> None:
    kinds = ", ".join(WORK)
    parser.add_argument("work", nargs="*", metavar="WORK", help=f"{kinds} (default: all)")
    options.add_jobs(parser)


def run(arguments: Namespace) -> None:
    warm(arguments.work or None, n_jobs=arguments.jobs)
