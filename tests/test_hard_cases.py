"""Small inputs that other toolkits are known to get wrong."""

import math
import tracemalloc
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
from pytest import approx

import pgm
from pgm import VariableElimination as VE

A, B = pgm.Variable("A", 2), pgm.Variable("B", 2)


@pytest.mark.parametrize("order", ["auto", "min_fill"])
def test_thousands_of_observed_children(order):
    net = pgm.DGM()
    net.add("H", 2, [0.5, 0.5])
    for child in range(2000):
        net.add(child, 2, [[0.6, 0.4], [0.4, 0.6]], parents=["H"])
    seen = {child: int(child < 1001) for child in range(2000)}
    assert VE(net, order).marginal("H", given=seen).values == approx([4 / 13, 9 / 13], rel=1e-11)


def test_a_partition_function_past_any_float():
    chain = [pgm.Variable(name, 2) for name in range(401)]
    ve = VE(pgm.MRF(pgm.Factor(pair, [[10, 1], [1, 10]]) for pair in pairwise(chain)))
    assert ve.log_partition() == approx(math.log(2) + 400 * math.log(11), rel=1e-14)
    assert all(each.values == approx([0.5, 0.5]) for each in ve.marginals().values())


def test_impossible_evidence_names_its_cause(ab):
    ab.set_table("A", [1, 0])
    ve = VE(ab)
    for question in (lambda **seen: ve.marginal("B", **seen), ve.argmax):
        with pytest.raises(pgm.ImpossibleEvidence, match="A=1") as caught:
            question(given={"A": 1})
        assert caught.value.conflict == ["A"]
    assert ve.log_partition(given={"A": 1}) == -math.inf


def test_a_chain_of_forty():
    net = pgm.DGM()
    net.add(0, 2, [0.6, 0.4])
    for name in range(1, 40):
        net.add(name, 2, [[0.9, 0.1], [0.2, 0.8]], parents=[name - 1])
    best, marginals = VE(net).argmax(), VE(net).marginals()
    assert best.assignment == dict.fromkeys(range(40), 0)
    assert best.log_score == approx(math.log(0.6) + 39 * math.log(0.9))
    assert [marginals[name][0] for name in range(40)] == approx(
        [2 / 3 - 0.7**name / 15 for name in range(40)]
    )


@pytest.mark.parametrize(
    "order", ["auto", "min_fill", "weighted_min_fill", "min_degree", *permutations("AB")]
)
@pytest.mark.parametrize("kind", [pgm.MRF, pgm.FactorGraph])
def test_a_repeated_factor_counts_twice(kind, order):
    factor = pgm.Factor([A, B], [[1, 1], [2, 2]])
    assert VE(kind([factor, factor]), order).marginal("A").values == approx([0.2, 0.8])


def test_the_argmax_of_a_part_is_not_part_of_the_argmax():
    ve = VE(pgm.MRF([pgm.Factor([A, B], [[0, 3], [2, 2]])]))
    assert ve.argmax().assignment == {"A": 0, "B": 1}
    assert ve.argmax(["A"]).assignment == {"A": 1}


def test_ties_are_broken_together():
    best = VE(pgm.MRF([pgm.Factor([A, B], [[0, 1], [1, 0]])])).argmax().assignment
    assert best["A"] != best["B"]


def test_factors_align_by_label():
    one = pgm.Factor(pgm.Variable("V", ["y", "n"]), [0.9, 0.1])
    other = pgm.Factor(pgm.Variable("V", ["n", "y"]), [0.2, 0.8])
    assert (one * other).to_dict() == approx({"y": 0.72, "n": 0.02})


def test_labels_are_never_positions():
    ve = VE(pgm.MRF([pgm.Factor(pgm.Variable("X", [1, 2, 3]), [1, 2, 5])]))
    assert ve.marginal("X", given={"X": 1}).to_dict() == {1: 1, 2: 0, 3: 0}
    for state in (0, -1):
        with pytest.raises(pgm.UnknownName, match="1, 2, 3"):
            ve.marginal("X", given={"X": state})


def test_a_joint_with_an_observed_variable(ab):
    assert VE(ab).marginal(["A", "B"], given={"B": 1}).values.ravel() == approx(
        [0, 3 / 19, 0, 16 / 19]
    )


def test_soft_evidence(ab):
    for weights in (
        [0.8, 0.2],
        {1: 0.2, 0: 0.8},
        pgm.Factor(pgm.Variable("A", [1, 0]), [0.2, 0.8]),
    ):
        assert VE(ab).marginal("B", likelihood={"A": weights}).values == approx([0.8, 0.2])


def test_unconnected_one_state_and_unused_variables(ab):
    ab.add("Apart", 2, [0.3, 0.7])
    ab.add("Only", 1, [[1], [1]], parents=["B"])
    mrf = ab.to_mrf()
    mrf.add_variable(pgm.Variable("Unused", 3))
    marginals = VE(mrf).marginals(given={"B": 1})
    assert [marginals[name][0] for name in ("A", "Apart", "Only", "Unused")] == approx(
        [3 / 19, 0.3, 1, 1 / 3]
    )
    assert VE(mrf).log_partition() == approx(math.log(3))


def test_bad_tables_are_refused_at_once(ab):
    with pytest.raises(pgm.InvalidModel, match="transpose"):
        pgm.Factor([A, pgm.Variable("C", 3)], np.ones((3, 2)))
    with pytest.raises(pgm.InvalidModel, match="transpose"):
        ab.set_table("B", [[0.9, 0.2], [0.1, 0.8]])
    for entry in (-1, math.nan, math.inf):
        with pytest.raises(pgm.InvalidModel, match="A=1, B=0"):
            pgm.Factor([A, B], [[1, 1], [entry, 1]])


def test_a_complete_graph_is_refused_in_little_memory():
    variables = [pgm.Variable(name, 2) for name in range(60)]
    ve = VE(pgm.MRF(pgm.Factor(pair, [[2, 1], [1, 2]]) for pair in combinations(variables, 2)))
    assert ve.plan().width == 59
    tracemalloc.start()
    with pytest.raises(pgm.TooLarge, match="needs .* but max_.* try"):
        ve.marginals()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_a_dropped_part_still_has_its_evidence_checked(ab):
    ab.add("C", 2, [0.5, 0.5])
    ab.add("D", 2, [[1, 0], [1, 0]], parents=["C"])
    with pytest.raises(pgm.ImpossibleEvidence, match="D=1"):
        VE(ab).marginal("A", given={"D": 1})


def test_an_entry_too_small_for_one_scale_still_decides():
    ve = VE(
        pgm.MRF(
            [
                pgm.Factor.from_log(A, [0, -800]),
                pgm.Factor([A, B], np.eye(2)),
                pgm.Factor(B, [0, 1]),
            ]
        )
    )
    assert ve.log_partition() == approx(-800)
    assert ve.marginal("A").to_dict() == {0: 0, 1: 1}
