"""Sequences, corpora and their labels as people have them."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pgm
from pgm.metrics import entity_f1_score, evaluate
from tests.benchmarks.timing import peak_growth


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="corpus.txt"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_bmes_is_a_scheme():
    assert evaluate([["B-LOC", "M-LOC", "E-LOC"]], [["B-LOC", "O", "E-LOC"]]).entities.f1 == 0
    chain = pgm.Chain(np.zeros((3, 4)), None, labels=["B", "M", "E", "S"]).constrain("BMES")
    assert sorted("".join(each.assignment) for each in chain.top_k(9)) == [
        "BES",
        "BME",
        "SBE",
        "SSS",
    ]
    assert chain.entity_probability(0, 3, "") == approx(0.25)


@pytest.mark.parametrize(
    "labels", ["B M E S", "PER-B PER-I O LOC-B", "b-per i-per o b-loc", "B_X M_X E_X W_X"]
)
def test_other_spellings_of_entities(labels):
    result = evaluate([labels.split()], [labels.split()])
    assert (result.entities.f1, result.entities.gold) == (1, 2)


@pytest.mark.parametrize("labels", ["B-PER X O", "B M E S X", "B-PER PER"])
def test_no_unknown_label_passes_for_o(labels):
    with pytest.raises(pgm.InvalidQuestion, match="'X'|'PER'"):
        evaluate([labels.split()], [labels.split()])


def test_parts_of_speech_have_an_accuracy_and_no_f1():
    labels = [["N", "E", "S", "NN-S"]]
    assert evaluate(labels, labels).by_kind == {}
    with pytest.raises(pgm.InvalidQuestion, match="'N'"):
        entity_f1_score(labels, labels)


@pytest.mark.parametrize(
    ("gold", "predicted"), [("B-X I-X O B-Y", "I-X I-X O B-Y"), ("B-X E-X S-Y", "B-X I-X S-Y")]
)
def test_strict_scores_count_only_well_formed_entities(gold, predicted, run):
    pair = [gold.split()], [predicted.split()]
    assert (entity_f1_score(*pair), entity_f1_score(*pair, strict=True)) == (1, approx(2 / 3))
    saved("".join(f"word {a} {b}\n" for a, b in zip(gold.split(), predicted.split(), strict=True)))
    assert "66.67" in run("score corpus.txt --strict").splitlines()[2]


@pytest.mark.parametrize("is_labelled", [False, True])
@pytest.mark.parametrize("n_coordinates", [1, 2])
def test_an_outlier_leaves_the_other_states_variances_alone(is_labelled, n_coordinates):
    states = np.append(np.arange(600) // 50 % 2, 2)
    x = np.random.default_rng(0).normal(4.0 * states[:, None], 1, (601, n_coordinates))
    x[-1] = 1e7
    models = [3]
    if n_coordinates > 1:
        full = pgm.Gaussian([[1, 1], [3, 3], [1e7, 1e7]], [np.eye(2)] * 3)
        models.append(pgm.HMM(np.full(3, 1 / 3), np.full((3, 3), 1 / 3), full))
    for model in models:
        hmm = pgm.fit(model, x, labels=states if is_labelled else None)
        variances = hmm.emissions.variances.reshape(3, -1)[:, 0]
        assert np.sort(variances)[1:] == approx([1, 1], abs=0.25)
        assert (np.diff(hmm.report.history) > -1e-6).all()


READINGS = (
    np.random.default_rng(0)
    .normal(1000 + 2000 * (np.arange(400) // 50 % 2), 80)
    .round()
    .astype(int)
)


@pytest.mark.parametrize(
    "x", [READINGS, READINGS.tolist(), pd.Series([None, *READINGS], dtype="Int64")]
)
def test_whole_readings_need_their_kind_of_emissions(x):
    with pytest.raises(pgm.InvalidQuestion, match="emissions="):
        pgm.fit(2, x)
    assert np.sort(pgm.fit(2, x, emissions="gaussian").emissions.means) == approx(
        [1000, 3000], abs=20
    )
    assert (
        len(pgm.fit(2, x, emissions="categorical", tolerance=None, max_iterations=1).symbols) > 100
    )


def test_small_codes_with_a_gap_stay_symbols():
    assert pgm.fit(2, pd.Series([0, 1, None, 2, 1], dtype="Int64")).symbols == (0, 1, 2)
    with pytest.raises(pgm.InvalidQuestion, match="emissions="):
        pgm.fit(2, pd.Series([0, 1, None, 2, 1]))


@pytest.mark.parametrize(
    "x",
    [
        np.random.default_rng(0).random((50, 20)).tolist(),
        list(np.random.default_rng(0).random((50, 8))),
        np.random.default_rng(0).random((50, 100)),
        [[0.5, 1.5], [0.5, 1.5, 2.5]],
        [[0, 1, 1]] * 50,
        ["ACGTACGTACGTACGTT", "ACGTACGTACGTACGTA"],
    ],
)
def test_a_list_of_sequences_is_not_taken_for_one(x):
    with pytest.raises(pgm.InvalidQuestion, match="lengths="):
        pgm.fit(2, x)


def test_a_left_to_right_hmm_stays_so():
    hmm = pgm.HMM([1, 0], [[0.5, 0.5], [0, 0.9]], [[0.8, 0.2], [0.2, 0.8]], stop=[0, 0.1])
    for labels in (None, [0, 0, 1, 1]):
        fitted = pgm.fit(hmm, [0, 0, 1, 1], pseudocount=1, labels=labels)
        assert (fitted.start[1], fitted.transitions[1, 0], fitted.stop[0]) == (0, 0, 0)
        assert np.isfinite(fitted.report.history).all()


def test_observations_in_a_column_or_a_nullable_frame():
    table = pgm.HMM([1], [[1]], [[0.1, 0.2, 0.7]])
    for x in ([[1], [2]], [[1], [None], [2]], pd.DataFrame({"x": pd.array([1, None, 2], "Int64")})):
        assert table.log_likelihood(x) == approx(math.log(0.14))
    normal = pgm.HMM([1], [[1]], pgm.Gaussian([[0, 0]], [[1, 1]]))
    frame = pd.DataFrame({"x": [0.5, None, 0.1], "y": [0.2, 1.5, None]}, dtype="Float64")
    assert normal.log_likelihood(frame) == normal.log_likelihood(
        frame.to_numpy(float, na_value=np.nan)
    )
    assert normal.log_likelihood([[0.5, -999]], missing=-999) == normal.log_likelihood(
        [[0.5, np.nan]]
    )
    assert pgm.fit(1, frame).emissions.means.tolist() == [[approx(0.3), approx(0.85)]]


def test_a_mark_for_a_missing_symbol():
    hmm = pgm.fit(1, "ACNNGTAN", missing="N")
    assert (hmm.symbols, hmm.emissions[0].tolist()) == (tuple("ACGT"), approx([0.4, 0.2, 0.2, 0.2]))
    pgm.save(hmm, "dna.pgm")
    assert (
        pgm.load("dna.pgm").log_likelihood("ANA")
        == hmm.log_likelihood("A-A", missing="-")
        == approx(math.log(0.16))
    )
    with pytest.raises(pgm.InvalidQuestion, match="'A' cannot be both"):
        hmm.marginals("AC", missing="A")


@pytest.mark.parametrize("options", [{}, {"all_possible_states": True}, {"markov_order": 2}])
def test_a_weight_of_two_is_a_duplicate(options):
    x, y = [["the", "dog", "runs"], ["a", "dog"], ["odd"]], [["D", "N", "V"], ["D", "N"], ["X"]]
    weighted = pgm.CRF(min_freq=2, **options).fit(x, y, [2, 1, 0])
    repeated = pgm.CRF(min_freq=2, **options).fit([x[0], *x[:2]], [y[0], *y[:2]])
    assert weighted.state_features_ == approx(repeated.state_features_, abs=1e-5)
    assert weighted.transition_features_ == approx(repeated.transition_features_, abs=1e-5)


def test_the_labels_column_can_be_named(run):
    path = saved("New B-LOC B-ORG\nYork I-LOC I-ORG\nTimes O I-ORG\n")
    for label in ("1", 1, -2):
        assert pgm.load_corpus(path, label=label)[1] == [["B-LOC", "I-LOC", "O"]]
    assert pgm.load_corpus(path, label=1, columns=True)[0][0][0] == ["New", "_", "B-ORG"]
    with pytest.raises(pgm.InvalidQuestion, match="from 1 to 2, not 'xpos'"):
        pgm.load_corpus(path, label="xpos")
    run("train corpus.txt --label 1 -o tagger.pgm")
    assert pgm.load("tagger.pgm").classes_ == ["B-LOC", "I-LOC", "O"]
    run("tag tagger.pgm corpus.txt -o tagged.txt")
    for line in (
        "corpus.txt --model tagger.pgm",
        "tagged.txt --label 1",
        "corpus.txt tagged.txt --label 1",
    ):
        assert run(f"score {line}").startswith("accuracy 100.00%")


def test_crfsuites_weights_and_escapes(run):
    path = saved("@weight:5\nA\tw=a\n\\:\tw=b\n\nB\tw=a\n")
    x, y = pgm.load_corpus(path)
    assert (x, y) == ([[["w=a"], ["w=b"]], [["w=a"]]], [["A", ":"], ["B"]])
    expected = pgm.CRF().fit(x, [list(each) for each in y], [5, 1]).state_features_
    run("train corpus.txt -o tagger.pgm")
    assert pgm.CRF().fit(x, y).state_features_ == pgm.load("tagger.pgm").state_features_ == expected


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("Ada\tCase=Nom\tNumber=Sing\tB-PER\n", ["B-PER"]),
        ("B\tw=a\nB\tcap\tfirst\n", ["B", "B"]),
        ("N\tw=a\tcap\nN\tw=b\tcap\nV\tw=c\tcap\n", ["N", "N", "V"]),
        ("a\tCase=Nom\tN\nb\tCase=Nom\tN\nc\tCase=Acc\tV\n", ["N", "N", "V"]),
        ("a\tCase=Nom\nb\tCase=Nom\nc\tCase=Acc\n", ["Case=Nom", "Case=Nom", "Case=Acc"]),
        ("N\tw=a\tcap\n", None),
    ],
)
def test_a_corpus_is_told_from_its_lines_or_else_asked_about(text, labels):
    if labels is None:
        with pytest.raises(pgm.FormatError, match="format="):
            pgm.load_corpus(saved(text))
    else:
        assert pgm.load_corpus(saved(text))[1] == [labels]


def test_an_underscore_for_a_part_of_speech_is_unknown():
    x, y = pgm.load_corpus(
        saved("1\tHi\t_\tINTJ\t_\t_\t_\t_\t_\t_\n2\tyou\t_\t_\t_\t_\t_\t_\t_\t_\n")
    )
    assert y == [["INTJ", None]]
    assert pgm.CRF().fit(x, y).classes_ == ["INTJ"]
    assert evaluate(y, [["INTJ", "PRON"]]).accuracy == 1


def test_a_space_may_be_a_token():
    assert pgm.load_corpus(saved(" \tS\na\tB\n \tS\n")) == ([[" ", "a", " "]], [["S", "B", "S"]])


def test_text_without_spaces_is_tagged_by_characters(run):
    pgm.save(pgm.CRF().fit([list("我爱北京")], [list("SSBE")]), "tagger.pgm")
    saved("我爱北京\n")
    assert "--format characters" in run("tag tagger.pgm corpus.txt --format text", 2)
    assert run("tag tagger.pgm corpus.txt --format characters").split() == list("我S爱S北B京E")


def test_words_are_found_in_text_without_spaces(run):
    path = saved("我 爱\u3000北京\r\n\r\n图书馆  在 北京\r\n")
    assert pgm.load_corpus(path, format="segmented") == (
        [list("我爱北京"), list("图书馆在北京")],
        [list("SSBE"), list("BMESBE")],
    )
    run("train corpus.txt --format segmented -o words.pgm")
    assert pgm.load("words.pgm").constraints == "BMES"
    saved("我爱北 京\n\n图书馆在北京\n")
    tagged = run("tag words.pgm corpus.txt --format segmented")
    assert tagged == "我 爱 北京\n\n图书馆 在 北京\n"
    assert "characters" in run("tag words.pgm corpus.txt --format segmented --marginals", 2)


@pytest.mark.usefixtures("each_speed")
@pytest.mark.parametrize("penalty", [-800, -1e18, -1e30, -1e300])
def test_a_path_forced_through_a_huge_penalty(penalty):
    chain = pgm.Chain([[0, -np.inf], [-np.inf, 0]], [[0, penalty], [0, 0]])
    assert chain.pair_marginals().tolist() == [[[0, 1], [0, 0]]]
    assert (chain.marginals().tolist(), chain.entropy(), chain.log_partition()) == (
        [[1, 0], [0, 1]],
        0,
        penalty,
    )


def refused(call):
    with pytest.raises(pgm.TooLarge):
        call()


@pytest.mark.parametrize(
    "question",
    ["log_partition", "marginals", "pair_marginals", "argmax", "max_marginals", "entropy"],
)
def test_a_chains_tables_count_against_its_memory_limit(question):
    def ask(n_labels, limit):
        return getattr(
            pgm.Chain(np.zeros((3, n_labels)), None, markov_order=2, max_memory=limit), question
        )()

    assert peak_growth(lambda: refused(lambda: ask(300, "10MB"))) < 1e6
    ask(60, None)  # loads the kernels
    limit = 0.99 * peak_growth(lambda: ask(60, None))
    refused(lambda: ask(60, limit))


def test_an_hmm_tagger_keeps_to_its_memory_limit():
    tagger = pgm.HMMTagger().fit([[f"w{n}" for n in range(100)]], [list(range(100))])
    assert (
        peak_growth(
            lambda: refused(lambda: tagger.set_params(max_memory="50MB").predict([["w1"] * 39]))
        )
        < 50e6
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda: pgm.Variable("X", range(10**9)),
        lambda: pgm.Variable("X", range(10**30)),
        lambda: pgm.fit(10**5, "ab"),
        lambda: pgm.Factor([pgm.Variable(n, 2) for n in range(40)], np.broadcast_to(1.0, [2] * 40)),
        lambda: pgm.eliminate(INDEPENDENT.factors, range(30), max_memory="1TB"),
        lambda: pgm.VariableElimination(INDEPENDENT, max_memory="1TB").marginal(range(30)),
    ],
)
def test_sizes_are_checked_before_they_are_allocated(call):
    assert peak_growth(lambda: refused(call)) < 2e7


INDEPENDENT = pgm.MRF(pgm.Factor(pgm.Variable(n, 2), [1, 2]) for n in range(30))


def test_a_gate_of_many_levels_takes_only_its_tables_room():
    net, same = pgm.DGM(), np.eye(900)
    for name in "AB":
        net.add(name, 900, np.full(900, 1 / 900))
    assert (
        peak_growth(lambda: net.add("C", 900, pgm.NoisyMax([same]), parents=["A"]))
        < 8 * same.nbytes
    )
    refused(lambda: net.add("D", 900, pgm.NoisyMax([same, same]), parents=["A", "B"]))
