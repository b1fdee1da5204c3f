"""Models of CRFsuite's and CRF++'s, and scripts that were written for sklearn-crfsuite."""

import gzip
import struct

import numpy as np
import pycrfsuite
import pytest
from pytest import approx
from sklearn.model_selection import cross_val_predict, cross_val_score

import pgm
from pgm import scorers
from tests.data import DATA, corpus, needs_data

RANDOM = np.random.default_rng(0)
WORDS = ["", "é", "東京", *("w" * n for n in range(1, 40))]
X = [
    [
        {"w": WORDS[n], "n": {"size": n / 20, "odd": n % 2 == 1}, "in": ["a", "b"][: n % 3]}
        for n in RANDOM.integers(42, size=length).tolist()
    ]
    for length in RANDOM.integers(1, 9, 60)
]
Y = [["ABÇ"[len(token["w"]) % 3] for token in each] for each in X]


def agree(ours, path, sentences):
    theirs = pycrfsuite.Tagger()
    theirs.open(str(path))
    for sentence, tags, marginals in zip(
        sentences, ours.predict(sentences), ours.predict_marginals(sentences), strict=True
    ):
        assert theirs.tag(sentence) == tags == ours.predict_single(sentence)
        for position, row in enumerate(marginals):
            assert row == approx({each: theirs.marginal(each, position) for each in row}, abs=1e-9)
    return theirs


@pytest.fixture
def trained(tmp_path):
    trainer = pycrfsuite.Trainer(verbose=False, params={"c1": 0.1, "max_iterations": 20})
    for sentence, labels in zip(X, Y, strict=True):
        trainer.append(sentence, labels)
    trainer.train(str(tmp_path / "theirs"))
    return tmp_path / "theirs"


def test_crfsuites_model_is_read_and_written_back(trained, tmp_path):
    agree(ours := pgm.load(trained), trained, X)
    pgm.save(ours, tmp_path / "m.pgm")
    pgm.save(pgm.load(tmp_path / "m.pgm"), tmp_path / "m.crfsuite")
    assert agree(ours, tmp_path / "m.crfsuite", X).info().state_features == approx(
        ours.state_features_, abs=1e-6
    )


@pytest.mark.parametrize("options", [{}, {"markov_order": 0}, {"c1": 1e9}])
def test_our_model_is_written_for_crfsuite(options, tmp_path):
    pgm.save(ours := pgm.CRF(**options).fit(X, Y), tmp_path / "m.crfsuite")
    agree(ours, tmp_path / "m.crfsuite", X)


def test_what_crfsuite_cannot_hold_is_refused(tmp_path):
    for tagger, x in [
        (pgm.CRF(markov_order=2), X),
        (pgm.MEMM(), X),
        (pgm.CRF(), Y),
        (pgm.CRF(max_segment=2), X),
    ]:
        with pytest.raises(pgm.FormatError, match="cannot hold"):
            pgm.save(tagger.fit(x, Y), tmp_path / "m.crfsuite")


def crfpp_binary():
    """The attributes B and U, each a key of one byte."""
    units = np.zeros((100, 2), "<i4")
    units[0], units[2 + ord("B")], units[2 + ord("U")] = (1, 0), (2, 1), (3, 1)
    units[2], units[3] = (-1, 2), (-5, 3)
    lists = b"".join(struct.pack("<I", len(each)) + each for each in (b"x\0y\0", b"U\0B\0"))
    return (
        struct.pack("<Iid3I", 100, 0, 1, 6, 0, 800)
        + lists
        + units.tobytes()
        + np.array([0, 3, 0, 0, 1, 0], "<f4").tobytes()
    )


CRFPP_TEXT = b"version: 100\ncost-factor: 1\nmaxid: 6\nxsize: 0\n\n"
CRFPP_TEXT += b"x\ny\n\nU\nB\n\n0 B\n4 U\n\n0\n3\n0\n0\n1\n0\n"


@pytest.mark.parametrize("data", [crfpp_binary(), CRFPP_TEXT, CRFPP_TEXT.replace(b"\n", b"\r\n")])
def test_a_small_model_of_crfpps(data, tmp_path):
    (tmp_path / "model").write_bytes(data)
    tagger = pgm.load(tmp_path / "model")
    assert (tagger.state_features_, tagger.transition_features_) == (
        {("U", "x"): 1},
        {("x", "y"): 3},
    )
    assert tagger.predict([["a", "b"]]) == [["x", "y"]]


