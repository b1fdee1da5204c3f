"""Loopy BP and mini-buckets against the UAI 2014 answers: medians and worst cases by family.

python -m tests.benchmarks.approximate [--each] [INSTANCE_PREFIX ...]
"""

import argparse
import math
import time
import warnings
from itertools import groupby
from statistics import median

import numpy as np

import pgm
from tests.benchmarks.timing import duration
from tests.benchmarks.uai import BEST
from tests.data import DATA, uai_answers

UNSOUND = ("relational", "linkage_15")  # their published answers do not fit their models


def measure(name, method):
    """The errors of log10 Z, the marginals and the argmax; the marginals' time; and success."""
    engine = method(pgm.load(DATA / f"uai/{name}.uai.gz"))
    given, (log10_z, expected) = pgm.load_evidence(DATA / f"uai/{name}.uai.evid"), uai_answers(name)
    start = time.perf_counter()
    marginals = [each.values for each in engine.marginals(given=given).values()]
    taken, report = time.perf_counter() - start, engine.report
    errors = np.maximum.reduceat(
        abs(np.concatenate(marginals) - expected), np.cumsum([0, *map(len, marginals[:-1])])
    )
    loss = float(BEST[name]) - engine.argmax(given=given).log_score if name in BEST else math.nan
    is_settled = report.converged if method is pgm.LoopyBP else report.exact
    return (
        abs(engine.log_partition(given) / math.log(10) - log10_z),
        errors.mean(),
        max(loss, 0.0) if loss == loss else loss,
        taken,
        is_settled,
    )


def summary(values, digits):
    known = [each for each in values if each == each]
    return f"{median(known):.{digits}f} ({max(known):.{digits}f})" if known else "-"


if __name__ == "__main__":
    pgm.warm()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--each", action="store_true", help="a row an instance")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    names = sorted(path.name.removesuffix(".uai.gz") for path in DATA.glob("uai/*.gz"))
    names = [name for name in names if name.startswith(tuple(arguments.prefixes))]
    measure("Grids_11", pgm.LoopyBP), measure("Grids_11", pgm.MiniBucket)  # loads the kernels
    print(
        "| family | method | log10 Z | marginals | argmax | slowest | converged or exact |\n"
        + "|---" * 7
        + "|"
    )
    sound = (name for name in names if not name.startswith(UNSOUND))
    for family, members in groupby(
        sound, lambda name: name if arguments.each else name.split("_")[0]
    ):
        members = list(members)
        for method in (pgm.LoopyBP, pgm.MiniBucket):
            log_z, errors, losses, times, settled = zip(
                *(measure(name, method) for name in members), strict=True
            )
            cells = [
                summary(log_z, 2),
                summary(errors, 3),
                summary(losses, 1),
                duration(max(times)),
            ]
            print(
                f"| {family} | {method.__name__} | {' | '.join(cells)} | "
                f"{sum(settled)} of {len(members)} |",
                flush=True,
            )
    for method in (pgm.LoopyBP, pgm.MiniBucket) if "relational_1" in names else ():
        start = time.perf_counter()
        engine = method(pgm.load(DATA / "uai/relational_1.uai.gz"))
        log_z = engine.log_partition(pgm.load_evidence(DATA / "uai/relational_1.uai.evid"))
        print(
            "relational_1, with loading: "
            f"{log_z / math.log(10):.3f} in {duration(time.perf_counter() - start)}",
            engine.report,
        )
