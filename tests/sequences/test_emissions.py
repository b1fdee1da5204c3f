"""Each kind of emissions against hmmlearn or SciPy, and the options of a fit."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import GMMHMM, GaussianHMM, PoissonHMM
from pytest import approx
from scipy import stats

import pgm

START, MOVES = np.array([0.5, 0.3, 0.2]), np.eye(3) * 0.7 + 0.1
ONE_STEP = {"max_iterations": 1, "tolerance": None}
LENGTHS = [150, 1, 249]


class Waits(pgm.Emissions):
    kind = "exponential waits"

    def __init__(self, means):
        self.means = np.array(means)

    def log_likelihoods(self, x):
        return stats.expon.logpdf(x[:, None], scale=self.means)

    def refit(self, x, weights):
        return Waits(x @ weights / weights.sum(axis=0))

    def sample(self, states, random):
        return random.exponential(self.means[states])


def emissions_of(kind, seed=0):
    random = np.random.default_rng(seed)
    roots = random.normal(0, 1, (3, 2, 2, 4))
    weights, means = random.dirichlet([3, 3], 3), random.normal(0, 2, (3, 2, 2))
    scalar = pgm.Gaussian(means[:, 0, 0], np.ones(3))
    kinds = {
        "poisson": pgm.Poisson(random.uniform(1, 9, 3)),
        "poissons": pgm.Poisson(random.uniform(1, 9, (3, 2))),
        "bit": pgm.Bernoulli(random.random(3)),
        "bits": pgm.Bernoulli(random.random((3, 4))),
        "mixture": pgm.GaussianMixture(weights, means, random.uniform(0.5, 2, (3, 2, 2))),
        "full mixture": pgm.GaussianMixture(weights, means, roots @ roots.mT),
        "scalar mixture": pgm.GaussianMixture(weights, means[..., 0], np.ones((3, 2))),
        "vectors": pgm.Gaussian(means[:, 0], random.uniform(0.5, 2, (3, 2))),
        "own": Waits(random.uniform(1, 9, 3)),
    }
    tracks = [scalar, kinds["poissons"], random.dirichlet([2] * 4, 3), kinds["own"]]
    return pgm.Independent(tracks) if kind == "tracks" else kinds[kind]


def modelled(kind, seed=0):
    hmm = pgm.HMM(START, MOVES, emissions_of(kind, seed))
    return hmm, hmm.sample(400, seed=0)[0]


def fitted_peer(peer, x, **parameters):
    peer.n_iter, peer.init_params = 1, ""
    for name, value in {"startprob_": START, "transmat_": MOVES, **parameters}.items():
        setattr(peer, name, value.copy())
    return peer.score(x := x.reshape(len(x), -1), LENGTHS), peer.fit(x, LENGTHS)


@pytest.mark.parametrize("kind", ["poisson", "poissons"])
def test_poisson_against_hmmlearn(kind, each_speed):
    hmm, x = modelled(kind)
    score, peer = fitted_peer(PoissonHMM(3), x, lambdas_=hmm.emissions.rates.reshape(3, -1))
    fitted = pgm.fit(hmm, x, LENGTHS, **ONE_STEP)
    assert hmm.log_likelihood(x, LENGTHS).sum() == approx(score)
    assert fitted.emissions.rates.reshape(3, -1) == approx(peer.lambdas_)
    assert fitted.bic(x, LENGTHS) == approx(peer.bic(x.reshape(400, -1), LENGTHS))
    assert fitted.aic(x, LENGTHS) == approx(peer.aic(x.reshape(400, -1), LENGTHS))


@pytest.mark.parametrize(("kind", "theirs"), [("mixture", "diag"), ("full mixture", "full")])
def test_mixtures_against_hmmlearn(kind, theirs, each_speed):
    hmm, x = modelled(kind)
    old, new = hmm.emissions, pgm.fit(hmm, x, LENGTHS, **ONE_STEP).emissions
    score, peer = fitted_peer(
        GMMHMM(3, 2, covariance_type=theirs),
        x,
        weights_=old.weights,
        means_=old.means,
        covars_=old.variances,
    )
    assert hmm.log_likelihood(x, LENGTHS).sum() == approx(score)
    assert (new.weights, new.means) == (approx(peer.weights_), approx(peer.means_))
    # hmmlearn takes its squares about the means from before the step.
    shift = new.means - old.means
    assert new.variances + (
        shift**2 if theirs == "diag" else shift[..., None] * shift[..., None, :]
    ) == approx(peer.covars_)


@pytest.mark.parametrize("kind", ["spherical", "diag", "full", "tied"])
def test_each_covariance_against_hmmlearn(kind):
    means, (_, x) = emissions_of("vectors").means, modelled("vectors")
    covars = {
        "spherical": np.ones(3),
        "diag": np.ones((3, 2)),
        "full": np.array([np.eye(2)] * 3),
        "tied": np.eye(2),
    }
    _, peer = fitted_peer(
        GaussianHMM(3, kind, covars_prior=0), x, means_=means, covars_=covars[kind]
    )
    fitted = pgm.fit(
        pgm.HMM(START, MOVES, pgm.Gaussian(means, np.ones((3, 2)))),
        x,
        LENGTHS,
        covariance=kind,
        **ONE_STEP,
    )
    assert fitted.log_likelihood(x, LENGTHS).sum() == approx(peer.score(x, LENGTHS))
    assert fitted.bic(x, LENGTHS) == approx(peer.bic(x, LENGTHS))


def test_bits_and_tracks_against_scipy():
    p = np.array([[0, 0.5], [1, 0.2], [0.3, 1]])
    x = np.array([[0, 1], [1, np.nan], [np.nan, np.nan]])
    assert pgm.Bernoulli(p).log_likelihoods(x) == approx(
        np.nansum(stats.bernoulli.logpmf(x[:, None], p), axis=2)
    )
    assert pgm.Poisson([0, 2]).log_likelihoods([0, 3, 10**6]) == approx(
        stats.poisson.logpmf([[0], [3], [10**6]], [0, 2])
    )
    tracks = {
        "Calls": pgm.Poisson(pd.Series({"b": 5.0, "a": 1.0})),
        "Sky": {"a": {"x": 0.9, "y": 0.1}, "b": {"x": 0.2, "y": 0.8}},
    }
    hmm = pgm.HMM([0.5, 0.5], np.eye(2), pgm.Independent(tracks), states=list("ab"))
    expected = np.log(0.5 * stats.poisson.pmf(2, [1, 5]) @ [0.1 * 0.9, 0.8 * 0.2])
    columns = {"Sky": ["y", "x"], "Calls": [2, None]}
    for x in (columns, pd.DataFrame(columns), [(2, "y"), None, (None, "x")]):
        assert hmm.log_likelihood(x) == approx(expected)
    with pytest.raises(pgm.InvalidQuestion, match="track 'Calls'.*position 0 holds 2.5"):
        hmm.log_likelihood([(2.5, "x")])


KINDS = [
    "poisson",
    "poissons",
    "bit",
    "bits",
    "mixture",
    "full mixture",
    "scalar mixture",
    "vectors",
    "own",
    "tracks",
]


@pytest.mark.parametrize(
    "options", [{}, {"pseudocount": 0.5, "tied": [[0, 2]], "fixed": ["start"]}]
)
@pytest.mark.parametrize("kind", KINDS)
def test_with_gaps_em_never_falls_and_the_result_is_saved(kind, options, tmp_path):
    x = modelled(kind, 1)[1].astype(float)
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    hmm = modelled(kind)[0]
    fitted = pgm.fit(hmm, x, LENGTHS, max_iterations=12, tolerance=None, **options)
    assert np.diff(fitted.report.history).min() > -1e-9
    assert fitted.report.history[-1] > fitted.report.history[0] + 0.5
    with ThreadPoolExecutor(2) as executor:
        shared = pgm.fit(
            hmm, x, LENGTHS, max_iterations=12, tolerance=None, executor=executor, **options
        )
    assert shared.report.history == approx(fitted.report.history)
    if options:
        unary = fitted.chain(x)._scores.unary_at()
        assert (unary[:, 0], fitted.start) == (approx(unary[:, 2]), approx(START))
        assert fitted.n_parameters < hmm.n_parameters - 2
    for name in ("m.json", "m.pgm"):
        pgm.save(fitted, tmp_path / name)
        again = pickle.loads(pickle.dumps(pgm.load(tmp_path / name)))
        assert (again.log_likelihood(x), again.n_parameters) == (
            approx(fitted.log_likelihood(x)),
            fitted.n_parameters,
        )


@pytest.mark.parametrize(
    ("kind", "emissions"),
    [
        ("poisson", "poisson"),
        ("bits", "Bernoulli"),
        ("scalar mixture", "mixture"),
        ("own", Waits([1, 3, 9])),
        ("tracks", ["gaussian", "poisson", "poisson", "categorical", Waits([1, 3, 9])]),
    ],
)
def test_a_number_of_states_and_a_kind_are_enough(kind, emissions):
    hmm, x = modelled(kind)
    fitted = pgm.fit(3, x, emissions=emissions, n_starts=4, tolerance=1e-5)
    assert fitted.log_likelihood(x) > hmm.log_likelihood(x) - 3


@pytest.mark.parametrize("name", ["means", "variances", "weights", "transitions", "emissions"])
def test_what_is_fixed_stays(name):
    hmm, x = modelled("mixture")[0], modelled("mixture", 1)[1]
    fitted = pgm.fit(hmm, x, fixed=[name], max_iterations=8, tolerance=None)
    assert np.diff(fitted.report.history).min() > 0
    assert np.array_equal(fitted.transitions, hmm.transitions) == (name == "transitions")
    for each in ("means", "variances", "weights"):
        is_same = np.array_equal(getattr(fitted.emissions, each), getattr(hmm.emissions, each))
        assert is_same == (name in (each, "emissions"))


@pytest.mark.parametrize("covariance", ["diag", "full", "spherical", "tied"])
def test_a_variance_floor_holds(covariance):
    fitted = pgm.fit(
        3,
        modelled("vectors")[1],
        variance_floor=[3, 0.1],
        covariance=covariance,
        n_starts=1,
        tolerance=1e-4,
    )
    variances = fitted.emissions.variances
    assert (variances[:, 0] if variances.ndim == 2 else variances[:, 0, 0]).min() >= 3 - 1e-9
    assert np.diff(fitted.report.history).min() > -1e-9


def test_a_subclass_of_ours_is_asked_by_its_own_methods():
    class Capped(pgm.Poisson):
        def refit(self, x, weights):
            return Capped(super().refit(x, weights).rates.clip(0, 3))

    assert pgm.fit(pgm.HMM([1], [[1]], Capped([1])), [5, 7], **ONE_STEP).emissions.rates == [3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "full"}, "no effect"),
        ({"n_components": 2}, "no effect"),
        ({"fixed": ["means"]}, "may name .*'rates'"),
        ({"fixed": ["durations"]}, "may name"),
        ({"tied": [0, 1]}, "lists of states"),
        ({"tied": [[0, 1], [1, 2]]}, "more than once"),
        ({"n_starts": 3}, "its own start"),
        ({"emissions": "gaussian"}, "another kind"),
        ({"variance_floor": 0}, "above zero"),
    ],
)
def test_no_option_is_ignored(options, message):
    with pytest.raises(pgm.InvalidQuestion, match=message):
        pgm.fit(*modelled("poisson"), **options)


def test_a_file_of_an_unknown_kind_says_what_to_do(tmp_path):
    pgm.save(modelled("own")[0], path := tmp_path / "m.json")
    path.write_text(path.read_text().replace("exponential waits", "os.system"))
    with pytest.raises(pgm.FormatError, match="define or import their class"):
        pgm.load(path)


def test_a_stored_hmm_with_tracks_edges_and_durations_keeps_opening():
    hmm = pgm.load(Path(__file__).parents[1] / "models" / "sequences" / "version_2_hmm.json")
    expected = stats.poisson.logpmf(2, 1) + np.log(0.25 * 0.5) + stats.norm.logpdf(0)
    assert hmm.log_likelihood({"Calls": [2], "Open": [1], "Sky": [0], "Heat": [0.0]}) == approx(
        expected
    )
