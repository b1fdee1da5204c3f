"""The public data sets, which are not part of the project."""

import json
import os
from pathlib import Path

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


def corpus(name):
    """A file's tokens as rows of cells, without the labels; and the labels."""
    return pgm.load_corpus(DATA / "corpora" / name, columns=True)


def words(x):
    return [[row[0] for row in sentence] for sentence in x]
