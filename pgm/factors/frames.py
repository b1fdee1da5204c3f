"""Tables and results as pandas frames, in the states' order."""

from collections.abc import Sequence
from typing import Any

from pgm.errors import extra
from pgm.factors.variable import Variable
from pgm.runtime.ragged import Floats


def pandas() -> Any:
    return extra("pandas", "to_frame", "pandas")


def index_of(variables: Sequence[Variable]) -> Any:
    levels = [
        pandas().Index(list(each.states), name=each.name, tupleize_cols=False) for each in variables
    ]
    return levels[0] if len(levels) == 1 else pandas().MultiIndex.from_product(levels)


def states_of(variables: Sequence[Variable]) -> Any:
    """Each state of each variable in turn."""
    pairs = [(each.name, state) for each in variables for state in each.states]
    return pandas().MultiIndex.from_tuples(pairs, names=["variable", "state"])


def table_frame(variables: Sequence[Variable], values: Floats) -> Any:
    if len(variables) < 2:
        index = index_of(variables) if variables else None
        return pandas().DataFrame({"value": values.flatten()}, index)
    rows = values.reshape(-1, variables[-1].size)
    return pandas().DataFrame(rows, index_of(variables[:-1]), index_of(variables[-1:]), copy=True)
