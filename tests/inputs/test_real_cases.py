"""Cases as people have them: spellings, marks, weights, headers, and gates fitted to them."""

import csv
import math
import os
import threading
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.cli import main

GARDEN = pgm.load("example:garden")
ONE = pgm.DGM.from_parents({"A": []})


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="cases.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def fitted(data, model=ONE, **options):
    return pgm.fit(model, data, **options).factors[0].to_dict()


def command(line, capsys):
    capsys.readouterr()
    with warnings.catch_warnings(action="always"):
        return main(line.split()), *capsys.readouterr()


@pytest.mark.parametrize("states", [["AA", "Aa", "aa"], ["3.1", "3.10"], ["007", "7"]])
def test_undeclared_spellings_stay_apart(states):
    columns = {"A": states * 30, "B": list(range(len(states))) * 30}
    assert list(fitted({"A": states})) == states
    assert pgm.g_test(columns, "A", "B").p_value < 1e-9
    with pytest.warns(UserWarning, match=f"{states[0]!r}, {states[1]!r}.* in the column 'A'"):
        assert list(fitted(saved("\n".join(["A", *states])))) == states
    assert list(fitted("cases.csv", states={"A": states[::-1]})) == states[::-1]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(
            {"A": pd.Categorical(["high", "low", None], ["low", "mid", "high"], ordered=True)}
        ),
        pl.DataFrame({"A": ["high", "low", None]}, {"A": pl.Enum(["low", "mid", "high"])}),
    ],
)
def test_categories_are_states_in_their_order(frame):
    table = fitted(frame)
    assert (list(table), list(table.values())) == (
        ["low", "mid", "high"],
        approx([0.5, 0, 0.5], abs=1e-4),
    )


@pytest.mark.parametrize("suffix", ["json", "bif", "net", "xml"])
def test_bins_keep_their_order_and_are_saved(suffix):
    frame = pd.DataFrame({"A": pd.cut([3, 7, 50, 500, math.nan], [0, 5, 10, 100, 1000])})
    pgm.save(pgm.fit(ONE, frame), f"bins.{suffix}")
    net = pgm.load(f"bins.{suffix}")
    assert net.variables["A"].states == ("(0, 5]", "(5, 10]", "(10, 100]", "(100, 1000]")
    assert VE(net).marginals_batch(frame)["A"][:4].tolist() == np.eye(4).tolist()
    assert VE(net).log_partition({"A": frame.A[1]}) == approx(math.log(0.25))


@pytest.mark.parametrize("mark", ["NA", "n/a", "NaN", "?", "*"])
def test_the_usual_marks_are_missing_values(mark):
    for data in ({"A": ["x", mark, "y", "y"]}, saved(f"A\nx\n{mark}\ny\ny\n")):
        with pytest.warns(UserWarning, match="read as missing values"):
            net = pgm.fit(ONE, data)
        assert net.factors[0].to_dict() == approx({"x": 1 / 3, "y": 2 / 3}, abs=1e-4)
        assert repr(mark) in repr(net.report)
        assert fitted(data, missing=mark) == net.factors[0].to_dict()
        assert (
            fitted(data, missing=[])[mark]
            == fitted(data, states={"A": ["x", "y", mark]})[mark]
            == 0.25
        )


def test_a_state_that_pandas_lost_is_named():
    net = pgm.DGM.from_parents({"A": []}, {"A": ["None", "Some"]})
    with pytest.warns(UserWarning, match="keep_default_na"):
        pgm.fit(net, pd.read_csv(saved("A\nNone\nSome\n")))


@pytest.mark.parametrize(
    "values", [np.linspace(1, 9, 750), np.arange(750), np.linspace(1, 9, 750).astype(str)]
)
def test_measurements_are_not_states(values):
    with pytest.raises(pgm.InvalidModel, match="'A' has 750 different numbers.*bin them"):
        fitted({"A": values})
    assert len(fitted({"A": values}, states={"A": values})) == 750


def test_rows_have_weights():
    expected = approx({"no": 0.1, "yes": 0.9})
    for heading in ("NumCases", "_weight"):
        assert fitted(saved(f"// from Netica\nIDnum {heading} A\n1 9 yes\n2 1 no\n")) == expected
        assert fitted({"A": ["yes", "no"], heading: [9, 1]}) == expected
    assert fitted(pd.DataFrame({"A": ["yes", "no"], "n": [9, 1]}), weights="n") == expected
    assert (
        fitted(pd.DataFrame({"A": ["yes", "no"]}, ["p", "q"]), weights=pd.Series({"q": 1, "p": 9}))
        == expected
    )
    assert fitted("cases.csv", ignore="_weight", weights=[0.9, 0.1]) == expected
    with pytest.raises(pgm.FormatError, match="line 3: a weight must be"):
        fitted(saved("A,NumCases\nyes,1\nno,-1\n"))


