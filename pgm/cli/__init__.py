"""The `pgm` command. Each subcommand's module has `configure(parser)` and `run(arguments)`."""

import argparse
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from pgm import __version__
from pgm.cli.options import INTERRUPTED, connected
from pgm.errors import PGMError

_COMMANDS = ["query", "plan", "explain", "sensitivity", "check", "draw", "sample", "fit"]
_COMMANDS += ["decide", "learn", "info", "convert", "uai", "train", "tag", "score", "warm"]
_ERROR, _PIPE_CLOSED = 2, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PGMError(f"{message} (see '{self.prog} --help')")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with warnings.catch_warnings(), _unwinding_on_signals():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            status = _dispatch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except BrokenPipeError:
        # Or the flush at exit fails again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        _say(
            "error", "this machine ran out of memory; a lower --max-memory keeps within what it has"
        )
    except (PGMError, UnicodeEncodeError) as error:
        _say("error", error)
    else:
        return status
    return _ERROR


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP end the command as an exception does, so it leaves no draft file."""

    def stop(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    caught = [
        number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in caught:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _dispatch(argv: Sequence[str]) -> int:
    parser = _Parser(
        prog="pgm", description="Inference, learning and tagging with discrete graphical models."
    )
    parser.add_argument("--version", action="version", version=f"pgm {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    modules = {
        name: import_module(f"pgm.cli.commands.{name}")
        for name in (argv[:1] if argv and argv[0] in _COMMANDS else _COMMANDS)
    }
    for name, module in modules.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    if not argv or argv[0] not in _COMMANDS:
        parser.parse_args(argv[:1] or ["--help"])  # prints help, the version or an error, and ends
    # Only a parser without subcommands can take names on both sides of an option.
    arguments = commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    with connected(arguments):
        return modules[argv[0]].run(arguments) or 0


def _say(kind: str, message: object) -> None:
    print(f"pgm: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)
