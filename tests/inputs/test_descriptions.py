"""Files go back to their owners with all that they said."""

import copy
import json
import pickle
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import pgm
from tests.data import DATA, needs_data

STORED = Path(__file__).parents[1] / "models"
_NOT_GENIES_OR_OURS = ("sample_bn", "hugin_continuous_Example")  # illegal ids; a continuous node
GENIE = """<smile version="1.0" id="Clinic" numsamples="500"><nodes>
<cpt id="Age" diagtype="observation"><state id="" /><state id="" /><state id="" />
  <intervals>0 18 65 inf</intervals><probabilities>0.25 0.5 0.25</probabilities></cpt>
<cpt id="Flu"><state id="yes" label="Has flu" fault="true" /><state id="no" />
  <probabilities>0.1 0.9</probabilities><property id="source">a &amp; b</property></cpt>
<noisymax id="Fever"><state id="high" /><state id="none" /><parents>Age Flu</parents>
  <strengths>1 2 0 0 1</strengths>
  <parameters>0.3 0.7 0.2 0.8 0 1 0.9 0.1 0 1 0.01 0.99</parameters></noisymax>
<deterministic id="Home"><state id="yes" /><state id="no" /><parents>Fever</parents>
  <resultingstates>yes no</resultingstates></deterministic></nodes>
<cases><case name="One"><evidence node="Flu" state="yes" /></case></cases>
<extensions><genie version="1.0" app="GeNIe" name="A clinic"><comment>Two\\nlines</comment>
<node id="Age"><name>Age in years</name><interior color="ff0000" />
  <position>1 2 81 42</position></node>
<submodel id="Illness"><name>Illness</name><position>200 2 280 42</position>
  <node id="Flu"><name>Flu</name><position>101 2 181 42</position><comment>&lt;b&gt;</comment>
  <state id="no"><comment>Or not yet</comment></state></node></submodel>
</genie></extensions></smile>"""


@pytest.fixture
def clinic(tmp_path):
    (tmp_path / "clinic.xdsl").write_text(GENIE)
    return pgm.load(tmp_path / "clinic.xdsl")


def saved(model, path):
    pgm.save(model, path)
    return pgm.load(path)


def facts_of_xdsl(path):
    """Every element's place, attributes and text, but for numbers that a reader may rescale."""

    def facts(element, place):
        place = (*place, element.tag, element.get("id"), element.get("name"))
        is_numbers = element.tag in ("probabilities", "utilities", "parameters", "strengths")
        words = () if is_numbers else tuple((element.text or "").split())
        yield from ((place, *pair) for pair in element.items() if pair[0] != "app")
        yield place, words
        for child in element:
            yield from facts(child, place)

    return set(facts(ElementTree.parse(path).getroot(), ()))


def facts_of_net(path):
    text = re.sub(r"(?m)^%.*", "", Path(path).read_text())
    blocks = re.findall(r'(net|node \w+)\s*\{((?:[^{}"]|"[^"]*")*)\}', text)
    return {
        (head, key, *re.findall(r'"[^"]*"|[-\w.]+', value))
        for head, body in blocks
        for key, value in re.findall(r'(\w+)\s*=\s*((?:[^;"]|"[^"]*")*);', body)
        if value != '""'
    }


def test_a_description_is_read(clinic):
    assert clinic.description().title == "A clinic"
    assert clinic.description().comment == "Two\nlines"
    assert clinic.description("Age").position == (1, 2, 81, 42)
    assert clinic.description("Age").intervals == (0, 18, 65, np.inf)
    assert clinic.description("Flu").state_labels == ("Has flu", "")
    assert clinic.description("Flu").state_comments == ("", "Or not yet")


