"""Reading tables of cases, fitting to them, and testing claims on them."""

import gzip
import math
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import pgm
from pgm import VariableElimination as VE
from pgm.cases.rows import Reading, read_cases
from pgm.learn.expectations import Expectations
from pgm.limits import read_limits
from pgm.tuning import tuned
from tests import naive
from tests.data import DATA, needs_data
from tests.strategies import cases, grid

GARDEN = pgm.load("example:garden")
DECLARED = {
    "Pain": pgm.Variable("Pain", ["None", "NA", "very größ"]),
    "Flag": pgm.Variable("Flag", ["TRUE", "FALSE"]),
    3: pgm.Variable(3, 2),
}
CSV = "id,Pain,Flag,3\n1,None,TRUE,1\n2,NA,,0\n3,very größ,FALSE,\n"
CODES = {"Pain": [0, 1, 2], "Flag": [0, 2, 1], 3: [1, 0, 2]}


def codes(rows):
    return {
        name: column.tolist()
        for name, column in read_cases(rows, DECLARED, Reading()).columns.items()
    }


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        *(CSV.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        "sep=;\n" + CSV.replace(",", ";").replace(";1\n", ";1.0\n"),
        "Pain, by visit\n\n" + CSV.replace("\n2", "\n\n,,,\n  \n2") + "\n\n",
        CSV.upper().replace("\n", ",\r\n"),
        CSV.replace("\n", "\r").rstrip().replace("very größ", '"very\xa0gro\u0308ß"'),
        CSV.encode("utf-16"),
        CSV.encode("utf-8-sig"),
        gzip.compress(CSV.encode()),
    ],
)
def test_every_way_of_saving_a_sheet(tmp_path, content, tune):
    tune(bytes_per_read=41)
    (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    assert codes(tmp_path / "a.csv") == CODES


def test_frames_columns_and_dicts_take_the_same_path():
    columns = {
        "Pain": ["None", "NA", " Very größ"],
        "flag": [True, None, False],
        "3": [1.0, 0.0, None],
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for data in (columns, rows, pd.DataFrame(columns | {"id": [7, 8, 9]}), pl.DataFrame(columns)):
        assert codes(data) == CODES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CSV.replace("FALSE", "-"),
            "line 4, column 'Flag': there is no state '-'; the states are 'TRUE', 'FALSE'",
        ),
        (CSV.replace("NA,,0", "NA"), "line 3: the row has 2 cells"),
        (CSV.replace("Flag", "Falg"), "did you mean 'Flag'"),
        (CSV.replace("id", "pain"), "more than one column"),
        ("a,b\nx,y\n", "header"),
        ("", "header"),
        (CSV.replace("2,NA", '2,"NA'), "line 3: a quote is never closed"),
        (CSV.encode("cp1252"), "line 4: .*UTF-8"),
    ],
)
def test_a_bad_sheet_gets_its_place_and_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(pgm.FormatError, match=message):
        codes(tmp_path / "a.csv")


def test_case_matters_where_states_differ_by_it():
    ve = VE(pgm.MRF([pgm.Factor(pgm.Variable("G", ["Aa", "aa"]), [1, 1])]))
    assert ve.marginals_batch({"G": ["aa ", "Aa"]})["G"][:, 0].tolist() == [0, 1]
    with pytest.raises(pgm.UnknownName):
        ve.marginals_batch({"G": ["AA"]})


def test_a_row_with_nothing_seen_is_a_case(ab, tmp_path):
    for text in ("A,B\n,1\n\n,\n", 'B\n1\n\n""\n'):
        (tmp_path / "a.csv").write_text(text)
        assert VE(ab).marginals_batch(tmp_path / "a.csv")["A"][:, 0] == approx([3 / 19, 0.6])


def test_no_row_is_dropped(ab):
    fitted = pgm.fit(ab, {"A": [0] * 4 + [1] * 4, "B": [0, 0, 1, 0, 1, None, None, None]})
    assert fitted.factors[0].values == approx([0.5, 0.5])
    assert ab.factors[0].values == approx([0.6, 0.4])


