"""Writers, and the readers of XMLBIF, NET, XDSL and JSON."""

import gzip
import math
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.factors.factor import stored_form
from tests.strategies import cases, directed

GARDEN = pgm.load("example:garden")
FOREIGN = ["bif", "xml", "net", "xdsl"]
MODELS = Path(__file__).parents[1] / "models"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


def round_trip(model, path):
    pgm.save(model, path)
    return pgm.load(path)


def from_text(folder, suffix, text):
    (path := folder / f"m.{suffix}").write_bytes(text.encode() if isinstance(text, str) else text)
    return pgm.load(path)


def with_plain_labels(net):
    plain, names = pgm.DGM(), {name: f"v{number}" for number, name in enumerate(net.variables)}
    for table in net.factors:
        *parents, child = (names[name] for name in table.names)
        plain.add(child, [f"s{n}" for n in range(table.variables[-1].size)], table.values, parents)
    return plain


@given(cases())
def test_json_is_lossless(folder, case):
    loaded = round_trip(case.model, folder / "m.json.gz")
    assert (type(loaded), list(loaded.variables.values())) == (
        type(case.model),
        list(case.model.variables.values()),
    )
    for ours, theirs in zip(loaded.factors, case.model.factors, strict=True):
        assert ours.variables == theirs.variables
        assert all(map(np.array_equal, stored_form(ours), stored_form(theirs)))


@pytest.mark.parametrize("suffix", FOREIGN)
@given(cases([directed]))
def test_each_writer_keeps_every_digit(folder, suffix, case):
    net = with_plain_labels(case.model)
    assume(suffix != "xdsl" or min(each.size for each in net.variables.values()) > 1)
    assert set(round_trip(net, folder / f"m.{suffix}").factors) == set(net.factors)


@pytest.mark.filterwarnings("ignore:a UAI file holds no names")
@given(cases())
def test_uai_keeps_every_digit_by_position(folder, case):
    loaded = round_trip(case.model, folder / "m.uai")
    assert isinstance(loaded, pgm.DGM) == isinstance(case.model, pgm.DGM)
    assert [each.values.tolist() for each in loaded.factors] == [
        each.values.tolist() for each in case.model.factors
    ]


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "xdsl"])
def test_pyagrum_reads_our_files(folder, suffix):
    net, generator = pgm.DGM(), np.random.default_rng(0)
    for name, shape, parents in [
        ("a", (2,), ""),
        ("b", (3,), ""),
        ("c", (3, 2, 4), "ba"),
        ("d", (4, 2, 3, 2), "cab"),
    ]:
        net.add(
            name,
            [f"s{n}" for n in range(shape[-1])],
            generator.dirichlet([1] * shape[-1], shape[:-1]),
            list(parents),
        )
    if suffix == "xdsl":
        # pyAgrum takes the first parent as fastest, unlike GeNIe, so only one parent agrees.
        net = pgm.DGM()
        net.add("c", ["s0", "s1", "s2"], generator.dirichlet([1] * 3))
        net.add("d", ["s0", "s1"], generator.dirichlet([1] * 2, 3), ["c"])
    pgm.save(net, path := folder / f"peer.{suffix}")
    script = (
        "import sys, pyagrum as g; print(*g.getPosterior(g.loadBN(sys.argv[1]), evs={'d': "
        "1}, target='c').tolist())"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script, path], capture_output=True, check=True
    ).stdout
    assert list(map(float, printed.split())) == approx(
        VE(net).marginal("c", {"d": "s1"}).values, abs=1e-6
    )


@pytest.mark.parametrize("suffix", [*FOREIGN, "json"])
@pytest.mark.parametrize(
    "label",
    ["very low", "a,b", "größer", "<5", 'say "x"', "a&b;}", "table", "50%", " x", "a\nb", "", "//"],
)
def test_an_awkward_label_is_kept_renamed_or_refused_by_name(folder, suffix, label):
    for name, state in [("A", label), (label, "x")]:
        net = pgm.DGM()
        net.add(name, [state, "other"], [0.25, 0.75])
        net.add("B", ["no", "yes"], np.eye(2), parents=[name])
        try:
            loaded = round_trip(net, folder / f"m.{suffix}")
        except pgm.FormatError as error:
            message = str(error)
        except UserWarning:
            with pytest.warns(UserWarning, match="needs identifiers"):
                loaded = round_trip(net, folder / f"m.{suffix}")
            kept = loaded.description(next(iter(loaded.variables)))
            assert label in ("", kept.title, *kept.state_labels)
            continue
        else:
            assert loaded.factors == net.factors
            continue
        assert f"{label!r}" in message
        assert "cannot hold" in message


