"""However and wherever a process starts, it answers."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pgm
from pgm.runtime import machine
from tests.processes import printed, start

# Prints whether any of the small kernels that its arguments name had to be compiled.
COMPILING = """
import sys, numpy as np
from numba.core import event
from pgm.engine.chain.layout import ScoreRows, shift_rows
from pgm.chains.emissions.diagonal import _add_moments
with event.install_recorder("numba:compile") as recorder:
    for name in sys.argv[1:]:
        globals()[name].load()
    rows = ScoreRows(np.array([1.0, 3.0]), np.empty(2), np.empty(1), np.empty(1))
    shift_rows.compiled(rows, 2, 0, 1)
    assert rows.plain.tolist() == [-2, 0]
print(len(recorder.buffer) > 0)
"""
BOTH = ["shift_rows", "_add_moments"]


def copy_of_package(folder):
    return shutil.copytree(
        Path(pgm.__file__).parent, folder / "pgm", ignore=shutil.ignore_patterns("__pycache__")
    )


def test_small_jobs_load_no_heavy_library(tmp_path):
    program = """
import sys, pgm, pgm.cli
net = pgm.load("example:garden")
pgm.VariableElimination(net).argmax().log_probability
pgm.LoopyBP(net).marginals(), net.separated("Rain", "Lawn")
pgm.HMM([1], [[1]], [[1]]).marginals([0]), pgm.HMMTagger().fit([["a"]], [["A"]]).predict([["b"]])
print(*{"numba", "networkx", "scipy", "torch", "sklearn", "distributed"} & set(sys.modules))
"""
    assert printed(start(program)) == ""


def test_interrupts_at_random_moments():
    process = start(
        "from tests.interrupting import main; main(39)", PYTHONPATH=str(Path(__file__).parents[2])
    )
    assert int(printed(process).split()[0]) > 10


def test_no_python_runs_as_a_result_goes():
    """Ctrl-C would be discarded there."""
    unary, calls = np.zeros((3000, 12)), []
    mrf = pgm.MRF([pgm.Factor([pgm.Variable(name, 9) for name in "ab"], np.ones((9, 9)))])
    results = [pgm.Chain(unary, unary[:12]).marginals(), pgm.LoopyBP(mrf).marginals(), mrf]
    del mrf
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        results.clear()
        gc.collect()
    finally:
        sys.setprofile(None)
    assert not set(calls) & {"remove", "__call__"}


def test_a_thread_that_outlives_the_main_one():
    program = """
import threading, numpy as np, pgm
def ask():
    threading.main_thread().join()
    chain = pgm.Chain(np.zeros((200_000, 16)), None, lengths=[1000] * 200, n_jobs=2)
    print(chain.marginals()[0, 0])
threading.Thread(target=ask).start()
"""
    assert printed(start(program)) == "0.0625"


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:999], lambda data: data[:-9] + b"x" * 9]
)
def test_a_damaged_cache_is_made_anew(damage, tmp_path):
    printed(start(COMPILING, "shift_rows", NUMBA_CACHE_DIR=str(tmp_path)))
    (file,) = tmp_path.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert [
        printed(start(COMPILING, "shift_rows", NUMBA_CACHE_DIR=str(tmp_path))) for _ in range(2)
    ] == ["True", "False"]


def test_a_cache_that_cannot_be_written_to(tmp_path):
    (tmp_path / "file").touch()
    assert printed(start(COMPILING, "shift_rows", NUMBA_CACHE_DIR=str(tmp_path / "file"))) == "True"


def test_a_package_in_a_zip_file(tmp_path):
    archive = shutil.make_archive(
        tmp_path / "packed", "zip", copy_of_package(tmp_path / "copy").parent
    )
    program = f"import sys; sys.path.insert(0, {archive!r}){COMPILING}"
    program += "import pgm; print(pgm.__file__, pgm.load('example:garden'))"
    assert "packed.zip" in printed(start(program, "shift_rows", XDG_CACHE_HOME=str(tmp_path)))


def test_numba_turned_off():
    program = (
        "import numpy as np, pgm; print(pgm.Chain(np.zeros((3000, 8)), None).marginals()[0, 0])"
    )
    assert printed(start(program, NUMBA_DISABLE_JIT="1")) == "0.125"


def test_an_edit_in_another_file_renews_a_kernel(tmp_path):
    """`bucket_steps` gives up at a table past a limit that another module holds."""
    program = """
