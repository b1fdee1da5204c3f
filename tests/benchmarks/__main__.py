"""Every feature on input of three sizes, with its peak memory, beside its peer if it has one.

python -m tests.benchmarks [WORDS ...]    runs the features whose names hold any of the words

At the usual size a network has 200 variables of three states, a table 10,000 rows, a grid 10,000
cells, a sequence 100,000 steps, a corpus 20,000 tokens, and a neural batch 32 rows of 100. In
brackets is the peer's time over ours. Growth is the last time over the usual one. Memory is what a
call allocates, or all that a command's process holds.
"""

import compileall
import gc
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from pathlib import Path

import pgm
from tests.benchmarks import sequence_features  # noqa: F401  # importing it adds its jobs
from tests.benchmarks.features import FEATURES, SIZES, Command
from tests.benchmarks.timing import duration, peak_growth, seconds

# A child inherits its parent's peak memory, so a small process starts the command and measures it.
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
process = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
assert process.returncode in (0, 1, 3)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def measured(job, with_memory):
    """Seconds, and the most bytes that the call allocates or the whole process holds."""
    if not isinstance(job, Command):
        start, _ = time.perf_counter(), job()
        first = time.perf_counter() - start
        gc.freeze()  # or a collection walks all that the libraries and earlier jobs have made
        taken = (
            first
            if first > 3.0
            else seconds(lambda _: job(), 30 * (first < 0.005), 0.15, 1 + 2 * (first < 0.2))
        )
        return taken, peak_growth(job) if with_memory else None
    command = [sys.executable, "-S", "-c", _MEASURED, sys.executable, *job]
    return min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(2))


def row(name, feature):
    cells, times = [], []
    for size in SIZES:
        ours, theirs = feature(size)
        taken, peak = measured(ours, with_memory=size == SIZES[-1])
        cells.append(
            duration(taken) + (f" ({measured(theirs, False)[0] / taken:.1f}x)" if theirs else "")
        )
        times.append(taken)
    return f"| {name} | {' | '.join(cells)} | {times[2] / times[1]:.0f} | {peak / 1e6:.0f} MB |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    compileall.compile_dir(Path(pgm.__file__).parent, quiet=1)  # as an install does
    pgm.warm()  # the commands' rows show what starting costs
    print("| feature | small | usual | ten times that | growth | its memory |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, feature in FEATURES.items():
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                print(row(name, feature), flush=True)
