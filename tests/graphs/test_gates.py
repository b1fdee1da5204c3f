import math
from itertools import product

import numpy as np
import pytest
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from tests import naive
from tests.strategies import assert_logs_close

CAUSES = {
    "a": ["no", "yes"],
    "b": ["yes", "no"],
    "c": [0, 1, 2],
    "d": [True, False],
    "e": ["x", "y"],
    "f": [0, 1],
}
OFF = {"a": "no", "b": "no", "c": 0, "d": False, "e": "x", "f": 0}


def gate_and_rule(kind, random):
    """A gate, its child's states, and the child's distribution worked out from the definition."""
    strengths = dict(zip(CAUSES, random.random(6), strict=True))
    effects = [random.dirichlet([1, 1, 1], len(states)) for states in CAUSES.values()]
    leak = random.dirichlet([9, 1, 1])

    def noisy_max(row):
        chances = [
            leak,
            *(
                table[states.index(row[name])]
                for table, (name, states) in zip(effects, CAUSES.items(), strict=True)
            ),
        ]
        return np.diff(
            [0, *(math.prod(sum(each[: level + 1]) for each in chances) for level in range(3))]
        )

    def switch(chance):
        return lambda row: (
            on := float(chance([name for name in row if row[name] != OFF[name]])),
            1 - on,
        )

    return {
        "noisy-or": (
            pgm.NoisyOr(strengths, 0.1, off={"e": "x"}),
            ["on", "off"],
            switch(lambda on: 1 - 0.9 * math.prod(1 - strengths[name] for name in on)),
        ),
        "or": (pgm.Or(off="x"), [1, 0], switch(bool)),
        "and": (pgm.And(off="x"), ["yes", "no"], switch(lambda on: len(on) == 6)),
        "noisy-max": (pgm.NoisyMax(effects, leak), ["low", "mid", "high"], noisy_max),
        "function": (
            pgm.Deterministic(lambda *row: row[2] == row[5]),
            [True, False],
            lambda row: (row["c"] == row["f"], row["c"] != row["f"]),
        ),
    }[kind]


@pytest.mark.parametrize("order", ["auto", ["g", "next", *"fedcba"], lambda graph: sorted(graph)])
@pytest.mark.parametrize("kind", ["noisy-or", "or", "and", "noisy-max", "function"])
def test_every_question_against_the_gates_definition(kind, order):
    random, net = np.random.default_rng(0), pgm.DGM()
    gate, outcomes, rule = gate_and_rule(kind, random)
    for name, states in CAUSES.items():
        parents = ["a"] if name == "f" else []
        net.add(name, states, random.dirichlet([3] * len(states), (2,) * len(parents)), parents)
    tables = [
        (
            each.names,
            dict(zip(product(*(v.states for v in each.variables)), each.values.flat, strict=True)),
        )
        for each in net.factors
    ]
    net.add("g", outcomes, gate, parents=list(CAUSES))
    net.add("next", 2, rows := random.dirichlet([1, 1], len(outcomes)), parents=["g"])
    table = {
        (*row, outcome): float(p)
        for row in product(*CAUSES.values())
        for outcome, p in zip(outcomes, rule(dict(zip(CAUSES, row, strict=True))), strict=True)
    }
    tables += [
        ([*CAUSES, "g"], table),
        (["g", "next"], dict(zip(product(outcomes, range(2)), rows.flat, strict=True))),
    ]
    assert net.factors[6].to_dict() == approx(table)

    ve, seen, names = VE(net, order), {"next": 1}, [*CAUSES, "g"]
    joint = naive.Joint(CAUSES | {"g": outcomes, "next": [0, 1]}, tables, seen)
    assert sorted(ve.plan(given=seen).order) == names
    assert (
        list(ve.marginals())
        == list(ve.sample(1))
        == list(ve.marginals_batch([seen]))
        == [*names, "next"]
    )
    for name in names:
        assert_logs_close(ve.marginals(given=seen)[name].log_values, joint.log_posterior([name]))
        assert_logs_close(
            ve.max_marginals(given=seen)[name].log_values,
            list(map(naive.log, joint.over([name], max).values())),
        )
    for asked in (None, ["a", "b"]):
        weights = sorted(joint.over(asked or names).values(), reverse=True)[:4]
        assert_logs_close(
            [each.log_score for each in ve.top_k(4, asked, seen)], list(map(naive.log, weights))
        )
    for given in (seen, {}):
        drawn = ve.sample(5000, given=given, seed=0)["g"]
        assert [np.mean(drawn == each) for each in outcomes] == approx(
            ve.marginal("g", given).values, abs=0.03
        )


def causes_of(gate, n, prior=0.1):
    net = pgm.DGM()
    for cause in range(n):
        net.add(cause, 2, [1 - prior, prior])
    net.add("effect", 2, gate, parents=range(n))
    return net


def test_a_noisy_or_of_forty_causes():
    ve = VE(causes_of(pgm.NoisyOr(0.5, leak=0.01), 40))
    assert ve.marginal(0, given={"effect": 1})[1] == approx(0.106905053, abs=1e-9)
    with pytest.raises(pgm.TooLarge):
        VE(ve.model, max_work=1e9).argmax(given={"effect": 1})


def test_a_diagnosis_network_whose_findings_are_mostly_unseen_or_negative():
    random, net = np.random.default_rng(0), causes_of(pgm.Or(), 80, prior=0.05)
    causes = [random.choice(80, 15, replace=False).tolist() for _ in range(60)]
    for finding, parents in enumerate(causes):
        net.add(("finding", finding), 2, pgm.NoisyOr(0.4), parents)
    ve = VE(net)
    assert ve.marginals()["finding", 7][0] == approx(0.98**15)
    negative = ve.marginals(range(80), given={("finding", finding): 0 for finding in range(60)})
    odds = 0.05 / 0.95 * 0.6 ** sum(3 in parents for parents in causes)
    assert negative[3][1] == approx(odds / (1 + odds))


def test_hundreds_of_parents():
    net = causes_of(pgm.NoisyOr(1e-20), 500)
    assert VE(net).log_partition(given={"effect": 1}) == approx(math.log(50e-20))
    assert sum(VE(causes_of(pgm.Or(), 500)).argmax(given={"effect": 1}).assignment.values()) == 1
    assert not VE(net).independent(0, 1, given={"effect": 1})
    assert (net.do({"effect": 1}).factors[-1].names, repr(net)) == (
        ["effect"],
        "<DGM with 501 variables and 501 factors>",
    )
    with pytest.raises(pgm.TooLarge, match="axes"):
        net.factors[-1].values  # noqa: B018
    assert VE(net.to_mrf()).log_partition() == approx(0.0, abs=1e-9)


@pytest.mark.parametrize(
    ("gate", "states", "message"),
    [
        (pgm.NoisyOr([0.5]), 2, "one strength for each"),
        (pgm.NoisyOr(1.5), 2, "from 0 to 1"),
        (pgm.Or(), 3, "two states"),
        (pgm.And(off={"Z": 0}), 2, "'Z'"),
        (pgm.NoisyMax([np.eye(2), np.ones((2, 2))]), 2, "sums to 2"),
        (pgm.Deterministic(lambda a, b: a + b), 2, "no state 2"),
    ],
)
def test_mistakes_are_explained(ab, gate, states, message):
    with pytest.raises(pgm.PGMError, match=message):
        ab.add("C", states, gate, parents=["A", "B"])
