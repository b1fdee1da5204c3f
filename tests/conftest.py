import os
import shlex
import shutil
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

import pgm
from pgm.cli import main
from pgm.runtime.jit import KERNELS
from pgm.tuning import tuned
from tests.paths import PATHS

# Triton reads this when it is imported, which any use of PyTorch may bring about.
if not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=64,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1280)
settings.load_profile("quick")


def pytest_sessionstart(session):
    """Before the whole suite, or each worker would compile every kernel for itself."""
    config = session.config
    if not hasattr(config, "workerinput") and config.args_source != config.ArgsSource.ARGS:
        pgm.warm()


@pytest.fixture(autouse=True, scope="session")
def _compiled():
    """Test the compiled kernels; test_backends.py holds the uncompiled ones to them.

    No test may make a kernel compile for any but its annotated types, which `pgm.warm` compiles.
    """
    with tuned(compiles=True):
        yield
    dispatchers = {each.source.name: each.dispatcher for each in KERNELS if each.dispatcher}
    assert not {name: each.signatures for name, each in dispatchers.items() if each.signatures[1:]}


@pytest.fixture
def tune():
    """Change the engine's tuning for the rest of a test."""
    with ExitStack() as stack:
        yield lambda **changes: stack.enter_context(tuned(**changes))


@pytest.fixture(params=PATHS)
def each_path(request, tune):
    tune(**PATHS[request.param]())


@pytest.fixture(params=["as_is", "uncompiled"])
def each_speed(request, tune):
    tune(**PATHS[request.param]())


@pytest.fixture
def ab():
    net = pgm.DGM()
    net.add("A", 2, [0.6, 0.4])
    net.add("B", 2, [[0.9, 0.1], [0.2, 0.8]], parents=["A"])
    return net


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder, and return what it prints."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        out, err = capsys.readouterr()
        assert not (out if status == 2 else err)
        return err if status == 2 else out

    return run
