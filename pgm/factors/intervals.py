"""States that are intervals of numbers. Their labels say all, so any file of labels keeps them."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pgm.factors.spelling import folded
from pgm.runtime.ragged import Floats, Ints

_NUMBER = r"\s*([-+]?(?:inf|infinity|\d+\.?\d*(?:e[-+]?\d+)?|\.\d+))\s*"
_IN_BRACKETS = re.compile(rf"([\[(]){_NUMBER},{_NUMBER}([\])])", re.IGNORECASE)
_WITH_A_DASH = re.compile(rf"(){_NUMBER} - {_NUMBER}()", re.IGNORECASE)  # which claims neither end


class Intervals(NamedTuple):
    """They meet end to end. `owners` has the state that holds each edge, or -1 if none does."""

    edges: Floats
    owners: Ints

    def positions(self, numbers: Floats) -> Ints:
        """-1 for a number that no state holds."""
        after = self.edges.searchsorted(numbers, "right")
        inside = np.where(after < len(self.edges), after - 1, -1)
        return np.where(self.edges[after - 1] == numbers, self.owners[after - 1], inside)


@lru_cache(maxsize=1024)
def intervals_in(states: tuple[Any, ...]) -> Intervals | None:
    parts = []
    for state in states:
        found = isinstance(state, str) and (
            _IN_BRACKETS.fullmatch(state) or _WITH_A_DASH.fullmatch(state)
        )
        if not found:
            return None
        parts.append(found.groups())
    lows, highs = (np.array([float(each[column]) for each in parts]) for column in (1, 2))
    if (lows[1:] != highs[:-1]).any() or (lows >= highs).any():
        return None
    as_low = np.array([opening == "[" for opening, *_ in parts] + [False])
    as_high = np.array([False] + [closing == "]" for *_, closing in parts])
    as_low[0] |= parts[0][0] == "" or lows[0] == -math.inf
    as_high[-1] |= parts[-1][3] == "" or highs[-1] == math.inf
    owners = np.where(as_low == as_high, -1, np.arange(len(as_low)) - as_high)
    return Intervals(np.append(lows, highs[-1]), owners)


def labels_between(edges: Sequence[float]) -> list[str]:
    """Each holds its lower edge, and the last its upper edge too."""
    texts = [repr(float(each) + 0.0).removesuffix(".0") for each in edges]
    labels = [f"[{low}, {high})".replace("[-inf", "(-inf") for low, high in pairwise(texts)]
    return labels if edges[-1] == math.inf else [*labels[:-1], f"{labels[-1][:-1]}]"]


def number_in(value: object) -> float | None:
    """A comma may be a decimal point, unless it could as well part thousands."""
    if isinstance(value, float | int | Real | Decimal) and not isinstance(value, bool):
        return float(value)
    if not isinstance(value, str) or re.fullmatch(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*", value):
        return None
    number = folded(value.replace(",", ".") if value.count(",") == 1 else value)
    return number if isinstance(number, float) else None
