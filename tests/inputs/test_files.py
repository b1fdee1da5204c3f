import gzip
import re
import warnings

import numpy as np
import pytest
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.io import source
from tests.data import DATA, needs_data, read_json

BIF = """network n { }
variable Größe { type discrete [ 2 ] { <5, a/b }; }
variable B { type discrete [ 3 ] { x, y, z }; }
probability ( Größe ) { table 0.6, 0.4; }
probability ( B | Größe ) {
  (<5) 0.7, 0.2, 0.1;
  (a/b) 0.1, 0.3, 0.6;
}
"""
ROWS = "(<5) 0.7, 0.2, 0.1;\n  (a/b) 0.1, 0.3, 0.6;"
UAI = "MARKOV\n2\n2 2\n2\n2 0 1\n1 1\n4\n1 2 3 4\n2\n1e-3 1e-3\n"
SAMPLES = read_json("formats/expected.json")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="model.bif"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        BIF.replace(ROWS, "(a/b) .1 .3 .6; ( <5 ) 7e-1 .2 .1 ;"),
        BIF.replace(ROWS, "default 0.1 0.3 0.6; (<5) 0.7 0.2 0.1;"),
        BIF.replace(ROWS, "table 0.7 0.1 0.2 0.3 0.1 0.6;").replace("|", ""),
        BIF.replace(ROWS, 'property link http://x.example;\n property "a; {b" ;\n' + ROWS),
        BIF.replace("{ type", '{ property position = (1, 2); /* } "\n */ type'),
        re.sub("(Größe|<5|a/b)", r'"\1"', BIF),
        BIF.replace("variable", "VARIABLE")
        .replace("table", "Table")
        .replace("probability", "Probability"),
        "A variable network, by its probability\n\n" + BIF,
        "\n".join(BIF.split("\n")[3:] + BIF.split("\n")[:3]).replace(
            "probability ( G", "// note\nprobability ( G"
        ),
        BIF.replace("\n", " "),
        BIF.replace("\n", " // note\r"),
        BIF.replace("\n", "\r\n").encode("utf-8-sig"),
        BIF.encode("utf-16"),
        gzip.compress(BIF.encode()),
    ],
)
def test_every_way_of_writing_a_bif_file(saved, content):
    expected = pgm.load(saved(BIF))
    assert expected.factors[1]["a/b", "z"] == approx(0.6)
    assert pgm.load(saved(content)).factors == expected.factors


def test_names_may_hold_anything_in_quotes_and_spaces_between_commas(saved):
    for written, name in [
        ('"a,(b);//"', "a,(b);//"),
        ("very low", "very low"),
        ("property", "property"),
    ]:
        assert pgm.load(saved(BIF.replace("<5", written))).variables["Größe"].states == (
            name,
            "a/b",
        )


def test_an_old_encoding_is_named_and_not_guessed(saved):
    path = saved(BIF.encode("cp1252"))
    with pytest.raises(pgm.FormatError, match="line 2: .*UTF-8"):
        pgm.load(path)
    assert "Größe" in pgm.load(path, encoding="cp1252").variables


def test_the_text_tells_the_format_where_the_name_does_not(saved):
    assert isinstance(pgm.load(saved(BIF, "model.txt")), pgm.DGM)
    assert isinstance(pgm.load(saved(gzip.compress(UAI.encode()), "MODEL.UAI.GZ")), pgm.MRF)
    with pytest.raises(pgm.FormatError, match="known format"):
        pgm.load(saved("a,b\n1,2\n", "cases.csv"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(a/b) 0.1, 0.3, 0.6;", "", "line 5: 'B' has no row for Größe=a/b"),
        ("(a/b)", "(<5)", "line 7: .*second row"),
        ("(a/b)", "(ab)", "line 7: .*no state 'ab'"),
        ("0.3, 0.6", "0.9", "line 7: expected 3 numbers"),
        ("0.3, 0.6", "0.3, O.6", "line 7: .*'O.6'"),
        ("0.3, 0.6", "0.3, 0.9", "line 5: .*sums to 1.3"),
        ("0.2, 0.1;", "0.2, 0.1", "line 6: expected a row"),
        ("[ 3 ]", "[ 4 ]", "line 3: .*declares 4"),
        ("B | Größe", "B | Grösse", "line 5: .*did you mean"),
        ("( Größe ) { table 0.6, 0.4", "( Größe | B ) { default 0.6, 0.4", "cycle"),
        ("probability ( Größe ) { table 0.6, 0.4; }", "", "line 2: .*has no table"),
        ("variable B", "varable B", "line 3: expected network"),
        ("0.6;\n}", "0.6;", "line 5: .*never closed"),
        ("discrete [ 3 ] { x, y, z }", "continuous", "line 3: 'B' needs"),
        (ROWS, "property function max;" + ROWS, "noisy-MAX"),
    ],
)
def test_a_bad_bif_file_gets_its_line_and_cause(saved, old, new, message):
    with pytest.raises(pgm.FormatError, match=message):
        pgm.load(saved(BIF.replace(old, new)))


