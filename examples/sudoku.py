"""Sudoku is 27 constraints. The argmax solves it, and a count shows that nothing else does."""

import pgm

PUZZLE = "53..7.... 6..195... .98....6. 8...6...3 4..8.3..1 7...2...6 .6....28. ...419..5 ....8..79"
ROWS = PUZZLE.split()

cells = {(i, j): pgm.Variable((i, j), range(1, 10)) for i in range(9) for j in range(9)}
board = pgm.FactorGraph()
for n in range(9):
    board.add(pgm.AllDifferent([cells[i, j] for i, j in cells if i == n]))
    board.add(pgm.AllDifferent([cells[i, j] for i, j in cells if j == n]))
    board.add(pgm.AllDifferent([cells[i, j] for i, j in cells if i // 3 * 3 + j // 3 == n]))

clues = {(i, j): int(ROWS[i][j]) for i, j in cells if ROWS[i][j] != "."}
ve = pgm.VariableElimination(board)
solved = clues | ve.argmax(given=clues).assignment
for i in range(9):
    print(*(solved[i, j] for j in range(9)))
print("Solutions:", ve.count_solutions(given=clues))
