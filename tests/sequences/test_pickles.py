"""Taggers and HMMs pickle through their versioned documents, and the pickles of 0.1 load."""

import enum
import pickle
import pickletools
from pathlib import Path

import pytest
from pytest import approx

import pgm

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
    assert (loaded.missing, loaded.settings) == (hmm.missing, hmm.settings)

    tagger = pgm.CRF(n_jobs=1).fit([["up", "down"]], [list(Mood)])
    tagger.note = "kept"
    loaded = pickle.loads(pickle.dumps(tagger))
    assert (loaded.predict([["up"]]), loaded.n_jobs, loaded.note) == ([[Mood.UP]], 1, "kept")
    assert pickle.loads(pickle.dumps(pgm.CRF(c2=3))).c2 == 3
