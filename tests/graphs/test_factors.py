import copy
import math
import pickle
from decimal import Decimal
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgm
from tests import naive
from tests.strategies import POOLS, assert_logs_close, factors, state_spaces, subsets

RAIN, WET = pgm.Variable("Rain", ["no", "yes"]), pgm.Variable("Wet", ["no", "yes"])
F = pgm.Factor([RAIN, WET], [[9, 1], [2, 8]])


def assert_holds(factor, weights, names):
    keys = product(*(variable.states for variable in factor.variables))
    expected = [weights[tuple(key[factor.names.index(name)] for name in names)] for key in keys]
    assert_logs_close(factor.log_values, list(map(naive.log, expected)))


@given(state_spaces(), st.sampled_from(POOLS), st.data())
def test_arithmetic_agrees_with_enumeration(states, pool, data):
    (f, f_twin), (g, g_twin) = (
        data.draw(factors(states, data.draw(subsets(states, 3)), pool)) for _ in range(2)
    )
    both = f * g
    states = {name: states[name] for name in both.names}
    joint = naive.Joint(states, [f_twin, g_twin])
    assert_holds(both, joint.weights, list(states))

    dropped = data.draw(subsets(states)) if states else []
    kept = [name for name in states if name not in dropped]
    assert_holds(both.sum_out(dropped), joint.over(kept), kept)
    assert_holds(both.max_out(dropped), joint.over(kept, max), kept)
    seen = {name: states[name][-1] for name in dropped}
    assert_holds(both.reduce(seen), naive.Joint(states, [f_twin, g_twin], seen).over(kept), kept)

    support = (g_twin[0], {key: float(value > 0) for key, value in g_twin[1].items()})
    assert_holds(both / g, naive.Joint(states, [f_twin, support]).weights, list(states))
    if joint.total:
        assert_holds(
            both.normalize(),
            {key: value / joint.total for key, value in joint.weights.items()},
            list(states),
        )


def test_plain_numbers_stay_exact():
    assert (F * F).sum_out("Wet").values.tolist() == [82, 68]
    assert (np.float64(2) * F / 4)["yes", "yes"] == 4
    assert F[{"Wet": "no", "Rain": "yes"}] == 2


def test_only_zero_may_be_divided_by_zero():
    zero = pgm.Factor(WET, [0, 1])
    assert (zero / zero).values.tolist() == [0, 1]
    with pytest.raises(pgm.InvalidModel, match="Rain=no, Wet=no"):
        F / zero
    with pytest.raises(pgm.InvalidModel, match="zero everywhere"):
        (zero * 0).normalize()


def test_normalising_huge_logs_keeps_every_digit():
    assert pgm.Factor.from_log(RAIN, [1e18, 1e18]).normalize().values == pytest.approx([0.5, 0.5])


def test_from_function_passes_labels():
    factor = pgm.Factor.from_function(
        [RAIN, pgm.Variable("N", [3, 5])], lambda rain, n: n * (rain == "yes")
    )
    assert factor.values.tolist() == [[0, 0], [3, 5]]


def test_nothing_changes_a_factor():
    source = np.ones(2)
    factor = pgm.Factor(RAIN, source)
    source[0] = 5
    for each in (
        factor,
        copy.deepcopy(factor),
        pickle.loads(pickle.dumps(factor)),
        (factor * F).reduce({"Wet": "no"}),
    ):
        for array in (each.values, each.log_values):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 3
    with pytest.raises(AttributeError):
        factor.values = source
    assert factor["no"] == 1


def test_equality_ignores_the_order_of_axes_and_states():
    turned = pgm.Factor([pgm.Variable("Wet", ["yes", "no"]), RAIN], [[1, 8], [9, 2]])
    assert turned == F
    assert hash(turned) == hash(F)
    assert F * 2 != F


def test_printing():
    assert str(F).splitlines()[:3] == ["Rain  Wet  value", "no    no   9", "no    yes  1"]
    assert str(pgm.Factor.from_log(RAIN, [-1000 * math.log(10), -math.inf])).split()[3::2] == [
        "1e-1000",
        "0",
    ]
    assert len(str(pgm.Factor(pgm.Variable("X", 10**5), np.ones(10**5))).splitlines()) < 70


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pgm.Variable("X", 0), "at least one state"),
        (lambda: pgm.Variable("X", "abc"), "ordered list"),
        (lambda: pgm.Variable("X", {"a", "b"}), "ordered list"),
        (lambda: pgm.Variable("X", ["a", "a"]), "'a' more than once"),
        (lambda: pgm.Variable(["X"], 2), "a string, an integer or a tuple"),
        (lambda: pgm.Variable("X", 10**12), "limit"),
        (lambda: pgm.Factor(["Rain"], [1, 2]), "Variable objects"),
        (lambda: pgm.Factor([RAIN, RAIN], np.eye(2)), "more than once"),
        (lambda: pgm.Factor([RAIN, WET], [1, 2, 3, 4]), "reshape"),
        (lambda: pgm.Factor([RAIN, WET], [[1, 2], [3]]), "rectangular"),
        (lambda: pgm.Factor(RAIN, [1j, 2]), "real numbers"),
        (lambda: pgm.Factor(RAIN, [None, Decimal(2)]), "Rain=no"),
        (lambda: pgm.Factor.from_log(RAIN, [math.inf, 0]), "finite or -inf"),
        (lambda: F * pgm.Factor(pgm.Variable("Wet", 2), [1, 1]), "in one place"),
        (lambda: F.sum_out("wet"), "did you mean 'Wet'"),
        (lambda: F.sum_out(("Rain", "Wet")), "a tuple is one name"),
        (lambda: F.reduce({"Wet": "damp"}), "'no', 'yes'"),
        (lambda: F["yes"], "one state for each"),
        (
            lambda: pgm.Factor.from_function([pgm.Variable(i, 2) for i in range(40)], max),
            "entries; the limit",
        ),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(pgm.PGMError, match=message):
        mistake()