def test_a_writer_refuses_what_it_cannot_hold_and_loses_nothing(folder):
    (folder / "kept.bif").write_text("before")
    extreme = pgm.MRF([pgm.Factor.from_log(pgm.Variable(0, 2), [0, -900])])
    for model, name, message in [
        (GARDEN.to_mrf(), "kept.bif", "only a DGM"),
        (extreme, "m.uai", "need logs"),
        (pgm.DGM.from_graph([("A", "B")]), "kept.bif", "no table"),
        (pgm.MRF([pgm.Factor(pgm.Variable("A", [b"x"]), [1])]), "m.json", "cannot hold the label"),
        (GARDEN, "m.txt", "must end in"),
    ]:
        with pytest.raises(pgm.PGMError, match=message):
            pgm.save(model, folder / name)
    assert (folder / "kept.bif").read_text() == "before"


def test_json_keeps_structures_and_large_gates(folder):
    net = pgm.DGM.from_graph([("A", "B"), (("t", 1), "B")], states={"A": 3})
    for model in (net, net.to_mrf()):
        loaded = round_trip(model, folder / "m.json")
        assert (list(loaded.graph.edges), loaded.variables) == (
            list(model.graph.edges),
            model.variables,
        )
    net = pgm.DGM()
    for cause in range(200):
        net.add(cause, 2, [0.999, 0.001])
    net.add("effect", ["yes", "no"], pgm.NoisyOr(np.linspace(0, 1, 200), 0.01), range(200))
    assert VE(round_trip(net, folder / "m.json")).marginals() == VE(net).marginals()


def test_version_1_keeps_opening():
    ve = VE(pgm.load(MODELS / "version_1_dgm.json"))
    assert ve.marginal("level")["high"] == approx(1 - 0.9 * (1 - 0.5 * 0.3))
    assert ve.log_partition({"either": "yes", ("cause", 1): 0}) == approx(math.log(0.75) - 800)
    mrf = pgm.load(MODELS / "version_1_mrf.json")
    assert VE(mrf).log_partition({"A": "größer"}) == approx(1000 + math.log(18))
    assert mrf.graph.has_edge("A", "C")


XDSL = """<?xml version="1.0" encoding="ISO-8859-1"?>
<smile><nodes>
<cpt id="A"><state id="no"/><state id="mild"/><state id="übel"/>\
<probabilities>.5 .3 .2</probabilities></cpt>
<cpt id="B"><state id="yes"/><state id="no"/><probabilities>.5 .5</probabilities></cpt>
<noisymax id="C"><state id="high"/><state id="low"/><state id="none"/><parents>A B</parents>
<strengths>2 0 1 0 1</strengths>
<parameters>.1 .2 .7  .6 .3 .1  0 0 1   .2 .3 .5  0 0 1   0 .1 .9</parameters></noisymax>
</nodes></smile>"""


def test_a_noisy_max_node_with_parents(folder):
    table = from_text(folder, "xdsl", XDSL.encode("latin-1")).factors[-1]
    assert table.reduce({"A": "no", "B": "no"}).values == approx([0, 0.1, 0.9])
    assert table.reduce({"A": "mild", "B": "no"}).values == approx([0.1, 0.27, 0.63])
    assert table.reduce({"A": "übel", "B": "yes"}).values == approx([0.68, 0.275, 0.045])


NET = 'net {}\nnode A { states = ("a%" "b"); }  % a comment\npotential (A |) { data = (10 90); }\n'
TOP = '{"format": "pgm", "version": 1, "kind": "dgm", "variables": [%s]}'


