"""Starting points for an HMM of which only the states are known."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pgm.chains.gaussian import Gaussian, coordinates_in, read_points
from pgm.chains.hmm import HMM
from pgm.engine.ragged import Floats
from pgm.factors.coding import Marks, Missing, encode_sequence
from pgm.factors.variable import Variable
from pgm.learn.observations import GAUSSIAN, symbols_in


def guesses(
    hidden: Variable, x: Any, kind: str, n: int, random: np.random.Generator, missing: Missing, max_memory: Any
) -> Iterator[HMM]:
    """n random HMMs. Every other one is sticky, since states tend either to last or to take turns."""
    k, symbols, marks = hidden.size, None, Marks.in_sequences(missing)
    if kind == GAUSSIAN:
        points = read_points(x, marks)
        is_scalar = all(np.ndim(each) == 0 for each in x[:99]) if isinstance(x, list | tuple) else np.ndim(x) == 1
        emissions: list[Any] = []
        for means, variances in (_spread_out(points, k, random) for _ in range(n)):
            shape = (k,) if is_scalar and points.shape[1] == 1 else means.shape
            emissions.append(Gaussian(means.reshape(shape), variances.reshape(shape), coordinates_in(x)))
    else:
        symbols = symbols_in(x, marks)
        observed = encode_sequence(Variable("symbol", symbols), x, "the observations", marks)
        counts = np.bincount(observed)[: len(symbols)]
        emissions = [_normalised(counts * random.uniform(0.1, 1.0, (k, len(symbols))) ** 2) for _ in range(n)]
    for turn, emitted in enumerate(emissions):
        moves = _normalised(random.uniform(0.5, 1.0, (k, k)) + 2 * k * np.eye(k) * (turn % 2 == 0))
        yield HMM(
            np.full(k, 1 / k), moves, emitted, None, hidden.states, symbols, missing=missing, max_memory=max_memory
        )


def _normalised(table: Floats) -> Floats:
    rows: Floats = table / table.sum(axis=1, keepdims=True)
    return rows


def _spread_out(points: Floats, k: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Means at observations, each drawn far from those before it (as k-means++ starts), and variances.

    The variances are those about the nearest mean, so that a far outlier does not blur the other states.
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
