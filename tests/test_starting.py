"""However and wherever a process starts, it answers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pgm

# One small kernel, compiled for as many types as the program's arguments name.
COMPILING = """
import sys, numpy as np
from numba.core import event
from pgm.engine.chain import trellis
with event.install_recorder("numba:compile") as recorder:
    for kind in sys.argv[1:]:
        rows = trellis.Rows(np.array([1, 3], kind), np.empty(2, kind), np.empty(1), np.empty(1))
        trellis._shift_rows(rows, 2, 0, 1)
        assert rows.plain.tolist() == [-2, 0]
print(len(recorder.buffer) > 0)
"""
TYPES = ["float64", "float32", "int64", "int32"]


def start(program, *arguments, **environment):
    command, pipes = [sys.executable, "-c", program, *arguments], dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return subprocess.Popen(command, env=inherited | environment, cwd=environment.get("PYTHONPATH"), text=True, **pipes)


def printed(process):
    out, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return out.strip()


def test_small_jobs_load_no_heavy_library(tmp_path):
    program = """
import sys, pgm, pgm.cli
net = pgm.load("example:garden")
pgm.VariableElimination(net).argmax().log_probability, pgm.LoopyBP(net).marginals(), net.separated("Rain", "Lawn")
pgm.HMM([1], [[1]], [[1]]).marginals([0]), pgm.HMMTagger().fit([["a"]], [["A"]]).predict([["b"]])
print(*{"numba", "networkx", "scipy", "torch", "sklearn", "distributed"} & set(sys.modules))
"""
    assert printed(start(program)) == ""


def test_every_public_name_can_be_imported():
    assert printed(start("from pgm import *; import pgm; print(set(pgm.__all__) - set(dir()))")) == "set()"


def test_processes_that_start_at_once_share_one_sound_cache(tmp_path):
    processes = [start(COMPILING, *TYPES[n:], *TYPES[:n], NUMBA_CACHE_DIR=str(tmp_path)) for n in range(3)]
    assert "True" in list(map(printed, processes))
    assert printed(start(COMPILING, *TYPES, NUMBA_CACHE_DIR=str(tmp_path))) == "False"


@pytest.mark.parametrize("has_home", [True, False])
def test_an_install_that_cannot_be_written_to(has_home, tmp_path):
    """A file in a folder's place stops even an administrator."""
    package = shutil.copytree(Path(pgm.__file__).parent, tmp_path / "pgm", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if has_home else home.touch()
    places = {"PYTHONPATH": str(tmp_path), "HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    assert [printed(start(COMPILING, "float64", **places)) for _ in range(2)] == ["True", str(not has_home)]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no terminals of this kind")
def test_a_terminal_is_told_of_compiling(tmp_path):
    ours, theirs = os.openpty()
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", COMPILING, "float64"], env=environment, stderr=theirs, check=True)
    os.write(theirs, b"\n")
    assert b"compiling" in os.read(ours, 1000)
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(
    ("library", "statement", "extra"),
    [
        ("torch", "import pgm.nn", "torch"),
        ("torch", "pgm.VariableElimination(pgm.MRF(), device='cuda')", "torch"),
        ("pygraphviz", "pgm.draw(pgm.load('example:garden'))", "draw"),
        ("sklearn", "pgm.metrics.flat_f1_score", "sklearn"),
        ("distributed", "pgm.cli.main('query example:garden --scheduler tcp://127.0.0.1:1'.split())", "dask"),
    ],
)
def test_a_missing_extra_is_named_in_one_line(library, statement, extra):
    process = start(f"import sys; sys.modules['{library}'] = None; import pgm, pgm.cli; {statement}")
    assert f'needs the "{extra}" extra: pip install' in process.communicate()[1].splitlines()[-1]
