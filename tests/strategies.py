"""Random models, each built twice: for pgm, and as plain dicts for enumeration."""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import pgm
from tests import naive

NAMES = ["A", 0, ("x", 1), "D", 7, "F"]
LABELS = [[0, 1, 2], [3, 2, 1], ["no", "yes", "maybe"], [(0, 1), None, "z"]]
POOLS = [
    [0.0, 1.0, 2.0],  # zeros and ties
    [0.1, 0.25, 0.7, 1.3, 4.1, 9.7],
    [0.0, 0.3, 0.5, 1.1, 1.9, 2.3, 3.7],
    [0.0, 1e-300, 3e-150, 1e-20, 1.0, 7.0, 1e150, 1e300],
    [1e-300, 2e-300, 1e-200, 1e-130, 1e-100, 1e-45, 1.0],
]


@dataclass
class Case:
    model: object
    states: dict
    tables: list
    given: dict
    likelihood: dict

    @property
    def evidence(self):
        return {"given": self.given, "likelihood": self.likelihood}

    def joint(self):
        return naive.Joint(self.states, self.tables, **self.evidence)


def subsets(names, most=None):
    return st.lists(st.sampled_from(list(names)), unique=True, max_size=most)


@st.composite
def written(draw, names, axes, values):
    """A table as a user might give it: in order, or with labels and shuffled."""
    form = draw(
        st.sampled_from(
            ["array", "lists", "dict", "dicts", "series", "frame"] if names else ["array"]
        )
    )
    if form in ("array", "lists"):
        return values if form == "array" else values.tolist()
    entries = list(zip(product(*axes), values.ravel().tolist(), strict=True))
    np.random.default_rng(draw(st.integers(0, 99))).shuffle(order := np.arange(len(entries)))
    entries = [entries[place] for place in order]
    if form == "dicts":
        table = {}
        for (*path, last), value in entries:
            reduce(lambda level, state: level.setdefault(state, {}), path, table)[last] = value
        return table
    if form == "dict" or any(None in axis or (0, 1) in axis for axis in axes):
        # Pandas changes those labels.
        return {key if len(key) > 1 else key[0]: value for key, value in entries}
    index = pd.MultiIndex.from_tuples([key for key, _ in entries], names=list(map(str, names)))
    series = pd.Series([value for _, value in entries], index).reorder_levels(
        draw(st.permutations(index.names))
    )
    return series.unstack().iloc[::-1, ::-1] if form == "frame" and len(names) > 1 else series


@st.composite
def factors(draw, states, scope, pool):
    """A factor whose variables list their states in any order, and its plain twin."""
    axes = [draw(st.permutations(states[name])) for name in scope]
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    values = random.choice(pool, [len(axis) for axis in axes])
    variables = [pgm.Variable(name, axis) for name, axis in zip(scope, axes, strict=True)]
    factor = pgm.Factor(variables, draw(written(scope, axes, values)))
    if draw(st.booleans()):
        factor = pgm.Factor.from_log(variables, factor.log_values)
    return factor, (scope, dict(zip(product(*axes), np.ravel(values).tolist(), strict=True)))


@st.composite
def state_spaces(draw):
    names = draw(st.permutations(NAMES))[: draw(st.sampled_from([1, 2, 3, 4, 5, 5, 6, 6]))]
    return {
        name: draw(st.sampled_from(LABELS))[: draw(st.sampled_from([2, 2, 3, 1]))] for name in names
    }


@st.composite
def undirected(draw, states, pool):
    model, tables = draw(st.sampled_from([pgm.MRF, pgm.FactorGraph]))(), []
    for name, labels in states.items():
        model.add_variable(pgm.Variable(name, labels))
    for _ in range(draw(st.integers(0, 8))):
        factor, twin = draw(factors(states, draw(subsets(states, 4)), pool))
        for _ in range(draw(st.sampled_from([1, 1, 1, 2]))):
            model.add(factor)
            tables.append(twin)
    return model, tables


@st.composite
def directed(draw, states, pool):
    net, tables, names = pgm.DGM(), [], list(states)
    for position, name in enumerate(names):
        scope = [*(draw(subsets(names[:position], 3)) if position else []), name]
        shape = [len(states[each]) for each in scope]
        random = np.random.default_rng(draw(st.integers(0, 2**16)))
        rows = random.choice(
            [each for each in pool if each < 10], (math.prod(shape[:-1]), shape[-1])
        )
        rows[rows.sum(axis=1) == 0, random.integers(shape[-1])] = 1.0
        rows /= rows.sum(axis=1, keepdims=True)
        table = draw(written(scope, [states[each] for each in scope], rows.reshape(shape)))
        net.add(name, states[name], table, parents=scope[:-1])
        keys = product(*(states[each] for each in scope))
        tables.append((scope, dict(zip(keys, rows.ravel().tolist(), strict=True))))
    return net, tables


@st.composite
def cases(draw, kinds=(directed, undirected)):
    states, pool = draw(state_spaces()), draw(st.sampled_from(POOLS))
    model, tables = draw(draw(st.sampled_from(kinds))(states, pool))
    if len(kinds) > 1:
        conversion = draw(st.sampled_from([None, None, None, "to_mrf", "to_factor_graph"]))
        model = getattr(model, conversion)() if conversion else model
    given = {name: draw(st.sampled_from(states[name])) for name in draw(subsets(states, 3))}
    likelihood = {
        name: [draw(st.sampled_from(pool)) for _ in states[name]]
        for name in draw(subsets(states, 2))
    }
    return Case(model, states, tables, given, likelihood)


def orders(names, last=()):
    """Every kind of order. An explicit one ends with `last`."""
    explicit = st.permutations(list(names)).map(
        lambda order: sorted(order, key=lambda name: name in last)
    )
    named = [
        "auto",
        "auto",
        "min_fill",
        "weighted_min_fill",
        "min_degree",
        lambda graph: sorted(graph, key=repr),
    ]
    return st.sampled_from(named) | explicit


def grid(rows, columns, size=2, strength=1.0, seed=0):
    random = np.random.default_rng(seed)
    cells = {(i, j): pgm.Variable((i, j), size) for i in range(rows) for j in range(columns)}
    edges = [
        (cells[i, j], cells[other])
        for i, j in cells
        for other in [(i + 1, j), (i, j + 1)]
        if other in cells
    ]
    return pgm.MRF(
        pgm.Factor.from_log(edge, random.normal(0, strength, (size, size))) for edge in edges
    )


def assert_logs_close(found, expected):
    """Zeros must be exact, and everything else right to nine digits however small it is."""
    np.testing.assert_allclose(np.ravel(found), np.ravel(expected), rtol=1e-12, atol=1e-9)