def test_a_damaged_model_is_an_error_and_never_a_crash(trained, tmp_path):
    random, n_refused = np.random.default_rng(0), 0
    for data in (trained.read_bytes(), crfpp_binary(), CRFPP_TEXT):
        for turn in range(150):
            damaged = bytearray(data[: random.integers(9, len(data))] if turn % 5 == 0 else data)
            damaged[random.integers(4, min(len(damaged), 10 ** (2 + turn % 3)))] = random.integers(
                256
            )
            (tmp_path / "damaged").write_bytes(damaged)
            try:
                pgm.load(tmp_path / "damaged")
            except pgm.FormatError:
                n_refused += 1
    assert n_refused > 150


@needs_data
@pytest.mark.parametrize("name", ["crfpp_chunks.model.gz", "crfpp_chunks.model.txt.gz"])
def test_crfpps_own_output(name):
    tagger, sentences = pgm.load(DATA / "more" / name), corpus("conll2000/test.txt.gz")[0][:5]
    blocks = (DATA / "more/crfpp_chunks.expected.txt").read_text().strip().split("\n\n")
    assert gzip.decompress((DATA / "more" / name).read_bytes())[:1] in b"dv"
    for sentence, block in zip(sentences, blocks, strict=True):
        heading, *rows = (line.split() for line in block.split("\n"))
        chain = tagger.chain(sentence)
        assert tagger.predict_single(sentence) == [row[3].split("/")[0] for row in rows]
        assert np.exp(chain.argmax().log_probability) == approx(float(heading[1]), abs=2e-6)
        assert chain.marginals() == approx(
            np.array([[float(each.split("/")[1]) for each in row[4:]] for row in rows]), abs=2e-6
        )


def test_what_scripts_for_sklearn_crfsuite_rely_on():
    defaults = dict.fromkeys(
        [
            "c1",
            "c2",
            "min_freq",
            "all_possible_states",
            "delta",
            "period",
            "num_memories",
            "algorithm",
        ]
    )
    tagger = pgm.CRF(**defaults).fit(X[:40], Y[:40], X_dev=X[40:], y_dev=Y[40:])
    assert (
        tagger.state_features_
        == pgm.CRF("lbfgs").fit(list(map(pycrfsuite.ItemSequence, X[:40])), Y[:40]).state_features_
    )
    assert tagger.dev_evaluation_.accuracy == tagger.score(X[40:], Y[40:])
    assert tagger.num_attributes_ == len(tagger.attributes_)
    assert tagger.predict_single(pycrfsuite.ItemSequence(X[0])) == tagger.predict_single(X[0])
    assert (
        pgm.CRF(epsilon=0.1).fit(X, Y).report_.iterations < pgm.CRF().fit(X, Y).report_.iterations
    )
    predicted = cross_val_predict(pgm.CRF(), X, Y, cv=3)
    assert list(predicted[40:]) == tagger.predict(X[40:])
    assert cross_val_score(pgm.CRF(), X, Y, cv=3, scoring=scorers.flat_accuracy)[2] == tagger.score(
        X[40:], Y[40:]
    )
    for refused in (pgm.CRF("ap"), pgm.CRF(algorithm="ap")):
        with pytest.raises(pgm.InvalidQuestion, match="not 'ap'"):
            refused.fit(X, Y)
    with pytest.raises(ValueError, match="go together"):
        tagger.fit(X, Y, X_dev=X)


def test_one_sentence_heeds_changes_to_the_tagger():
    tagger = pgm.CRF(c2=0.01).fit([[["a"], ["b"]], [["c"]]], [["B-X", "I-X"], ["O"]])
    assert tagger.predict([[["b"]]]) == [tagger.predict_single([["b"]])] == [["I-X"]]
    assert tagger.set_params(constraints="IOB2").predict_single([["b"]]) != ["I-X"]
    assert tagger.fit([[["b"]]], [["B-Y"]]).predict_single([["b"]]) == ["B-Y"]
    with pytest.raises(pgm.InvalidQuestion, match="token 1"):
        tagger.predict_single([["b"], 3])
