"""CSV output, and answering a file of cases a block at a time."""

import csv
import io
import math
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from pgm.cases.rows import CodedSheet
from pgm.cli import options
from pgm.errors import listing, warn_caller
from pgm.io.source import is_number
from pgm.io.writing import writing

Columns = Sequence[Sequence[Any]]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cells: Sequence[Any]) -> Sequence[Any]:
    """A cell that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    risky = {cell for cell in set(cells) if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)}
    changes = {cell: f"'{cell}" for cell in risky if not is_number(cell)}
    return list(map(changes.get, cells, cells)) if changes else cells


@contextmanager
def csv_output(path: str | None, headings: Sequence[Any]) -> Iterator[Callable[[Columns], None]]:
    """A function that writes rows, given as columns, to a file that appears only once it is whole."""
    from tqdm import tqdm

    shows_progress = bool(path) or not sys.stdout.isatty()
    with (
        writing(path) if path else nullcontext(sys.stdout.buffer) as file,
        tqdm(
            unit=" rows", unit_scale=True, delay=1.0, leave=False, disable=None if shows_progress else True
        ) as progress,
    ):

        def write(columns: Columns) -> None:
            text = io.StringIO()
            csv.writer(text).writerows(zip(*columns, strict=True))
            file.write(text.getvalue().encode())
            progress.update(len(columns[0]) if columns else 0)

        write([[heading] for heading in as_text(list(map(str, headings)))])
        yield write


def answer_rows(arguments: Namespace) -> None:
    """Each row as it came, then the posteriors or the argmax, then its log-likelihood."""
    typed = options.Typed(arguments)
    typed.model.check_complete()
    engine, evidence, variables = typed.engine(), typed.evidence(), typed.model.variables
    coded = CodedSheet(arguments.rows, variables, options.reading(arguments))
    asked, question = typed.names(arguments.names) or None, arguments.question
    names = [] if question == "log_partition" else asked or list(variables)
    if question == "argmax":
        added = [name for name in names if name not in coded.places]
    else:
        added = [f"P({name}={state})" for name in names for state in variables[name].states]
    log_z, n_impossible, impossible = engine.log_partition(**evidence), 0, list[int]()
    with csv_output(arguments.output, [*coded.sheet.headings, *added, "log_likelihood"]) as write:
        for block, cases in coded.blocks():
            columns = np.array(as_text(block.spellings), object)[block.columns].tolist()
            with np.errstate(invalid="ignore"):
                log_likelihoods = np.nan_to_num(
                    engine.log_partition_batch(cases, **evidence) - log_z, nan=-np.inf, neginf=-np.inf
                )
            is_impossible = log_likelihoods == -math.inf
            with warnings.catch_warnings(action="ignore"):  # impossible rows are reported once, by line
                if question == "argmax":
                    for name, states in engine.argmax_batch(cases, asked, **evidence).assignment.items():
                        place = coded.places.get(name, len(columns))
                        before = columns[place] if name in coded.places else ""
                        columns[place : place + 1] = [
                            np.where(is_impossible, np.array(before, object), _cells(states)).tolist()
                        ]
                elif names:
                    for table in engine.marginals_batch(cases, asked, **evidence).values():
                        columns += np.where(is_impossible, "", table.T.astype(object)).tolist()
            write([*columns, log_likelihoods.tolist()])
            n_impossible += int(is_impossible.sum())
            impossible = [*impossible, *block.lines[is_impossible].tolist()][:20]
    if n_impossible:
        warn_caller(f"{n_impossible:,} of the rows cannot happen, and have no answer: see line {listing(impossible)}")


def _cells(states: Any) -> Any:
    return np.fromiter(as_text(states.tolist()), object, len(states))