@pytest.mark.parametrize("model", [GARDEN, GARDEN.to_mrf()])
def test_a_weight_counts_as_that_many_rows(model):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(VE(GARDEN).sample(80, seed=0)).mask(random.random((80, 5)) < 0.1)
    counts = random.integers(0, 4, 80)
    repeated = frame.loc[frame.index.repeat(counts)]
    weighted = pgm.fit(model, frame, weights=counts, pseudocount=1)
    plain = pgm.fit(model, repeated, pseudocount=1)
    assert weighted.report.history[-1] == approx(plain.report.history[-1])
    assert VE(weighted).marginal("Lawn").values == approx(
        VE(plain).marginal("Lawn").values, abs=1e-5
    )
    assert pgm.g_tests(GARDEN, frame, weights=counts) == pgm.g_tests(GARDEN, repeated)


def test_columns_from_several_sources_line_up_by_their_row_labels():
    a = pd.Series(["x", "y"], ["p", "q"])
    assert (
        pgm.fit(pgm.DGM.from_graph([("A", "B")]), {"A": a, "B": a[::-1]}).factors[1]["x", "x"] == 1
    )


def test_every_function_takes_the_same_options():
    path = saved("Rain\nRain;Street;Lawn;n\nyes;wet;é;3\nno;dry;é;5\n-;dry;é;1\n".encode("cp1252"))
    options = {"missing": "-", "encoding": "cp1252", "header": 2, "ignore": "Lawn", "weights": "n"}
    ve = VE(GARDEN)
    chain = pgm.DGM.from_parents({"Rain": [], "Street": [], "Lawn": []}, {"Lawn": 2})
    assert ve.marginals_batch(path, **options)["Rain"][0].tolist() == [0, 1]
    assert ve.argmax_batch(path, **options).assignment["Rain"].tolist() == ["yes", "no", "no"]
    assert ve.log_partition_batch(path, **options)[2] == approx(ve.log_partition({"Street": "dry"}))
    assert (
        pgm.g_test(path, "Rain", "Street", **options).n_rows
        == pgm.g_tests(chain, path, **options)[0].n_rows
        == 8
    )
    assert fitted(path, chain, **options)["yes"] == approx(3 / 8, abs=1e-3)


@pytest.fixture
def numbered():
    mrf = pgm.MRF(
        [pgm.Factor([pgm.Variable(n, 2) for n in range(3)], np.arange(1, 9).reshape(2, 2, 2))]
    )
    return VE(mrf)


def test_a_row_of_numbers_is_not_taken_for_the_header(numbered):
    answers = numbered.marginals_batch(saved("2,label\n0,1\n1,0\n1,1\n0,0\n1,0\n"))
    assert answers[2][:, 1].tolist() == [0, 1, 1, 0, 1]
    with pytest.raises(pgm.FormatError, match="could be line 1 or line 2.*header="):
        numbered.marginals_batch(saved("x,label\n1,0\n0,0\n"))
    assert len(numbered.log_partition_batch("cases.csv", header=2)) == 1


@pytest.mark.parametrize(
    "title", ["Rain", "Rain,,", "Rain, 2024", "Survey of 2024, first wave", '"A\ntitle"']
)
def test_a_title_is_not_taken_for_the_header(title):
    assert len(VE(GARDEN).log_partition_batch(saved(f"{title}\nRain,Lawn\nyes,wet\n"))) == 1


def test_a_quoted_heading_may_hold_a_line_break():
    assert fitted(saved('"first\nremark",A\n"a\nb",yes\n')) == {"yes": 1.0}
    assert fitted(saved('"two\nlines"\nyes\n'), pgm.DGM.from_parents({"two\nlines": []})) == {
        "yes": 1.0
    }


