"""A plan flattened to the integer arrays that kernels take."""

from typing import NamedTuple

from pgm.engine.inputs import Clamps
from pgm.engine.planning.loops import Loops
from pgm.runtime.ragged import Bools, Ints


class Program(NamedTuple):
    sources: Ints  # of each input
    clamps: Clamps
    offsets: Ints  # of each table in the buffer
    lengths: Ints
    left: Ints  # of each step
    right: Ints
    maximises: Bools
    methods: Ints
    loops: Loops
    root: int  # the table that ends the forward sweep
    results: Ints  # the tables that the caller wants
