"""DIMACS CNF, and WCNF with or without a heading, as a factor graph of clauses.

Variables are named 1, 2... and have the states 0 and 1. A soft clause's weight is its log weight.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from pgm.errors import InvalidModel
from pgm.factors.constraints import Clause
from pgm.factors.variable import Variable, like
from pgm.io.source import Source
from pgm.models.undirected import FactorGraph

MARK = r"(?m)^[ \t]*(p[ \t]+w?cnf\s|h[ \t]+-?\d)"
MOST_VARIABLES = 5_000_000
_BIT = Variable("bit", 2)
_WHOLE = re.compile(r"[+-]?[0-9]{1,18}")


class _Heading(NamedTuple):
    is_weighted: bool = True
    n_variables: int | None = None
    n_clauses: int | None = None
    top: float = math.inf  # the least weight of a hard clause


def read_dimacs(source: Source) -> FactorGraph:
    heading, has_heading = _Heading(), False
    clauses: list[tuple[list[int], float | None]] = []
    words: list[str] = []  # of a clause that has not ended
    line = 0
    try:
        for line, own in _lines(source.text):  # noqa: B007
            if own[0] == "p":
                if has_heading or clauses or words:
                    raise InvalidModel("the line 'p' must stand once, before the clauses")
                heading, has_heading = _heading(own), True
                continue
            if not has_heading and re.search(r"\.cnf(\.gz)?$", source.name.lower()):
                raise InvalidModel("a CNF file needs the line 'p cnf VARIABLES CLAUSES' first")
            for word in own:
                if word == "0" and (words or not heading.is_weighted):
                    clauses.append(_clause(words, heading))
                    words = []
                else:
                    words.append(word)
        # The format lets the last clause go without its zero, but a file that was cut looks alike.
        if words and heading.n_clauses != len(clauses) + 1:
            raise InvalidModel("the last clause does not end in 0")
        clauses += [_clause(words, heading)] if words else []
        if heading.n_clauses not in (None, len(clauses)):
            raise InvalidModel(
                f"the file declares {heading.n_clauses:,} clauses but has {len(clauses):,}"
            )
        if not (has_heading or clauses):
            raise InvalidModel("there is no line 'p cnf VARIABLES CLAUSES', and no clause")
    except InvalidModel as error:
        raise source.error(0, error, line) from None
    return _graph(clauses, heading.n_variables)


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The words of each line but the comments. SATLIB's files end at a percent sign."""
    for number, line in enumerate(text.lower().split("\n")):
        words = line.split()
        if words and words[0] == "%":
            return
        if words and not words[0].startswith("c"):
            yield number, words


def _heading(words: list[str]) -> _Heading:
    kind, counts, top = words[1:2], words[2:4], words[4:]
    has_counts = len(counts) == 2 and all(re.fullmatch("[0-9]{1,18}", each) for each in counts)
    if not has_counts or (kind, len(top)) not in [(["cnf"], 0), (["wcnf"], 0), (["wcnf"], 1)]:
        raise InvalidModel(
            "expected 'p cnf VARIABLES CLAUSES' or 'p wcnf VARIABLES CLAUSES TOP', "
            f"but found {' '.join(words)[:40]!r}"
        )
    if int(counts[0]) > MOST_VARIABLES:
        raise InvalidModel(f"the file passes the limit of {MOST_VARIABLES:,} variables")
    return _Heading(kind == ["wcnf"], *map(int, counts), *map(_weight, top))


def _weight(word: str) -> float:
    """An integer stays one, so that it compares exactly with the top weight."""
    if re.fullmatch(r"[0-9]{1,30}", word):
        return int(word)
    if re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", word) and float(word) < math.inf:
        return float(word)
    raise InvalidModel(f"expected a weight that is not negative, or h, but found {word[:30]!r}")


def _clause(words: list[str], heading: _Heading) -> tuple[list[int], float | None]:
    weight = None
    if heading.is_weighted:
        first, *words = words
        weight = None if first == "h" or _weight(first) >= heading.top else float(first)
    most = MOST_VARIABLES if heading.n_variables is None else heading.n_variables
    for word in words:
        if not (_WHOLE.fullmatch(word) and 0 < abs(int(word)) <= most):
            raise InvalidModel(
                f"expected a variable from 1 to {most:,}, or its negative, but found {word[:30]!r}"
            )
    return list(map(int, words)), weight


def _graph(clauses: list[tuple[list[int], float | None]], n_variables: int | None) -> FactorGraph:
    if n_variables is None:
        n_variables = max((abs(each) for literals, _ in clauses for each in literals), default=0)
    graph, variables = FactorGraph(), [like(_BIT, name) for name in range(n_variables + 1)]
    for variable in variables[1:]:
        graph.add_variable(variable)
    for literals, weight in clauses:
        states: dict[Variable, set[int]] = {}
        for literal in literals:
            states.setdefault(variables[abs(literal)], set()).add(int(literal > 0))
        graph.add(Clause(states, weight))
    return graph
