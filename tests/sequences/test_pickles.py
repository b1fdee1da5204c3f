"""Taggers and HMMs pickle through their versioned documents, and the pickles of 0.1 load."""

import enum
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from pytest import approx

import pgm
from pgm.chains.emissions import KINDS
from pgm.chains.emissions.kind import Parametric

# Written by release 0.1 after each model had answered, so with its caches: the model, an input,
# and the marginals that it gave.
RELEASED = (Path(__file__).parents[1] / "models/sequences/version_1_pickles.pickle").read_bytes()
NAMES = ["crf_words", "crf_listed", "crf_template", "memm", "hmm_tagger", "hmm", "gaussian_hmm"]


def marginals(model, x):
    if isinstance(model, pgm.HMM):
        return model.marginals(x).tolist()
    return [token for sentence in model.predict_marginals(x) for token in sentence]


@pytest.mark.parametrize("name", NAMES)
def test_a_released_pickle_loads_and_pickles_as_a_document(name):
    model, x, expected = pickle.loads(RELEASED)[name]
    expected = (
        expected if isinstance(model, pgm.HMM) else [each for row in expected for each in row]
    )
    data = pickle.dumps(model)
    assert marginals(model, x) == list(map(approx, expected))
    assert marginals(pickle.loads(data), x) == marginals(model, x)
    modules = {text for _, text, _ in pickletools.genops(data) if str(text).startswith("pgm.")}
    assert modules <= {type(model).__module__, "pgm.results"}


def test_a_pickle_from_a_later_version_is_refused():
    model = pickle.loads(RELEASED)["memm"][0]
    state = model.__getstate__()
    state["_learnt"]["version"] += 1
    with pytest.raises(pgm.FormatError, match="a newer one may"):
        model.__setstate__(state)


class Mood(enum.Enum):
    UP, DOWN = 1, 2


def log_likelihoods(x):
    return [[-abs(each), -abs(each - 1)] for each in x]


def test_a_pickle_holds_what_a_file_cannot():
    moves = [[0.9, 0.1], [0.2, 0.8]]
    hmm = pgm.HMM([0.5, 0.5], moves, log_likelihoods, states=list(Mood), missing=-1, n_jobs=1)
    loaded = pickle.loads(pickle.dumps(hmm))
    assert loaded.argmax([0, -1, 5]) == hmm.argmax([0, -1, 5])
    assert loaded.options == hmm.options

    tagger = pgm.CRF(n_jobs=1).fit([["up", "down"]], [list(Mood)])
    tagger.note = "kept"
    loaded = pickle.loads(pickle.dumps(tagger))
    assert (loaded.predict([["up"]]), loaded.n_jobs, loaded.note) == ([[Mood.UP]], 1, "kept")
    assert pickle.loads(pickle.dumps(pgm.CRF(c2=3))).c2 == 3


class Poisson(Parametric):
    """All that a new kind of emissions takes, beside its line in KINDS."""

    document_keys = ("rates",)

    def __init__(self, rates):
        self.rates = np.asarray(rates)

    @classmethod
    def guesses(cls, x, marks, hidden, random):
        while True:
            yield cls(random.uniform(0.5, 1.5, hidden.size) * np.mean(x))

    def read(self, x, marks):
        return np.asarray(x)

    def log_likelihoods(self, observed):
        return scipy.stats.poisson.logpmf(observed[:, None], self.rates), None

    def sample(self, states, random):
        return random.poisson(self.rates[states])

    def refitter(self, observed, pseudocount):
        return lambda _, weights: Poisson(observed @ weights / weights.sum(axis=0))

    def as_document(self, spell):
        return {"rates": self.rates}

    @classmethod
    def from_document(cls, document, reader, hidden):
        return cls(reader.array(document["rates"]))


def test_a_new_kind_of_emissions_is_fitted_saved_and_pickled(monkeypatch, tmp_path):
    monkeypatch.setitem(KINDS, "poisson", Poisson)
    x, _ = pgm.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Poisson([2, 20])).sample(500, seed=0)
    fitted = pgm.fit(2, x, emissions="poisson")
    assert sorted(fitted.emissions.rates) == approx([2, 20], rel=0.1)
    pgm.save(fitted, tmp_path / "hmm.pgm")
    for loaded in (pgm.load(tmp_path / "hmm.pgm"), pickle.loads(pickle.dumps(fitted))):
        assert loaded.log_likelihood(x) == fitted.log_likelihood(x)
