"""Interrupts every kind of job at random, and checks each answer after.

python -m tests.interrupting N
"""

import os
import random
import signal
import sys
import tempfile
import threading
import time

import numpy as np

import pgm
from tests.strategies import grid
from tests.wide_models import HARD_SUDOKU, sudoku


def jobs(folder):
    """Each makes new engines, so that it plans again."""
    wide, narrow, garden = grid(30, 30), grid(14, 14), pgm.load("example:garden")
    puzzle, clues = sudoku(HARD_SUDOKU)
    generator = np.random.default_rng(0)
    cases = pgm.VariableElimination(garden).sample(3000, seed=0)
    cases = {
        name: np.where(generator.random(3000) < 0.2, None, column) for name, column in cases.items()
    }
    x, unary = generator.normal(size=20_000), generator.normal(size=(30_000, 12))
    words = [[f"w{each}" for each in row] for row in generator.integers(0, 300, (300, 10))]
    labels = [[len(word) for word in row] for row in words]
    few = {"max_iterations": 3, "tolerance": None}

    def saved():
        pgm.save(narrow, f"{folder}/m.json")
        assert os.listdir(folder) == ["m.json"]
        return len(pgm.load(f"{folder}/m.json").factors)

    return {
        "plan": lambda: pgm.VariableElimination(wide, "min_fill").plan().work,
        "search": lambda: pgm.VariableElimination(narrow).marginals()[3, 3][0],
        "top_k": lambda: pgm.VariableElimination(narrow).top_k(5)[-1].log_score,
        "sample": lambda: pgm.VariableElimination(narrow).sample(2000, seed=0)[3, 3].sum(),
        "slices": lambda: pgm.VariableElimination(
            narrow, "min_fill", max_memory="5MB"
        ).log_partition(),
        "rows": lambda: pgm.VariableElimination(garden).marginals_batch(cases)["Rain"].sum(),
        "em": lambda: pgm.fit(garden, cases, **few).report.history,
        "loopy": lambda: pgm.LoopyBP(wide, tolerance=0.1).log_partition(),
        "bound": lambda: (
            pgm.MiniBucket(wide, max_entries=64, max_iterations=2).argmax().upper_bound
        ),
        "proof": lambda: pgm.VariableElimination(puzzle).argmax(given=clues).assignment,
        "chain": lambda: pgm.Chain(unary, unary[:12]).marginals()[-1, 0],
        "hmm": lambda: (
            pgm.fit(
                pgm.HMM([0.5, 0.5], np.full((2, 2), 0.5), pgm.Gaussian([-1, 1], [1, 1])), x, **few
            ).report.history
        ),
        "crf": lambda: pgm.CRF(delta=0.9, period=3).fit(words, labels).predict(words[:50]),
        "file": saved,
    }


def is_interrupted(job, delay):
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    is_done = False
    try:
        timer.start()
        job()
        is_done = True
        while True:  # for the signal, which must not have been swallowed
            time.sleep(0.001)
            assert timer.is_alive() or time.sleep(0.5), "the interrupt was lost"
    except KeyboardInterrupt:
        return not is_done


def main(n_interrupts, seed=0):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    chance, n_inside = random.Random(seed), 0
    with tempfile.TemporaryDirectory() as folder:
        timed = []
        for name, job in jobs(folder).items():
            # While its kernels are loaded or compiled.
            is_interrupted(job, chance.uniform(0.01, 0.3))
            job()
            start, expected = time.perf_counter(), job()
            timed.append((name, job, expected, time.perf_counter() - start))
        for number in range(n_interrupts):
            name, job, expected, seconds = timed[number % len(timed)]
            n_inside += is_interrupted(job, 0.001 + chance.random() * seconds)
            assert job() == expected, name
    print(f"{n_inside} of {n_interrupts} interrupts came during a job")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
