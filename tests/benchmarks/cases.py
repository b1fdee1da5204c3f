"""Fitting Alarm from a CSV file beside pyAgrum, and streaming rows through the command.

python -m tests.benchmarks.cases
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyagrum as gum

import pgm
from tests.benchmarks.networks import THREADS
from tests.benchmarks.timing import Ratios, seconds
from tests.data import DATA

ALARM = pgm.load(DATA / "bnlearn/alarm.bif.gz")


def write_cases(path, n, gaps, mark=""):
    drawn, random = pgm.VariableElimination(ALARM).sample(n, seed=0), np.random.default_rng(0)
    columns = [np.where(random.random(n) < gaps, mark, column) for column in drawn.values()]
    path.write_text("\n".join(map(",".join, [drawn, *zip(*columns, strict=True)])) + "\n")
    return str(path)


def peer_fit(path, template, threads, iterations=0):
    learner = gum.BNLearner(path, template)
    learner.setNumberOfThreads(threads)
    learner.useSmoothingPrior(1)
    if iterations:
        learner.useEM(1e-12)
        learner.EMsetMaxIter(iterations)
    learner.learnParameters(template.dag())
    return learner.EMnbrIterations() if iterations else 0


def per_iteration(fit):
    """From the difference between a short fit and a longer one, so that reading is left out."""
    marks = []
    for iterations in (1, 3):
        start = time.perf_counter()
        marks.append((fit(iterations), time.perf_counter() - start))
    return (marks[1][1] - marks[0][1]) / (marks[1][0] - marks[0][0])


def streamed(model, path):
    start = time.perf_counter()
    child = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "pgm",
            "query",
            model,
            "HYPOVOLEMIA",
            "--rows",
            path,
            "-o",
            f"{path}.out",
        ]
    )
    peak = 0
    while child.poll() is None:
        time.sleep(0.05)
        lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
        peak = next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), peak)
    return f"{time.perf_counter() - start:.1f} s | {peak / 1000:.0f} MB"


if __name__ == "__main__":
    pgm.warm()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pgm.save(ALARM, model := os.fspath(folder / "alarm.bif"))
        template, table = gum.loadBN(model), Ratios("Alarm from a CSV file", "pyAgrum")
        whole = write_cases(folder / "whole.csv", 100_000, 0)
        gappy = write_cases(folder / "gaps.csv", 5000, 0.2, "?")
        theirs = min(seconds(lambda _, n=n: peer_fit(whole, template, n), 1) for n in THREADS)
        table.add(
            "counting 100,000 rows",
            seconds(lambda _: pgm.fit(ALARM, whole, pseudocount=1), 1),
            theirs,
        )

        def our_em(n):
            return pgm.fit(
                ALARM, gappy, pseudocount=1, missing="?", max_iterations=10 * n, tolerance=None
            ).report.iterations

        our_em(1)
        theirs = min(
            per_iteration(lambda n, threads=threads: peer_fit(gappy, template, threads, n))
            for threads in THREADS
        )
        table.add(
            "an EM iteration on 5,000 rows, a fifth of the cells missing",
            per_iteration(our_em),
            theirs,
        )
        print("\n| rows through `pgm query --rows` | time | peak memory |\n|---|---|---|")
        for n in (100_000, 1_000_000):
            print(
                f"| {n:,} | {streamed(model, write_cases(folder / 'rows.csv', n, 0.2))} |",
                flush=True,
            )
