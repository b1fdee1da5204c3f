"""Monte Carlo against the UAI 2014 answers, with tables of at most 4,096 entries.

python -m tests.benchmarks.monte_carlo [--seconds 10] [--jobs N] [--seed 0] [INSTANCE_PREFIX ...]
"""

import argparse
import math
import time
import warnings
from collections import defaultdict
from statistics import median

import numpy as np

import pgm
from tests.data import DATA, uai_answers

UNSOUND = ("relational", "linkage_15")  # their published answers do not fit their models


def measure(name, **options):
    """The mean error; how many marginals their errors cover, and of how many; and for log Z."""
    engine = pgm.MonteCarlo(pgm.load(DATA / f"uai/{name}.uai.gz"), max_entries=4096, **options)
    given, start = pgm.load_evidence(DATA / f"uai/{name}.uai.evid"), time.perf_counter()
    found = engine.marginals(given=given)
    taken, report = time.perf_counter() - start, found.report
    if name.startswith(UNSOUND):
        print(f"{name}, {taken:.1f} s: {report}")
        return None
    log10_z, expected = uai_answers(name)
    marginals, log_z = [each.values for each in found.values()], log10_z * math.log(10)
    misses = abs(np.concatenate(marginals) - expected)
    error = np.maximum.reduceat(misses, np.cumsum([0, *map(len, marginals[:-1])])).mean()
    is_covered = misses <= 3 * np.concatenate(list(found.errors.values())) + 0.001
    slack = 5e-6 * abs(log_z) + 1e-5  # the published answer has six digits
    holds = report.lower_bound - slack <= log_z <= report.upper_bound + slack
    print(
        f"{name}, {taken:.1f} s: off by {error:.4f}, {is_covered.mean():.1%} covered; "
        f"log Z off by {report.log_partition - log_z:.3f}{'' if holds else ', OUTSIDE'}; {report}",
        flush=True,
    )
    return error, is_covered.sum(), len(is_covered), holds, report.converged


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    pgm.warm()
    options = {"time_limit": arguments.seconds, "n_jobs": arguments.jobs, "seed": arguments.seed}
    families = defaultdict(list)
    for path in sorted(DATA.glob("uai/*.gz")):
        name = path.name.removesuffix(".uai.gz")
        if name.startswith(tuple(arguments.prefixes)) and (row := measure(name, **options)):
            families[name.split("_")[0]].append(row)
    families["all"] = [row for rows in families.values() for row in rows]
    print(
        "\n| family | error | covered | log Z held | converged | worst of those |\n"
        + "|---" * 6
        + "|"
    )
    for family, rows in families.items():
        errors, covered, counts, holds, converged = map(np.array, zip(*rows, strict=True))
        print(
            f"| {family} | {median(errors):.4f} ({errors.max():.4f}) | "
            f"{covered.sum() / counts.sum():.1%} | {holds.sum()} of {len(rows)} | "
            f"{converged.sum()} | {errors[converged].max(initial=0):.4f} |"
        )