def test_declared_states_stand_and_a_structure_takes_the_datas(tmp_path):
    (tmp_path / "a.csv").write_text("A,B\nz,10\nx,9\nZ ,10\n")
    net = pgm.DGM.from_graph([("A", "B")], states={"A": ["z", "y", "x"]})
    fitted = pgm.fit(net, tmp_path / "a.csv", pseudocount=1)
    assert [each.states for each in fitted.variables.values()] == [("z", "y", "x"), ("9", "10")]
    assert fitted.factors[0].values == approx([3 / 6, 1 / 6, 2 / 6])
    assert pgm.fit(net, tmp_path / "a.csv").factors[1].values.tolist() == [
        [0, 1],
        [0.5, 0.5],
        [1, 0],
    ]


def test_a_node_with_forty_parents():
    net = pgm.DGM.from_graph([(parent, "child") for parent in range(40)])
    with pytest.raises(pgm.TooLarge, match="'child'.* 2,199,023,255,552 entries"):
        pgm.fit(net, {name: [0, 1] for name in net.graph})


@pytest.mark.parametrize("row_by_row", [False, True])
@given(cases(), st.randoms(use_true_random=False))
def test_expected_counts_against_enumeration(row_by_row, case, random):
    rows = [
        {
            name: random.choice(states)
            for name, states in case.states.items()
            if random.random() < 0.4
        }
        for _ in range(12)
    ]
    joints = [
        (row, joint) for row in rows if (joint := naive.Joint(case.states, case.tables, row)).total
    ]
    if not joints or not case.tables:
        return
    with tuned(most_row_work=0 if row_by_row else 1e9, rows_at_once=8):
        counts, total = Expectations(
            read_cases([row for row, _ in joints], case.model.variables, Reading()), read_limits()
        )(case.model)
    assert total == approx(sum(naive.log(joint.total) for _, joint in joints), abs=1e-9)
    for table, factor in zip(counts, case.model.factors, strict=True):
        assert table.ravel() == approx(
            sum(np.exp(joint.log_posterior(factor.names)) for _, joint in joints), abs=1e-9
        )


def with_gaps(columns, share):
    random = np.random.default_rng(1)
    return {
        name: np.where(random.random(len(column)) < share, None, column)
        for name, column in columns.items()
    }


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([0, 0.5]), st.booleans())
def test_the_objective_never_falls(seed, pseudocount, is_directed):
    data = with_gaps(VE(GARDEN).sample(200, seed=seed), 0.3)
    del data["Rain"]
    model = GARDEN if is_directed else GARDEN.to_mrf()
    fitted = pgm.fit(
        model, data, pseudocount=pseudocount, max_iterations=25, tolerance=None, seed=seed
    )
    assert np.diff(fitted.report.history).min() > -1e-9
    if not pseudocount:
        ve = VE(fitted)
        assert (ve.log_partition_batch(data) - ve.log_partition()).sum() >= fitted.report.history[
            -1
        ] - 1e-9


def test_a_hidden_class_is_found_from_a_bare_start():
    truth = pgm.DGM()
    truth.add("class", 2, [0.3, 0.7])
    for sign in range(5):
        truth.add(sign, 2, [[0.9, 0.1], [0.15, 0.85]], parents=["class"])
    data = VE(truth).sample(5000, range(5), seed=0)
    fitted = pgm.fit(pgm.DGM.from_graph(truth.graph, states={"class": 2}), data)
    assert sorted(fitted.factors[0].values) == approx([0.3, 0.7], abs=0.02)


@needs_data
def test_em_recovers_alarm():
    alarm = pgm.load(DATA / "bnlearn/alarm.bif.gz")
    ve = VE(alarm)
    fitted = pgm.fit(alarm, with_gaps(ve.sample(100_000, seed=0), 0.2))
    for truth, found in zip(alarm.factors, fitted.factors, strict=True):
        is_well_observed = ve.marginal(truth.names[:-1]).values > 0.02
        assert found.values[is_well_observed] == approx(truth.values[is_well_observed], abs=0.03)


