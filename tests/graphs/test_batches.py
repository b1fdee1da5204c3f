import math
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.tuning import tuned
from tests import naive
from tests.strategies import assert_logs_close, cases, grid, orders, subsets


@pytest.mark.parametrize("row_by_row", [False, True])
@given(cases(), st.data(), st.randoms(use_true_random=False))
def test_every_row_against_enumeration(row_by_row, case, data, random):
    columns = [name for name in case.states if name not in case.given]
    rows = [
        {name: random.choice(case.states[name]) for name in columns if random.random() < 0.4}
        for _ in range(data.draw(st.sampled_from([3, 11, 1, 0])))
    ]
    names = data.draw(st.none() | subsets(case.states))
    listed = list(case.states) if names is None else names
    ve = VE(case.model, data.draw(orders(case.states, last=listed)))
    with tuned(most_row_work=0 if row_by_row else 1e9), warnings.catch_warnings(action="ignore"):
        marginals = ve.marginals_batch(rows, names, **case.evidence)
        best = ve.argmax_batch(rows, names, **case.evidence)
        log_z = ve.log_partition_batch(rows, **case.evidence)
    joints = [
        naive.Joint(case.states, case.tables, case.given | row, case.likelihood) for row in rows
    ]
    assert_logs_close(log_z, [naive.log(joint.total) for joint in joints])
    assert (
        marginals.impossible
        == best.impossible
        == [row for row, joint in enumerate(joints) if not joint.total]
    )
    assert list(marginals) == list(best.assignment) == listed
    for row, joint in enumerate(joints):
        for name in listed:
            expected = np.exp(joint.log_posterior([name])) if joint.total else np.nan
            np.testing.assert_allclose(marginals[name][row], expected, rtol=1e-9, atol=1e-300)
        if joint.total:
            weights, top = joint.over(listed), naive.log(max(joint.over(listed).values()))
            chosen = weights[tuple(column[row] for column in best.assignment.values())]
            assert_logs_close(
                [best.log_score[row], naive.log(chosen), best.log_probability[row] + log_z[row]],
                [top] * 3,
            )


@pytest.mark.parametrize(
    "rows",
    [
        [{"B": 1}, {}],
        iter([{"B": 1, "A": None}, {"B": math.nan}]),
        {"B": [1, None]},
        {"B": np.array([1, np.nan])},
        pd.DataFrame({"B": [1, None]}, index=[7, 3]),
        pd.DataFrame({"B": [1, None]}, dtype="Int64"),
        pd.DataFrame({"B": [1, pd.NA]}, dtype="category"),
        pl.DataFrame({"B": [1, None]}),
    ],
)
def test_every_form_of_rows(ab, rows):
    assert VE(ab).marginals_batch(rows, names=["A"])["A"][:, 0] == approx([3 / 19, 0.6])


def test_an_impossible_row_is_reported_and_the_others_kept():
    net = pgm.DGM()
    net.add("A", ["None", "some"], [1, 0])
    net.add("B", ["x", "y"], np.eye(2), parents=["A"])
    with pytest.warns(UserWarning, match="impossible.*: 1$"):
        best = VE(net).argmax_batch(pd.DataFrame({"A": ["None", "some", None]}))
    assert best.assignment["B"].tolist() == ["x", None, "x"]


def test_many_rows_whose_likelihoods_lie_far_apart():
    ve, random = VE(grid(5, 30, strength=8.0)), np.random.default_rng(0)
    rows = [
        {name: random.integers(2) for name in ve.model.variables if random.random() < share}
        for share in np.linspace(0, 1, 300)
    ]
    marginals, log_z = ve.marginals_batch(rows), ve.log_partition_batch(rows)
    assert np.ptp(log_z) > 800
    for row in (0, 150, 280, 299):
        assert log_z[row] == approx(ve.log_partition(rows[row]))
        assert marginals[2, 7][row] == approx(ve.marginal((2, 7), rows[row]).values)


def test_a_model_that_only_evidence_makes_narrow():
    ve = VE(grid(110, 110))
    rows = [
        {(i, j): (i * j + shift) % 2 for i, j in ve.model.variables if (i + j + shift) % 2}
        for shift in (0, 1)
    ]
    assert ve.log_partition_batch(rows) == approx([ve.log_partition(row) for row in rows])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"B": 1}, {"B": 2}], "row 1, column 'B'.* no state 2"),
        ([{"BB": 1}], "did you mean 'B'"),
        ({"A": [0], "B": [0, 1]}, "has 2 rows"),
        ({"A": 0}, "must be a sequence"),
        ([[0, 1]], "list of dicts"),
        ({"A": np.zeros(10**6, int)}, "1,000,000 rows needs"),
    ],
)
def test_mistakes_are_explained(ab, rows, message):
    with pytest.raises(pgm.PGMError, match=message):
        VE(ab, max_memory="1MB").marginals_batch(rows)
