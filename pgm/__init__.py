"""Discrete graphical models, answered exactly by one variable-elimination engine."""

from importlib import import_module
from typing import TYPE_CHECKING

from pgm import notebook, pickles

__version__ = "0.2.0"

# A name is imported when first used, so that a process loads only what it needs.
_HOMES = {
    "chains.chain": ["Chain"],
    "chains.emissions.gaussian": ["Gaussian"],
    "chains.dynamic.network": ["DynamicNetwork"],
    "chains.dynamic.template": ["Previous"],
    "chains.dynamic.tracking": ["DynamicTracker"],
    "chains.emissions.counts": ["Bernoulli", "Poisson"],
    "chains.emissions.independent": ["Independent"],
    "chains.emissions.kind": ["Emissions"],
    "chains.emissions.mixture": ["GaussianMixture"],
    "chains.segment_chain": ["SegmentChain"],
    "chains.hmm": ["HMM"],
    "chains.tracker": ["Tracker"],
    "drawing": ["draw"],
    "drawing.picture": ["Picture"],
    "engine.semirings": ["MAX_PRODUCT", "SUM_PRODUCT", "Semiring"],
    "errors": [
        "FormatError",
        "ImpossibleEvidence",
        "InvalidModel",
        "InvalidQuestion",
        "MissingExtra",
        "PGMError",
        "TooLarge",
        "Interrupted",
        "Unidentifiable",
        "UnknownName",
    ],
    "factors.constraints": ["AllDifferent", "Clause", "Count", "Parity"],
    "factors.factor": ["Factor"],
    "factors.variable": ["Variable"],
    "inference.causes": ["Effect"],
    "inference.explaining": ["Finding", "Findings"],
    "inference.iterations": ["Iteration"],
    "inference.questions.sensitivity": ["Change", "Entry", "Sensitivity"],
    "inference.tracing": ["Choice", "Step", "Trace"],
    "models.descriptions": ["Description"],
    "models.adjustment": ["Adjustment"],
    "inference.factor_lists": ["eliminate"],
    "inference.loopy_bp": ["LoopyBP"],
    "inference.mini_bucket": ["MiniBucket"],
    "inference.monte_carlo": ["MonteCarlo"],
    "inference.lowering.plan_report": ["PlanReport"],
    "inference.questions.independence": ["Counterexample", "Independence"],
    "inference.variable_elimination": ["VariableElimination"],
    "io.corpora": ["load_corpus"],
    "io.files": ["load", "save"],
    "io.formats.uai": ["load_evidence"],
    "learn.classifier": ["Classifier"],
    "learn.structure.learning": ["learn_network", "structure_score"],
    "models.influence": ["InfluenceDiagram"],
    "models.policies": ["Policy", "Strategy"],
    "models.markov": ["Difference"],
    "learn.fitting": ["fit"],
    "learn.significance": ["GTest", "g_test", "g_tests"],
    "models.dgm": ["DGM"],
    "models.gates": ["And", "AtLeast", "Deterministic", "NoisyMax", "NoisyOr", "Or"],
    "models.separation": ["Separation"],
    "models.undirected": ["MRF", "FactorGraph"],
    "results": [
        "Segment",
        "BatchMarginals",
        "Convergence",
        "Explanation",
        "FactorMarginals",
        "FitReport",
        "Precision",
        "Marginals",
        "SearchReport",
        "StructureReport",
        "Tightening",
    ],
    "taggers.evaluation": ["Evaluation"],
    "taggers.hmm_tagger": ["HMMTagger"],
    "taggers.loglinear": ["CRF"],
    "taggers.memm": ["MEMM"],
    "warming": ["warm"],
}