def test_a_very_wide_file():
    """Its header has 1.4 MB."""
    names = [
        f"a_rather_long_name_of_a_variable_that_somebody_measured_once_number_{n}"
        for n in range(20_000)
    ]
    net = pgm.DGM.from_parents(dict.fromkeys(names, ()))
    rows = [["id", *names], *([row, *[row % 2] * len(names)] for row in range(4))]
    with open("wide.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    assert pgm.fit(net, "wide.csv").factors[-1].to_dict() == {"0": 0.5, "1": 0.5}


def test_absent_columns_are_named(capsys):
    saved("Season,r,s,l,t\ndry,no,on,wet,dry\n")
    status, _, errors = command("check example:garden --data cases.csv", capsys)
    assert (status, "no column for 'Rain', 'Sprinkler', 'Lawn', 'Street'" in errors) == (2, True)
    status, out, errors = command("fit example:garden cases.csv -o net.json", capsys)
    assert (status, "hidden: 'Rain', 'Sprinkler'" in out, "as hidden" in errors) == (0, True, True)
    assert pgm.fit(GARDEN, {"Season": ["dry"], "Rain": ["no"], "Lawn": ["wet"]}).report.hidden == (
        "Sprinkler",
        "Street",
    )


def test_a_column_that_is_asked_about_can_be_left_out(capsys):
    frame = pd.DataFrame({"Rain": ["no", "yes"], "Street": ["wet", "dry"]})
    with pytest.warns(UserWarning, match="every row shows 'Rain'.*ignore="):
        VE(GARDEN).argmax_batch(frame, ["Rain"])
    assert VE(GARDEN).argmax_batch(frame, ["Rain"], ignore="Rain").assignment["Rain"].tolist() == [
        "yes",
        "no",
    ]
    frame.to_csv("cases.csv", index=False)
    assert (
        "every row shows 'Rain'"
        in command("query example:garden Rain --argmax --rows cases.csv", capsys)[2]
    )
    _, out, errors = command(
        "query example:garden Rain --argmax --rows cases.csv --ignore Rain", capsys
    )
    assert ([row[::2] for row in csv.reader(out.splitlines())], errors) == (
        [["Rain", "argmax(Rain)"], ["no", "yes"], ["yes", "no"]],
        "",
    )
    with pytest.raises(pgm.UnknownName, match="ignore names 'Rian'"):
        VE(GARDEN).argmax_batch(frame, ignore="Rian")


def test_our_own_samples_round_trip(run):
    states = ["+", "-", "=1", "'+", "NA", "?", "-1", "a,b"]
    net = pgm.DGM()
    net.add("-A", states, np.full(8, 1 / 8))
    net.add("B", states, np.eye(8), parents=["-A"])
    pgm.save(net, "net.json")
    pgm.save(pgm.DGM.from_graph([("-A", "B")]), "bare.json")
    run("sample net.json -n 200 --seed 0 -o cases.csv")
    with pytest.warns(UserWarning, match="look alike"):
        assert set(pgm.fit(pgm.load("bare.json"), "cases.csv").variables["B"].states) == set(states)
    assert np.array_equal(pgm.fit(net, "cases.csv").factors[1].values, np.eye(8))


def test_states_are_declared_on_the_command_line(run):
    saved("A,B\nHigh,1\nlow,1\n")
    run("fit A->B cases.csv --states A=low,mid,high --states B=0,1 -o net.json")
    assert pgm.load("net.json").factors[0].to_dict() == {"low": 0.5, "mid": 0, "high": 0.5}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_cases_are_read_once(run):
    os.mkfifo("pipe")
    threading.Thread(target=saved, args=("A,B\nx,u\ny,v\n", "pipe"), daemon=True).start()
    run("fit A->B pipe -o net.json")
    assert pgm.load("net.json").factors[1]["y", "v"] == 1


@pytest.mark.parametrize(
    "line",
    [
        "query example:garden --method loopy-bp --order min_fill",
        "query example:garden --method mini-bucket --jobs 2",
        "query example:garden --missing x",
        "query example:garden Rain --log-partition",
        "check example:garden Rain_|_Lawn --alpha 0.1",
        "check example:garden --data cases.csv --tolerance 0.1",
        "uai example:garden --task PR --query x",
        "score example:chunks --decoder marginal",
    ],
)
def test_an_option_that_would_do_nothing_is_refused(line, run):
    assert "--" in run(line, 2)


def test_an_argument_that_would_do_nothing_is_refused():
    for call in (
        lambda: pgm.fit(ONE, {"A": [0]}, encoding="cp1252"),
        lambda: pgm.fit(ONE, {"A": [0]}, emissions="gaussian"),
        lambda: pgm.fit(2, "ab", ignore="A"),
        lambda: VE(GARDEN).marginals_batch({"Rain": ["no"]}, weights=[2]),
        lambda: VE(GARDEN).plan("log_partition", "Rain"),
        lambda: VE(GARDEN).independent(
            "Rain", "Lawn", {"Season": "dry"}, context={"Season": "rainy"}
        ),
    ):
        with pytest.raises(pgm.InvalidQuestion):
            call()


def test_answers_to_rows_keep_within_the_memory_limit(run):
    net = pgm.DGM()
    for name in range(25):
        net.add(f"v{name}", 4, np.full(4, 0.25))
    pgm.save(net, "net.json")
    saved("v0\n" + "1\n" * 3000)
    run("query net.json --rows cases.csv -o out.csv --max-memory 2MB")
    tracemalloc.start()
    run("query net.json --rows cases.csv -o out.csv --max-memory 2MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 2e6, len(Path("out.csv").read_text().splitlines())) == (True, 3001)


def gated(gate, n_parents, parent_states=2, child_states=2):
    net = pgm.DGM()
    for parent in range(n_parents):
        net.add(parent, parent_states, [0.6, 0.2, 0.2] if parent_states == 3 else [0.5, 0.5])
    net.add("Child", child_states, gate, parents=range(n_parents))
    return net


@pytest.mark.parametrize("gate", [pgm.And(), pgm.Deterministic(min)])
@pytest.mark.parametrize("last", [0, None])
def test_logic_gates_are_kept_through_a_file_and_a_fit(gate, last):
    pgm.save(gated(gate, 2), "net.json")
    net = pgm.fit(
        pgm.load("net.json"), {0: [0, 1, 0], 1: [1, 0, last], "Child": [0, 0, 0]}, pseudocount=1
    )
    assert net.factors[-1].values[..., 1].tolist() == [[0, 0], [0, 1]]
    assert net.factors[0][1] == approx(2 / 5)
    with pytest.raises(pgm.ImpossibleEvidence, match="row 1 contradicts a gate.*Child=1"):
        pgm.fit(net, {0: [0, 1], 1: [1, 0], "Child": [0, 1]})


@pytest.mark.parametrize("share_missing", [0, 0.1])
def test_a_noisy_or_stays_one_and_learns_its_strengths(share_missing):
    strengths = np.linspace(0.1, 0.6, 6)
    frame = pd.DataFrame(VE(gated(pgm.NoisyOr(strengths, 0.1), 6, 3)).sample(10_000, seed=0))
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < share_missing)
    net = pgm.fit(gated(pgm.NoisyOr(0.9), 6, 3), frame, tolerance=1e-6)
    stays_off = net.factors[-1].values[..., 0]
    found = [
        [1 - stays_off[tuple(row * on)] / stays_off.flat[0] for row in np.eye(6, dtype=int)]
        for on in (1, 2)
    ]
    assert found[0] == approx(found[1])
    assert found[0] == approx(strengths, abs=0.04)
    assert (np.diff(net.report.history) > -1e-6).all()
    assert net.report.history[-1] == approx(VE(net).log_partition_batch(frame).sum(), abs=0.1)


def test_a_noisy_max_and_a_gate_of_forty_parents_are_fitted():
    effects = [[[1, 0, 0], [0.5, 0.3, 0.2]], [[1, 0, 0], [0.2, 0.1, 0.7]]]
    truth = gated(pgm.NoisyMax(effects, [0.8, 0.1, 0.1]), 2, child_states=3)
    start = gated(pgm.NoisyMax([[[1, 0, 0], [0, 1, 0]]] * 2, [0.4, 0.3, 0.3]), 2, child_states=3)
    assert pgm.fit(start, VE(truth).sample(20_000, seed=0)).factors[-1].values == approx(
        truth.factors[-1].values, abs=0.02
    )
    wide = gated(pgm.NoisyOr(0.03), 40)
    assert pgm.fit(wide, VE(wide).sample(200, seed=0), tolerance=1e-4).report.converged


def test_the_advice_of_a_refused_fit_can_be_followed():
    cases = {"Rain": ["no", None, "yes"], "Lawn": ["wet", "dry", "dry"]}
    with pytest.raises(
        pgm.TooLarge, match="max_work is 1; raise that limit, give the graph fewer edges"
    ):
        pgm.fit(GARDEN, cases, max_work=1)
    assert pgm.fit(GARDEN, cases, max_work=1e6).report.converged
