"""Model files as other programs write them, and our own writing where it can go wrong."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from tests.data import DATA, needs_data

GARDEN = pgm.load("example:garden")
STORED = Path(__file__).parents[1] / "models"
PGM = [sys.executable, "-m", "pgm"]
on_posix = pytest.mark.skipif(os.name != "posix", reason="this needs POSIX files and signals")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(pgm.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)


def loaded(suffix, text, **options):
    Path(f"m.{suffix}").write_bytes(text.encode() if isinstance(text, str) else text)
    return pgm.load(f"m.{suffix}", **options)


def xdsl(nodes):
    return loaded("xdsl", f"<smile><nodes>{nodes}</nodes></smile>")


def test_strengths_give_each_states_row():
    net = xdsl(
        '<cpt id="A"><state id="a"/><state id="b"/><state id="c"/><probabilities>.2 '
        ".3 .5</probabilities></cpt>"
        '<noisymax id="B"><state id="yes"/><state id="no"/><parents>A</parents>'
        "<strengths>2 0 1</strengths><parameters>.9 .1 .4 .6 0 1 0 1</parameters></noisymax>"
    )
    assert net.factors[1].values[:, 0] == approx([0, 0.9, 0.4])


def test_states_that_are_intervals():
    states = '<state id=""/>' * 2
    net = xdsl(
        f'<cpt id="A">{states}<intervals>0 30 inf</intervals><probabilities>.2 '
        ".8</probabilities></cpt>"
    )
    assert net.factors[0].to_dict() == {"0 - 30": 0.2, "30 - inf": 0.8}


@needs_data
def test_public_files_of_these_kinds():
    nets = [
        pgm.load(DATA / "more" / name)
        for name in ("intervals_hepar.xdsl", "flat_class_cancer.oobn", "nested_wet_grass.bif")
    ]
    assert [len(net.variables) for net in nets] == [70, 5, 4]
    ve = VE(pgm.load(DATA / "more/noisymax_proximity.xdsl"))
    assert ve.marginal("OpenSpacePotentialValue").values[:2] == approx(
        [0.113401, 0.161031], abs=1e-6
    )


NODE, POTENTIAL = 'node A { states = ("a" "b"); }\n', "potential (A) { data = (1 3); }\n"


@pytest.mark.parametrize(
    ("text", "states"),
    [
        (NODE.replace('"a"', r'"a\nb\"\\"') + POTENTIAL, ('a\nb"\\', "b")),
        (
            NODE.replace("}", 'States = "mine"; }') + POTENTIAL.replace("}", 'DATA = "mine"; }'),
            ("a", "b"),
        ),
        ((NODE + POTENTIAL).upper(), ("A", "B")),
        (NODE.replace('("a" "b")', "(0 1 )") + POTENTIAL, ("0", "1")),
        (
            NODE + POTENTIAL.replace("data", 'model_data = (if (B == "x", C >= 1, C = 2)); data'),
            ("a", "b"),
        ),
        (
            f'class c\n{{\n inputs = (); HR_Desc = "}}";\n{NODE}{POTENTIAL}}} % class c\n',
            ("a", "b"),
        ),
    ],
)
def test_dialects_of_net(text, states):
    assert loaded("net", text).factors[0].to_dict() == dict(zip(states, [0.25, 0.75], strict=True))


BIF = """variable A { type discrete [2] { x, y }; }
variable B { type discrete [2] { x, y }; }
probability (A) { table .5 .5; }
probability (B | A) { table .1 .2 .9 .8; }
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"network n {{\n{BIF}}}\n", 0.2),
        (f"network n {{ }}\nlayout screen {{ A {{ at (1, 2); }} }}\n{BIF}", 0.2),
        (BIF.replace(".8;", ".8; (y) .7 .3;"), 0.7),
    ],
)
def test_dialects_of_bif(text, expected):
    assert loaded("bif", text).factors[1].values[:, 0] == approx([0.1, expected])


@pytest.mark.parametrize("suffix", ["uai", "bif", "net", "xml", "xdsl", "json"])
@pytest.mark.filterwarnings("ignore:a UAI file")
def test_a_number_too_small_for_a_float_keeps_its_logarithm(suffix):
    net = pgm.DGM()
    net.add("A", ["x", "y"], [1e-99, 1])
    pgm.save(net, f"m.{suffix}")
    (table,) = loaded(suffix, Path(f"m.{suffix}").read_text().replace("1e-99", "1e-400")).factors
    assert table.log_values == approx([-400 * math.log(10), 0])


def test_a_number_too_large_for_a_float_keeps_its_logarithm():
    assert VE(loaded("uai", "MARKOV 1 2 1 1 0 2 1e400 0")).log_partition() == approx(
        400 * math.log(10)
    )


@pytest.mark.parametrize(
    ("encoding", "state"),
    [
        ("latin-1", "été"),
        ("utf-8-sig", "été"),
        ("cp932", "雨天"),
        ("cp936", "下雨"),
        ("utf-32", "雨"),
        ("mac_roman", "é"),
    ],
)
def test_every_encoding_that_python_knows(encoding, state):
    assert (
        loaded("bif", BIF.replace("x,", f"{state},").encode(encoding), encoding=encoding)
        .variables["A"]
        .states[0]
        == state
    )
    Path("cases.csv").write_text(f"A\n{state}\n", encoding)
    assert pgm.fit(pgm.DGM.from_parents({"A": []}), "cases.csv", encoding=encoding).variables[
        "A"
    ].states == (state,)
    Path("corpus.txt").write_text(f"{state} O\n", encoding)
    assert pgm.load_corpus("corpus.txt", encoding=encoding)[0] == [[state]]


