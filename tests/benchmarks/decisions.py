"""Random influence diagrams of 30 chance variables and 5 decisions, beside pyAgrum."""

import copy
import tempfile

import pyagrum.influence_diagram as gum

import pgm
from tests.benchmarks.timing import Ratios, seconds
from tests.graphs.test_decisions import random_diagram


def by_pyagrum(diagram, order):
    inference = gum.ShaferShenoyLIMIDInference(diagram)
    inference.addNoForgettingAssumption(order)
    inference.makeInference()
    return inference.MEU()["mean"]


def compare(table, seed, path):
    ours = random_diagram(seed, 30, 5, (2, 3), 3)
    pgm.save(ours, path)
    theirs = gum.loadID(path)

    def decide(_):
        return pgm.VariableElimination(copy.copy(ours)).decide().expected_utility

    gain = decide(0) - by_pyagrum(theirs, ours.decisions)
    peer = seconds(lambda _: by_pyagrum(theirs, ours.decisions), 0, 0.2, 1)
    table.add(f"seed {seed}", seconds(decide, 1, 0.2), peer, f"pgm's utility: {gain:+.4f}")


if __name__ == "__main__":
    pgm.warm("exact")
    ratios = Ratios("The best strategy, planning included", "pyAgrum")
    with tempfile.TemporaryDirectory() as folder:
        for number in range(12):
            compare(ratios, number, f"{folder}/diagram.bifxml")
    ratios.close()
