"""The formats of the UAI inference competitions: models, evidence and marginal MAP queries."""

import math
import re
from contextlib import suppress
from functools import cached_property
from itertools import islice

import numpy as np

from pgm.cases.text import FilePath
from pgm.errors import FormatError, InvalidModel, warn_caller
from pgm.factors.checks import MOST_AXES, interned
from pgm.factors.factor import Factor, adopt, fits_floats
from pgm.factors.variable import MOST_STATES, Variable
from pgm.io.describing import held
from pgm.io.extremes import SMALLEST, exact, factor_of, may_have_extremes
from pgm.io.printing import rows_of
from pgm.io.source import Source, read_source
from pgm.models.conditional import ROW_TOLERANCE, conditional_factor, conditional_factors
from pgm.models.dgm import DGM, dgm_of
from pgm.models.model import Model
from pgm.models.undirected import MRF, FactorGraph


class _Words:
    """A file's words in turn. Their places are worked out only for an error."""

    def __init__(self, source: Source) -> None:
        self._source = source._replace(text=re.sub(r"#[^\n]*", "", source.text))
        self.all = self._source.text.split()
        self.position = 0

    @cached_property
    def _may_have_extremes(self) -> bool:
        return may_have_extremes(self._source.text)

    def error(self, cause: str, back: int = 1) -> FormatError:
        """An error at the word last taken, or `back` words before the next."""
        index = max(0, min(self.position - back, len(self.all) - 1))
        word = next(islice(re.finditer(r"\S+", self._source.text), index, None), None)
        return self._source.error(word.start() if word else 0, cause)

    def take(self, count: int, what: str) -> list[str]:
        self.position += count
        if self.position > len(self.all):
            raise self.error(f"the file ends too soon, at {what}")
        return self.all[self.position - count : self.position]

    def integer(self, what: str, low: int = 0, high: float = math.inf) -> int:
        (word,) = self.take(1, what)
        if not (word.isdecimal() and len(word) < 19):
            raise self.error(f"expected {what}, a whole number, but found {word[:30]!r}")
        if not low <= int(word) <= high:
            raise self.error(
                f"{what} must be "
                f"{f'from {low} to {high:,}' if high < math.inf else f'at least {low}'}, not {word}"
            )
        return int(word)

    def factor(self, scope: tuple[Variable, ...], what: str) -> Factor:
        shape = [variable.size for variable in scope]
        words = self.take(count := math.prod(shape), what)
        with suppress(ValueError):
            values = np.array(words, np.float64)
            lowest, highest = values.min(), values.max()
            if (lowest < SMALLEST or highest == np.inf) and self._may_have_extremes:
                return factor_of(scope, np.array(list(map(exact, words)), object).reshape(shape))
            if lowest >= 0.0 and highest < np.inf:
                return adopt(scope, interned(values.reshape(shape)))
        bad = next((at for at, word in enumerate(words) if not _is_entry(word)), 0)
        raise self.error(
            f"{what} needs finite numbers that are not negative, not {words[bad][:30]!r}",
            count - bad,
        )

    def check_finished(self) -> None:
        if self.position < len(self.all):
            raise self.error(
                f"expected the end of the file but found {self.all[self.position][:30]!r}", 0
            )


def _is_entry(word: str) -> bool:
    with suppress(ValueError):
        return 0.0 <= exact(word) < math.inf
    return False


def read_uai(source: Source) -> Model:
    """An MRF from MARKOV.

    From BAYES a DGM, or a factor graph if its tables are no distributions.
    """
    words = _Words(source)
    kind = words.take(1, "the word MARKOV or BAYES")[0].upper()
    if kind not in ("MARKOV", "BAYES"):
        raise words.error(f"a UAI file starts with MARKOV or BAYES, not {words.all[0][:30]!r}")
    variables, states_left = [], MOST_STATES
    for number in range(words.integer("the number of variables")):
        size = words.integer(f"the size of variable {number}", 1)
        if (states_left := states_left - size) < 0:
            raise words.error(
                f"the variables have more than the limit of {MOST_STATES:,} states in all"
            )
        variables.append(Variable(number, size))
    scopes = [
        _scope(words, variables, table) for table in range(words.integer("the number of tables"))
    ]
    factors = []
    for table, scope in enumerate(scopes):
        shape = [variable.size for variable in scope]
        if (count := words.integer(f"the length of table {table}")) != math.prod(shape):
            raise words.error(
                f"table {table} declares {count:,} entries, but its scope has {math.prod(shape):,}"
            )
        factors.append(words.factor(scope, f"table {table}"))
    words.check_finished()
    if kind == "BAYES" and (net := _as_dgm(variables, factors)):
        return net
    model = MRF() if kind == "MARKOV" else FactorGraph()
    for variable in variables:
        model.add_variable(variable)
    for factor in factors:
        model.add(factor)
    return model


