"""How small a plain number may be, and the ways to normalise weights in NumPy."""

import math

import numpy as np

from pgm.runtime.ragged import Bools, Floats, Ints, starts_of

# Products no smaller than this keep every bit, with room to spare for rescaling.
SAFE_PRODUCT = 2.0**-900
LOG_SAFE_PRODUCT = math.log(SAFE_PRODUCT)
# Logs that lie within this of their greatest may become plain numbers, since two of them multiply.
LOG_PLAIN_SPREAD = LOG_SAFE_PRODUCT / 2
# If a posterior's total is above this, what underflowed in it was too improbable for a float.
SAFE_TOTAL = 2.0**-80
# A chain's message is rescaled when its greatest entry leaves this range.
LEAST_TOP, GREATEST_TOP = 2.0**-24, 2.0**24
# A term whose log is this far below another's changes no bit of their sum; nor of its log, unless
# that is nearer to zero than the second number.
LOG_NEGLIGIBLE, LEAST_STEADY_LOG = -50.0, 1e-5
# The exponential of anything lower is zero.
LOG_UNDERFLOW = -750.0
# A belief that is not a true zero stays above this, so that a state is struck out only on proof.
LEAST_BELIEF = 1e-300


def log_mask(fits: Bools) -> Floats:
    """Zero where it is true, and -inf elsewhere. Zero has no bit set, and `where` is far slower."""
    logs: Floats = np.multiply(~fits, np.float64(-np.inf).view(np.int64)).view(np.float64)
    return logs


def log_totals(logs: Floats) -> Floats:
    """The log of the sum of the exponentials along the last axis, which is kept."""
    tops = np.nan_to_num(logs.max(axis=-1, keepdims=True), neginf=0.0)
    shifted = logs - tops
    with np.errstate(all="ignore"):
        totals: Floats = np.log(np.exp(shifted, out=shifted).sum(axis=-1, keepdims=True)) + tops
    return totals


def log_mean(logs: Floats) -> float:
    """The log of the mean of the exponentials."""
    return float(log_totals(logs)[0]) - math.log(len(logs))


def normalised(weights: Floats, lengths: Ints, in_logs: bool = False) -> Floats:
    """Tables that lie end to end along the first axis, each scaled to sum to one along it.

    A table without any weight becomes NaN.
    """
    firsts = starts_of(lengths)[:-1]
    with np.errstate(all="ignore"):
        if in_logs:
            weights = np.exp(weights - np.maximum.reduceat(weights, firsts).repeat(lengths, axis=0))
        shares: Floats = weights / np.add.reduceat(weights, firsts).repeat(lengths, axis=0)
    return shares
