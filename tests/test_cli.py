import csv
import json
import math
import warnings
import zipfile
from pathlib import Path

import pytest
from pytest import approx

import pgm
from pgm.cli import main

GARDEN = pgm.VariableElimination(pgm.load("example:garden"))


@pytest.fixture
def run(run, tmp_path):
    (tmp_path / "m.uai").write_text("MARKOV 3 2 2 2 2 2 0 1 1 2 4 0 3 2 2 2 1 9")
    (tmp_path / "m.evid").write_text("1 2 0")
    (tmp_path / "m.uai.query").write_text("1 0")
    (tmp_path / "signs.bif").write_text(
        "variable a=b {type discrete[2] {<7, >=7};} probability(a=b) {table .2 .8;}"
    )

    return run


def test_json_keeps_full_precision(run):
    printed = json.loads(
        run("query example:garden Rain --given Lawn=wet Season --likelihood Street=1,3 --json")
    )
    expected = GARDEN.marginals(["Rain", "Season"], {"Lawn": "wet"}, {"Street": [1, 3]})
    assert printed == {"marginals": {name: factor.to_dict() for name, factor in expected.items()}}


def test_each_question(run):
    assert run("query m.uai 0").split() == ["0", "0", "0.428571", "1", "0.571429"]
    assert json.loads(run("query m.uai 0 --argmax --json"))["assignment"] == {"0": 1}
    assert run("query m.uai --argmax --given 2=0").splitlines()[:2] == ["0  0", "1  1"]
    assert len(json.loads(run("query m.uai --top 99 --json"))["top"]) == 6
    assert json.loads(run("query m.uai 1 0 --joint --json"))["joint"][1] == approx([3 / 7, 2 / 7])
    assert float(run("query m.uai --log-partition --evidence m.evid")) == approx(math.log(7))
    assert float(run("query signs.bif --log-partition --given a=b=>=7")) == approx(math.log(0.8))


def test_plan_follows_the_order(run):
    assert json.loads(run("plan m.uai --order 2,0,1 --json"))["order"] == [2, 0, 1]
    assert "max over Rain" in run("plan example:garden Rain --argmax --order min_fill")


def test_the_competitions_result_format(run):
    assert run("uai m.uai m.evid --task MAP") == "MAP\n3 0 1 0\n"
    assert run("uai m.uai m.evid --task mmap") == "MMAP\n1 0 1\n"
    for task, expected in [
        ("PR", [math.log10(7)]),
        ("MAR", [3, 2, 3 / 7, 4 / 7, 2, 2 / 7, 5 / 7, 2, 1, 0]),
    ]:
        heading, *numbers = run(f"uai m.uai m.evid --task {task}").split()
        assert (heading, list(map(float, numbers))) == (task, approx(expected))


def test_check_tells_three_verdicts_apart(run, tmp_path):
    (tmp_path / "xor.uai").write_text(
        "BAYES 3 2 2 2 3  1 0  1 1  3 0 1 2  2 .5 .5  2 .5 .5  8 1 0 0 1 0 1 1 0"
    )
    assert "guaranteed by the graph" in run("check xor.uai '0 ⊥ 1'", 0)
    assert "holds only for these numbers" in run("check xor.uai '0 _|_ 2'", 3)
    assert "false" in run("check xor.uai '0 _|_ {1, 2}'", 1)
    (tmp_path / "claims.txt").write_text(
        "# a title\r\n\r\n0 _|_ 2  # why\r\n0_|_1|2=1\r\n", encoding="utf-16"
    )
    first, second = json.loads(run("check xor.uai claims.txt --json", 1))
    assert (first["path"], second["context"], second["counterexample"]["marginal"]) == (
        [0, 2],
        {"2": 1},
        0.5,
    )
    (tmp_path / "claims.txt").write_text("0 _|_ 1\n0 _|_ 9")
    assert "claims.txt, line 2: no variable" in run("check xor.uai claims.txt", 2)


def test_structures_typed_in_place(run):
    assert "blocked by observing C" in run("check 'A->C<-B; C->D' 'A _|_ D | C' 'A _|_ B'")
    assert "with random tables" in run("check 'A->C<-B, C->D' 'A _|_ B | D'", 1)
    assert "link A -- B -- C" in run("check 'A--B--C; wet lawn' 'A _|_ C, wet lawn | B'")


def test_draw_and_rank(run, tmp_path):
    run(
        "draw example:garden --given Lawn=wet --posteriors --claim 'Rain "
        "_|_ Sprinkler' -o garden.svg"
    )
    assert "53.5%" in (tmp_path / "garden.svg").read_text()
    assert run("draw 'A->B' --as factor-graph").count('class="node"') == 4
    assert run("query example:garden Rain --rank").split()[0] == "Street"


def test_sample_fit_convert_and_check_against_data(run, tmp_path):
    run("sample example:garden -n 20000 --seed 0 -o cases.csv.gz")
    structure = "'Season->Rain->Street; Season->Sprinkler->Lawn<-Rain'"
    assert "converged" in run(f"fit {structure} cases.csv.gz -o fitted.json")
    run("convert fitted.json fitted.xdsl")
    assert json.loads(run("query fitted.xdsl Rain --json"))["marginals"]["Rain"]["yes"] == approx(
        0.32, abs=0.01
    )
    assert "reject 0 of 5" in run("check example:garden --data cases.csv.gz")
    assert "rejected by the data" in run("check 'Rain->Lawn; Street' --data cases.csv.gz", 1)
    assert (
        json.loads(
            run("check example:garden 'Rain _|_ Sprinkler | Season=dry' --data cases.csv.gz --json")
        )[0]["n_rows"]
        < 13000
    )