def _scope(words: _Words, variables: list[Variable], table: int) -> tuple[Variable, ...]:
    length = words.integer(f"the length of scope {table}", 0, MOST_AXES)
    what = f"a variable of scope {table}"
    numbers = [words.integer(what, 0, len(variables) - 1) for _ in range(length)]
    if len(set(numbers)) < length:
        raise words.error(f"scope {table} lists a variable twice")
    return tuple(variables[number] for number in numbers)


def _as_dgm(variables: list[Variable], factors: list[Factor]) -> DGM | None:
    tables = {factor.names[-1]: factor for factor in factors if factor.variables}
    if not len(tables) == len(factors) == len(variables) > 0:
        return None
    with np.errstate(over="ignore"):
        if any(abs(factor.values.sum(axis=-1) - 1.0).max() > ROW_TOLERANCE for factor in factors):
            return None
    in_order = [tables[variable.name] for variable in variables]
    entries = np.concatenate([table.values for table in in_order], axis=None)
    try:
        if not all(map(fits_floats, in_order)):
            return dgm_of(conditional_factor(table.variables, table) for table in in_order)
        return dgm_of(conditional_factors([table.variables for table in in_order], entries))
    except InvalidModel:  # a directed cycle
        return None


def write_uai(model: Model) -> str:
    """The format has no labels, so variables and states become their positions."""
    model.check_complete()
    variables, factors = list(model.variables.values()), model.factors
    numbers = {variable.name: number for number, variable in enumerate(variables)}
    lines = ["BAYES" if isinstance(model, DGM) else "MARKOV", str(len(variables))]
    lines += [" ".join(str(variable.size) for variable in variables), str(len(factors))]
    lines += [
        " ".join(map(str, [len(factor.names), *map(numbers.get, factor.names)]))
        for factor in factors
    ]
    for factor in factors:
        lines += ["", str(factor.values.size), *rows_of(factor, "UAI")]
    held(model, "UAI", ())
    is_named_by_number = all(each.name == number for number, each in enumerate(variables))
    if not (is_named_by_number and all(each.counts_from_zero for each in variables)):
        warn_caller(
            "a UAI file holds no names or labels: "
            "variables and states are written as their positions"
        )
    return "\n".join([*lines, ""])


def load_evidence(path: FilePath, *, encoding: str | None = None) -> dict[int, int]:
    """Read a UAI evidence file, gzipped or not, into a dict that serves as `given`."""
    words = _Words(read_source(path, encoding))
    evidence: dict[int, int] = {}
    if not words.all:
        return evidence
    # Pairs after one count make an odd number of words; after a count of samples too, an even
    # number.
    if len(words.all) % 2 == 0 and words.integer("the number of samples") != 1:
        raise words.error(
            "expected a count and that many pairs of a variable and a state, for one sample only"
        )
    for _ in range(words.integer("the number of observations")):
        variable = words.integer("an observed variable")
        state = words.integer("an observed state")
        if evidence.setdefault(variable, state) != state:
            raise words.error(f"variable {variable} is observed in two states")
    words.check_finished()
    return evidence


def load_query(path: FilePath, encoding: str | None = None) -> list[int]:
    """Read the variables of a marginal MAP query."""
    words = _Words(read_source(path, encoding))
    variables = [
        words.integer("a query variable")
        for _ in range(words.integer("the number of query variables"))
    ]
    words.check_finished()
    return variables
