"""Saved taggers and HMMs, corpora, and the commands that read them."""

import gzip
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import pgm
from pgm.io import corpora
from tests.data import DATA, needs_data
from tests.sequences.test_taggers import X, Y

STORED = Path(__file__).parents[1] / "models" / "sequences"
TAGGERS = {
    "crf": lambda: pgm.CRF(c1=0.01, markov_order=2, transition_attributes=["suffix1="]),
    "memm": lambda: pgm.MEMM(
        template="U0:%x[0,0]\nB1:%x[-1,0]\nB", constraints={("D", "N"), ("N", "V")}
    ),
    "hmm_tagger": pgm.HMMTagger,
}
COLUMNS = "the DT B-NP\ndog NN I-NP\nruns VBZ B-VP\n\n# SYM O\ngrößer NN B-NP\n\n"
CONLLU = (
    "# text = du chat\n1-2\tdu\t_\t_\t_\t_\t_\t_\t_\t_\n1\tde\tde\tADP\tP\t_\t3\tcase\t_\t_\n"
    "2\tle\tle\tDET\tD\t_\t3\tdet\t_\t_\n2.1\tx\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "3\tchat noir\tchat\tNOUN\tN\t_\t0\troot\t_\tSpaceAfter=No\n\n"
)
CRFSUITE = "A\tw\\:a\tx:-1\nB\tw\\:b\tx:2.5\tback\\\\slash \n\n"


@pytest.mark.parametrize("name", ["model", "model.json", "model.pgm.gz"])
@pytest.mark.parametrize("kind", TAGGERS)
def test_a_tagger_comes_back_as_it_was(kind, name, tmp_path):
    tagger = TAGGERS[kind]().fit(X, Y)
    pgm.save(tagger, tmp_path / name)
    loaded = pgm.load(tmp_path / name)
    assert type(loaded) is type(tagger)
    assert loaded.predict_marginals([*X, ["the", "wug"]]) == tagger.predict_marginals(
        [*X, ["the", "wug"]]
    )
    assert loaded.fit(X, Y).predict_marginals(X) == tagger.predict_marginals(X)


@pytest.mark.parametrize("name", ["hmm.pgm", "hmm.json"])
def test_an_hmm_comes_back_as_it_was(name, tmp_path):
    steps = [[0.5, 0.3], [0.2, 0.7]]
    table = pgm.HMM(
        [0.6, 0.4],
        steps,
        [[0.9, 0.1], [0.3, 0.7]],
        [0.2, 0.1],
        states=["a", ("b", 1)],
        symbols=[3, "y"],
    )
    normal = pgm.HMM(
        [1, 0], np.eye(2), pgm.Gaussian([[0, 1], [2, 3]], [np.eye(2), [[2, 1], [1, 2]]])
    )
    for hmm, x in [(table, [3, "y", 3]), (normal, [[0.5, 1.0]])]:
        pgm.save(hmm, tmp_path / name)
        loaded = pgm.load(tmp_path / name)
        assert (loaded.states, loaded.log_likelihood(x)) == (
            hmm.states,
            approx(hmm.log_likelihood(x), rel=1e-14),
        )
    with pytest.raises(pgm.FormatError, match="holds no code"):
        pgm.save(pgm.HMM([1], [[1]], print), tmp_path / name)


@pytest.mark.parametrize("name", ["crf.pgm", "memm.json", "hmm_tagger.json", "hmm.json"])
def test_version_1_keeps_opening(name):
    model = pgm.load(STORED / f"version_1_{name}")
    expected = json.loads((STORED / "answers.json").read_text())[name]
    assert model.chain(["the", "Wug-2", "runs"]).marginals() == approx(np.array(expected))


