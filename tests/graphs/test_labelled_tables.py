"""Whatever carries labels is aligned by them, and a gate never guesses which state is off."""

import copy
import math
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import pgm
from pgm import VariableElimination as VE

YES_NO = ["yes", "no"]
VOYAGE = pd.DataFrame(
    [("male", "no")] * 8 + [("male", "yes")] * 2 + [("female", "no")] + [("female", "yes")] * 3,
    columns=["Sex", "Survived"],
)
CROSSTAB = pd.crosstab(VOYAGE.Sex, VOYAGE.Survived, normalize="index")


def voyage(table):
    net = pgm.DGM()
    net.add("Sex", ["male", "female"], VOYAGE.Sex.value_counts(normalize=True).sort_index())
    net.add("Survived", YES_NO, table, parents=["Sex"])
    return net


@pytest.mark.parametrize(
    "table",
    [
        CROSSTAB,
        CROSSTAB.T,
        CROSSTAB.T.rename_axis(index=None, columns=None),
        CROSSTAB.stack(),
        CROSSTAB.rename(columns=str.upper),
        CROSSTAB.to_dict("index"),
        dict(CROSSTAB.iterrows()),
        [CROSSTAB.loc["male"], CROSSTAB.loc["female"].to_dict()],
        VOYAGE.groupby("Sex").Survived.value_counts(normalize=True),
        pl.DataFrame({"no": [0.8, 0.25], "yes": [0.2, 0.75]}),
        pd.DataFrame([[0.2, 0.8], [0.75, 0.25]]),
    ],
)
def test_a_labelled_conditional_table(table):
    net = voyage(table)
    assert net.factors[0]["male"] == approx(10 / 14)
    assert net.factors[1].values == approx(np.array([[0.2, 0.8], [0.75, 0.25]]))
    net.set_table("Survived", table)
    assert net.factors[1] == pgm.Factor(net.factors[1].variables, table)


def test_names_settle_axes_whose_labels_are_alike():
    a, b = pgm.Variable("A", YES_NO), pgm.Variable("B", YES_NO)
    frame = pd.DataFrame(
        [[1, 2], [3, 4]], pd.Index(["no", "yes"], name="B"), pd.Index(YES_NO, name="A")
    )
    assert pgm.Factor([a, b], frame).values.tolist() == [[3, 1], [4, 2]]
    assert pgm.Factor.from_log([a, b], frame).log_values.tolist() == [[3, 1], [4, 2]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CROSSTAB.rename(columns={"no": "drowned"}), "no state 'drowned'"),
        (CROSSTAB.drop("male"), "no number for Sex=male, Survived=yes"),
        (pd.concat([CROSSTAB, CROSSTAB]), "two numbers for Sex=male"),
        (CROSSTAB.loc["male"], "1 levels of labels"),
        (pd.crosstab(VOYAGE.Sex, VOYAGE.Survived, margins=True), "no state 'All'"),
    ],
)
def test_labels_that_fit_no_state_are_an_error(table, message):
    with pytest.raises(pgm.PGMError, match=message):
        voyage(table)


def test_a_structure_takes_its_states_from_the_labels():
    net = pgm.DGM.from_graph([("Sex", "Survived")])
    net.set_table("Survived", CROSSTAB.T)
    assert [each.states for each in net.variables.values()] == [("female", "male"), ("no", "yes")]
    assert net.factors[0]["male", "yes"] == 0.2


def test_factors_in_bulk_are_aligned_for_each_variable():
    mrf = pgm.MRF()
    mrf.add_variable(pgm.Variable("A", YES_NO))
    mrf.add_factors([["A"], ["B"]], pd.Series({"no": 4, "yes": 1}))
    assert [each.to_dict() for each in mrf.factors] == [{"yes": 1, "no": 4}] * 2


def test_gates_take_labelled_numbers():
    net = pgm.DGM()
    for name in "AB":
        net.add(name, YES_NO, [0.5, 0.5])
    net.add("Or", YES_NO, pgm.NoisyOr(pd.Series({"B": 0.9, "A": 0.3})), parents=["A", "B"])
    effect = pd.DataFrame({"severe": {"no": 0, "yes": 0.6}, "none": {"no": 1, "yes": 0.4}})
    leak = pd.Series({"severe": 0.1, "none": 0.9})
    net.add("Max", ["none", "severe"], pgm.NoisyMax({"A": effect}, leak), parents=["A"])
    assert net.factors[2]["yes", "no", "yes"] == approx(0.3)
    assert net.factors[3].values[:, 1] == approx([0.64, 0.1])


