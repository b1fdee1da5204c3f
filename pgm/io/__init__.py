"""Reading and writing models. Each format has a module of its own."""

from pgm.io.corpora import load_corpus
from pgm.io.formats import load, save
from pgm.io.uai import load_evidence

__all__ = ["load", "load_corpus", "load_evidence", "save"]