def test_xml_in_a_declared_encoding_of_several_bytes():
    text = '<?xml version="1.0" encoding="Shift_JIS"?><smile><nodes><cpt id="雨"><state id="a"/>'
    assert (
        "雨"
        in loaded(
            "xdsl", f"{text}<probabilities>1</probabilities></cpt></nodes></smile>".encode("sjis")
        ).variables
    )


@pytest.mark.parametrize(
    ("suffix", "name", "states"),
    [
        ("xdsl", "A", "a"),
        ("net", "A", ['"', "b"]),
    ],
)
def test_what_a_formats_owner_refuses_is_refused(suffix, name, states):
    net = pgm.DGM()
    net.add(name, list(states), np.full(len(states), 1 / len(states)))
    with pytest.raises(pgm.FormatError, match="cannot hold.*save it as .json"):
        pgm.save(net, f"m.{suffix}")
    pgm.save(net, "m.json")


def test_json_is_advised_only_where_it_would_do():
    net = pgm.DGM()
    net.add("A", [frozenset()], [1])
    with pytest.raises(pgm.FormatError, match=r"cannot hold the state frozenset\(\) of 'A'$"):
        pgm.save(net, "m.bif")


@pytest.mark.parametrize(
    ("gate", "states", "expected"),
    [
        ({"type": "or"}, ["failed", "ok"], 0.0001),
        ({"type": "and"}, ["OK", "F"], 0.0001),
        (
            {"type": "noisy_or", "strengths": 1, "off": [[name, "ok"] for name in "ABC"]},
            ["failed", "ok"],
            0.0199,
        ),
        ({"type": "noisy_max", "effects": [[[1, 0], [0, 1]]] * 2}, ["yes", "no"], 0.0001),
    ],
)
def test_a_gate_of_version_1_means_what_it_meant(gate, states, expected):
    variables = [{"name": name, "states": states, "table": [0.01, 0.99]} for name in "AB"]
    variables.append({"name": "C", "states": states, "parents": ["A", "B"], "gate": gate})
    net = loaded(
        "json", json.dumps({"format": "pgm", "version": 1, "kind": "dgm", "variables": variables})
    )
    pgm.save(net, "again.json")
    for each in (net, pgm.load("again.json")):
        assert VE(each).marginal("C").values[0] == approx(expected)


def test_version_2_keeps_opening():
    ve = VE(pgm.load(STORED / "version_2_dgm.json"))
    assert ve.marginal("Down")["failed"] == approx(1 - 0.9 * (1 - 0.5 * 0.2) * (1 - 0.25 * 0.4))
    assert ve.marginal("Same")[True] == approx(0.2 * 0.4 + 0.8 * 0.6)
    hmm = pgm.load(STORED / "sequences/version_2_hmm.pgm")
    assert (hmm.emissions.coordinates, hmm.log_likelihood([[-999, 2]])) == (
        ("x", "y"),
        approx(-math.log(2 * math.pi) / 2),
    )


@on_posix
def test_standard_output_is_appended_to():
    Path("log.txt").write_text("before\n")
    with open("log.txt", "a") as log:
        subprocess.run(
            [*PGM, *["sample", "example:garden", "Rain", "-n", "1", "-o", "/dev/stdout"]],
            stdout=log,
            check=True,
        )
    assert Path("log.txt").read_text().split()[:2] == ["before", "Rain"]


def save_as_user(user, name):
    """In a process that gives up an administrator's rights, if it has them."""
    program = f"""
import os, pgm, tempfile
net, save = pgm.load("example:garden"), pgm.save
if os.geteuid() == 0:
    os.setgid({user}), os.setuid({user})
save(net, {str(name)!r})
"""
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr


@pytest.fixture
def open_folder():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


@on_posix
def test_a_protected_file_is_not_replaced(open_folder):
    (file := open_folder / "m.json").write_text("mine")
    file.chmod(0o444)
    assert "PermissionError" in save_as_user(1234, file)
    assert (file.read_text(), os.listdir(open_folder)) == ("mine", ["m.json"])


@pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="only an administrator can make another's file"
)
@pytest.mark.parametrize("user", [0, 1234])
def test_a_file_keeps_its_owner_and_mode(user, open_folder):
    (file := open_folder / "m.json").write_text("theirs " * 1000)
    os.chown(file, 4321, 4321)
    file.chmod(0o666)
    assert save_as_user(user, file) == ""
    assert (file.stat().st_uid, file.stat().st_mode & 0o777, os.listdir(open_folder)) == (
        4321,
        0o666,
        ["m.json"],
    )
    assert pgm.load(file).factors == GARDEN.factors


def test_a_files_other_names_see_what_is_saved():
    Path("m.json").write_text("old")
    os.link("m.json", "other.json")
    pgm.save(GARDEN, "m.json")
    assert pgm.load("other.json").factors == GARDEN.factors


@on_posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_leaves_no_draft(name):
    os.mkfifo("cases")
    command = [*PGM, *["query", "example:garden", "--rows", "cases", "-o", "out.csv"]]
    with (
        subprocess.Popen(
            command, preexec_fn=lambda: signal.signal(signal.Signals[name], signal.SIG_DFL)
        ) as process,
        open("cases", "w") as pipe,
    ):
        pipe.write("Season,Rain,Sprinkler,Lawn,Street\n" + "dry,,,,\n" * 10_000)
        pipe.flush()
        while len(os.listdir()) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.Signals[name])
        assert process.wait() == 128 + signal.Signals[name]
    assert os.listdir() == ["cases"]
