"""What an HMM's states emit. One file a kind."""

from pgm.chains.emissions.categorical import Categorical
from pgm.chains.emissions.counts import Bernoulli, Poisson
from pgm.chains.emissions.from_function import FromFunction
from pgm.chains.emissions.gaussian import Gaussian
from pgm.chains.emissions.independent import Independent
from pgm.chains.emissions.kind import KINDS, Emissions
from pgm.chains.emissions.mixture import GaussianMixture

__all__ = [
    "KINDS",
    "Bernoulli",
    "Categorical",
    "Emissions",
    "FromFunction",
    "Gaussian",
    "GaussianMixture",
    "Independent",
    "Poisson",
]
