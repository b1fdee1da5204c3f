"""Two formats that are only read."""

import re

import pytest

import pgm
from tests.data import DATA, needs_data

DNE = """// ~->[DNET-1]->~
bnet Sample {
define node Switch { states = (off, on); };
node Age { discrete = FALSE; levels = (0, 18, INFINITY); probs = (0.25, 0.75);
    comment = "a; b } // c"; visual V1 { center = (1, 2); }; };
node Votes (Switch) { parents = (Age); functable = (#0, on); };  /* a } comment */
node Rate { kind = CONSTANT; value = 2; };
};
"""
DSC = """belief network "sample"
node A { name : "The node A"; type : discrete [ 2 ] = { "1", "0" }; position : (3, 4); }
node B {
  type : discrete [ 2 ] = { "no", "yes" };
}
probability ( A ) { 0.25, 0.75; }
probability ( B | A ) {
  (0) : 0.9, 0.1;
  default : 0.2, 0.8;
}
"""


def loaded(folder, name, text):
    (folder / name).write_text(text)
    return pgm.load(folder / name)


@pytest.mark.parametrize("name", ["m.dne", "m.txt"])
def test_netica(tmp_path, name):
    ve = pgm.VariableElimination(loaded(tmp_path, name, DNE))
    assert ve.marginal("Votes").to_dict() == {"off": 0.25, "on": 0.75}
    assert ve.marginal("Votes", {"Age": 18})["on"] == 1


@pytest.mark.parametrize("name", ["m.dsc", "m.txt"])
def test_dsc_rows_are_by_position(tmp_path, name):
    net = loaded(tmp_path, name, DSC)
    assert (net.table("A")["1"], net.table("B")["1", "yes"], net.table("B")["0", "yes"]) == (
        0.25,
        0.1,
        0.8,
    )
    with pytest.raises(pgm.FormatError, match="does not write"):
        pgm.save(net, tmp_path / "m.dsc")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.dne", DNE[:-4], "cut short"),
        ("m.dne", DNE.replace("(Age);", "(Age)"), "line 6: a semicolon"),
        ("m.dne", DNE.replace("(Age);", "(Age); delays = ((1));"), "line 6: .*time delay"),
        ("m.dne", DNE.replace("0.75", "@undef"), "line 4: .*@undef"),
        ("m.dne", DNE.replace("levels", "other"), "line 4: .*continuous"),
        ("m.dsc", DSC.replace("(0) :", "(2) :"), "line 8: .*position '2'"),
        ("m.dsc", DSC.replace("(0) : 0.9, 0.1;\n  default :", ""), "positions"),
    ],
)
def test_faults_are_placed(tmp_path, name, text, message):
    with pytest.raises(pgm.FormatError, match=message):
        loaded(tmp_path, name, text)


@needs_data
@pytest.mark.parametrize("name", ["language", "findings_irt", "decision_testing", "learned"])
def test_neticas_own_beliefs(name):
    model, text = pgm.load(path := DATA / f"more/{name}.dne"), path.read_text("latin-1")
    blocks = dict(re.findall(r"^node (\w+) \{(.*?)^\t?\};", text, re.MULTILINE | re.DOTALL))
    assert len(model.variables) >= 5
    if name == "decision_testing":  # whose beliefs are those before any decision is taken
        assert pgm.VariableElimination(model).decide().policies["Test"].choice() == "No"
        blocks = {each: own for each, own in blocks.items() if each not in model.decisions}
        model = model.at_random
    given = {
        n: found[1]
        for n, own in blocks.items()
        if n in model.variables and (found := re.search(r"evidence = (\w+);", own))
    }
    posteriors = pgm.VariableElimination(model).marginals(given=given)
    beliefs = {
        n: found[1] for n, own in blocks.items() if (found := re.search(r"belief = \((.*?)\)", own))
    }
    assert beliefs or name == "learned"
    for each in beliefs.keys() & posteriors.keys():
        assert posteriors[each].values == pytest.approx(
            list(map(float, beliefs[each].split(","))), abs=1e-5
        )


@needs_data
def test_bnlearns_dsc_is_its_bif():
    assert (
        pgm.load(DATA / "more/asia.dsc").factors == pgm.load(DATA / "bnlearn/asia.bif.gz").factors
    )