if TYPE_CHECKING:
    from pgm import metrics as metrics
    from pgm.chains.chain import Chain as Chain
    from pgm.chains.dynamic.network import DynamicNetwork as DynamicNetwork
    from pgm.chains.dynamic.template import Previous as Previous
    from pgm.chains.dynamic.tracking import DynamicTracker as DynamicTracker
    from pgm.chains.emissions.counts import Bernoulli as Bernoulli
    from pgm.chains.emissions.counts import Poisson as Poisson
    from pgm.chains.emissions.gaussian import Gaussian as Gaussian
    from pgm.chains.emissions.independent import Independent as Independent
    from pgm.chains.emissions.kind import Emissions as Emissions
    from pgm.chains.emissions.mixture import GaussianMixture as GaussianMixture
    from pgm.chains.hmm import HMM as HMM
    from pgm.chains.segment_chain import SegmentChain as SegmentChain
    from pgm.chains.tracker import Tracker as Tracker
    from pgm.drawing import draw as draw
    from pgm.drawing.picture import Picture as Picture
    from pgm.engine.semirings import MAX_PRODUCT as MAX_PRODUCT
    from pgm.engine.semirings import SUM_PRODUCT as SUM_PRODUCT
    from pgm.engine.semirings import Semiring as Semiring
    from pgm.errors import FormatError as FormatError
    from pgm.errors import ImpossibleEvidence as ImpossibleEvidence
    from pgm.errors import Interrupted as Interrupted
    from pgm.errors import InvalidModel as InvalidModel
    from pgm.errors import InvalidQuestion as InvalidQuestion
    from pgm.errors import MissingExtra as MissingExtra
    from pgm.errors import PGMError as PGMError
    from pgm.errors import TooLarge as TooLarge
    from pgm.errors import Unidentifiable as Unidentifiable
    from pgm.errors import UnknownName as UnknownName
    from pgm.factors.constraints import AllDifferent as AllDifferent
    from pgm.factors.constraints import Clause as Clause
    from pgm.factors.constraints import Count as Count
    from pgm.factors.constraints import Parity as Parity
    from pgm.factors.factor import Factor as Factor
    from pgm.factors.variable import Variable as Variable
    from pgm.inference.causes import Effect as Effect
    from pgm.inference.explaining import Finding as Finding
    from pgm.inference.explaining import Findings as Findings
    from pgm.inference.factor_lists import eliminate as eliminate
    from pgm.inference.iterations import Iteration as Iteration
    from pgm.inference.loopy_bp import LoopyBP as LoopyBP
    from pgm.inference.lowering.plan_report import PlanReport as PlanReport
    from pgm.inference.mini_bucket import MiniBucket as MiniBucket
    from pgm.inference.monte_carlo import MonteCarlo as MonteCarlo
    from pgm.inference.questions.independence import Counterexample as Counterexample
    from pgm.inference.questions.independence import Independence as Independence
    from pgm.inference.questions.sensitivity import Change as Change
    from pgm.inference.questions.sensitivity import Entry as Entry
    from pgm.inference.questions.sensitivity import Sensitivity as Sensitivity
    from pgm.inference.tracing import Choice as Choice
    from pgm.inference.tracing import Step as Step
    from pgm.inference.tracing import Trace as Trace
    from pgm.inference.variable_elimination import VariableElimination as VariableElimination
    from pgm.io.corpora import load_corpus as load_corpus
    from pgm.io.files import load as load
    from pgm.io.files import save as save
    from pgm.io.formats.uai import load_evidence as load_evidence
    from pgm.learn.classifier import Classifier as Classifier
    from pgm.learn.fitting import fit as fit
    from pgm.learn.significance import GTest as GTest
    from pgm.learn.significance import g_test as g_test
    from pgm.learn.significance import g_tests as g_tests
    from pgm.learn.structure.learning import learn_network as learn_network
    from pgm.learn.structure.learning import structure_score as structure_score
    from pgm.models.adjustment import Adjustment as Adjustment
    from pgm.models.descriptions import Description as Description
    from pgm.models.dgm import DGM as DGM
    from pgm.models.gates import And as And
    from pgm.models.gates import AtLeast as AtLeast
    from pgm.models.gates import Deterministic as Deterministic
    from pgm.models.gates import NoisyMax as NoisyMax
    from pgm.models.gates import NoisyOr as NoisyOr
    from pgm.models.gates import Or as Or
    from pgm.models.influence import InfluenceDiagram as InfluenceDiagram
    from pgm.models.markov import Difference as Difference
    from pgm.models.policies import Policy as Policy
    from pgm.models.policies import Strategy as Strategy
    from pgm.models.separation import Separation as Separation
    from pgm.models.undirected import MRF as MRF
    from pgm.models.undirected import FactorGraph as FactorGraph
    from pgm.results import BatchMarginals as BatchMarginals
    from pgm.results import Convergence as Convergence
    from pgm.results import Explanation as Explanation
    from pgm.results import FactorMarginals as FactorMarginals
    from pgm.results import FitReport as FitReport
    from pgm.results import Marginals as Marginals
    from pgm.results import Precision as Precision
    from pgm.results import SearchReport as SearchReport
    from pgm.results import Segment as Segment
    from pgm.results import StructureReport as StructureReport
    from pgm.results import Tightening as Tightening
    from pgm.taggers.evaluation import Evaluation as Evaluation
    from pgm.taggers.hmm_tagger import HMMTagger as HMMTagger
    from pgm.taggers.loglinear import CRF as CRF
    from pgm.taggers.memm import MEMM as MEMM
    from pgm.warming import warm as warm
else:
    __all__ = sorted(["metrics", *(name for names in _HOMES.values() for name in names)])

    def __getattr__(name):
        if name in ("metrics", "nn", "scorers"):
            return import_module(f"pgm.{name}")
        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"pgm.{home}"), name))
        raise AttributeError(f"module 'pgm' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]


notebook.illustrate = lambda model: import_module("pgm.drawing").illustrate(model)
pickles.register_moved_modules()
