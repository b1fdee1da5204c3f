"""A kernel is compiled or loaded only when that pays, and no bit depends on whether it is."""

import pickle
import warnings

import numpy as np
import pytest
import torch
from numba.core import event

import pgm
import pgm.nn
from pgm import VariableElimination as VE
from pgm.runtime.jit import KERNELS
from pgm.tuning import tuned
from tests.processes import printed, start
from tests.strategies import grid

# Offers one small kernel some jobs, and prints after each whether it is there.
OFFERING = """
import sys
from pgm.engine.chain.layout import shift_rows
for seconds in sys.argv[1:]:
    shift_rows.compiled_if_slower_than(float(seconds))
    print(int(bool(shift_rows.compiled)), int("numba" in sys.modules), end=",")
"""


def test_the_price_is_the_true_one(tmp_path):
    """To compile that kernel takes about a second in all, and to load it about a third."""

    def offered(*seconds):
        return printed(start(OFFERING, *map(str, seconds), NUMBA_CACHE_DIR=str(tmp_path)))

    assert offered(0.4, 0.4, 0.4) == "0 0,0 0,1 1,"
    assert offered(0.2, 0.2) == "0 0,1 1,"
    (file,) = tmp_path.glob("*/*")
    file.rename(file.with_name(f"{file.name[:-8]}for-another-processor"))
    assert offered(0.4, 0.1, 0.4) == "0 1,0 1,1 1,"


def test_everyday_jobs_never_start_the_compiler(tmp_path):
    program = """
import sys, numpy as np, pgm
random, garden = np.random.default_rng(0), pgm.load("example:garden")
ve = pgm.VariableElimination(garden)
for turn in range(1000):
    ve.marginal("Rain", given={"Lawn": ["wet", "dry"][turn % 2]})
columns = ve.sample(10_000, seed=0).items()
rows = {name: np.where(random.random(10_000) < 0.1, None, column) for name, column in columns}
ve.marginals_batch(rows), ve.argmax_batch(rows)
pgm.fit(garden, rows, max_iterations=10, tolerance=None)
hmm = pgm.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], pgm.Gaussian([0, 3], [1, 1]))
pgm.fit(hmm, random.normal(size=1000), max_iterations=20, tolerance=None)
hmm.argmax(random.normal(size=100_000), [20] * 5000)
tagger = pgm.HMMTagger().fit([["a", "b"]], [["A", "B"]])
for turn in range(200):
    tagger.predict_single(["a", "c", "b"] * 8)
print("numba" in sys.modules)
"""
    assert printed(start(program, NUMBA_CACHE_DIR=str(tmp_path))) == "False"


def awkward(array):
    """As pandas or a memory map may give it: not contiguous, and not writable."""
    view = np.stack([array, array], axis=-1)[..., 0]
    view.setflags(write=False)
    return view


def graph_jobs():
    random, garden, mrf = np.random.default_rng(0), pgm.load("example:garden"), grid(9, 9)
    mrf.add(pgm.Factor.from_log([mrf.variables[0, 0], mrf.variables[8, 8]], [[0, -900], [-1, 0]]))
    ve, tight, some = VE(mrf), VE(mrf, "min_fill", max_memory=70_000), [(0, 0), (4, 4), (8, 0)]
    weights = {(1, 1): awkward(np.array([0.3, 0.6]))}
    yield ve.marginals(likelihood=weights), ve.marginal(some), ve.max_marginals(), ve.top_k(3)
    yield ve.argmax(some), ve.sample(70, seed=0), tight.marginals(), tight.argmax()
    yield pgm.eliminate(mrf.factors, some, semiring=pgm.MAX_PRODUCT), repr(ve.plan())
    columns = VE(garden).sample(300, seed=0).items()
    rows = {name: np.where(random.random(300) < 0.3, None, column) for name, column in columns}
    yield VE(garden).marginals_batch(rows), VE(garden).argmax_batch(rows)
    yield (
        pgm.fit(garden, rows, max_iterations=2).factors,
        VE(garden).independent("Rain", "Lawn").gap,
    )
    yield pgm.fit(garden.to_mrf(), rows, max_iterations=2).factors
    small = grid(4, 4)
    for engine in (pgm.LoopyBP(small), pgm.MiniBucket(small, max_entries=4, max_iterations=2)):
        yield engine.marginals(), engine.argmax().assignment, engine.log_partition()
    table = torch.zeros(2, 2, requires_grad=True)
    yield torch.autograd.grad(pgm.nn.log_partition([(["a", "b"], table)]), table)[0].numpy()


