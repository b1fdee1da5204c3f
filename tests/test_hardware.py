"""Executors, a Dask cluster on the loopback address, and devices give the local results."""

import math
import multiprocessing
import os
import pickle
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster, WorkerPlugin
from pytest import approx
from sklearn.base import clone

import pgm
from pgm import VariableElimination as VE
from pgm.runtime import workers
from tests import paths
from tests.data import DATA, needs_data, uai_answers
from tests.sequences.test_loglinear import random_corpus
from tests.strategies import assert_logs_close, grid

GARDEN = pgm.load("example:garden")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TIGHT = {"max_memory": 100_000}


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as made,
        Client(made) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("cluster").get_executor()
        return
    spawned = multiprocessing.get_context("spawn")
    with (
        ThreadPoolExecutor(2)
        if request.param == "threads"
        else ProcessPoolExecutor(2, spawned) as pool
    ):
        yield pool


def rows_with_gaps(n):
    columns, random = VE(GARDEN).sample(n, seed=0), np.random.default_rng(0)
    return {
        name: np.where(random.random(n) < 0.3, None, column) for name, column in columns.items()
    }


def test_slices(executor):
    here, there = VE(grid(12, 12), **TIGHT), VE(grid(12, 12), executor=executor, **TIGHT)
    assert there.plan().sliced
    assert (there.marginals(), there.log_partition(), there.top_k(3)) == (
        here.marginals(),
        here.log_partition(),
        here.top_k(3),
    )
    assert pickle.loads(pickle.dumps(there)).log_partition() == here.log_partition()


def test_a_batch(executor):
    rows, here, there = rows_with_gaps(300), VE(GARDEN), VE(GARDEN, executor=executor)
    expected = here.marginals_batch(rows)
    assert all(
        table == approx(expected[name]) for name, table in there.marginals_batch(rows).items()
    )
    assert there.log_partition_batch(rows) == approx(here.log_partition_batch(rows))
    assert there.argmax_batch(rows).log_score == approx(here.argmax_batch(rows).log_score)


def test_crf_training(executor, tune):
    tune(tokens_per_shard=(80, 1000))
    x, y = random_corpus(60)
    there = clone(pgm.CRF(delta=0.01, executor=executor)).fit(x, y)
    assert there.executor is executor
    assert (
        pickle.loads(pickle.dumps(there)).state_features_
        == pgm.CRF(delta=0.01).fit(x, y).state_features_
    )


def test_em(executor):
    steps = {"max_iterations": 2, "tolerance": None}
    here, there = (
        pgm.fit(GARDEN, rows_with_gaps(40), executor=each, **steps) for each in (None, executor)
    )
    assert there.report.history == approx(here.report.history)
    hmm = pgm.HMM([0.6, 0.4], [[0.7, 0.3], [0.2, 0.8]], [[0.9, 0.1], [0.3, 0.7]])
    x = [0, 1, 1, 0, 0, 0, 1, 1]
    here, there = (
        pgm.fit(hmm, x, [3, 0, 4, 1], executor=each, **steps) for each in (None, executor)
    )
    assert there.transitions == approx(here.transitions)


class Counted:
    """Notes in a folder each time that it arrives in a process."""

    def __init__(self, folder):
        self.folder = folder

    def __setstate__(self, state):
        vars(self).update(state)
        (self.folder / os.urandom(8).hex()).touch()


def test_dask_sends_a_shared_input_to_each_worker_once(cluster, tmp_path):
    executor = cluster.get_executor()
    shared = workers.Shared(Counted(tmp_path))
    cluster.amm.stop()  # every two seconds, it drops the copies that no task is waiting for
    for _ in range(3):
        assert workers.map_on(executor, hasattr, [(shared, "folder")] * 40) == [True] * 40
    assert len(list(tmp_path.iterdir())) <= 2


def test_an_error_comes_back(executor):
    with pytest.raises(pgm.InvalidModel, match="at least one state"):
        workers.map_on(executor, pgm.Variable, [("A", 2), ("B", 0)])


def test_the_command_line_takes_a_scheduler(cluster, run):
    pgm.save(grid(12, 12), "grid.json")
    Path("rows.csv").write_text("Lawn,Rain\nwet,\n,no\ndry,\n")
    for command in [
        "query grid.json --max-memory 100kB --log-partition",
        "query example:garden Rain --rows rows.csv",
        "fit example:garden rows.csv -o fitted.json --tolerance 10",
        "train example:chunks -o tagger --delta 1",
    ]:
        there, here = run(f"{command} --scheduler {cluster.scheduler.address}"), run(command)
        assert re.sub(r"(\.\d{9})\d+", r"\1", there) == re.sub(r"(\.\d{9})\d+", r"\1", here)


class Fatal(WorkerPlugin):
    """Ends one worker's process in the middle of its third task."""

    def __init__(self, victim, marker):
        self.victim, self.marker, self.n_started = victim, marker, 0

    def setup(self, worker):
        self.is_victim = worker.address == self.victim

    def transition(self, key, start, finish, **_):
        self.n_started += finish == "executing"
        if self.is_victim and self.n_started == 3:
            self.marker.touch()
            os._exit(1)


def test_an_elimination_survives_the_loss_of_a_worker(cluster, tmp_path):
    """The victim is also the one that first holds the plan."""
    victim = next(iter(cluster.scheduler_info()["workers"]))
    cluster.register_plugin(Fatal(victim, tmp_path / "died"))
    executor = cluster.get_executor(workers=[victim], allow_other_workers=True)
    assert (
        VE(grid(12, 12), executor=executor, **TIGHT).marginals()
        == VE(grid(12, 12), **TIGHT).marginals()
    )
    assert (tmp_path / "died").exists()


@pytest.mark.parametrize("least_cycles", [0, 130, 400])
def test_steps_on_tensors(least_cycles, tune):
    mrf, seen = grid(7, 7), {(3, 3): 1}
    mrf.add(
        pgm.Factor.from_log([mrf.variables[0, 0], mrf.variables[6, 6]], [[0, -900], [-math.inf, 0]])
    )
    here = VE(mrf)
    expected = here.marginals(given=seen), here.max_marginals(given=seen), here.top_k(3, given=seen)
    tune(**paths.on_tensors(least_cycles))
    there = VE(mrf, device=DEVICE)
    for ours, theirs in zip(
        (there.marginals(given=seen), there.max_marginals(given=seen)), expected, strict=False
    ):
        for name, factor in ours.items():
            assert_logs_close(factor.log_values, theirs[name].log_values)
    assert [each.assignment for each in there.top_k(3, given=seen)] == [
        each.assignment for each in expected[2]
    ]


@needs_data
@pytest.mark.parametrize(
    "name",
    [f"linkage_{n}" for n in (11, 13, *range(17, 28, 2))] if DEVICE == "cuda" else ["Grids_11"],
)
def test_published_answers_on_a_device(name):
    engine = VE(pgm.load(DATA / f"uai/{name}.uai.gz"), device=DEVICE)
    seen, (log10_z, marginals) = pgm.load_evidence(DATA / f"uai/{name}.uai.evid"), uai_answers(name)
    assert engine.log_partition(seen) / math.log(10) == approx(log10_z, rel=1e-5)
    assert np.concatenate(
        [each.values for each in engine.marginals(given=seen).values()]
    ) == approx(marginals, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "cuda:99"}, "cannot work"), ({"executor": 4}, "executor must be")],
)
def test_a_wrong_place_to_run_is_named(options, message):
    with pytest.raises(pgm.InvalidQuestion, match=message):
        VE(GARDEN, **options)
