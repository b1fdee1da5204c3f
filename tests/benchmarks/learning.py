"""Learning graphs beside bnlearn and pyAgrum, and classifying beside pyAgrum.

python -m tests.benchmarks.learning [graphs] [link] [classes]

bnlearn runs if RSCRIPT, or else Rscript, has it. Peers are timed on data that they have read.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
import pyagrum as gum

import pgm
from tests.benchmarks.timing import Ratios, duration, seconds
from tests.data import DATA

RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")
_TABU = """
library(bnlearn); rows <- read.csv(commandArgs(TRUE)[1], colClasses="factor", check.names=FALSE)
taken <- system.time(found <- tabu(rows, score="bic"))[["elapsed"]]
cat(taken, t(arcs(found)))
"""


def sampled(name, n_rows):
    """Shuffled columns of categories, without those that never vary, which bnlearn refuses."""
    net = pgm.load(DATA / f"bnlearn/{name}.bif.gz")
    rows = pd.DataFrame(pgm.VariableElimination(net).sample(n_rows, seed=0))
    rows = rows[np.random.default_rng(0).permutation(rows.columns)]
    rows = rows.loc[:, rows.nunique() > 1].apply(lambda column: ("s" + column).astype("category"))
    return rows, graph(rows, (arc for arc in net.graph.edges if set(arc) <= set(rows)))


def graph(rows, arcs):
    parents = {name: [] for name in rows}
    for parent, child in arcs:
        parents[child].append(parent)
    return pgm.DGM.from_parents(parents)


def by_bnlearn(rows, path):
    taken, *ends = subprocess.check_output([RSCRIPT, "-e", _TABU, path], text=True).split()
    return float(taken), graph(rows, zip(ends[::2], ends[1::2], strict=True))


def by_pyagrum(rows, path, search):
    learner = gum.BNLearner(path)
    learner.useScoreBIC()
    getattr(learner, search)()
    start, found = time.perf_counter(), learner.learnDAG()
    taken = time.perf_counter() - start
    return taken, graph(rows, (map(learner.nameFromId, arc) for arc in found.arcs()))


def timed(call):
    start, result = time.perf_counter(), call()
    return time.perf_counter() - start, result


def searches(rows, path):
    found = {
        "effort 0": timed(lambda: pgm.learn_network(rows, effort=0)),
        "default": timed(lambda: pgm.learn_network(rows)),
    }
    found["hill climbing"] = by_pyagrum(rows, path, "useGreedyHillClimbing")
    found["pyAgrum tabu"] = by_pyagrum(rows, path, "useLocalSearchWithTabuList")
    if RSCRIPT:
        found["bnlearn tabu"] = by_bnlearn(rows, path)
    return found


def graphs(folder):
    print("seconds, BIC minus the true graph's, and (structural Hamming distance)")
    ratios = []
    for name in ["alarm", "hailfinder", "win95pts", "andes", "pigs"]:
        for n_rows in (1000, 20_000):
            rows, true = sampled(name, n_rows)
            rows.to_csv(path := f"{folder}/rows.csv", index=False)
            found, base = searches(rows, path), pgm.structure_score(true, rows)
            cells = (
                f"{who}: {duration(taken)}, {pgm.structure_score(net, rows) - base:+,.0f} "
                f"({len(net.difference(true))})"
                for who, (taken, net) in found.items()
            )
            print(f"| {name}, {n_rows:,} | {' | '.join(cells)} |", flush=True)
            if peers := [taken for taken, _ in list(found.values())[2:]]:
                ratios.append((f"{name}, {n_rows:,}", found["effort 0"][0], min(peers)))
    table = Ratios("The lowest effort", "the fastest peer")
    for each in ratios:
        table.add(*each)
    table.close()


def link(_):
    for name, n_rows in [("link", 10_000), ("alarm", 20_000), ("alarm", 200_000)]:
        rows, true = sampled(name, n_rows)
        taken, net = timed(lambda rows=rows: pgm.learn_network(rows))
        gain = net.report.score - pgm.structure_score(true, rows)
        print(f"{name}, {n_rows:,} rows: {duration(taken)}, BIC {gain:+,.0f}", flush=True)


def labelled_sets():
    from sklearn import datasets

    for name, target in [("titanic", "Survived"), ("penguins", "species")]:
        rows = pd.read_csv(DATA / f"more/{name}.csv")
        yield name, rows.drop(columns=target), rows[target]
    for name in ["breast_cancer", "wine"]:
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)


def classes(_):
    """pyAgrum takes no gaps, identifiers or new extremes, so it is spared them."""
    from pyagrum import skbn
    from sklearn.metrics import log_loss
    from sklearn.model_selection import StratifiedKFold

    make = skbn.createBNClassifier

    def loss(maker, x, y):
        losses = []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, y):
            fitted = maker()
            fitted.fit(x.iloc[train], y.iloc[train])
            asked = x.iloc[test].copy()
            for name in [] if isinstance(fitted, pgm.Classifier) else x.select_dtypes("number"):
                asked[name] = asked[name].clip(*x[name].iloc[train].agg(["min", "max"]))
            losses.append(log_loss(y.iloc[test], fitted.predict_proba(asked)))
        return np.mean(losses)

    for name, x, y in labelled_sets():
        filled = x.drop(columns="PassengerId", errors="ignore").apply(
            lambda c: c.fillna(c.median() if c.dtype.kind in "if" else c.mode()[0])
        )
        runs = {
            kind: (lambda kind=kind: pgm.Classifier(kind), x)
            for kind in ["learnt", "tree", "naive"]
        }
        for method in ["MIIC", "TAN", "NaiveBayes"]:
            runs[f"pyAgrum {method}"] = (
                lambda m=method: make(learningMethod=m, prior="Smoothing"),
                filled,
            )
        for who, (maker, columns) in runs.items():
            taken, value = timed(lambda m=maker, c=columns, y=y: loss(m, c, y))
            print(f"{name}, {who}: a log loss of {value:.4f} in {duration(taken)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    pgm.warm("learning")
    seconds(lambda _: pgm.learn_network(sampled("alarm", 100)[0], effort=0), 1, 0.0, 1)
    with tempfile.TemporaryDirectory() as folder:
        for part in (graphs, link, classes):
            if not sys.argv[1:] or part.__name__ in sys.argv:
                part(folder)
