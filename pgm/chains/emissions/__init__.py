"""What an HMM's states emit. One file a kind."""

from pgm.chains.emissions.categorical import Categorical
from pgm.chains.emissions.from_function import FromFunction
from pgm.chains.emissions.gaussian import Gaussian
from pgm.chains.emissions.kind import Emissions, Parametric

__all__ = ["KINDS", "Categorical", "Emissions", "FromFunction", "Gaussian", "Parametric"]

# Those that `fit` can start from nothing and that a file can hold, by their name in `emissions=`.
KINDS: dict[str, type[Parametric]] = {
    "categorical": Categorical,
    "gaussian": Gaussian,
}