def test_damage_to_an_archive_is_noticed_or_harmless(tmp_path):
    data, path = (STORED / "version_1_crf.pgm").read_bytes(), tmp_path / "damaged"
    expected, outcomes = pgm.load(STORED / "version_1_crf.pgm").predict_marginals(X), set()
    for place in [*range(0, len(data), 211), *range(len(data) - 400, len(data), 3)]:
        for damaged in (
            data[:place],
            data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                outcomes.add(pgm.load(path).predict_marginals(X) == expected)
            except pgm.FormatError as error:
                outcomes.add("damaged" in str(error) and "refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize("name", ["memm.json", "hmm_tagger.json", "hmm.json"])
def test_a_wrong_value_in_a_document_is_refused_or_works(name, tmp_path):
    document, n_refused = json.loads((STORED / f"version_1_{name}").read_text()), 0
    for key, old in document.items():
        for wrong in [
            None,
            -1,
            10**30,
            "x",
            [],
            [[1]],
            {},
            {"keys": [10**9], "weights": [1]},
            {"array": "x"},
        ]:
            for value in [
                wrong,
                *([{**old, inner: wrong} for inner in old] if isinstance(old, dict) else []),
            ]:
                (tmp_path / name).write_text(json.dumps({**document, key: value}))
                try:
                    assert np.isfinite(
                        pgm.load(tmp_path / name).chain(["the", "runs"]).marginals()
                    ).all()
                except pgm.PGMError:
                    n_refused += 1
    assert n_refused > 7 * len(document)


@pytest.fixture
def files(run):
    for name, text in {
        "a.txt": COLUMNS,
        "a.conllu": CONLLU,
        "a.features": CRFSUITE,
        "t": "U:%x[0,1]\nB\n",
    }.items():
        Path(name).write_text(text, encoding="utf-8")
    return run


@pytest.mark.parametrize(
    "options", ["", "--model memm --c2 0.1", "--model hmm", "--template t --c2 .1 --c1 .01"]
)
def test_train_tag_and_score(files, options):
    assert files(f"train a.txt -o m {options}").startswith("2 sentences, 5 tokens, 4 labels")
    tagged = files("tag m a.txt")
    assert tagged.split("\n") == [
        line and f"{line} {line.split()[-1]}" for line in COLUMNS.split("\n")
    ]
    files("tag m a.txt -o out --decoder marginal --constraints IOB2")
    assert files("score out") == files("score a.txt out") == files("score a.txt --model m")
    assert json.loads(files("score out --json"))["by_kind"]["NP"]["correct"] == 2


def test_marginals_and_n_best(files):
    files("train a.txt -o m")
    chain = pgm.load("m").chain(["the", "dog", "runs"])
    heading, first, *rest = files("tag m a.txt --n-best 2 --marginals").split("\n")
    assert float(heading.removeprefix("# 0 ")) == approx(
        np.exp(chain.argmax().log_probability), rel=1e-5
    )
    assert [float(cell.split("/")[1]) for cell in first.split()[4:]] == approx(
        chain.marginals()[0], abs=1e-6
    )
    assert [line.split()[3] for line in rest[4:7]] == list(chain.top_k(2)[1].assignment)


def test_plain_text(files):
    files("train a.txt -o m")
    Path("text").write_text("the dog\r\n\n runs \n")
    assert files("tag m text --format text") == "the\tB-NP\ndog\tI-NP\n\nruns\tB-VP\n\n"


def test_conllu_keeps_all_else(files):
    files("train a.conllu -o m --label XPOS")
    Path("blank").write_text(CONLLU.replace("\tP\t", "\t_\t").replace("\tN\t", "\tD\t"))
    assert files("tag m blank") == CONLLU
    assert "SpaceAfter=No|Marginals=D/0." in files("tag m blank --marginals")
    assert files("score a.conllu blank --label xpos").startswith("accuracy 33.33% of 3 tokens")


def test_crfsuites_format(files):
    files("train a.features -o m")
    tagger = pgm.CRF().fit(
        [[{"w:a": 1, "x": -1}, {"w:b": 1, "x": 2.5, "back\\slash": 1}]], [["A", "B"]]
    )
    assert pgm.load("m").state_features_ == approx(tagger.state_features_)
    assert files("tag m a.features") == "A\tA\nB\tB\n\n"


def test_partial_labels_and_a_warm_start(files):
    Path("partly").write_text(COLUMNS.replace("I-NP", "?"), encoding="utf-8")
    assert "3 labels" in files("train partly -o m --missing ?")
    assert "4 labels" in files("train a.txt -o m --warm-start m")


VARIANTS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "tabs": lambda text: text.replace(" ", "\t").replace("\n", "\t\n").encode(),
    "quoted": lambda text: re.sub(r"\S+", r'"\g<0>"', text).replace(" ", "\t").encode(),
    "padded": lambda text: (
        "\n \n" + text.replace(" ", "   ").replace("\n\n", " \n\n\n").rstrip()
    ).encode(),
}


@pytest.mark.parametrize("block", [1, 5, 2**20])
@pytest.mark.parametrize("variant", VARIANTS)
def test_columns_as_people_save_them(variant, block, tune, monkeypatch):
    tune(corpus_bytes_per_read=block)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(VARIANTS[variant](COLUMNS))))
    )
    read = [each.rows for _, batch in corpora.read_batches("-", None, None) for each in batch]
    assert read == [
        [line.split() for line in part.split("\n")] for part in COLUMNS.strip().split("\n\n")
    ]


