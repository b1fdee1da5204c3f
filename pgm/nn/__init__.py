"""PyTorch layers and functions whose gradients are the engine's reverse sweep.

`import pgm` does not load this.
"""

from pgm.errors import extra

extra("torch", "pgm.nn", "torch")

from pgm.nn import functional  # noqa: E402
from pgm.nn.factor_graphs import log_partition  # noqa: E402
from pgm.nn.layer import CRF  # noqa: E402
from pgm.nn.semi import SemiCRF  # noqa: E402

__all__ = ["CRF", "SemiCRF", "functional", "log_partition"]