@pytest.mark.parametrize("kind", ["structure", "factor graph"])
def test_an_undirected_fit_matches_the_datas_marginals(kind):
    truth = grid(3, 3, size=3, strength=1.5)
    data = VE(truth).sample(3000, seed=0)
    fitted = pgm.fit(
        pgm.MRF.from_graph(truth.graph) if kind == "structure" else truth.to_factor_graph(), data
    )
    assert fitted.report.converged
    for factor in fitted.factors:
        a, b = (data[name] for name in factor.names)
        assert VE(fitted).marginal(factor.names).values.ravel() == approx(
            np.bincount(3 * a + b, minlength=9) / 3000, abs=1e-5
        )


def test_the_g_test_agrees_with_scipy():
    data = VE(grid(1, 3, size=3, strength=0.3)).sample(4000, seed=0)
    x, z, y = data.values()
    tables = [np.bincount(3 * x[z == state] + y[z == state]).reshape(3, 3) for state in range(3)]
    parts = [stats.chi2_contingency(table, lambda_="log-likelihood") for table in tables]
    found = pgm.g_test(data, (0, 0), (0, 2), [(0, 1)])
    assert (found.statistic, found.degrees_of_freedom) == (
        approx(sum(each.statistic for each in parts)),
        12,
    )
    assert found.p_value == approx(stats.chi2.sf(found.statistic, 12))
    assert pgm.g_test(data, (0, 0), (0, 2), {(0, 1): 2}).p_value == approx(parts[2].pvalue)
    odd = pgm.g_test({"x": x > 0, "y": y > 0, "z": z}, "x", "y", "z")
    assert odd.p_value == approx(stats.chi2.sf(odd.statistic, 3))


def test_sparse_cells_do_not_inflate_rejections():
    random = np.random.default_rng(0)
    draws = (
        {
            "x": random.integers(4, size=200),
            "y": random.integers(4, size=200),
            "z": random.integers(10, size=200),
        }
        for _ in range(60)
    )
    tests = [pgm.g_test(data, "x", "y", "z") for data in draws]
    assert all(each.is_sparse for each in tests)
    assert (
        sum(not each for each in tests)
        <= 7
        < sum(stats.chi2.sf(each.statistic, each.degrees_of_freedom) < 0.05 for each in tests)
    )
    x = random.integers(4, size=200)
    assert (
        pgm.g_test({"x": x, "y": x, "z": random.integers(10, size=200)}, "x", "y", "z").p_value
        < 1e-9
    )
    assert "untested" in str(pgm.g_test({"x": [0, 1], "y": [0, 1], "z": [0, 1]}, "x", "y", "z"))


def test_all_that_a_graph_implies():
    data = with_gaps(VE(GARDEN).sample(5000, seed=0), 0.1)
    tests = pgm.g_tests(GARDEN, data)
    assert all(tests)
    assert len(tests) == math.comb(5, 2) - 5
    apart = pgm.g_tests(pgm.DGM.from_parents({name: [] for name in data}), data)
    assert {frozenset(each.claim.x + each.claim.y) for each in apart} == set(
        map(frozenset, combinations(data, 2))
    )
    assert sum(not each for each in apart) >= 9


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pgm.fit(GARDEN, []), "no rows"),
        (lambda: pgm.fit(pgm.DGM.from_graph([("A", "H")]), {"A": [0, 1]}), "declare the states"),
        (lambda: pgm.fit(GARDEN, {"Rain": ["no"]}, [1]), "for fitting an HMM"),
        (lambda: pgm.g_test({"x": [0]}, "x", "y"), "no column for 'y'"),
        (lambda: pgm.g_tests(GARDEN, VE(GARDEN).sample(9), alpha=2), "between 0 and 1"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(pgm.PGMError, match=message):
        mistake()
