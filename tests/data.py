"""The public data sets, which are not part of the project."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import pgm

DATA = Path(os.environ.get("PGM_DATA", Path(__file__).parents[2] / "shared" / "data"))

needs_data = pytest.mark.skipif(
    not DATA.is_dir(), reason="the public data sets are absent; set PGM_DATA"
)


def read_json(name):
    return json.loads((DATA / name).read_text()) if DATA.is_dir() else {}


def uai_answers(instance):
    """The published log10 Z, and the marginals end to end."""
    log10_z = float((DATA / f"uai/{instance}.uai.PR").read_text().split()[1])
    words = iter((DATA / f"uai/{instance}.uai.MAR").read_text().split()[2:])
    return log10_z, np.array([float(next(words)) for size in words for _ in range(int(size))])


class BestKnown(NamedTuple):
    log_score: float
    is_optimum: bool
    toulbar2_proves: bool


def best_known():
    """For each instance of the competition's MAP track."""
    lines = (DATA / "uai_argmax/best.tsv").read_text().splitlines() if DATA.is_dir() else []
    return {
        name: BestKnown(float(score), is_optimum == "yes", proves == "yes")
        for name, score, is_optimum, _, proves, _ in map(str.split, lines[1:])
    }


def corpus(name):
    """A file's tokens as rows of cells, without the labels; and the labels."""
    return pgm.load_corpus(DATA / "corpora" / name, columns=True)


def words(x):
    return [[row[0] for row in sentence] for sentence in x]
