"""Identified effects equal `do` on the full model, and adjustment sets agree with a search."""

import json
import pickle
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.cli.notation import read_structure
from tests import naive

BACK_DOOR, FRONT_DOOR = "Z->X; Z->Y; X->Y", "U->X->M->Y; U->Y"
NAPKIN, BOW = "U->W; V->W; W->R->X->Y; U->X; V->Y", "U->X->Y; U->Y"


def with_tables(net, seed=0):
    net, random = read_structure(net) if isinstance(net, str) else net, np.random.default_rng(seed)
    for name in net.topological_order():
        net.set_table(
            name, random.dirichlet([0.7, 0.7], (2,) * len(net.parents(name))) * 0.96 + 0.02
        )
    return net


def joint_of(net, do=(), given=None):
    """By enumeration, with the tables of the variables that are set left out."""
    tables = [
        (
            each.names,
            dict(zip(product([0, 1], repeat=len(each.names)), each.values.flat, strict=True)),
        )
        for each in net.factors
        if each.names[-1] not in do
    ]
    return naive.Joint(dict.fromkeys(net.variables, (0, 1)), tables, dict(do) | (given or {}))


@st.composite
def confounded(draw):
    random, n = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(3, 6))
    hidden = [f"U{number}" for number in range(draw(st.integers(0, 3)))]
    parents = {name: [] for name in hidden}
    parents |= {name: [each for each in range(name) if random.random() < 0.45] for name in range(n)}
    for name in hidden:
        a, b = sorted(random.choice(n, 2, replace=False).tolist())
        parents[a].append(name)
        parents[b].append(name)
        parents[name] += [a - 1] * (a > 0 and random.random() < 0.2)
    return (
        with_tables(pgm.DGM.from_parents(parents), random),
        hidden,
        random.permutation(n).tolist(),
    )


@settings(max_examples=300)
@given(confounded(), st.integers(1, 2), st.integers(0, 1))
def test_an_identified_effect_is_the_true_one(drawn, n_causes, n_conditions):
    net, hidden, names = drawn
    y = max(names[: n_causes + 1])
    do = {name: 1 for name in names[: n_causes + 1] if name != y}
    seen = dict.fromkeys(names[n_causes + 1 :][:n_conditions], 0)
    try:
        found = VE(net).effect(y, do, seen, hidden=hidden)
    except pgm.Unidentifiable:
        assert seen or net.adjustment_set(list(do), y, hidden) is None
        return
    assert found.values == approx(np.exp(joint_of(net, do, seen).log_posterior([y])))
    assert "U" not in found.formula


@settings(max_examples=60)
@given(confounded(), st.integers(1, 2))
def test_adjustment_sets_agree_with_the_numbers(drawn, n_causes):
    net, hidden, names = drawn
    x, y, others = names[:n_causes], names[n_causes], names[n_causes + 1 :]
    joint, truth = joint_of(net), np.exp(joint_of(net, dict.fromkeys(x, 1)).log_posterior([y])[1])
    valid = []
    for z in (list(each) for n in range(len(others) + 1) for each in combinations(others, n)):
        table = np.exp(joint.log_posterior([*x, y, *z])).reshape(2 ** len(x), 2, -1)
        adjusted = table[-1, 1] / table[-1].sum(axis=0) @ table.sum(axis=(0, 1))
        verdict = net.check_adjustment(x, y, z)
        assert bool(verdict) == (abs(adjusted - truth) < 1e-12), verdict
        assert verdict.reasons()
        valid += [z] * bool(verdict)
    smallest = net.adjustment_set(x, y, hidden)
    assert (
        (smallest is None)
        if not valid
        else sorted(smallest) in [sorted(z) for z in valid if len(z) == len(valid[0])]
    )


