"""Dynamic networks, against their unrolled DGMs."""

import math
import pickle
from itertools import product

import numpy as np
import pytest

import pgm
from pgm import Previous
from tests.data import DATA, needs_data


def random_network(seed, most_lag=2):
    random, net = np.random.default_rng(seed), pgm.DynamicNetwork()
    sizes = {"S": 2} | {name: int(random.integers(2, 4)) for name in "ABC"}
    net.add_static("S", 2, [0.3, 0.7])
    for name in "ABC":
        choices = [*((each, 0) for each in net.variables), *product("ABC", range(1, most_lag + 1))]
        family = [choices[each] for each in random.permutation(len(choices))[: random.integers(4)]]
        lag = max((lag for _, lag in family), default=0)
        tables = [
            random.dirichlet(
                [0.7] * sizes[name], [sizes[each] for each, own in family if own <= step]
            )
            for step in range(lag + 1)
        ]
        parents = [Previous(each, own) if own else each for each, own in family]
        early = {1: tables[1]} if lag == 2 and seed % 2 else None
        net.add(name, sizes[name], tables[-1], parents, tables[0] if lag else None, early)
    return net


def rows_for(net, n_steps, seed):
    history, random = net.sample(n_steps, seed), np.random.default_rng(seed)
    shares = random.choice([0, 0.5, 1], 4)
    seen = {
        name: random.random(n_steps) < share for name, share in zip(history, shares, strict=True)
    }
    return [
        {name: int(history[name][t]) for name in history if seen[name][t]} for t in range(n_steps)
    ]


def evidence(rows):
    return {(name, step): state for step, row in enumerate(rows) for name, state in row.items()}


