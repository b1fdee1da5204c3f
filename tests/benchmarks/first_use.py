"""Whole processes on an empty kernel cache and on a full one, beside the peer's whole process.

    python -m tests.benchmarks.first_use [WORDS ...]

Every figure is processor time, with the bytecode compiled as after an install.
"""

import compileall
import csv
import os
import pickle
import resource
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import pgm
from tests.benchmarks.dynamic import coupled
from tests.benchmarks.features import diagram
from tests.benchmarks.taggers import as_lists, crfsuite
from tests.benchmarks.timing import duration
from tests.data import DATA, corpus
from tests.wide_models import HARD_SUDOKU, sudoku

# Runs a program, and reports the time that compiling took, and the longest call of `timed`.
_WATCHED = """
import atexit, contextlib, sys, time
import pgm.runtime.jit as jit
spans = {"waited": [0.0], "calls": [0.0]}
@contextlib.contextmanager
def timed(kind="calls", clock=time.process_time):
    start = clock()
    yield
    spans[kind].append(clock() - start)
jit.Kernel.load = timed("waited", time.thread_time)(jit.Kernel.load)
atexit.register(lambda: open("spans", "w").write(f"{sum(spans['waited'])} {max(spans['calls'])}"))
import pgm
"""
_QUERIES = """
import random
net, ve = (net := pgm.load({model!r})), pgm.VariableElimination(net)
rows, chooser = ve.sample({n}, seed=0), random.Random(0)
for row in range({n}):
    given = {{name: rows[name][row] for name in chooser.sample(list(rows), {n_seen})}}
    with timed():
        ve.marginals(given=given)
"""
_PEER_QUERIES = """
import random, pyagrum as gum
net, chooser = gum.loadBN({model!r}), random.Random(0)
engine = gum.LazyPropagation(net)
for row in range({n}):
    engine.setEvidence({{name: 0 for name in chooser.sample(sorted(net.names()), 1)}})
    [engine.posterior(name) for name in net.names()]
"""
_PEER_ROWS = """
import csv, pyagrum as gum
engine = gum.LazyPropagation(net := gum.loadBN("alarm.bif"))
for row in csv.DictReader(open("gaps.csv")):
    engine.setEvidence({name: state for name, state in row.items() if state != "?"})
    print(*(engine.posterior(name).tolist() for name in net.names()))
"""
_PEER_FIT = """
import pyagrum as gum
learner = gum.BNLearner("gaps.csv", net := gum.loadBN("alarm.bif"), ["?"])
learner.useSmoothingPrior(1), learner.useEMWithRateCriterion(1e-30), learner.EMsetMaxIter(10)
gum.saveBN(learner.learnParameters(net.dag()), "fitted.bif")
"""
_PEER_PIGS = """
import pyagrum as gum
engine = gum.LazyPropagation(net := gum.loadBN("pigs.bif"))
[engine.posterior(name) for name in net.names()]
"""
_PEER_TAGS = """
import pickle, pycrfsuite
(tagger := pycrfsuite.Tagger()).open("chunker.crfsuite")
[tagger.tag(sentence) for sentence in pickle.load(open("sentences", "rb"))]
"""
_HMM = """
import numpy as np
random = np.random.default_rng(0)
start, moves, table = (random.dirichlet([1] * n, m) for m, n in [((), 4), (4, 4), (4, 10)])
x = random.integers(10, size=1000)
"""
_PEER_HMM = """
from hmmlearn.hmm import CategoricalHMM
hmm = CategoricalHMM(4, n_iter=20, tol=-1e9, init_params="", implementation="scaling")
hmm.startprob_, hmm.transmat_, hmm.emissionprob_ = start, moves, table
hmm.fit(x[:, None])
"""
_PROMEDAS = DATA / "uai_argmax/Promedas_11.uai"


def command(line):
    return f"import pgm.cli; assert pgm.cli.main({line.split()}) == 0"


def queries(model, n, n_seen):
    return [each.format(model=model, n=n, n_seen=n_seen) for each in (_QUERIES, _PEER_QUERIES)]


