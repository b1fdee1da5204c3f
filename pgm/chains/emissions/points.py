"""Observations that are numbers or vectors."""

from typing import Any

import numpy as np

from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.checks import as_floats
from pgm.factors.coding import Marks
from pgm.factors.variable import Name
from pgm.runtime.ragged import Floats


def coordinates_in(x: Any) -> list[Name] | None:
    """The names of a frame's columns, if it has several and somebody named them."""
    columns = list(getattr(x, "columns", ()))
    return columns if len(columns) > 1 and columns != list(range(len(columns))) else None


def read_points(x: Any, marks: Marks) -> Floats:
    """A row an observation, with NaN for whatever is missing."""
    if isinstance(x, list | tuple) and any(each is None for each in x):
        blank = np.full(np.shape(next((each for each in x if each is not None), 0.0)), np.nan)
        x = [blank if each is None else each for each in x]
    x = np.ma.filled(x.astype(float), np.nan) if np.ma.isMaskedArray(x) else x
    try:
        points = as_floats(x, "the observations")
    except InvalidModel:  # pandas' NA, or a mark that is text
        is_gap = np.frompyfunc(marks.cover, 1, 1)(cells := np.array(x, object))
        points = as_floats(np.where(np.asarray(is_gap, bool), np.nan, cells), "the observations")
    for mark in marks.named:
        if isinstance(mark, float):
            points[points == mark] = np.nan
    if points.ndim not in (1, 2):
        raise InvalidQuestion(
            f"observations are numbers or vectors in one sequence, not of the shape {points.shape}"
        )
    if np.isinf(points).any():
        raise InvalidQuestion(
            f"the observation at position {np.argwhere(np.isinf(points))[0, 0]} is infinite"
        )
    return points[:, None] if points.ndim == 1 else points


def point_shape(x: Any, points: Floats) -> tuple[int, ...]:
    """Of one observation, as it was given."""
    is_listed = isinstance(x, list | tuple)
    is_scalar = all(np.ndim(each) == 0 for each in x[:99]) if is_listed else np.ndim(x) == 1
    return () if is_scalar and points.shape[1] == 1 else points.shape[1:]


def spread_out(points: Floats, k: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Means at observations, each far from those before it (as in k-means++), and variances.

    The variances are those about the nearest mean, so that a far outlier does not blur the other
    states.
    """
    known = ~np.isnan(points)
    centre = np.where(known, points, 0.0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    filled = np.where(known, points, centre)[known.any(axis=1)]
    spread = np.where(filled.var(axis=0) > 0.0, filled.var(axis=0), 1.0)
    means, squares = [], np.full(filled.shape, np.inf)
    for _ in range(k):
        distances = (squares / spread).sum(axis=1)
        chances = distances / distances.sum() if 0.0 < distances.sum() < np.inf else None
        means.append(filled[random.choice(len(filled), p=chances)])
        to_newest = (filled - means[-1]) ** 2
        is_nearer = (to_newest / spread).sum(axis=1) < distances
        squares[is_nearer] = to_newest[is_nearer]
    variances = squares.mean(axis=0)
    return np.array(means), np.tile(np.where(variances > 0.0, variances, spread / k), (k, 1))
