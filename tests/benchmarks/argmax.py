"""The search beside toulbar2 and PyMaxflow: python -m tests.benchmarks.argmax [PART ...]

The parts are proofs, anytime, puzzles, pictures, marginal and refusals. Reading is never timed, but
each of our calls has a new engine on a model that no engine has seen.
"""

import copy
import gzip
import json
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import pgm
from tests.benchmarks.timing import Ratios, duration, peak_growth
from tests.data import DATA, best_known
from tests.processes import printed, start
from tests.wide_models import HARD_SUDOKU, cells_and_edges, sudoku

INSTANCES = DATA / "uai_argmax"
HEIGHT, WIDTH = 200, 300

# It keeps its state in globals, so each solve has a process of its own.
TOULBAR2 = """
import json, sys, time, pytoulbar2
problem = pytoulbar2.CFN()
problem.Read(sys.argv[1])
began = time.perf_counter()
found = problem.Solve(timeLimit=20)
print(json.dumps([time.perf_counter() - began, found and list(found[0])]))
"""


def toulbar2(path, n_runs=3):
    """The median time, and the states."""
    runs = [printed(start(TOULBAR2, str(path))).splitlines()[-1] for _ in range(n_runs)]
    return sorted(map(json.loads, runs))[n_runs // 2]


def timed(call):
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def ours(model, *question, n_runs=3, **options):
    def once(own):
        return timed(lambda: pgm.VariableElimination(own).argmax(*question, **options))

    runs = [once(copy.deepcopy(model)) for _ in range(n_runs)]
    return sorted(runs, key=lambda run: run[0])[n_runs // 2]


def instance(name):
    path = INSTANCES / f"{name}.uai"
    return pgm.load(f"{path}.gz"), pgm.load_evidence(f"{path}.evid")


def unpacked(name, folder):
    path = folder / f"{name}.uai"
    path.write_bytes(gzip.decompress((INSTANCES / f"{name}.uai.gz").read_bytes()))
    shutil.copyfile(INSTANCES / f"{name}.uai.evid", f"{path}.evid")
    return path


def proofs(folder):
    table = Ratios("Proving a known optimum", "toulbar2")
    for name, known in best_known().items():
        if known.is_optimum:
            model, given = instance(name)
            seconds, found = ours(model, given=given)
            assert abs(found.log_score - known.log_score) < 1e-5
            theirs = toulbar2(unpacked(name, folder))[0] if known.toulbar2_proves else None
            table.add(name, seconds, theirs)
    table.close()


def anytime(folder):
    print("\n| instance | pgm in 10 s | its bound | toulbar2 in 20 s | best known |")
    for name, known in best_known().items():
        if not known.is_optimum:
            model, _ = instance(name)
            seconds, found = ours(model, time_limit=10, n_runs=1)
            states = dict(enumerate(toulbar2(unpacked(name, folder), 1)[1]))
            theirs = pgm.VariableElimination(model).log_partition(given=states)
            scores = found.log_score, found.upper_bound, theirs, known.log_score
            print(
                f"| {name} |", *(f"{each:,.3f} |" for each in scores), duration(seconds), flush=True
            )


def puzzles(folder):
    mrf, clues = sudoku(HARD_SUDOKU)
    path, table = folder / "sudoku.uai", Ratios("Puzzles", "toulbar2")
    pgm.save(mrf, path)
    for name, given in [("Sudoku", clues), ("with no solution", clues | {1: 1})]:
        pairs = " ".join(f"{cell} {digit}" for cell, digit in given.items())
        Path(f"{path}.evid").write_text(f"{len(given)} {pairs}\n")
        fresh, began = copy.deepcopy(mrf), time.perf_counter()
        with suppress(pgm.ImpossibleEvidence):
            pgm.VariableElimination(fresh).argmax(given=given)
        table.add(name, time.perf_counter() - began, toulbar2(path)[0])
    table = Ratios("Weighted MAX-3-SAT, 80 variables and 400 clauses", "toulbar2")
    for seed in range(10, 20):
        random, mrf = np.random.default_rng(seed), pgm.MRF()
        scopes = np.array([random.choice(80, 3, replace=False) for _ in range(400)])
        failing, weights = random.integers(2, size=(400, 3)), random.integers(1, 11, 400)
        tables = np.zeros((400, 2, 2, 2))
        tables[(np.arange(400), *failing.T)] = -weights
        mrf.add_factors(scopes, tables, in_logs=True)
        clauses = np.column_stack([weights, (scopes + 1) * (1 - 2 * failing), 0 * weights])
        np.savetxt(folder / "3.wcnf", clauses, "%d", header="p wcnf 80 400 99999", comments="")
        (seconds, found), (theirs, states) = ours(mrf), toulbar2(folder / "3.wcnf", 1)
        assert found.log_score >= -weights @ (np.array(states)[scopes] == failing).all(axis=1)
        table.add(f"seed {seed}", seconds, theirs)
    table.close()


def on_a_grid(costs, pair_costs):
    (cells, edges), mrf = cells_and_edges(HEIGHT, WIDTH), pgm.MRF()
    mrf.add_factors(cells, -costs.reshape(len(cells), -1), in_logs=True)
    mrf.add_factors(edges, -pair_costs, in_logs=True)
    return mrf


def stereo_costs(random, noise):
    """Of matching each pixel at 64 disparities, in a textured scene of slanted boxes."""
    from scipy.ndimage import gaussian_filter

    y, x = np.indices((HEIGHT, WIDTH))
    disparity = 5 + y // 20
    for row, column, radius, near in random.integers(
        [0, 0, 20, 10], [HEIGHT, WIDTH, 60, 52], (8, 4)
    ):
        is_inside = (1.5 * abs(y - row) < radius) & (abs(x - column) < radius)
        disparity = np.where(is_inside, near + (x - column) // 15, disparity)
    right = gaussian_filter(random.normal(size=(HEIGHT, WIDTH + 64)), 1.5)
    right *= 40 / right.std()
    left = right[y, x + 64 - disparity] + random.normal(0, noise, y.shape)
    return np.stack([np.minimum(abs(left - right[y, x + 64 - d]), 30) for d in range(64)], axis=-1)


def pictures(_):
    import maxflow

    def cut(costs, weight):
        graph = maxflow.Graph[float]()
        nodes = graph.add_grid_nodes((HEIGHT, WIDTH))
        graph.add_grid_edges(nodes, weight)
        graph.add_grid_tedges(nodes, costs[..., 1], costs[..., 0])
        return graph.maxflow()

    random, (y, x) = np.random.default_rng(0), np.indices((HEIGHT, WIDTH))
    table = Ratios("Binary segmentation", "PyMaxflow")
    for noise, weight in [(0.5, 1.0), (1.0, 2.0), (2.0, 1.0), (1.0, 5.0)]:
        picture = random.normal(np.hypot(y - 100, x - 120) < 60, noise)
        costs = np.stack([picture**2, (picture - 1) ** 2], axis=-1) / (2 * noise**2)
        seconds, found = ours(on_a_grid(costs, weight * (1 - np.eye(2))))
        theirs, energy = timed(lambda: cut(costs, weight))  # noqa: B023
        assert abs(found.log_score + energy) < 1e-6
        table.add(f"noise {noise}, weight {weight}", seconds, theirs)

    print("\n| stereo | alpha-expansion | its energy | pgm in that time | its bound | memory |")
    apart = abs(np.subtract.outer(np.arange(64.0), np.arange(64.0)))
    for noise, slope, cap in [(8, 8, 4), (8, 20, 2), (15, 3, 10), (8, 30, 1), (4, 10, 8)]:
        costs, pair_costs = stereo_costs(random, noise), slope * np.minimum(apart, cap)
        theirs, labels = timed(lambda: maxflow.fastmin.aexpansion_grid(costs, pair_costs))  # noqa: B023
        energy = maxflow.fastmin.energy_of_grid_labeling(costs, pair_costs, labels)
        seconds, found = ours(on_a_grid(costs, pair_costs), time_limit=0.95 * theirs, n_runs=1)
        ve = pgm.VariableElimination(on_a_grid(costs, pair_costs))
        memory = peak_growth(lambda: ve.argmax(time_limit=2 * theirs))  # noqa: B023
        print(
            f"| noise {noise}, {slope} x min(d, {cap}) | {duration(theirs)} | {energy:,.0f} "
            f"| {-found.log_score:,.0f} in {duration(seconds)} | {-found.upper_bound:,.0f} "
            f"| {memory / 1e6:.0f} MB |",
            flush=True,
        )


def marginal(_):
    print("\n| marginal MAP in 5 s | time | log score | gap | report |")
    for path in sorted(INSTANCES.glob("*.query")):
        name, names = path.name.split(".")[0], list(map(int, path.read_text().split()[1:]))
        model, given = instance(name)
        seconds, found = ours(model, names, given, time_limit=5, n_runs=1)
        row = name, duration(seconds), f"{found.log_score:.3f}", f"{found.gap:.3f}", found.report
        print("|", *(f"{each} |" for each in row), flush=True)


def refusals(_):
    """A low limit on work keeps what is answered short; planning is as long as under any other."""
    print("\n| refusal | argmax | log Z | marginals |")
    for name in [name for name, known in best_known().items() if not known.is_optimum]:
        model, given = instance(name)
        times = []
        for question in ("argmax", "log_partition", "marginals"):
            began = time.perf_counter()
            try:
                getattr(pgm.VariableElimination(model, max_work=1e11), question)(given=given)
                times.append("answered")
            except pgm.TooLarge:
                times.append(duration(time.perf_counter() - began))
        print(f"| {name} |", *(f"{each} |" for each in times), flush=True)


if __name__ == "__main__":
    pgm.warm("exact")
    parts = [proofs, anytime, puzzles, pictures, marginal, refusals]
    with tempfile.TemporaryDirectory() as scratch:
        for part in parts:
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(scratch))