def test_an_hmm_takes_labelled_tables():
    start, stop = pd.Series({"wet": 0.4, "dry": 0.6}), {"wet": 0.1, "dry": 0.2}
    moves = pd.DataFrame(
        [[0.2, 0.7], [0.5, 0.3]], ["wet", "dry"], pd.Index(["dry", "wet"], name="state")
    )
    emissions = pd.DataFrame({"read": {"wet": 0.7, "dry": 0.1}, "walk": {"wet": 0.3, "dry": 0.9}})
    for hmm in (
        pgm.HMM(start, moves, emissions, stop, ["dry", "wet"], ["walk", "read"]),
        pgm.HMM(start, moves, emissions, stop),
        pgm.HMM(start.to_dict(), moves.to_dict("index"), emissions.T, stop),
    ):
        assert math.exp(hmm.log_likelihood(["walk", "read", "walk"])) == approx(0.012726)


def test_gaussians_are_aligned_by_state_and_coordinate(tmp_path):
    means = pd.DataFrame({"x": {"far": 9.0, "near": 0.0}, "y": {"far": 0.0, "near": 9.0}})
    hmm = pgm.HMM(
        [0.5, 0.5],
        np.full((2, 2), 0.5),
        pgm.Gaussian(means, means.iloc[::-1] + 1),
        states=["near", "far"],
    )
    assert (hmm.emissions.means.tolist(), hmm.emissions.variances.tolist()) == (
        [[0, 9], [9, 0]],
        [[1, 10], [10, 1]],
    )
    pgm.save(hmm, tmp_path / "hmm.json")
    for model in (hmm, pgm.load(tmp_path / "hmm.json")):
        assert model.argmax(
            pd.DataFrame({"y": [9.0, 0.0], "x": [0.0, 9.0]})
        ).assignment.tolist() == ["near", "far"]


def test_a_chain_takes_labelled_scores():
    unary = pd.DataFrame({"cold": [1, 1, 3], "hot": [4, 1, 1]}, index=[7, 5, 3]).map(math.log)
    steps = pd.DataFrame([[1, 3], [2, 1]], ["cold", "hot"], ["hot", "cold"]).map(math.log)
    for chain in (pgm.Chain(unary, steps, labels=["hot", "cold"]), pgm.Chain(unary, steps)):
        assert math.exp(chain.log_partition()) == approx(115)
        assert math.exp(chain.constrain(transitions=steps > 0.9).log_partition()) == approx(27)
        assert math.exp(
            chain.constrain(allowed=unary[["hot", "cold"]] >= [0, 9]).log_partition()
        ) == approx(16)


def parts(states, gate, child=None):
    net = pgm.DGM()
    for name in "AB":
        net.add(name, states, [0.01, 0.99])
    net.add("Down", child or states, gate, parents=["A", "B"])
    return VE(net).marginal("Down").values[0]


@pytest.mark.parametrize(
    "states", [["failed", "ok"], ["OK", "F"], ["M", "F"], ["N", "S"], [-1, 0], ["no", "none"]]
)
def test_a_gate_asks_which_state_is_off(states):
    for gate in (pgm.Or(), pgm.And(), pgm.NoisyOr(0.5)):
        with pytest.raises(pgm.InvalidModel, match="which state of 'A' is off.*off="):
            parts(states, gate)
    assert parts(states, pgm.Or(off=states[1])) == approx(0.0199)
    assert parts(states, pgm.And(off=dict.fromkeys(["A", "B", "Down"], states[1]))) == approx(
        0.0001
    )


@pytest.mark.parametrize(
    "states", [YES_NO, ["T", "F"], [True, False], ["1", "0"], ["Present", "Absent"], ["y", "n"]]
)
def test_states_that_plainly_say_which_is_off(states):
    assert parts(states, pgm.Or()) == approx(0.0199)


def test_a_noisy_max_asks_for_levels_where_the_lowest_is_not_first():
    with pytest.raises(pgm.InvalidModel, match="levels="):
        parts(YES_NO, pgm.NoisyMax([np.eye(2)] * 2))
    assert parts(YES_NO, pgm.NoisyMax([np.eye(2)] * 2, levels=["no", "yes"])) == approx(0.0199)


