"""Numbers in a file that no float can hold, such as 1e-400. Their tables are kept as logs."""

import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from pgm.errors import InvalidModel
from pgm.factors.checks import as_floats
from pgm.factors.factor import Factor
from pgm.factors.variable import Variable

SMALLEST = float(np.finfo(float).tiny)
# A search is many times faster if the pattern's first characters are fixed.
_TINY = [re.compile(rf"{letter}-0*[1-9][0-9]{{2}}") for letter in "eE"]
_HUGE = [re.compile(rf"{letter}\+?0*[1-9][0-9]{{2}}") for letter in "eE"]


def may_have_tiny(text: str) -> bool:
    return "0" * 200 in text or any(pattern.search(text) for pattern in _TINY)


def may_have_extremes(text: str) -> bool:
    return may_have_tiny(text) or any(pattern.search(text) for pattern in _HUGE)


def exact(word: str) -> float | Decimal:
    """A float, unless that would lose the number."""
    value = float(word)
    if SMALLEST <= abs(value) < np.inf or value != value:
        return value
    try:
        number = Decimal(word)
    except InvalidOperation:
        raise InvalidModel(f"the number {word:.30} is out of all range") from None
    return number if number.is_finite() and number else value


def factor_of(variables: Sequence[Variable], entries: Any) -> Factor:
    """From nested lists, or an array, of floats and Decimals."""
    objects = np.array(entries, object)
    is_extreme = np.reshape([isinstance(each, Decimal) for each in objects.flat], objects.shape)
    if not is_extreme.any():
        return Factor(variables, entries)
    extremes = objects[is_extreme].tolist()
    if min(extremes) < 0:
        raise InvalidModel(f"a table holds {min(extremes)}; values must not be negative")
    ordinary = as_floats(np.where(is_extreme, 1.0, objects), "a table")
    logs = Factor(variables, ordinary).log_values.copy()
    logs[is_extreme] = [float(each.ln()) for each in extremes]
    return Factor.from_log(variables, logs)