def test_net_rows_are_weights(folder):
    assert from_text(folder, "net", NET).factors[0].to_dict() == {"a%": 0.1, "b": 0.9}


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("net", NET + "continuous node D { }", "line 4: 'D' is a continuous node"),
        ("net", NET.replace("data = (10 90)", "model_data = (1)"), "line 3: .*no data"),
        ("net", NET.replace("10 90", "0 0"), "line 3: .*sums to 0"),
        ("net", "class C { } class D { }", "object-oriented"),
        ("net", "class C { instance i : D (a = b) { } }", "an instance of another"),
        (
            "xml",
            '<BIF><NETWORK>\n<VARIABLE TYPE="utility"><NAME>U</NAME></VARIABLE></NETWORK></BIF>',
            "line 2: 'U' has no table",
        ),
        (
            "xml",
            '<!DOCTYPE BIF [<!ENTITY x SYSTEM "other.txt">]><BIF>&x;</BIF>',
            "entity 'x' is never expanded",
        ),
        ("xml", '<!DOCTYPE BIF SYSTEM "other.dtd"><BIF>&x;</BIF>', "entity 'x' is never expanded"),
        ("xml", "<BIF>" * 500, "nested deeper"),
        (
            "xdsl",
            XDSL.replace("<strengths>2 0 1", "<strengths>1 1 0"),
            "line 5: .*each state of 'A' once",
        ),
        ("xdsl", XDSL.replace("noisymax", "equation"), "line 5: 'C' is a equation node"),
        ("json", "[" * 100_000, "nested too deeply"),
        ("json", TOP.replace('"version": 1', '"version": 3') % "", "version 2, not 3"),
        ("json", TOP % '{"name": "A", "sates": 2}', r"variables\[0\]: 'sates' is not"),
        ("json", TOP % '{"name": "A", "name": "B"}', "'name' stands twice"),
        ("json", TOP % '{"name": "A", "states": 99999999999}', "limit"),
        ("json", TOP % '{"name": "A", "states": 50000, "table": [1]}', "has the shape"),
        ("json", TOP % '{"name": "A", "states": 2, "table": [NaN, 1]}', "holds nan"),
    ],
)
def test_what_is_refused_is_named(folder, suffix, text, message):
    with pytest.raises(pgm.FormatError, match=message):
        from_text(folder, suffix, text)


FILLERS = [
    b"",
    *(each.encode() for each in '{}()[];"9-, <>/|:'),
    b"/*",
    b"\xff",
    b"null",
    b"1e999",
    b"[]",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "sample",
    [*FOREIGN, "uai", "uai.gz", "json", "noisy.xdsl", *sorted(MODELS.glob("*.json"))],
    ids=lambda each: Path(each).name,
)
def test_a_damaged_file_gives_a_model_or_a_format_error(folder, sample):
    path = folder / f"m.{Path(sample).name}"
    pgm.save(GARDEN, path)
    clean = (
        sample.read_bytes()
        if isinstance(sample, Path)
        else XDSL.encode()
        if "noisy" in sample
        else path.read_bytes()
    )
    choose, messages = random.Random(0), set()
    for _ in range(500):
        cut = choose.randrange(len(clean))
        path.write_bytes(
            clean[:cut]
            + choose.choice(FILLERS)
            + clean[cut + choose.choice([0, 1, 1, 3, 9, 9999]) :]
        )
        try:
            model = pgm.load(path)
        except pgm.FormatError as error:
            messages.add(str(error))
        else:
            assert not isinstance(model, pgm.DGM) or all(
                each.values.sum(axis=-1) == approx(1) for each in model.factors
            )
    assert messages
    assert all(message.startswith(str(path)) for message in messages)


def test_xml_is_known_whatever_its_suffix_or_encoding(folder):
    pgm.save(GARDEN, folder / "m.xml")
    text = (folder / "m.xml").read_text()
    for data in (
        text.encode("utf-8-sig"),
        text.replace("UTF-8", "UTF-16").encode("utf-16"),
        gzip.compress(text.encode()),
    ):
        assert from_text(folder, "bif", data).factors == GARDEN.factors
