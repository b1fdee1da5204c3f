"""Monte Carlo converges to enumeration, and its errors cover at their stated rate."""

import json
import math
import pickle
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

import pgm
from pgm import MonteCarlo
from pgm import VariableElimination as VE
from pgm.cli import main
from pgm.tuning import tuned
from tests import naive
from tests.strategies import cases, grid

pytestmark = pytest.mark.filterwarnings("ignore:Monte Carlo did not converge")


def clique(seed, coupling, with_zeros):
    """Nine variables that all meet. A strong coupling gives two modes of unequal weight."""
    random, variables = np.random.default_rng(seed), [pgm.Variable(n, 2) for n in range(9)]
    model, tables = pgm.MRF(), []
    for number, pair in enumerate(combinations(variables, 2)):
        values = np.exp(random.normal(0, 0.3, (2, 2)) + coupling * np.eye(2))
        values[0, 1] *= not (with_zeros and number % 7 == 0)
        model.add(pgm.Factor(pair, values))
        entries = dict(zip(product([0, 1], repeat=2), values.flat, strict=True))
        tables.append(([each.name for each in pair], entries))
    return model, naive.Joint(dict.fromkeys(range(9), (0, 1)), tables)


@pytest.mark.parametrize(
    ("coupling", "with_zeros"), [(0, False), (0, True), (2, True), (-1.5, False)]
)
def test_errors_cover_at_their_rate(coupling, with_zeros):
    scores, n_held = [], 0
    for seed in range(30):
        model, joint = clique(seed, coupling, with_zeros)
        found = MonteCarlo(model, n_samples=4000, max_entries=8, seed=seed).marginals()
        assert found.report.n_samples == 4000
        truth = [math.exp(joint.log_posterior([name])[1]) for name in found]
        scores += list(
            (found.to_array()[:, 1] - truth) / [each[1] for each in found.errors.values()]
        )
        n_held += found.report.lower_bound <= naive.log(joint.total) <= found.report.upper_bound
    assert np.mean(np.abs(scores) < 3) > 0.96
    assert 0.5 < np.mean(np.abs(scores) < 1) < 0.92  # and they are not merely large
    assert n_held >= 29


def test_estimates_converge():
    model, joint = clique(0, 1.0, True)
    errors = []
    for n in (1000, 300_000):
        engine = MonteCarlo(model, n_samples=n, max_entries=8)
        pairs = engine.factor_marginals()
        misses = [abs(f.values.ravel() - np.exp(joint.log_posterior(f.names))) for f in pairs]
        assert (np.array(misses) <= 4.5 * np.reshape(pairs.errors, (-1, 4))).all()
        assert pairs[0][0, 1] == 0.0
        errors.append((np.max(misses), abs(engine.log_partition() - naive.log(joint.total))))
    assert errors[1][0] < min(errors[0][0] / 4, 0.005)
    assert errors[1][1] < 0.01
    assert engine.report.converged


@settings(max_examples=60)
@given(cases())
def test_any_model_and_evidence(case):
    joint = case.joint()
    exact, engine = MonteCarlo(case.model), MonteCarlo(case.model, n_samples=3000, max_entries=1000)
    if not joint.total:
        with pytest.raises(pgm.ImpossibleEvidence):
            exact.marginals(**case.evidence)
        return
    found = exact.marginals(**case.evidence)
    assert found.report.exact
    assert found.report.log_partition == approx(naive.log(joint.total))
    assert not any(each.any() for each in found.errors.values())
    with tuned(samples_narrow_models=True):
        drawn, estimated = engine.sample(50, **case.evidence), engine.marginals(**case.evidence)
        pairs = engine.factor_marginals(**case.evidence)
    for marginal in pairs:
        assert marginal.values.ravel() == approx(
            np.exp(joint.log_posterior(marginal.names)), abs=0.06
        )
    assert all(joint.weights[row] for row in zip(*drawn.values(), strict=True))
    assert estimated.report.log_partition == approx(naive.log(joint.total), abs=0.2)
    for name, marginal in estimated.items():
        truth = np.exp(joint.log_posterior([name]))
        assert found[name].values == approx(truth)
        assert (abs(marginal.values - truth) <= 5 * estimated.errors[name] + 0.002).all()


def test_strong_couplings_are_annealed_or_cut_into_strips():
    for model, most_error in [(grid(8, 8, strength=6.0), 0.02), (grid(60, 9, strength=3.0), 0.04)]:
        likelihood = {(3, 3): [1, 5], (4, 0): [1, 0]}
        evidence = {"given": {(0, 0): 1}, "likelihood": likelihood}
        found = MonteCarlo(model, n_samples=30_000, max_entries=16).marginals(**evidence)
        misses = abs(found.to_array() - VE(model).marginals(**evidence).to_array())
        assert misses.mean() < most_error
        assert (misses <= 3 * np.array(list(found.errors.values())) + 0.001).mean() > 0.95