@pytest.mark.parametrize(
    ("text", "command", "message"),
    [
        (
            "a X\n\nb c X\n",
            "train bad -o n",
            "bad, line 3: this line has 3 columns, but line 1 has 2",
        ),
        ("a,X\nb,Y\n", "train bad -o n", "line 1: a line needs a word and then a label"),
        (
            "a X\n",
            "train bad -o n --template t",
            "t, line 1, reads column 1 (from 0), which holds the labels",
        ),
        ("U:%x[0,0]\n\nU:%y\n", "train a.txt -o n --template bad", "bad, line 3: cannot read"),
        (CONLLU.replace("\tcase", ""), "train bad -o n", "line 3: CoNLL-U has 10 columns"),
        (CONLLU.rstrip() + "\n" + CONLLU, "train bad -o n", "word 4 of a sentence has the ID 1"),
        (
            "A\tw:a\tv:1\n",
            "train bad -o n",
            "line 1: in 'w:a', what follows the colon is no number",
        ),
        ("", "train bad -o n", "no labelled token"),
        ("", "train a.txt -o n --model hmm --c1 1", "--c1 does not go with --model hmm"),
        ("", "train a.txt -o nowhere/n", "nowhere: No such file"),
        ("", "tag m a.features", "trained on words or columns"),
        ("", "tag example:garden a.txt", "not a tagger"),
        ("the old dog runs\n", "tag m bad", "for a sentence a line, use --format text"),
        ("", "query m", "takes a graph"),
        (
            COLUMNS.replace("dog", "cat"),
            "score a.txt bad",
            "bad, line 1: the words are not those at line 1 of a.txt",
        ),
        ("", "score a.txt bad", "the other file has ended"),
        ("", "score a.txt", "must be gold and predicted"),
        ("", "score a.conllu", "one label a token"),
    ],
)
def test_a_mistake_is_named(files, text, command, message):
    files("train a.txt -o m --model hmm")
    Path("bad").write_text(text, encoding="utf-8")
    assert message in files(command, status=2)
    assert not Path("n").exists()


def test_standard_input_is_answered_before_it_ends(files):
    files("train a.txt -o m")
    command = [sys.executable, "-m", "pgm", "tag", "m"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(b"the\ndog\n\n")
        assert process.stdout.readline() == b"the\tB-NP\n"


@needs_data
def test_crfsuites_sample_has_the_templates_features(files):
    files(f"train {DATA}/corpora/crfsuite_format/chunk_train_first100.crfsuite.txt.gz -o listed")
    sentences = gzip.decompress((DATA / "corpora/conll2000/train.txt.gz").read_bytes()).split(
        b"\n\n"
    )
    Path("first").write_bytes(b"\n\n".join(sentences[:100]))
    files(f"train first -o columns --template {DATA}/corpora/templates/chunking.template")
    assert pgm.load("listed").state_features_ == approx(
        pgm.load("columns").state_features_, abs=1e-3
    )