import numpy as np
from pgm.runtime.ragged import Ragged, ints
from pgm.engine.planning.steps import bucket_steps
bucket_steps.load()
run = bucket_steps.compiled
print(len(run(Ragged.of([[], [0]]), 2, ints([8]), ints([0]), ints([0]), False).left))
"""
    file = copy_of_package(tmp_path) / "engine" / "planning" / "greedy.py"
    assert printed(start(program, PYTHONPATH=str(tmp_path))) == "1"
    file.write_text(file.read_text().replace("HOPELESS_BITS = 100", "HOPELESS_BITS = 2"))
    assert printed(start(program, PYTHONPATH=str(tmp_path))) == "0"
    assert len(list(tmp_path.rglob("*bucket_steps*"))) == 1


def test_defaults_heed_a_containers_share(tmp_path, monkeypatch):
    (tmp_path / "job").mkdir()
    for name, text in {
        "own": "0::/job",
        "job/cpu.max": "50000 100000",
        "job/memory.max": "max",
        "memory.max": "1000",
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(machine, "GROUPS", tmp_path)
    monkeypatch.setattr(machine, "share_of_cores", machine.share_of_cores.__wrapped__)
    assert (machine.n_cores(), machine.memory_bytes()) == (1, 1000)


def test_defaults_heed_omp_num_threads():
    program = """
import threading, numpy as np, pgm
pgm.Chain(np.zeros((200_000, 16)), None, lengths=[1000] * 200).marginals()
print(threading.active_count())
"""
    assert printed(start(program, OMP_NUM_THREADS="1")) == "1"


def test_every_public_name_can_be_imported():
    assert (
        printed(start("from pgm import *; import pgm; print(set(pgm.__all__) - set(dir()))"))
        == "set()"
    )


def test_processes_that_start_at_once_share_one_sound_cache(tmp_path):
    processes = [
        start(COMPILING, *BOTH[n:], *BOTH[:n], NUMBA_CACHE_DIR=str(tmp_path)) for n in range(3)
    ]
    assert "True" in list(map(printed, processes))
    assert printed(start(COMPILING, *BOTH, NUMBA_CACHE_DIR=str(tmp_path))) == "False"


@pytest.mark.parametrize("has_home", [True, False])
def test_an_install_that_cannot_be_written_to(has_home, tmp_path):
    """A file in a folder's place stops even an administrator."""
    package = copy_of_package(tmp_path)
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if has_home else home.touch()
    places = {"PYTHONPATH": str(tmp_path), "HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    assert [printed(start(COMPILING, "shift_rows", **places)) for _ in range(2)] == [
        "True",
        str(not has_home),
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no terminals of this kind")
def test_a_terminal_is_told_of_compiling(tmp_path):
    ours, theirs = os.openpty()
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", COMPILING, "shift_rows"], env=environment, stderr=theirs, check=True
    )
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
        (
            "distributed",
            "pgm.cli.main('query example:garden --scheduler tcp://127.0.0.1:1'.split())",
            "dask",
        ),
    ],
)
def test_a_missing_extra_is_named_in_one_line(library, statement, extra):
    process = start(
        f"import sys; sys.modules['{library}'] = None; import pgm, pgm.cli; {statement}"
    )
    assert f'needs the "{extra}" extra: pip install' in process.communicate()[1].splitlines()[-1]
