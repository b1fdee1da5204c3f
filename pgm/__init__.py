"""Discrete graphical models, answered exactly by one variable-elimination engine."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0.dev0"

__all__ = [
    "CRF",
    "DGM",
    "HMM",
    "MAX_PRODUCT",
    "MEMM",
    "MRF",
    "SUM_PRODUCT",
    "And",
    "Chain",
    "Deterministic",
    "Factor",
    "FactorGraph",
    "FormatError",
    "Gaussian",
    "HMMTagger",
    "ImpossibleEvidence",
    "InvalidModel",
    "InvalidQuestion",
    "LoopyBP",
    "MiniBucket",
    "MissingExtra",
    "NoisyMax",
    "NoisyOr",
    "Or",
    "PGMError",
    "Semiring",
    "TooLarge",
    "UnknownName",
    "Variable",
    "VariableElimination",
    "draw",
    "eliminate",
    "fit",
    "g_test",
    "g_tests",
    "load",
    "load_corpus",
    "load_evidence",
    "metrics",
    "save",
]

# A name is imported when first used, so that a process loads only what it needs. Type checkers get them all.
_HOMES = {
    "chains.chain": ["Chain"],
    "chains.gaussian": ["Gaussian"],
    "chains.hmm": ["HMM"],
    "drawing": ["draw"],
    "engine.semirings": ["MAX_PRODUCT", "SUM_PRODUCT", "Semiring"],
    "errors": [
        "FormatError",
        "ImpossibleEvidence",
        "InvalidModel",
        "InvalidQuestion",
        "MissingExtra",
        "PGMError",
        "TooLarge",
        "UnknownName",
    ],
    "factors.factor": ["Factor"],
    "factors.variable": ["Variable"],
    "inference.eliminate": ["eliminate"],
    "inference.loopy_bp": ["LoopyBP"],
    "inference.mini_bucket": ["MiniBucket"],
    "inference.variable_elimination": ["VariableElimination"],
    "io.corpora": ["load_corpus"],
    "io.formats": ["load", "save"],
    "io.uai": ["load_evidence"],
    "learn.fitting": ["fit"],
    "learn.significance": ["g_test", "g_tests"],
    "models.dgm": ["DGM"],
    "models.gates": ["And", "Deterministic", "NoisyMax", "NoisyOr", "Or"],
    "models.undirected": ["MRF", "FactorGraph"],
    "taggers.hmm": ["HMMTagger"],
    "taggers.loglinear": ["CRF"],
    "taggers.memm": ["MEMM"],
}

if TYPE_CHECKING:
    from pgm import metrics
    from pgm.chains.chain import Chain
    from pgm.chains.gaussian import Gaussian
    from pgm.chains.hmm import HMM
    from pgm.drawing import draw
    from pgm.engine.semirings import MAX_PRODUCT, SUM_PRODUCT, Semiring
    from pgm.errors import (
        FormatError,
        ImpossibleEvidence,
        InvalidModel,
        InvalidQuestion,
        MissingExtra,
        PGMError,
        TooLarge,
        UnknownName,
    )
    from pgm.factors.factor import Factor
    from pgm.factors.variable import Variable
    from pgm.inference.eliminate import eliminate
    from pgm.inference.loopy_bp import LoopyBP
    from pgm.inference.mini_bucket import MiniBucket
    from pgm.inference.variable_elimination import VariableElimination
    from pgm.io.corpora import load_corpus
    from pgm.io.formats import load, save
    from pgm.io.uai import load_evidence
    from pgm.learn.fitting import fit
    from pgm.learn.significance import g_test, g_tests
    from pgm.models.dgm import DGM
    from pgm.models.gates import And, Deterministic, NoisyMax, NoisyOr, Or
    from pgm.models.undirected import MRF, FactorGraph
    from pgm.taggers.hmm import HMMTagger
    from pgm.taggers.loglinear import CRF
    from pgm.taggers.memm import MEMM
else:

    def __getattr__(name):
        if name in ("metrics", "nn"):
            return import_module(f"pgm.{name}")
        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"pgm.{home}"), name))
        raise AttributeError(f"module 'pgm' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