@pytest.mark.parametrize("n_parents", [1, 2, 6])
def test_tiny_chances_of_a_gate_do_not_underflow(n_parents):
    net = pgm.DGM()
    for parent in range(n_parents):
        net.add(parent, 1, [1.0])
    effects = [[[1e-200, 1.0]], *[[[1.0, 0.0]]] * (n_parents - 1)]
    net.add("Child", 2, pgm.NoisyMax(effects, [1e-200, 1.0]), parents=range(n_parents))
    assert VE(net).log_partition({"Child": 0}) == approx(-921.034037)
    assert net.factors[-1].log_values.min() == approx(-921.034037)


def test_one_rule_for_evidence():
    net = pgm.DGM()
    net.add("A", ["True", "False"], [0.3, 0.7])
    net.add("B", 2, [[0.9, 0.1], [0.2, 0.8]], parents=["A"])
    for value, expected in [
        (True, 0.9),
        (" false", 0.2),
        (math.nan, 0.41),
        (None, 0.41),
        (pd.NA, 0.41),
        ("?", 0.41),
    ]:
        for given in ({"A": value}, pd.Series({"A": value}, dtype=object)):
            for engine in (VE(net), pgm.LoopyBP(net), pgm.MiniBucket(net)):
                assert engine.marginal("B", given)[0] == approx(expected)
            assert VE(net).marginals_batch([given], ["B"])["B"][0, 0] == approx(expected)
            assert ("A" in VE(net).rank_observations("B", given=given)) == (expected == 0.41)
    garden = pgm.load("example:garden")
    assert not garden.separated("Rain", "Sprinkler", {"Season": math.nan})
    assert not VE(garden).independent("Rain", "Sprinkler", {"Season": None})
    assert VE(garden).independent("Rain", "Sprinkler", pd.Series({"Season": "DRY"}))


@pytest.mark.parametrize(
    "view",
    [
        lambda array: pd.DataFrame(array, copy=False).to_numpy(),
        lambda array: np.broadcast_to(array, (2, 2)),
    ],
)
def test_a_chain_shares_no_memory_with_its_caller(view):
    owner = np.zeros((2, 2))
    chain = pgm.Chain(view(owner), np.broadcast_to(owner, (1, 2, 2)), view(owner)[0])
    owner[0, 0] = 50.0
    assert chain.marginals().tolist() == [[0.5, 0.5]] * 2


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda hmm: pickle.loads(pickle.dumps(hmm))]
)
def test_a_copied_hmm_is_read_only(duplicate):
    hmm = duplicate(pgm.HMM([1], [[0.5]], [[1]], [0.5]))
    assert not any(
        each.flags.writeable for each in (hmm.start, hmm.transitions, hmm.emissions, hmm.stop)
    )


def test_an_edit_during_another_threads_question_is_never_lost():
    net, is_over = pgm.DGM(), threading.Event()
    for name in range(300):
        net.add(name, 2, [0.5, 0.5])

    def ask():
        while not is_over.is_set():
            VE(net).marginal(0)

    (asking := threading.Thread(target=ask)).start()
    try:
        for chance in np.linspace(0.1, 0.9, 60):
            net.set_table(0, [0.5, 0.5])
            is_over.wait(0.0005)  # the other thread starts to read the model
            net.set_table(0, [chance, 1 - chance])
            is_over.wait(0.005)
            assert VE(net).marginal(0)[0] == approx(chance)
    finally:
        is_over.set()
        asking.join()


@pytest.mark.parametrize("kind", [pgm.MiniBucket, pgm.LoopyBP])
def test_reading_a_result_changes_no_engine(kind):
    engine = kind(pgm.load("example:garden"))
    marginals, best = engine.marginals(), engine.argmax(given={"Lawn": "wet"})
    report = engine.report
    assert best.log_probability < 0
    assert engine.report is report is best.report is not marginals.report


def test_only_zero_is_drawn_as_zero_and_only_one_as_one():
    net = pgm.DGM()
    net.add("Rare", 3, [4e-4, 1 - 4e-4, 0])
    net.add("Sure", 2, [1, 0])
    svg = pgm.draw(net, posteriors=True).svg
    assert [svg.count(f">{each}<") for each in ("&lt;0.1%", "&gt;99.9%", "0.0%", "100.0%")] == [
        1,
        1,
        2,
        1,
    ]
    svg = pgm.draw(pgm.Chain([[0, -900], [0, -np.inf]], None)).svg
    assert [svg.count(f">{each}<") for each in ("&lt;0.01", "&gt;0.99", "0.00", "1.00")] == [
        1,
        1,
        1,
        1,
    ]