@pytest.mark.parametrize("seed", range(24))
def test_every_question_agrees_with_the_unrolled_network(seed, monkeypatch):
    monkeypatch.setattr("pgm.chains.dynamic.sweeps._MOST_TABLES_PER_BLOCK", [4, 12, 1024][seed % 3])
    monkeypatch.setattr("pgm.chains.dynamic.sweeps._MOST_ENTRIES_KEPT", [0, 2**23][seed // 12])
    net, n_steps = random_network(seed), [1, 2, 7, 13][seed % 4]
    rows = rows_for(net, n_steps, seed)
    ve, given = pgm.VariableElimination(net.unroll(n_steps + 2)), evidence(rows)
    assert net.log_likelihood(rows) == pytest.approx(ve.log_partition(given), abs=1e-9)
    smoothed, ahead, filtered = net.marginals(rows), net.forecast(rows, 2), net.filter(rows)
    for (name, step), expected in ve.marginals(given=given).items():
        assert np.vstack([smoothed[name], ahead[name]])[step] == pytest.approx(expected.values)
    tracker = net.tracker()
    for step, row in enumerate(rows):
        so_far = ve.marginals([(name, step) for name in net.variables], evidence(rows[: step + 1]))
        for name, tracked in tracker.update(row).items():
            assert filtered[name][step] == pytest.approx(so_far[name, step].values)
            assert tracked.values == pytest.approx(so_far[name, step].values)
    assert tracker.log_likelihood == pytest.approx(net.log_likelihood(rows), abs=1e-9)
    best = net.argmax(rows)
    expected = pgm.VariableElimination(net.unroll(n_steps)).argmax(given=given)
    assert (best.log_score, net.log_likelihood(best.assignment)) == pytest.approx(
        [expected.log_score] * 2
    )
    assert all(best.assignment[name][step] == state for (name, step), state in given.items())


@pytest.fixture
def wear():
    net = pgm.DynamicNetwork()
    net.add("Wear", ["low", "high"], [[0.8, 0.2], [0, 1]], [Previous("Wear")], first=[0.9, 0.1])
    net.add("Noise", ["no", "yes"], [[1, 0], [0.3, 0.7]], "Wear")
    return net


def test_unrolling_takes_each_table_in_its_time():
    net = pgm.DynamicNetwork()
    lags = [Previous("X", 2), Previous("X")]
    net.add("X", 2, pgm.Deterministic(lambda a, b: a ^ b), lags, [0, 1], {1: [[0, 1], [1, 0]]})
    assert net.sample(6)["X"].tolist() == [1, 0, 1, 1, 0, 1]
    assert net.unroll(3).parents(("X", 2)) == [("X", 0), ("X", 1)]


def test_samples_follow_the_posterior(wear, monkeypatch):
    monkeypatch.setattr("pgm.chains.dynamic.sweeps._MOST_TABLES_PER_BLOCK", 4)
    rows, random = {"Noise": [None, "no", None, "yes"]}, np.random.default_rng(0)
    draws = np.array([wear.sample(rows, random)["Wear"] == "high" for _ in range(400)])
    assert draws.mean(axis=0) == pytest.approx(wear.marginals(rows)["Wear"][:, 1], abs=0.08)
    assert (np.diff(draws * 1) >= 0).all()


def test_a_long_sequence_does_not_underflow(wear):
    rows = {"Noise": ["no"] * 5000 + ["yes"]}
    assert wear.marginals(rows, "Wear")["Wear"][-1] == pytest.approx([0, 1])
    assert wear.log_likelihood(rows) == pytest.approx(5000 * math.log(0.8), abs=3)


def test_what_has_no_answer_is_refused(wear):
    rows, tracker = [{}, {"Noise": "yes"}, {}, {"Wear": "low"}, {}], wear.tracker()
    assert wear.log_likelihood(rows) == -math.inf
    for question in (
        wear.filter,
        wear.marginals,
        wear.argmax,
        lambda rows: list(map(tracker.update, rows)),
    ):
        with pytest.raises(pgm.ImpossibleEvidence, match="step 3"):
            question(rows)
    assert tracker.n_steps == 3
    with pytest.raises(pgm.InvalidModel, match="first="):
        wear.add("Age", 2, np.eye(2), [Previous("Age")])
    wear.add("Age", 2, np.eye(2), [Previous("Aeg")], [1, 0])
    with pytest.raises(pgm.UnknownName, match="Aeg"):
        wear.filter(rows)


def test_complete_sequences_are_counted():
    net = pgm.DynamicNetwork()
    net.add("X", 2, parents=[Previous("X")])
    fitted = pgm.fit(net, {"X": [0, 0, 1, 1, 0, 0, 1]}, lengths=[4, 3])
    assert fitted.table("X").values.tolist() == [[0.5, 0.5], [0, 1]]
    assert fitted.table("X", 0).values.tolist() == [1, 0]


@pytest.mark.parametrize("seed", range(4))
def test_em_never_falls(seed):
    net = random_network(seed)
    rows = rows_for(net, 40, seed + 1)
    fitted = pgm.fit(net, rows, fixed=["B"], tolerance=None, max_iterations=6)
    assert min(np.diff([*fitted.report.history, fitted.log_likelihood(rows)])) > -1e-9
    assert fitted.table("B") == net.table("B")


@pytest.mark.parametrize(("suffix", "seed"), list(product(["json", "xdsl"], range(6))))
def test_files_keep_a_network(tmp_path, suffix, seed):
    net = pickle.loads(pickle.dumps(random_network(seed, 2 if suffix == "json" else 1)))
    if suffix == "xdsl":
        declared, net = net.declarations, pgm.DynamicNetwork()
        for name, (variable, parents, tables, is_static) in declared.items():
            listed = [Previous(each, lag) if lag else each for each, lag in parents]
            first = [tables[0].values] * (len(tables) > 1)
            add = net.add_static if is_static else net.add
            add(name, list("xyz"[: variable.size]), tables[max(tables)].values, listed, *first)
    pgm.save(net, tmp_path / f"m.{suffix}")
    assert set(pgm.load(tmp_path / f"m.{suffix}").unroll(4).factors) == set(net.unroll(4).factors)
    with pytest.raises(pgm.FormatError, match="json or .xdsl"):
        pgm.save(net, tmp_path / "m.bif")


@needs_data
def test_genies_tutorial():
    net = pgm.load(DATA / "formats/xdsl/dynamic_tutorial6.xdsl")
    rain = net.filter([{"Location": "Sahara"}, {}])["Rain"][1, 0]
    assert rain == pytest.approx(0.01 * 0.001 + 0.99 * 0.01)