def chain_jobs():
    random, lengths = np.random.default_rng(0), awkward(np.array([30, 0, 1, 7, 2, 40], np.int32))
    for k, order in [(1, 1), (2, 1), (5, 1), (8, 1), (9, 1), (30, 1), (3, 0), (3, 2), (2, 3)]:
        unary = awkward(30 * random.normal(size=(80, k)).astype(np.float32))
        steps = awkward(random.normal(size=[k] * (order + 1))) if order else None
        chain = pgm.Chain(unary, steps, lengths=lengths, markov_order=order)
        yield chain.marginals(), chain.pair_marginals(), chain.argmax(), chain.log_partition()
        yield chain.sample(2, seed=0), chain.top_k(2), chain.span_probability(3, [0, 0])
    symbols, points = awkward(random.integers(3, size=80)), random.normal(size=(80, 2))
    points[::7, 0] = np.nan
    for x in (symbols, awkward(points)):
        hmm = pgm.fit(3, x, lengths, max_iterations=1)
        yield hmm.report, hmm.filter(x), hmm.argmax(x), hmm.tracker().extend(x[:3])
    layer, scores = pgm.nn.CRF(4), torch.tensor(random.normal(size=(6, 3, 4)), requires_grad=True)
    torch.nn.init.eye_(layer.transitions), layer.start_transitions.data.zero_()
    layer.end_transitions.data.zero_()
    loss = layer.double()(scores, torch.zeros(6, 3, dtype=torch.int64))
    yield torch.autograd.grad(loss, scores)[0].numpy(), layer.decode(scores)


def tagger_jobs():
    words, labels = [["a", "dog", "barks"], ["dogs", "bark"], []], [["D", "N", "V"], ["N", "V"], []]
    dicts = [[{"word": word, "length": len(word)} for word in row] for row in words]
    for tagger, x in [
        (pgm.CRF(max_iterations=2), words),
        (pgm.CRF(c1=0.1, markov_order=2, max_iterations=2), dicts),
        (pgm.MEMM(template="U0:%x[0,0]/%x[-1,0]\nB\nB1:%x[0,0]", max_iterations=2), words),
        (pgm.HMMTagger(constraints=[("D", "N"), ("N", "V")]), words),
    ]:
        loaded = pickle.loads(pickle.dumps(tagger.fit(x, labels)))
        yield loaded.predict(x), loaded.predict_marginals(x)


def plain(answer):
    """Nested lists, which are equal only if every bit is."""
    if isinstance(answer, pgm.Explanation):
        return plain([answer.assignment, answer.log_score])
    if isinstance(answer, pgm.Factor):
        return answer.log_values.tolist()
    if isinstance(answer, dict | list | tuple):
        return list(map(plain, answer.items() if isinstance(answer, dict) else answer))
    return answer.tolist() if isinstance(answer, np.ndarray) else answer


def answers(jobs, **tuning):
    with tuned(**tuning), warnings.catch_warnings(action="ignore"):
        return list(map(plain, jobs()))


@pytest.mark.parametrize("jobs", [graph_jobs, chain_jobs, tagger_jobs])
def test_no_bit_depends_on_the_compiler(jobs):
    compiled = answers(jobs)
    assert answers(jobs, compiles=False) == compiled
    assert answers(jobs, compiles=False, goes_side_by_side=False) == compiled


def test_after_warming_no_call_compiles_loads_or_goes_without():
    pgm.warm()
    spent = [each.seconds_spent for each in KERNELS]
    with event.install_recorder("numba:compiler_lock") as recorder:
        for jobs in (graph_jobs, chain_jobs, tagger_jobs):
            answers(jobs, compiles=None)
            answers(jobs, compiles=None, cycles_worth_threads=0, unrolls=False)
    assert not recorder.buffer
    assert [each.seconds_spent for each in KERNELS] == spent
    assert all(each.compiled for each in KERNELS)


def test_warming_knows_every_kernel_and_can_be_narrowed():
    pgm.warm()
    program = """
import pkgutil, importlib, pgm
from pgm.runtime.jit import KERNELS
for module in pkgutil.walk_packages(pgm.__path__, "pgm."):
    if not module.name.startswith(("pgm.nn.on_gpu", "pgm.__main__")):
        importlib.import_module(module.name)
for work in ("chains", ["exact", "taggers"], None):
    pgm.warm(work)
    print(*sorted({each.source.name.split(".")[0] for each in KERNELS if not each.compiled}))
print("end")
"""
    assert printed(start(program)).splitlines() == [
        "engine learn models taggers wide",
        "learn wide",
        "",
        "end",
    ]
    with pytest.raises(pgm.InvalidQuestion, match="'chains', 'taggers', and not 'hmm'"):
        pgm.warm("hmm")


def test_warming_shares_its_compiling_among_processes_that_end(tmp_path):
    program = """
import os, pgm
from pgm.warming import WORK
from numba.core import event
WORK["few"] = ("chains.hmm inference.solver", ["engine.chain.paths", "engine.planning.steps"])
with event.install_recorder("numba:compile") as recorder:
    pgm.warm("few", n_jobs=2)
compiled_here = {each.data["dispatcher"].py_func.__name__ for _, each in recorder.buffer}
print(len(compiled_here & {"variant", "costs_of"}))
try:
    os.wait()
except ChildProcessError:
    print("none left")
"""
    assert printed(start(program, NUMBA_CACHE_DIR=str(tmp_path))) == "1\nnone left"


def test_the_command(run):
    assert run("warm chains") == ""
    assert "the kinds of work" in run("warm everything", status=2)


def test_a_notebook_is_told_of_compiling(tmp_path):
    program = """
import io, sys
sys.stderr = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
from pgm.engine.chain.layout import shift_rows
shift_rows.load()
print(sys.stderr.getvalue())
"""
    assert "pgm is compiling" in printed(start(program, NUMBA_CACHE_DIR=str(tmp_path)))