JOBS = {
    "1,000 queries on the garden model": queries("garden.bif", 1000, 1),
    "300 queries on Alarm, each observing other variables": queries("alarm.bif", 300, 5),
    "`pgm query --rows`, 2,000 cases of Alarm": (
        command("query alarm.bif --rows gaps.csv -o answers.csv"),
        _PEER_ROWS,
    ),
    "`pgm fit` on them, 10 iterations": (
        command("fit alarm.bif gaps.csv -o fitted.bif --max-iterations 10 --pseudocount 1"),
        _PEER_FIT,
    ),
    "`pgm sample`, 10,000 of Alarm": (
        command("sample alarm.bif -n 10000 -o samples.csv"),
        "import pyagrum as gum; gum.generateSample(gum.loadBN('alarm.bif'), 10000, 'samples.csv')",
    ),
    "all marginals of Pigs": (
        "pgm.VariableElimination(pgm.load('pigs.bif')).marginals()",
        _PEER_PIGS,
    ),
    "tagging 200 sentences, one a call": (
        "import pickle; tagger = pgm.load('chunker.pgm')\n"
        "for sentence in pickle.load(open('sentences', 'rb')):\n"
        "    with timed(): tagger.predict_single(sentence)",
        _PEER_TAGS,
    ),
    "20 Baum-Welch steps on 1,000 observations": (
        _HMM + "pgm.fit(pgm.HMM(start, moves, table), x, max_iterations=20, tolerance=None)",
        _HMM + _PEER_HMM,
    ),
    "all marginals of Munin": (command("query munin.bif"), None),
    "all marginals of linkage_11": (command("uai linkage_11.uai --task MAR"), None),
    "all marginals of a chain of 100,000 variables": (
        "import numpy as np; mrf, n = pgm.MRF(), np.arange(99_999)\n"
        "mrf.add_factors(np.column_stack([n, n + 1]), [[2, 1], [1, 2]])\n"
        "pgm.VariableElimination(mrf).marginals()",
        None,
    ),
    "the argmax of a hard Sudoku": (command("uai sudoku.uai sudoku.evid --task MAP"), None),
    "the argmax of Promedas_11": (
        command(f"uai {_PROMEDAS}.gz {_PROMEDAS}.evid --task MAP"),
        None,
    ),
    "the argmax of Grids_18, with `--time-limit 10`": (
        command(f"uai {DATA}/uai_argmax/Grids_18.uai.gz --task MAP --time-limit 10"),
        None,
    ),
    "`pgm train` on CoNLL-2000's test set": (
        command(f"train {DATA}/corpora/conll2000/test.txt.gz -o tagger.pgm"),
        None,
    ),
    "a left-to-right HMM of 300 states, a step on 20,000 counts": (
        "import numpy as np; k = 300; moves = 0.99 * np.eye(k) + 0.01 * np.eye(k, k, 1)\n"
        "moves[-1, -1] = 1; hmm = pgm.HMM(np.eye(k)[0], moves, pgm.Poisson(1.0 + np.arange(k)))\n"
        "pgm.fit(hmm, hmm.sample(20_000, seed=0)[0], max_iterations=1, tolerance=None)",
        None,
    ),
    "an HMM of mixtures, from 100,000 readings": (
        "import numpy as np\n"
        "x = np.random.default_rng(0).normal(np.arange(100_000) // 50 % 3 * 4)\n"
        "pgm.fit(3, x, emissions='mixture', max_iterations=10)",
        None,
    ),
    "an HMM with durations, from 20,000 readings": (
        "import numpy as np; x = np.random.default_rng(0).normal(np.arange(20_000) // 9 % 3 * 4)\n"
        "pgm.fit(3, x, max_duration=12, max_iterations=10).argmax(x)",
        None,
    ),
    "smoothing 5,000 steps of a dynamic network": (
        "import numpy as np; rows = {'y0': np.random.default_rng(0).integers(3, size=5000)}\n"
        "pgm.load('ring.json').marginals(rows)",
        None,
    ),
    "`pgm decide`, on 200 variables": (command("decide diagram.json"), None),
    "`pgm learn`, from the 2,000 cases of Alarm": (command("learn gaps.csv -o learnt.json"), None),
    "Monte Carlo on linkage_11, for two seconds": (
        "pgm.MonteCarlo(pgm.load('linkage_11.uai'), time_limit=2, max_entries=4096).marginals()",
        None,
    ),
    "`pgm train --max-segment 4` on CoNLL-2000's test set": (
        command(
            f"train {DATA}/corpora/conll2000/test.txt.gz --max-segment 4 --delta 1 -o semi.pgm"
        ),
        None,
    ),
    "`pgm warm`": (command("warm"), None),
}


def write_inputs(with_taggers):
    pgm.save(pgm.load("example:garden"), "garden.bif")
    for name in ("alarm", "pigs", "munin"):
        pgm.save(pgm.load(DATA / f"bnlearn/{name}.bif.gz"), f"{name}.bif")
    pgm.save(pgm.load(DATA / "uai/linkage_11.uai.gz"), "linkage_11.uai")
    pgm.save(coupled(4), "ring.json")
    pgm.save(diagram(1), "diagram.json")
    puzzle, clues = sudoku(HARD_SUDOKU)
    pgm.save(puzzle, "sudoku.uai")
    Path("sudoku.evid").write_text(" ".join(map(str, [len(clues), *sum(clues.items(), ())])))
    columns = pgm.VariableElimination(pgm.load("alarm.bif")).sample(2000, seed=0)
    cells = np.array(list(columns.values()), object).T
    cells[np.random.default_rng(0).random(cells.shape) < 0.1] = "?"
    with open("gaps.csv", "w", newline="") as file:
        csv.writer(file).writerows([list(columns), *cells])
    if with_taggers:
        (x, y), (test_x, _) = corpus("conll2000/train.txt.gz"), corpus("conll2000/test.txt.gz")
        lists = as_lists(x)
        pgm.save(pgm.CRF(delta=0.1).fit(lists, y), "chunker.pgm")
        crfsuite(lists, y, "chunker.crfsuite", max_iterations=20)
        Path("sentences").write_bytes(pickle.dumps(as_lists(test_x[:200])))


def processor_seconds(program, **environment):
    def so_far():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, arguments = so_far(), [sys.executable, "-W", "ignore", "-c", program]
    subprocess.run(arguments, env=os.environ | environment, capture_output=True, check=True)
    return so_far() - start


def row(name, ours, theirs):
    with tempfile.TemporaryDirectory() as cache:
        first = processor_seconds(_WATCHED + ours, NUMBA_CACHE_DIR=cache)
    waited, longest = map(float, Path("spans").read_text().split())
    later = processor_seconds(_WATCHED + ours)
    times = [first, waited, longest, later, theirs and processor_seconds(theirs)]
    return f"| {name} | {' | '.join(duration(each) if each else '-' for each in times)} |"


if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    jobs = {name: job for name, job in JOBS.items() if any(word in name for word in words)}
    compileall.compile_dir(Path(pgm.__file__).parent, quiet=1)
    pgm.warm()
    print("| job | empty cache | of that, compiling | longest call | full cache | peer |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs(with_taggers=any("tagging" in name for name in jobs))
        for name, job in jobs.items():
            print(row(name, *job), flush=True)