def test_all_of_it_survives_json_a_copy_and_a_fit(clinic, tmp_path):
    rows = pgm.VariableElimination(clinic).sample(200, seed=0)
    fitted = pgm.fit(clinic, rows, fixed=["Fever"])
    model = pickle.loads(pickle.dumps(saved(copy.copy(fitted), tmp_path / "m.json")))
    again = saved(model, tmp_path / "again.xdsl")
    assert facts_of_xdsl(tmp_path / "clinic.xdsl") <= facts_of_xdsl(tmp_path / "again.xdsl")
    assert again.table("Fever") == clinic.table("Fever")


def test_edits_carry_descriptions_and_a_save_names_what_went_stale(clinic, tmp_path):
    other = copy.copy(clinic)
    clinic.rename_variable("Flu", "Influenza")
    clinic.remove_state("Age", "0 - 18")
    clinic.remove_variable("Home")
    with pytest.warns(UserWarning, match="drops 'cases' entries"):
        again = saved(clinic, tmp_path / "m.xdsl")
    assert again.description("Influenza").title == "Influenza"
    assert again.description("Influenza").comment == "<b>"
    assert again.description("Age").intervals == (18, 65, np.inf)
    assert other.description("Age").intervals == (0, 18, 65, np.inf)


def test_another_format_takes_what_it_can_and_names_the_rest(clinic, tmp_path):
    with pytest.warns(UserWarning, match="gates of 'Fever', 'Home'.*GeNIe's own.*state labels"):
        hugin = saved(clinic, tmp_path / "m.net")
    for name in ("Age", "Flu", None):
        for part in ("title", "comment", "intervals", "state_comments"):
            assert getattr(hugin.description(name), part) == getattr(clinic.description(name), part)
    for suffix in ("bif", "xml"):
        with pytest.warns(UserWarning, match="drops .*titles"):
            assert saved(clinic, tmp_path / f"m.{suffix}").description("Age").position[:2] == (1, 2)


def test_up_is_up_in_every_format(tmp_path):
    net = pgm.DGM()
    for name, top in [("High", 10), ("Low", 200)]:
        net.add(name, ["a", "b"], [0.5, 0.5])
        net.describe(name, position=[0, top, 50, top + 20])
    hugin = saved(net, tmp_path / "m.net")
    assert re.findall(r"position = \(0 (\d+)\)", (tmp_path / "m.net").read_text()) == ["190", "0"]
    genie = saved(hugin, tmp_path / "m.xdsl")
    assert [genie.description(name).position[1] for name in ("High", "Low")] == [0, 190]


def test_an_expression_is_dropped_once_its_table_has_changed(tmp_path):
    (tmp_path / "m.net").write_text(
        'node A { states = ("x" "y"); } potential (A) { model_data = (Distribution (1, 3)); '
        "data = (0.25 0.75); }"
    )
    net = saved(pgm.load(tmp_path / "m.net"), tmp_path / "m.net")
    assert "Distribution (1, 3)" in (tmp_path / "m.net").read_text()
    net.set_table("A", [0.5, 0.5])
    with pytest.warns(UserWarning, match="model_data"):
        pgm.save(net, tmp_path / "m.net")
    assert "Distribution" not in (tmp_path / "m.net").read_text()


@pytest.mark.parametrize("suffix", ["xdsl", "net"])
def test_illegal_names_become_titles_over_distinct_identifiers(tmp_path, suffix):
    net, names = pgm.DGM(), ["a b", "a_b", "a-b", "2nd", "体温", "脈", ("x", 1), '"};</name>\\n']
    for before, name in zip([None, *names], names, strict=False):
        net.add(name, ["a", "b"], [0.3, 0.7] if before is None else np.eye(2), before and [before])
    with pytest.warns(UserWarning, match="needs identifiers, so it has 'a b' as a_b_2"):
        again = saved(net, tmp_path / f"m.{suffix}")
    assert [again.description(each).title or each for each in again.variables] == list(
        map(str, names)
    )
    assert all(re.fullmatch(r"[^\W\d_]\w*", each) for each in again.variables)


