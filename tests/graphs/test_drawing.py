import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import pgm
from pgm.drawing.picture import MARK, SHADE
from tests.strategies import grid

GARDEN = pgm.load("example:garden")
AWKWARD = [
    "<script>alert(1)</script>",
    "a & b",
    "&amp;",
    "&#65;",
    "$x$",
    "\"q\" 'r'",
    r"\N \G \\ \l",
    "größer",
    "-->",
]


def groups(picture, kind):
    return [
        each
        for each in ElementTree.fromstring(picture.svg).iterfind(".//{*}g")
        if each.get("class") == kind
    ]


def texts(element):
    return [each.text for each in element.iterfind(".//{*}text")]


def count(picture, kind, attribute, value):
    return sum(
        any(shape.get(attribute) == value for shape in each.iter())
        for each in groups(picture, kind)
    )


@pytest.mark.parametrize(
    "model", [GARDEN, GARDEN.to_mrf(), grid(5, 6), grid(3, 3).to_factor_graph()]
)
def test_no_two_nodes_overlap(model):
    ovals = [
        [float(each.get(key)) for key in ("cx", "cy", "rx", "ry")]
        for node in groups(pgm.draw(model), "node")
        for each in node.iterfind("{*}ellipse")
    ]
    assert len(ovals) == len(model.variables)
    assert all(
        abs(a[0] - b[0]) > a[2] + b[2] or abs(a[1] - b[1]) > a[3] + b[3]
        for a, b in combinations(ovals, 2)
    )


def test_evidence_posteriors_and_an_open_path():
    verdict = GARDEN.separated("Rain", "Sprinkler", ["Season", "Lawn"])
    picture = pgm.draw(GARDEN, given={"Lawn": "wet"}, posteriors=True, verdict=verdict)
    assert ["Rain", "no", "46.5%", "yes", "53.5%"] in map(texts, groups(picture, "node"))
    for each in (picture, pgm.draw(verdict)):
        assert (count(each, "node", "fill", SHADE), count(each, "edge", "stroke", MARK)) == (2, 2)
    factors = GARDEN.to_factor_graph()
    picture = pgm.draw(factors, verdict=factors.separated("Street", "Lawn"))
    assert (count(picture, "node", "fill", "black"), count(picture, "edge", "stroke", MARK)) == (
        5,
        4,
    )


def test_a_trellis_has_the_marginals_and_the_best_path():
    chain = pgm.Chain(np.log([[1, 3], [4, 1], [1, 9]]), np.zeros((2, 2)))
    marked = [
        texts(each)
        for each in groups(pgm.draw(chain), "node")
        if MARK in ElementTree.tostring(each).decode()
    ]
    assert marked == [["0.75"], ["0.80"], ["0.90"]]


def test_names_stay_text():
    net = pgm.DGM()
    for name in AWKWARD:
        net.add(name, [name, ""], [0.5, 0.5])
    chain = pgm.Chain(np.zeros((1, len(AWKWARD))), None, labels=AWKWARD)
    for picture in (pgm.draw(net), pgm.draw(net.to_mrf(), posteriors=True), pgm.draw(chain)):
        assert set(AWKWARD) <= set(texts(ElementTree.fromstring(picture.svg)))
    ve, name = pgm.VariableElimination(net), AWKWARD[0]
    for thing in (
        net,
        net.factors[0],
        ve.plan(),
        net.separated(name, "$x$"),
        ve.independent(name, "$x$"),
    ):
        assert name in "".join(ElementTree.fromstring(thing._repr_html_()).itertext())


def test_files_are_written_whole(tmp_path):
    pgm.draw(GARDEN, tmp_path / "a.PNG").save(tmp_path / "a.svg")
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "a.svg").read_text() == pgm.draw(GARDEN).svg
    (tmp_path / "folder.svg").mkdir()
    with pytest.raises(OSError, match="folder.svg"):
        pgm.draw(GARDEN, tmp_path / "folder.svg")
    assert len(list(tmp_path.iterdir())) == 3


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(pgm.PGMError, match='"draw" extra'):
        pgm.draw(GARDEN)
    assert "Sprinkler" in GARDEN._repr_html_()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pgm.draw(GARDEN, "a.pdf"), ".svg or .png"),
        (lambda: pgm.draw(GARDEN, given={"Lawn": "soaked"}), "no state"),
        (lambda: pgm.draw(GARDEN, given=["lawn"]), "did you mean"),
        (
            lambda: pgm.draw(GARDEN, verdict=GARDEN.to_mrf().separated("Rain", "Sprinkler")),
            "another graph",
        ),
        (lambda: pgm.draw(grid(60, 60)), "limits"),
        (lambda: pgm.draw(GARDEN.factors[0]), "not a Factor"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(pgm.PGMError, match=message):
        mistake()
