"""Models past the reach of enumeration, against closed forms and published answers."""

import math

import numpy as np
import pytest
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from tests.data import DATA, needs_data, read_json, uai_answers
from tests.strategies import grid

BNLEARN = read_json("bnlearn/answers.json")


@pytest.mark.parametrize(
    "parent", [lambda child: child - 1, lambda child: child // 3, lambda child: 0]
)
def test_a_deep_or_bushy_tree(parent):
    n, net, depth = 20_000, pgm.DGM(), [0]
    net.add(0, 2, [0.6, 0.4])
    for child in range(1, n):
        net.add(child, 2, [[0.9, 0.1], [0.2, 0.8]], parents=[parent(child)])
        depth.append(depth[parent(child)] + 1)
    ve = VE(net)
    found = [marginal[0] for marginal in ve.marginals(given={0: 0}).values()]
    np.testing.assert_allclose(found, 2 / 3 + 0.7 ** np.array(depth) / 3)
    assert ve.argmax().log_score == approx(math.log(0.6) + (n - 1) * math.log(0.9))


@pytest.mark.parametrize(("size", "strength"), [(2, 1.0), (3, 1.0), (2, 60.0), (5, 0.5)])
def test_large_tables_agree_with_factor_arithmetic(size, strength):
    mrf = grid(*{2: (12, 12), 3: (8, 9), 5: (6, 6)}[size], size, strength)
    ve, names = VE(mrf), sorted(mrf.variables)

    def by_hand(eliminate):
        table, waiting = pgm.Factor([], 1.0), list(mrf.factors)
        for name in names[:-1]:
            table = eliminate(
                math.prod((each for each in waiting if name in each.names), start=table), name
            )
            waiting = [each for each in waiting if name not in each.names]
        return table

    summed, maximised = by_hand(pgm.Factor.sum_out), by_hand(pgm.Factor.max_out)
    assert ve.log_partition() == approx(float(summed.sum_out(names[-1]).log_values))
    assert ve.marginals()[names[-1]].log_values == approx(summed.normalize().log_values, abs=1e-9)
    assert ve.max_marginals()[names[-1]].log_values == approx(maximised.log_values)
    for best in ve.top_k(3):
        assert best.log_score == approx(ve.log_partition(given=best.assignment))
    drawn = ve.sample(4000, seed=0)
    for name, marginal in ve.marginals().items():
        assert np.bincount(drawn[name], minlength=size) / 4000 == approx(marginal.values, abs=0.04)


@needs_data
@pytest.mark.parametrize("network", BNLEARN or ["absent"])
def test_bnlearn_answers(network):
    ve = VE(pgm.load(DATA / f"bnlearn/{network}.bif.gz"))
    for case in BNLEARN[network]:
        given, marginals = case["given"], ve.marginals(given=case["given"])
        assert ve.log_partition(given) == approx(case["log_evidence"], abs=1e-9)
        best = ve.argmax(given=given)
        assert best.log_score == approx(case["argmax_log_joint"], abs=1e-9)
        assert ve.log_partition(given | best.assignment) == approx(best.log_score, abs=1e-9)
        for name, expected in case["marginals"].items():
            assert marginals[name].to_dict() == approx(expected, abs=1e-9)
        assert ve.marginal(name, given).to_dict() == approx(expected, abs=1e-9)


@needs_data
@pytest.mark.parametrize(
    "instance", ["Alchemy_11", "CSP_11", "DBN_11", "Grids_13", "Promedus_15", "Segmentation_11"]
)
def test_uai_answers(instance):
    ve = VE(pgm.load(DATA / f"uai/{instance}.uai.gz"))
    given = pgm.load_evidence(DATA / f"uai/{instance}.uai.evid")
    log10_z, marginals = uai_answers(instance)
    assert ve.log_partition(given) / math.log(10) == approx(log10_z, rel=1e-5)
    assert np.concatenate([each.values for each in ve.marginals(given=given).values()]) == approx(
        marginals, abs=1e-5
    )