def test_a_count_repeats_anywhere():
    model, options = grid(9, 9, strength=3.0), {"n_samples": 3001, "max_entries": 8, "seed": 5}
    expected = MonteCarlo(model, n_jobs=1, **options).marginals()
    with ThreadPoolExecutor(3) as executor:
        engines = [
            MonteCarlo(model, n_jobs=4, **options),
            MonteCarlo(model, executor=executor, **options),
        ]
        for engine in (*engines, pickle.loads(pickle.dumps(engines[1]))):
            found = engine.marginals()
            assert (found, found.report) == (expected, expected.report)
    assert MonteCarlo(model, **options | {"seed": 6}).marginals() != expected


def test_compiled_or_not():
    engine = MonteCarlo(clique(0, 1.0, True)[0], n_samples=64, max_entries=8)
    expected = engine.marginals()
    with tuned(compiles=False):
        assert engine.marginals() == expected


def test_samples_follow_the_posterior():
    model, joint = clique(1, 1.0, True)
    drawn = MonteCarlo(model, n_samples=40_000, max_entries=8).sample(5000, [0, 5], seed=1)
    shares = np.bincount(2 * drawn[0] + drawn[5], minlength=4) / 5000
    assert shares == approx(np.exp(joint.log_posterior([0, 5])), abs=0.03)


def test_a_batch_has_errors():
    engine = MonteCarlo(grid(5, 5), n_samples=2000, max_entries=8)
    found = engine.marginals_batch([{(0, 0): 1}, {}], [(0, 0)])
    assert found[0, 0][0].tolist() == [0, 1]
    assert found.errors[0, 0][0].tolist() == [0, 0]
    assert found.errors[0, 0][1].all()


def test_a_time_limit_is_kept():
    engine = MonteCarlo(grid(30, 30), time_limit=0.5)
    engine.marginals()  # which may compile
    start = time.monotonic()
    assert engine.marginals().report.n_samples > 0
    assert time.monotonic() - start < 10


def test_what_it_cannot_do_is_said():
    with pytest.raises(pgm.InvalidQuestion, match="no way to an argmax"):
        MonteCarlo(grid(2, 2)).argmax()
    for options in ({"n_samples": 0}, {"time_limit": -1}, {"max_entries": 0.5}, {"seed": "x"}):
        with pytest.raises(pgm.InvalidQuestion, match=next(iter(options))):
            MonteCarlo(grid(2, 2), **options)
    with pytest.raises(pgm.TooLarge, match=r"another order; pgm\.MonteCarlo"):
        VE(grid(9, 9), max_work=100).marginals()
    with pytest.warns(UserWarning, match="did not converge"):
        MonteCarlo(grid(9, 9), n_samples=40, max_entries=4).marginals()


def test_on_the_command_line(run, capsys):
    model, joint = clique(0, 0.5, False)
    pgm.save(model, "m.uai")
    options = "--method monte-carlo --samples 50000 --max-entries 8 --seed 3"
    data = json.loads(run(f"query m.uai 0 {options} --json"))
    miss = data["marginals"]["0"]["1"] - math.exp(joint.log_posterior([0])[1])
    assert 0 < abs(miss) < 4 * data["errors"]["0"]["1"] < 0.03
    assert run(f"query m.uai 0 {options}").count("±") == 2
    assert "log Z is between" in run(f"query m.uai --log-partition {options} --time-limit 60")
    assert "does not go with" in run("query m.uai --samples 5", 2)
    assert main(f"uai m.uai --task MAR {options}".split()) == 0
    out, err = capsys.readouterr()
    assert len(out.split()) - 1 == len(err.split("standard errors:")[1].split()) == 28


def test_a_wait_for_the_compiler_leaves_the_time_to_sample(monkeypatch):
    def slowly(kernels, _):
        time.sleep(0.4)
        monkeypatch.setattr(kernels[0], "seconds_waited", kernels[0].seconds_waited + 0.4)

    pgm.warm("approximate")
    monkeypatch.setattr("pgm.inference.estimating.foresee", slowly)
    start = time.monotonic()
    with warnings.catch_warnings(action="ignore"):
        MonteCarlo(grid(30, 30), time_limit=0.3).marginals()
    assert time.monotonic() - start > 0.6
