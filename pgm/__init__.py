"""Discrete graphical models, answered exactly by one variable-elimination engine."""

from pgm.chains.chain import Chain
from pgm.chains.gaussian import Gaussian
from pgm.chains.hmm import HMM
from pgm.drawing import draw
from pgm.engine.semirings import MAX_PRODUCT, SUM_PRODUCT, Semiring
from pgm.errors import FormatError, ImpossibleEvidence, InvalidModel, InvalidQuestion, PGMError, TooLarge, UnknownName
from pgm.factors.factor import Factor
from pgm.factors.variable import Variable
from pgm.inference.eliminate import eliminate
from pgm.inference.loopy_bp import LoopyBP
from pgm.inference.mini_bucket import MiniBucket
from pgm.inference.variable_elimination import VariableElimination
from pgm.io import load, load_corpus, load_evidence, save
from pgm.learn import fit, g_test, g_tests
from pgm.models.dgm import DGM
from pgm.models.gates import And, Deterministic, NoisyMax, NoisyOr, Or
from pgm.models.undirected import MRF, FactorGraph
from pgm.taggers import metrics
from pgm.taggers.hmm import HMMTagger
from pgm.taggers.loglinear import CRF
from pgm.taggers.memm import MEMM

__version__ = "0.1.0"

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
