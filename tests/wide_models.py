"""Models that no one plan can eliminate, for tests and benchmarks of the search."""

from itertools import combinations

import numpy as np

import pgm

# Arto Inkala's, of 2012.
HARD_SUDOKU = "800000000003600000070090200050007000000045700000100030001000068008500010090000400"


def sudoku(digits):
    """Pairwise inequalities on 81 cells, and the clues."""

    def groups(cell):
        row, column = divmod(cell, 9)
        return {("row", row), ("column", column), ("box", row // 3, column // 3)}

    mrf = pgm.MRF()
    pairs = [(a, b) for a, b in combinations(range(81), 2) if groups(a) & groups(b)]
    for cell in range(81):
        mrf.add_variable(pgm.Variable(cell, 9))
    mrf.add_factors(np.array(pairs), 1 - np.eye(9))
    return mrf, {cell: int(digit) - 1 for cell, digit in enumerate(digits) if digit != "0"}


def cells_and_edges(n_rows, n_columns):
    """The scopes of a grid's factors."""
    cells = np.arange(n_rows * n_columns).reshape(n_rows, n_columns)
    ends = [(cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])]
    return cells.reshape(-1, 1), np.vstack(
        [np.column_stack([a.ravel(), b.ravel()]) for a, b in ends]
    )
