"""Whether some observations are symbols or measurements.

Where that is in doubt, the user is asked.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np

from pgm.chains.emissions import KINDS
from pgm.chains.emissions.categorical import END_TO_END, symbols_in
from pgm.errors import InvalidQuestion, listing
from pgm.factors.coding import Marks
from pgm.factors.spelling import is_missing
from pgm.factors.variable import State

CATEGORICAL, GAUSSIAN = "categorical", "gaussian"

_MOST_CODES = 32  # whole numbers are plainly symbols if they are this few, and lie close together
_LONGEST_PLAIN_VECTOR, _LONGEST_LISTED_VECTOR = 3, 9
_LONGEST_PLAIN_SYMBOL = 12  # characters, on average, where no symbol repeats


def checked_kind(emissions: Any) -> str | None:
    names = [name for name, kind in KINDS.items() if kind.is_ours and name != "independent"]
    if emissions is not None and str(emissions).lower() not in names:
        raise InvalidQuestion(
            f"emissions is one of {listing(names)}, an instance of pgm.Emissions, "
            f"or a list or dict of those for several tracks; not {emissions!r:.60}"
        )
    return None if emissions is None else str(emissions).lower()


def kind_of(x: Any, emissions: str | None, marks: Marks, has_lengths: bool) -> str:
    """The kind of emissions that the user named, or that the observations plainly need."""
    rows = x if isinstance(x, list | tuple | str) else np.asarray(x)
    first: Any = next((each for each in rows if not is_missing(each)), None)
    has_floats = isinstance(first, tuple) and any(isinstance(each, float) for each in first)
    if (isinstance(first, list | np.ndarray) or has_floats) and np.size(first) != 1:
        if not has_lengths:
            _check_not_sequences(rows, len(first), emissions is not None)
        may_be_measurements = np.asarray(first).dtype.kind in "fO"
        if emissions == CATEGORICAL or (emissions is None and not may_be_measurements):
            raise InvalidQuestion(
                "the observations have rows; "
                f'for vectors give emissions="gaussian", or {END_TO_END}'
            )
        return emissions or GAUSSIAN
    if not (symbols := symbols_in(x, marks)):
        raise InvalidQuestion("every observation is missing")
    return emissions or _plain_kind(symbols, len(rows))


def _check_not_sequences(rows: Any, width: int, is_told: bool) -> None:
    if isinstance(rows, np.ndarray):
        is_plain = is_told or width <= max(_LONGEST_PLAIN_VECTOR, len(rows) // 2)
    elif len({np.size(each) for each in rows if not is_missing(each)}) > 1:
        raise InvalidQuestion(f"the observations are rows of different lengths; {END_TO_END}")
    else:
        is_plain = width <= (_LONGEST_LISTED_VECTOR if is_told else _LONGEST_PLAIN_VECTOR)
    if not is_plain:
        raise InvalidQuestion(
            f"the observations could be {len(rows):,} sequences of length {width:,}, "
            "or one sequence of vectors; "
            f'for vectors give a NumPy array with emissions="gaussian", and otherwise {END_TO_END}'
        )


def _plain_kind(symbols: list[State], n_observations: int) -> str:
    if not all(isinstance(each, Real) and not isinstance(each, bool) for each in symbols):
        n_characters = sum(len(each) for each in symbols if isinstance(each, str))
        if len(symbols) == n_observations and n_characters > _LONGEST_PLAIN_SYMBOL * len(symbols):
            raise InvalidQuestion(
                "each text could be one symbol or a whole sequence; "
                f'give emissions="categorical", or {END_TO_END}'
            )
        return CATEGORICAL
    if any(each % 1 for each in symbols):
        return GAUSSIAN
    are_codes = len(symbols) <= _MOST_CODES and symbols[-1] - symbols[0] < 2 * len(symbols)
    are_integers = all(isinstance(each, Integral) for each in symbols)
    if are_codes != are_integers:
        raise InvalidQuestion(
            f"the observations are {len(symbols):,} different whole numbers from "
            f"{symbols[0]:g} to {symbols[-1]:g}, "
            "which could be symbols or measurements; "
            'say which with emissions="categorical" or emissions="gaussian"; '
            'counts may be "poisson"'
        )
    return CATEGORICAL if are_codes else GAUSSIAN
