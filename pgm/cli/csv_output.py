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
from numpy.typing import NDArray

from pgm.cases.formulas import guarded, is_formula
from pgm.cases.rows import CaseFile, Cases, with_states
from pgm.cases.sheets import RowBlock
from pgm.cli import options
from pgm.errors import listing, warn_caller
from pgm.factors.spelling import Labels
from pgm.factors.variable import Name
from pgm.inference.base import warn_if_shown
from pgm.io.writing import writing

Columns = Sequence[Sequence[Any]]
_BYTES_PER_CELL = (
    400  # as a number, a Python object and text, with room for the engine's own tables
)
_MOST_CELLS = 2**19


def rows_per_block(n_columns: int, max_memory: float, most_cells: int = _MOST_CELLS) -> int:
    return max(1, int(min(most_cells, max_memory / _BYTES_PER_CELL)) // max(n_columns, 1))


def state_cells(states: NDArray[Any]) -> list[Any]:
    """States as cells that a spreadsheet keeps as text, and that pgm reads back as those states."""
    listed = states.tolist()
    if states.dtype != object:
        return list(listed)
    return list(map({state: guarded(str(state)) for state in set(listed)}.__getitem__, listed))


def _kept_cells(cells: list[str]) -> list[str]:
    changes = {cell: f"'{cell}" for cell in set(cells) if is_formula(cell)}
    return list(map(changes.get, cells, cells)) if changes else cells


@contextmanager
def csv_output(path: str | None, headings: Sequence[Any]) -> Iterator[Callable[[Columns], None]]:
    """A function that writes rows, given as columns, to a file that appears once whole."""
    from tqdm import tqdm

    shows_progress = bool(path) or not sys.stdout.isatty()
    disable = None if shows_progress else True
    with (
        writing(path) if path else nullcontext(sys.stdout.buffer) as file,
        tqdm(unit=" rows", unit_scale=True, delay=1.0, leave=False, disable=disable) as progress,
    ):

        def write(columns: Columns) -> None:
            text = io.StringIO()
            csv.writer(text).writerows(zip(*columns, strict=True))
            file.write(text.getvalue().encode())
            progress.update(len(columns[0]) if columns else 0)

        write([[guarded(str(heading))] for heading in headings])
        yield write


def answer_rows(arguments: Namespace) -> None:
    """Each row as it came, then the posteriors or the argmax, then its log-likelihood."""
    answers = _Answers(arguments)
    file, headings = answers.file, answers.headings
    always_shown, n_impossible, impossible, is_empty = answers.asked or [], 0, list[int](), True
    with csv_output(arguments.output, headings) as write:
        for block in file.sheet.blocks(rows_per_block(len(headings), answers.engine.max_memory)):
            cases = file.cases_in([block])
            with warnings.catch_warnings(action="ignore"):  # each is given once, for the whole file
                columns, is_impossible = answers.columns(block, cases)
            write(columns)
            always_shown = [name for name in always_shown if cases.shows(name).all()]
            is_empty = False
            n_impossible += int(is_impossible.sum())
            impossible = [*impossible, *np.compress(is_impossible, block.lines).tolist()][:20]
    warn_if_shown([] if is_empty else always_shown)
    if n_impossible:
        warn_caller(
            f"{n_impossible:,} of the rows cannot happen, and have no answer: "
            f"see line {listing(impossible)}"
        )


class _Answers:
    def __init__(self, arguments: Namespace) -> None:
        typed = options.Typed(arguments)
        typed.model.check_complete()
        variables, reading = typed.model.variables, typed.reading()
        self.engine = typed.engine()
        self._evidence = typed.evidence()
        self._question = arguments.question
        self.file = CaseFile(arguments.rows, with_states(variables, reading.states), reading)
        self.asked: list[Name] | None = typed.names(arguments.names) or None
        self._log_partition = self.engine.log_partition(**self._evidence)
        names, own = self.asked or list(variables), self.file.sheet.headings
        added: list[Any] = []
        if self._question == "argmax":
            # A prediction for a column that was left out stands beside it, under another heading.
            absent = (name for name in names if name not in self.file.layout.places)
            taken = Labels(own)
            added = [name if taken.find(name) is None else f"argmax({name})" for name in absent]
        elif self._question == "marginals":
            added = [f"P({name}={state})" for name in names for state in variables[name].states]
        self.headings = [*own, *added, "log_likelihood"]

    def columns(self, block: RowBlock, cases: Cases) -> tuple[Columns, NDArray[np.bool_]]:
        """The cells to write for some rows, and which of the rows are impossible."""
        columns: list[Any] = [
            _kept_cells(block.column(place)) for place in range(len(self.file.sheet.headings))
        ]
        log_partitions = self.engine.log_partition_batch(cases, **self._evidence)
        is_impossible = log_partitions == -math.inf
        if self._question == "argmax":
            best = self.engine.argmax_batch(cases, self.asked, **self._evidence)
            for name, states in best.assignment.items():
                place = self.file.layout.places.get(name, len(columns))
                before = np.array(columns[place] if place < len(columns) else "", object)
                filled = np.where(is_impossible, before, np.array(state_cells(states), object))
                columns[place : place + 1] = [filled.tolist()]
        elif self._question == "marginals":
            for table in self.engine.marginals_batch(cases, self.asked, **self._evidence).values():
                columns += np.where(is_impossible, "", table.T.astype(object)).tolist()
        log_partitions[~is_impossible] -= self._log_partition
        return [*columns, log_partitions.tolist()], is_impossible
