"""From raw columns to variables: bins for measurements, and no place for identifiers."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pgm.cases.rows import Cases
from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.intervals import number_in
from pgm.factors.variable import Name, Variable, as_mapping, is_mapping, unknown_variable
from pgm.runtime.ragged import Floats, Ints

# A number of bins, their edges, or None for a state for each value: for all columns, or by name.
Bins: TypeAlias = int | Mapping[Name, int | Iterable[float] | None] | None

_MOST_NUMBERS_AS_STATES = 10
_FEWEST_IDENTIFIED = 20  # rows; among fewer, it says little that all values differ
_LIKE_AN_ID = re.compile(r"(^|[^a-z])(?i:id|key|index|uuid)$|[a-z](Id|ID)$|^Unnamed: \d+$")


class Prepared(NamedTuple):
    cases: Cases
    left_out: dict[Name, str]  # with the reason


def prepared(cases: Cases, bins: Bins, declared: Iterable[Name], target: Name = None) -> Prepared:
    """With a `target`, every other column of numbers is binned, where that tells most about it."""
    told = dict(as_mapping(bins, "bins")) if is_mapping(bins) else {}
    for name in told.keys() - cases.variables.keys():
        raise unknown_variable(name, cases.variables)
    kept = {*declared, target}
    if both := kept & told.keys():
        raise InvalidQuestion(f"{listing(both)} cannot have both bins and states")
    if not (bins is None or is_mapping(bins) or (isinstance(bins, Integral) and int(bins) > 0)):
        raise InvalidQuestion(f"bins must be a count, or a dict by name, not {bins!r}")
    variables, columns = {}, {}
    left_out = dict.fromkeys(cases.other_headings, "it has no heading")
    for name, variable in cases.variables.items():
        column, how = (
            cases.columns[name],
            told.get(name, "auto" if is_mapping(bins) else bins or "auto"),
        )
        if name not in kept and how is not None:
            numbers = _numbers(variable, is_needed=name in told)
            if name not in told and (reason := _why_useless(variable, column, numbers)):
                left_out[name] = reason
                continue
            is_measured = (
                name in told or target is not None or variable.size > _MOST_NUMBERS_AS_STATES
            )
            if numbers is not None and is_measured:
                variable, column = _binned(cases, name, numbers, how, target)
            elif numbers is not None:
                variable, column = _one_spelling(variable, column, numbers)
        variables[name], columns[name] = variable, column
    return Prepared(replace(cases, variables=variables, columns=columns), left_out)


def _numbers(variable: Variable, is_needed: bool) -> Floats | None:
    """The value of each state, if all are numbers. A few that are not are taken for mistakes."""
    numbers = list(map(number_in, variable.states))
    if None not in numbers:
        return np.array(numbers)
    n_numeric = sum(
        bool(re.fullmatch(r"[-+\d\s.,e]+", str(each))) and "-" not in str(each)[1:]
        for each in variable.states
    )
    if is_needed or n_numeric > max(2 * _MOST_NUMBERS_AS_STATES, 0.9 * variable.size):
        others = (
            state for state, number in zip(variable.states, numbers, strict=True) if number is None
        )
        raise InvalidModel(
            f"the column {variable.name!r} holds {listing(others, 4)}, "
            "which are not plainly numbers; "
            "correct them, name them in missing= (--missing), "
            "or leave it out with ignore= (--ignore)"
        )
    return None


def _one_spelling(variable: Variable, column: Ints, numbers: Floats) -> tuple[Variable, Ints]:
    _, firsts, positions = np.unique(numbers, return_index=True, return_inverse=True)
    if len(firsts) == variable.size:
        return variable, column
    merged = Variable(variable.name, [variable.states[each] for each in firsts])
    return merged, np.append(positions, merged.size)[column]


def _why_useless(variable: Variable, column: Ints, numbers: Floats | None) -> str | None:
    n_shown = np.count_nonzero(column < variable.size)
    if not n_shown:
        return "it is empty"
    if variable.size < _FEWEST_IDENTIFIED or 2 * variable.size <= n_shown:
        return None
    if numbers is None:
        return "most of its values differ, as identifiers do"
    is_serial = np.ptp(numbers) == variable.size - 1 or _LIKE_AN_ID.search(str(variable.name))
    are_whole = (numbers == np.floor(numbers)).all()
    return "it numbers the rows" if variable.size == n_shown and are_whole and is_serial else None


def _binned(
    cases: Cases, name: Name, numbers: Floats, how: Any, target: Name
) -> tuple[Variable, Ints]:
    column, shows = cases.columns[name], cases.shows(name)
    values, rows = np.unique(numbers[column[shows]], return_inverse=True)
    if isinstance(how, Iterable) and not isinstance(how, str):
        edges = list(how)
    else:
        if how != "auto" and (not isinstance(how, Integral) or how < 1):
            raise InvalidQuestion(
                f"the bins of {name!r} must be a count, edges or None, not {how!r}"
            )
        weights = cases.row_weights[shows]
        if how == "auto" and target is not None:
            n_classes = cases.variables[target].size
            counts = np.bincount(
                rows * n_classes + cases.columns[target][shows], weights, len(values) * n_classes
            )
            cuts = _telling_cuts(counts.reshape(len(values), n_classes).astype(np.float64))
        else:
            n_bins = min(max(round(weights.sum() ** (1 / 3) / 2.3), 2), 8) if how == "auto" else how
            cuts = _even_cuts(np.bincount(rows, weights, len(values)).astype(np.float64), n_bins)
        edges = [-math.inf, *(_roundest(values[cut - 1], values[cut]) for cut in cuts), math.inf]
    variable = Variable.from_edges(name, edges)
    assert variable.intervals is not None
    if len(outside := values[variable.intervals.positions(values) < 0]):
        raise InvalidModel(f"the edges of {name!r} leave out its value {outside[0]}")
    return variable, np.append(variable.intervals.positions(numbers), variable.size)[column]


def _even_cuts(weights: Floats, n_bins: int) -> list[int]:
    """Where bins of about equal weight start. A value that is very common has one to itself."""
    cuts, start, totals = [], 0, np.append(0.0, weights.cumsum())
    for n_left in range(min(n_bins, len(weights)), 1, -1):
        if start + 1 >= len(weights):
            break
        level = totals[start] + (totals[-1] - totals[start]) / n_left
        start += 1 + int(abs(totals[start + 1 : -1] - level).argmin())
        cuts.append(start)
    return cuts


def _telling_cuts(counts: Floats) -> list[int]:
    """Split where the classes' entropy falls most, while that pays for the split's description.

    This is the rule of Fayyad and Irani (1993), on values x classes.
    """
    cuts, waiting = [], [(0, len(counts))]
    while waiting:
        start, stop = waiting.pop()
        total, left = counts[start:stop].sum(axis=0), counts[start : stop - 1].cumsum(axis=0)
        if not len(left) or total.sum() <= 1.0:
            continue
        best = int((_information(left) + _information(total - left)).argmin())
        parts = np.array([total, left[best], total - left[best]])
        lengths, n_present = _information(parts), (parts > 1e-9).sum(axis=1)
        of_labels = (n_present * lengths / np.maximum(parts.sum(axis=1), 1e-9)) @ [1, -1, -1]
        cost = math.log(total.sum() - 1.0) + n_present[0] * math.log(3.0) - of_labels
        if lengths @ [1, -1, -1] > cost:
            cuts.append(cut := start + best + 1)
            waiting += [(start, cut), (cut, stop)]
    return sorted(cuts)


def _information(counts: Floats) -> Floats:
    """Each row's entropy times its total."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    information: Floats = -(counts * np.log(np.maximum(shares, 1e-300))).sum(axis=1)
    return information


def _roundest(low: float, high: float) -> float:
    """A short number above the one, and up to the other, that is near their middle."""
    if not math.isfinite(high - low):
        return float(high if math.isfinite(high) else np.nextafter(low, math.inf))
    middle = low / 2 + high / 2
    for digits in range(17):
        rounded = float(f"{middle:.{digits}e}")
        if low < rounded <= high and abs(rounded - middle) <= 0.3 * (high - low):
            return rounded
    return float(high)
