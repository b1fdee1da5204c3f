"""What a model's display in a notebook needs of the layers above it."""

from collections.abc import Callable

# From a model to its picture as SVG, or to "" where none can be had. `pgm/__init__.py` sets it.
illustrate: Callable[[object], str]