def test_intervals_are_saved_as_intervals(tmp_path):
    net, age = pgm.DGM(), pgm.Variable.from_edges("Age", [0, 18, np.inf])
    net.add("Age", age.states, [0.2, 0.8])
    for suffix in ("xdsl", "net"):
        again = saved(net, tmp_path / f"m.{suffix}")
        assert again.factors == net.factors
        assert again.description("Age").intervals == (0, 18, np.inf)


def test_gates_are_written_as_gates_where_smile_has_them(tmp_path):
    net, parents = pgm.DGM(), [f"P{number}" for number in range(40)]
    for number, name in enumerate(parents):
        net.add(name, ["no", "yes"][:: (-1) ** number], [0.9, 0.1])
    net.add("Wide", ["yes", "no"], pgm.NoisyOr(np.linspace(0.1, 0.9, 40), 0.01), parents)
    net.add("Both", ["no", "yes"], pgm.AtLeast(2), parents[:3])
    net.add("Turned", ["no", "yes"], pgm.NoisyOr(0.5), parents[:2])
    with pytest.warns(UserWarning, match="drops the gates of 'Turned', whose"):
        again = saved(net, tmp_path / "m.xdsl")
    assert set(again.rules) == {"Wide", "Both"}
    ours, theirs = (
        pgm.VariableElimination(each).marginals(given={"Wide": "no"}) for each in (net, again)
    )
    assert all(np.allclose(ours[name].values, theirs[name].values) for name in net.variables)


def test_bad_descriptions_are_refused(clinic, tmp_path):
    for parts in [{"titel": "x"}, {"title": 3}, {"position": [1, 2]}, {"state_labels": "ab"}]:
        with pytest.raises(pgm.InvalidModel):
            clinic.describe("Flu", **parts)
    with pytest.raises(pgm.UnknownName):
        clinic.description("Cold")
    pgm.save(clinic, path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    document["extras"][0][1] = "a><b"
    path.write_text(json.dumps(document))
    with pytest.raises(pgm.FormatError, match="at the top.*name of an extra"):
        pgm.load(path)


def test_pictures_use_titles_and_positions(clinic):
    pytest.importorskip("pygraphviz")
    assert "Age in years" in pgm.draw(clinic, posteriors=True).svg
    clinic.describe("Home", position=[0, -300, 80, -260])
    svg = pgm.draw(clinic, positions=True).svg
    home, age = (
        float(re.search(rf'y="([-\d.]+)"[^>]*>{each}<', svg)[1])
        for each in ("Home", "Age in years")
    )
    assert home < age
    with pytest.raises(pgm.InvalidQuestion, match="no positions"):
        pgm.draw(pgm.load("example:garden"), positions=True)


def test_stored_files_with_descriptions_decisions_and_time_keep_opening(clinic):
    assert pgm.load(STORED / "version_2_described.json").descriptions == clinic.descriptions
    oil = pgm.load(STORED / "version_2_influence_diagram.json")
    assert pgm.VariableElimination(oil).decide().expected_utility == pytest.approx(22.5)
    wear = pgm.load(STORED / "version_2_dynamic_network.json")
    assert wear.filter({"Load": ["heavy"]})["Wear"][0] == pytest.approx([0.9, 0.1])


@needs_data
@pytest.mark.parametrize(
    "path",
    [
        each
        for each in [*DATA.glob("**/*.xdsl"), *DATA.glob("**/*.net")]
        if each.stem not in _NOT_GENIES_OR_OURS
    ],
    ids=lambda path: path.name,
)
def test_each_sample_goes_back_whole(path, tmp_path):
    model = pgm.load(path)
    again = saved(saved(model, tmp_path / "m.json"), tmp_path / path.name)
    facts = facts_of_xdsl if path.suffix == ".xdsl" else facts_of_net
    assert facts(path) - facts(tmp_path / path.name) == set()
    for name, table in ((each.names[-1], each) for each in getattr(model, "factors", ())):
        (other,) = (each for each in again.factors if each.names[-1] == name)
        assert np.allclose(table.values, other.values, rtol=1e-14, atol=0)