@pytest.mark.parametrize(
    ("graph", "hidden", "formula"),
    [
        (BACK_DOOR, [], "sum over Z of P(Z) P(Y | Z, X)"),
        (FRONT_DOOR, ["U"], "sum over M of P(M | X) sum over X' of P(X') P(Y | X', M)"),
        (
            NAPKIN,
            ["U", "V"],
            "[sum over W of P(W) P(X | W, R) P(Y | W, R, X)] "
            "/ [sum over W of P(W) P(X | W, R)], for any R",
        ),
    ],
)
def test_the_classics_hold_after_a_fit_without_the_hidden_columns(graph, hidden, formula):
    net = with_tables(graph)
    assert (
        read_structure(graph).effect_formula("Y", "X", hidden=hidden) == f"P(Y | do(X)) = {formula}"
    )
    names = [name for name in net.variables if name not in hidden]
    rows = dict(zip(names, np.transpose(list(product([0, 1], repeat=len(names)))), strict=True))
    weights = 1000 * np.exp(joint_of(net).log_posterior(names))
    states = dict.fromkeys(names, 2) | dict.fromkeys(hidden, 4)
    for seed in range(2):
        fitted = pgm.fit(
            read_structure(graph),
            rows,
            weights=weights,
            states=states,
            seed=seed,
            tolerance=1e-10,
            max_iterations=20_000,
        )
        found = VE(fitted).effect("Y", {"X": 1})
        assert found.values == approx(
            np.exp(joint_of(net, {"X": 1}).log_posterior(["Y"])), abs=2e-3
        )
    assert pickle.loads(pickle.dumps(found)).formula == found.formula == repr(found).splitlines()[0]


def test_what_cannot_be_identified_is_refused():
    with pytest.raises(pgm.Unidentifiable, match="X may cause Y, and the hidden U may confound"):
        VE(with_tables(BOW)).effect("Y", {"X": 1}, hidden=["U"])
    never = with_tables(BACK_DOOR)
    never.set_table("X", [[1, 0], [0.5, 0.5]])
    assert VE(never).effect("Y", {"X": 0}).values == approx(
        np.exp(joint_of(never, {"X": 0}).log_posterior(["Y"]))
    )
    with pytest.raises(pgm.Unidentifiable, match="never occur together"):
        VE(never).effect("Y", {"X": 1})
    for model, options, message in [
        (never, {"hidden": "X"}, "both hidden"),
        (never.to_mrf(), {}, "arrows"),
    ]:
        with pytest.raises(pgm.InvalidQuestion, match=message):
            VE(model).effect("Y", {"X": 1}, **options)


def test_counterfactuals_match_abduction_action_and_prediction():
    net, chances = pgm.DGM(), {"A": 0.3, "B": 0.6, "C": 0.2}
    for name, chance in chances.items():
        net.add(name, 2, [1 - chance, chance])
    net.add("X", 2, pgm.Or(), parents=["A", "C"])
    net.add("Y", 3, pgm.Deterministic(lambda x, b, c: x * b + c), parents=["X", "B", "C"])
    expected = np.zeros((3, 2))
    for a, b, c in product([0, 1], repeat=3):
        weight = np.prod(
            [p if on else 1 - p for p, on in zip(chances.values(), (a, b, c), strict=True)]
        )
        expected[c, b] += weight * ((a or c) * b + c == 1)
    for order in ("auto", list("ABCXY")):
        found = VE(net, order).counterfactual(["Y", "B"], do={"X": 0}, given={"Y": 1})
        assert (found.names, found.values) == (["Y", "B"], approx(expected / expected.sum()))
    with pytest.raises(pgm.InvalidQuestion, match="'Y' to be a function"):
        VE(with_tables(BOW)).counterfactual("Y", {"X": 0})


def test_on_the_command_line(run):
    pgm.save(net := with_tables(FRONT_DOOR), "m.json")
    truth = approx(np.exp(joint_of(net, {"X": 1}).log_posterior(["Y"])))
    assert (
        list(json.loads(run("query m.json Y --do X=1 --json"))["marginals"]["Y"].values()) == truth
    )
    assert json.loads(run("query m.json Y --do X=1 --hidden U --json"))["joint"] == truth
    assert "cannot be identified" in run("query m.json Y --do X=1 --hidden U --hidden M", 2)
    assert "goes with --do" in run("query m.json Y --hidden U", 2)


def test_an_effect_along_many_variables_takes_one_sweep():
    random, net = np.random.default_rng(0), pgm.DGM()
    for n in range(30):
        parents = [each for each in (n - 1, n - 3) if each >= 0]
        net.add(n, 2, random.dirichlet([1, 1], [2] * len(parents)), parents)
    engine = pgm.VariableElimination(net)
    expected = pgm.VariableElimination(net.do({5: 1})).marginal(29).values
    assert engine.effect(29, {5: 1}).values == pytest.approx(expected, rel=1e-12)
    assert len(engine._solver.eliminator.jobs) == 1
