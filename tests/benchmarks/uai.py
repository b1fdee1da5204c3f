"""The UAI 2014 instances: time with planning, and the distance from the published answers.

python -m tests.benchmarks.uai [--max-memory 64MB] [--cotengra] [INSTANCE_PREFIX ...]
"""

import argparse
import math
import time
import tracemalloc

import numpy as np

import pgm
from pgm.tuning import tuned
from tests.benchmarks.timing import duration
from tests.data import DATA, uai_answers

# Their published answers do not fit their models.
LOG10_Z = {
    "relational_2": 6242.6616,
    "relational_3": 376.7166,
}
BEST = dict(line.split() for line in (DATA / "uai/argmax.tsv").read_text().splitlines())


def timed(model, question, given, max_memory):
    ve, start = pgm.VariableElimination(model, max_memory=max_memory), time.perf_counter()
    return getattr(ve, question)(given=given), duration(time.perf_counter() - start), ve


def solve(name, model, given, max_memory):
    log10_z, expected = (LOG10_Z[name], None) if name in LOG10_Z else uai_answers(name)
    log_z, pr_time, _ = timed(model, "log_partition", given, max_memory)
    marginals, mar_time, ve = timed(model, "marginals", given, max_memory)
    found = np.concatenate([each.values for each in marginals.values()])
    tracemalloc.start()
    with tuned(spare_workspaces=0):
        ve.marginals(given=given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cells = [pr_time, f"{abs(log_z / math.log(10) / log10_z - 1):.0e}", mar_time]
    cells += [
        "-" if expected is None else f"{abs(found - expected).max():.0e}",
        f"{peak / 1e6:.0f} MB",
    ]
    if name in BEST:
        best, taken, _ = timed(model, "argmax", given, max_memory)
        return [*cells, taken, f"{abs(best.log_score - float(BEST[name])):.0e}"]
    return [*cells, "-", "-"]


def against_cotengra(name, model, given, max_memory):
    """The work of log Z. cotengra gets the better of two searches, and then its annealing."""
    import cotengra

    start = time.perf_counter()
    plan = pgm.VariableElimination(model, max_memory=max_memory).plan("log_partition", given=given)
    taken = time.perf_counter() - start
    sizes = {
        str(each.name): each.size
        for each in model.variables.values()
        if each.name not in given and each.size > 1
    }
    scopes = [
        scope
        for factor in model.factors
        if (scope := [str(each) for each in factor.names if str(each) in sizes])
    ]
    start = time.perf_counter()
    searches = [
        cotengra.RandomGreedyOptimizer(max_repeats=32, parallel=False),
        cotengra.HyperOptimizer(max_time=5, max_repeats=10**6, minimize="flops", reconf_opts={}),
    ]
    trees = [search.search(scopes, [], sizes) for search in searches]
    tree = min(trees, key=lambda each: each.contraction_cost()).simulated_anneal(
        minimize="flops", seed=0
    )
    work = min(each.contraction_cost() for each in [tree, *trees])
    return [
        f"{plan.work:.2g}",
        duration(taken),
        f"{work:.2g}",
        duration(time.perf_counter() - start),
    ]


if __name__ == "__main__":
    pgm.warm()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--max-memory", default="4GB")
    parser.add_argument("--cotengra", action="store_true", help="compare plans in place of solving")
    arguments = parser.parse_args()
    heads = ["PR", "relative error", "MAR", "error", "its memory", "argmax", "error"]
    heads = ["our work", "search", "cotengra's work", "search"] if arguments.cotengra else heads
    print("| instance |", " | ".join(heads), "|\n" + "|---" * (len(heads) + 1) + "|")
    pgm.VariableElimination(pgm.load(DATA / "uai/Grids_11.uai.gz")).argmax()  # loads the kernels
    for name in sorted(path.name.removesuffix(".uai.gz") for path in DATA.glob("uai/*.gz")):
        if name.startswith(tuple(arguments.prefixes)) and name != "relational_1":
            problem = (
                pgm.load(DATA / f"uai/{name}.uai.gz"),
                pgm.load_evidence(DATA / f"uai/{name}.uai.evid"),
            )
            cells = (against_cotengra if arguments.cotengra else solve)(
                name, *problem, arguments.max_memory
            )
            print(f"| {name} |", " | ".join(cells), "|", flush=True)