def test_rows_keep_their_other_columns_and_stay_text(run, tmp_path):
    (tmp_path / "in.csv").write_text("Visits\n\nid;lawn;Rain\n=1+1; WET ;\n;;\n-2;?;no\n")
    rows = list(
        csv.DictReader(run("query example:garden Season --rows in.csv --missing ?").splitlines())
    )
    assert [row["id"] for row in rows] == ["'=1+1", "-2"]
    assert float(rows[0]["P(Season=dry)"]) == approx(
        GARDEN.marginal("Season", {"Lawn": "wet"})["dry"]
    )
    assert float(rows[1]["log_likelihood"]) == approx(math.log(0.68))
    run("query example:garden --argmax --rows in.csv --missing ? -o out.csv")
    first = next(csv.DictReader((whole := (tmp_path / "out.csv").read_text()).splitlines()))
    assert (first["lawn"], first["Rain"], first["Sprinkler"]) == ("wet", "no", "on")
    assert "line 6, column 'Lawn'" in run(
        "query example:garden --rows in.csv --missing NA -o out.csv", 2
    )
    assert (tmp_path / "out.csv").read_text() == whole
    assert not list(tmp_path.glob(".*part"))


def test_an_impossible_row_is_named_by_its_line(run, tmp_path, capsys):
    (tmp_path / "in.csv").write_text("0,1\n0,0\n1,\n")
    for question in ("", "--argmax"):
        with warnings.catch_warnings(action="always"):
            assert main(f"query m.uai 2 --rows in.csv {question}".split()) == 0
        out, err = capsys.readouterr()
        assert "see line 2" in err
        assert out.splitlines()[1].endswith(",,-inf")
        assert float(out.split(",")[-1]) == approx(math.log(4 / 7))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("query nothing.bif", "nothing.bif: No such file"),
        ("query .", "Is a directory"),
        ("query example:lawn", "'garden'"),
        ("query example:garden rain", "did you mean 'Rain'"),
        ("query example:garden --given Rain", "NAME=VALUE"),
        ("query example:garden --given Rain=maybe", "'no', 'yes'"),
        ("query example:garden --given Rain=no --given Rain=yes", "both no and yes"),
        ("query example:garden --likelihood Rain=a,b", "a number for each state"),
        ("query example:garden --order fast", "'min_fill'"),
        ("query example:garden --order Rain,Lawn", "leaves out"),
        ("query example:garden --max-work 2", "max_work"),
        ("query example:garden --encoding klingon", "no encoding"),
        ("query example:garden --joint --argmax", "not allowed"),
        ("query m.uai --given 0=0 --given 1=0", "0=0 and 1=0 cannot hold together"),
        ("uai signs.bif m.evid --task PR", "no variable 2"),
        ("uai signs.bif --task MMAP", "--query"),
        ("uai m.uai", "--task"),
        ("check 'A->B->A' 'A _|_ B'", "cycle"),
        ("check 'A->B--C' 'A _|_ B'", "not both"),
        ("check 'A<->B' 'A _|_ B'", "cannot read"),
        ("check 'A->B' 'A and B'", "cannot read the claim"),
        ("query 'A->B'", "no table"),
        ("draw example:garden -o missing/garden.svg", "missing/garden.svg: No such file"),
        ("quarry", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line(run, line, message):
    (printed,) = run(line, status=2).splitlines()
    assert printed.startswith("pgm: error: ")
    assert message in printed


@pytest.mark.parametrize("method", ["loopy-bp", "mini-bucket"])
def test_approximate_methods_say_how_they_did(run, method):
    marginals = json.loads(run(f"query m.uai 0 --method {method} --json"))
    assert marginals["marginals"]["0"]["0"] == approx(3 / 7)
    assert marginals["report"].get("converged") or marginals["report"]["n_splits"] == 0
    best = json.loads(run(f"query m.uai --argmax --method {method} --json"))
    assert (best["log_score"], best["gap"]) == (
        approx(math.log(27)),
        None if method == "loopy-bp" else approx(0),
    )
    assert float(run(f"uai m.uai --task PR --method {method}").split()[1]) == approx(math.log10(70))
    assert "for one case" in run(f"query m.uai --top 2 --method {method}", status=2)
    assert "--device does not go with" in run(
        f"query m.uai --device cpu --method {method}", status=2
    )
    assert method in run("query m.uai --max-work 1", status=2)


def test_single_dashes_in_a_structure_get_a_hint(run):
    assert "an edge is ->, <- or --" in run("check A-B-C A_|_C", status=2)


def test_cases_in_another_encoding_than_their_model(run):
    Path("cases.csv").write_bytes("Größe;Tür\ngroß;zu\nklein;zu\ngroß;auf\n".encode("cp1252"))
    for model, more in [("m.json", ""), ("m.xdsl", "--model-encoding utf-8")]:
        run(f"fit Größe->Tür cases.csv --encoding cp1252 -o {model}")
        printed = run(f"query {model} Tür --rows cases.csv --encoding cp1252 --ignore Tür {more}")
        assert printed.splitlines()[1].startswith("groß,zu,0.5,0.5")
    assert "no file left" in run("query m.json --encoding cp1252 --model-encoding utf-8", status=2)


def test_a_workbook_is_named_as_one(run):
    with zipfile.ZipFile("cases.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    assert "save it as CSV" in run("learn cases.xlsx -o m.json", status=2)


def test_a_lone_sentence_is_not_taken_for_columns(run):
    pgm.save(pgm.CRF().fit([["we", "left"]], [["N", "V"]]), "tagger.pgm")
    run("convert tagger.pgm tagger.json")
    Path("text").write_text("we left and we left\n")
    assert "--format text" in run("tag tagger.json text", status=2)
    assert run("tag tagger.json text --format text").startswith("we\tN\nleft\tV\n")
