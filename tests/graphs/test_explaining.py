"""Sensitivities match finite differences, and weights of evidence match enumeration."""

import json
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from tests import naive
from tests.strategies import POOLS, Case, directed, state_spaces, subsets, undirected

GARDEN = pgm.load("example:garden")
SEEN = {"Lawn": "wet", "Street": "dry"}


@st.composite
def events(draw):
    states, pool = draw(state_spaces()), draw(st.sampled_from(POOLS[:3]))
    model, tables = draw(draw(st.sampled_from([directed, directed, undirected]))(states, pool))
    names = draw(st.permutations(list(states)))
    n_asked = draw(st.integers(1, 2))
    picks = {name: draw(st.sampled_from(states[name])) for name in names[: n_asked + 2]}
    event = {name: picks.pop(name) for name in names[:n_asked]}
    weights = {name: [0.5, 2.0, 0.0][: len(states[name])] for name in draw(subsets(states, 1))}
    return Case(model, states, tables, picks, weights), event


def posterior(case, event, tables=None, **changes):
    evidence = case.evidence | changes
    total = naive.Joint(case.states, tables or case.tables, **evidence).total
    top = naive.Joint(
        case.states, tables or case.tables, evidence["given"] | event, evidence["likelihood"]
    )
    return top.total / total if total else None


def moved(case, number, key, value):
    """The tables with one entry changed, and in a DGM the rest of its row in proportion."""
    scope, table = case.tables[number]
    table = {row: Decimal(each) for row, each in table.items()}
    others = [row for row in table if row[:-1] == key[:-1] and row != key]
    rest = sum(table[row] for row in others)
    for row in others if isinstance(case.model, pgm.DGM) else ():
        table[row] -= (value - table[key]) * (
            table[row] / rest if rest else Decimal(1) / len(others)
        )
    return [*case.tables[:number], (scope, table | {key: value}), *case.tables[number + 1 :]]


@settings(max_examples=30)
@given(drawn=events(), data=st.data())
def test_sensitivities(each_path, drawn, data):
    case, event = drawn
    if (chance := posterior(case, event)) is None or not case.tables:
        return
    found, is_directed = (
        VE(case.model).sensitivity(event, **case.evidence),
        isinstance(case.model, pgm.DGM),
    )
    assert found.posterior == approx(float(chance))
    keys = [scope[-1] if is_directed else n for n, (scope, _) in enumerate(case.tables)]
    number, step = data.draw(st.integers(0, len(keys) - 1)), Decimal("1e-14")
    scope, table = case.tables[number]
    for key in list(table)[:9] if len(case.states[scope[-1]] if is_directed else "ab") > 1 else ():
        after = posterior(case, event, moved(case, number, key, Decimal(table[key]) + step))
        place = tuple(
            case.states[name].index(state) for name, state in zip(scope, key, strict=True)
        )
        assert found[keys[number]][place] == approx(float((after - chance) / step), abs=1e-8)
    for entry, value in found.changes_to(0.3, 2):
        tables = moved(case, keys.index(entry.table), tuple(entry.states.values()), Decimal(value))
        assert float(posterior(case, event, tables)) == approx(0.3)
    steepest = max(abs(each).max() for each in found.values())
    assert [abs(each.derivative) for each in found.ranked(1)] in ([approx(steepest, abs=1e-12)], [])


@given(events())
def test_weights_of_evidence(drawn):
    case, event = drawn
    if (chance := posterior(case, event)) is None:
        with pytest.raises(pgm.ImpossibleEvidence):
            VE(case.model).explain(event, **case.evidence)
        return
    found = VE(case.model).explain(event, **case.evidence)
    assert found.keys() == case.given.keys() | case.likelihood.keys()
    assert found.posterior == approx(float(chance))

    def total(keeps):
        parts = [{n: v for n, v in each.items() if keeps(n)} for each in case.evidence.values()]
        return naive.Joint(case.states, case.tables, *parts).total, dict(
            zip(case.evidence, parts, strict=True)
        )

    for name, finding in found.items():
        (rest, evidence), alone = (
            total(lambda n, name=name: n != name),
            total(lambda n, name=name: n == name)[0],
        )
        without = posterior(case, event, **evidence)
        assert finding.without == approx(float(without))
        if 0 < chance < 0.999999:
            assert finding.weight == approx(
                naive.log(chance / (1 - chance) * (1 - without) / without), abs=1e-9
            )
        ratio = alone / total(lambda _: False)[0] / (case.joint().total / rest)
        assert finding.conflict == approx(naive.log(ratio), abs=1e-9)


def test_a_finding_that_the_rest_speak_against():
    net = pgm.DGM()
    net.add("Fault", 2, [0.5, 0.5])
    for name in "ABC":
        net.add(name, 2, [[0.95, 0.05], [0.05, 0.95]], parents="Fault")
    found = VE(net).explain({"Fault": 1}, {"A": 1, "B": 0, "C": 1})
    assert (found.conflicting, found.conflict > 0) == (["B"], True)
    assert [found[name].weight for name in "AB"] == approx([math.log(19), -math.log(19)])
    assert "B=0 (conflicts)" in pgm.draw(found).svg


def test_gates_and_mistakes():
    net = pgm.DGM()
    for name in range(30):
        net.add(name, 2, [0.9, 0.1])
    net.add("Small", 2, pgm.NoisyOr(0.5), parents=range(6))
    net.add("Large", 2, pgm.Or(), parents=range(30))
    found = VE(net).sensitivity({"Small": 1}, {"Large": 1})
    assert ("Large" in found, found["Small"].shape) == (False, (2,) * 7)
    assert np.isfinite(found["Small"]).all()
    for event, message in [({}, "at least one"), ({"Large": 0}, "both asked about and given")]:
        with pytest.raises(pgm.InvalidQuestion, match=message):
            VE(net).sensitivity(event, {"Large": 1})


def test_on_the_command_line(run):
    given = "example:garden Rain=yes --given Lawn=wet --given Street=dry"
    found = VE(GARDEN).sensitivity({"Rain": "yes"}, SEEN)
    data = json.loads(run(f"sensitivity {given} --json --top 2 -o s.svg"))
    assert [each["derivative"] for each in data["entries"]] == [
        each.derivative for each in found.ranked(2)
    ]
    assert "for 0.2" in run(f"sensitivity {given} --to 0.2")
    assert json.loads(run(f"explain {given} --json -o e.png"))["findings"]["Street"]["weight"] < 0
