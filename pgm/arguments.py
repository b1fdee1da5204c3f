"""Checks on the counts, seeds and hardware that questions take."""

from __future__ import annotations  # or naming np.random would import it

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from pgm.errors import InvalidQuestion, extra
from pgm.tuning import TUNING


def checked_count(count: int, name: str) -> int:
    if not isinstance(count, Integral) or isinstance(count, bool) or count < 0:
        raise InvalidQuestion(f"{name} must be a whole number that is not negative, not {count!r}")
    return int(count)


def checked_amount(amount: float, name: str) -> float:
    if not isinstance(amount, Real) or not 0.0 <= amount < math.inf:
        raise InvalidQuestion(
            f"{name} must be a finite number that is not negative, not {amount!r}"
        )
    return float(amount)


def seeded(seed: int | np.random.Generator | None) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InvalidQuestion(
            f"seed must be a non-negative integer or a NumPy Generator, not {seed!r}"
        ) from None


def checked_jobs(n_jobs: int | None) -> int | None:
    """None, or -1 as in scikit-learn, means every core."""
    if n_jobs is None or n_jobs == -1:
        return None
    if not isinstance(n_jobs, Integral) or n_jobs < 1:
        raise InvalidQuestion(
            f"n_jobs must be a positive whole number, or None for every core, not {n_jobs!r}"
        )
    return int(n_jobs)


def checked_device(device: Any) -> Any:
    if device is None:
        return TUNING.device
    torch = extra("torch", "device=", "torch")
    try:
        if (place := torch.zeros(1, dtype=torch.float64, device=device).device).type != "meta":
            return place
        cause = "it holds no numbers"
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        cause = str(error).splitlines()[0]
    raise InvalidQuestion(
        f"PyTorch cannot work in double precision on the device {device!r}: {cause}"
    )


def checked_executor(executor: Any) -> Any:
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InvalidQuestion(
            f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r:.60}"
        )
    return executor


def checked_seconds(time_limit: float) -> float:
    if not checked_amount(time_limit, "time_limit") or isinstance(time_limit, bool):
        raise InvalidQuestion(
            f"time_limit must be a number of seconds above zero, not {time_limit}"
        )
    return float(time_limit)