def test_uai_tables_run_with_the_last_variable_fastest(saved):
    assert VE(pgm.load(saved(UAI, "m.uai"))).marginal(0).values == approx([0.3, 0.7])


def test_bayes_is_a_dgm_only_if_its_tables_are_distributions(saved):
    text = "BAYES 2 2 2 2  2 1 0  1 1  4 .9 .1 .2 .8  2 .6 {}"
    assert pgm.load(saved(text.format(0.4), "m.uai")).parents(0) == [1]
    assert VE(pgm.load(saved(text.format(1.4), "m.uai"))).log_partition() == approx(np.log(2))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MARKOV", "MRF", "line 1: .*MARKOV or BAYES"),
        ("2 0 1", "2 0 2", "line 5: .*from 0 to 1"),
        ("2 0 1", "2 0 0", "line 5: .*twice"),
        ("4\n1", "3\n1", "line 7: .*declares 3"),
        ("3 4", "-3 4", "line 8: .*'-3'"),
        ("3 4", "3,5 4", "line 8: .*'3,5'"),
        ("1e-3 1e-3", "1e-3", "line 10: the file ends too soon"),
        ("1e-3 1e-3", "1 1 1", "line 10: expected the end"),
        ("2 2\n", "2 99999999999\n", "line 3: .*limit"),
    ],
)
def test_a_bad_uai_file_gets_its_line_and_cause(saved, old, new, message):
    with pytest.raises(pgm.FormatError, match=message):
        pgm.load(saved(UAI.replace(old, new), "m.uai"))


def test_evidence_with_and_without_a_sample_count(saved):
    for text, expected in [
        ("", {}),
        ("0", {}),
        ("1 0", {}),
        ("1 1 0", {1: 0}),
        ("1\n2 0 1 4 0", {0: 1, 4: 0}),
    ]:
        assert pgm.load_evidence(saved(text)) == expected
    for text in ("2 0 1", "2\n1 0 1\n2 0 0 1 1 ", "2 0 1 0 0"):
        with pytest.raises(pgm.FormatError):
            pgm.load_evidence(saved(text))


def test_enormous_files_are_refused(saved, monkeypatch, tune):
    parents = [f"p{number}" for number in range(28)]
    blocks = (f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in [*parents, "c"])
    priors = (f"probability ({name}) {{ table 1 0; }}" for name in parents)
    with pytest.raises(pgm.FormatError, match="passes 100,000,000 entries"):
        pgm.load(
            saved(
                f"{''.join([*blocks, *priors])} probability (c | {', '.join(parents)}) "
                f"{{ default 1 0; }}"
            )
        )
    monkeypatch.setattr(source, "MOST_BYTES", 1000)
    tune(bytes_unzipped_unmeasured=100)
    assert pgm.load(saved(gzip.compress(BIF.encode()))).variables
    for content in (BIF * 9, gzip.compress(BIF.encode() * 9)):
        with pytest.raises(pgm.FormatError, match="limit of 1,000 bytes"):
            pgm.load(saved(content))


@needs_data
@pytest.mark.parametrize("name", SAMPLES or ["absent"])
def test_files_from_other_programs(name):
    if "influence" in name or "dynamic" in name:
        kind = pgm.DynamicNetwork if "dynamic" in name else pgm.InfluenceDiagram
        assert isinstance(pgm.load(DATA / "formats" / name), kind)
        return
    if "refused_because" in SAMPLES[name]:
        with pytest.raises(pgm.FormatError, match="line"):
            pgm.load(DATA / "formats" / name)
        return
    with warnings.catch_warnings(action="ignore"):
        model = pgm.load(DATA / "formats" / name)
    assert len(model.variables) == SAMPLES[name]["variables"]
    for variable, expected in SAMPLES[name]["marginals"]:
        assert VE(model).marginal(variable).values == approx(expected, abs=1e-4)
