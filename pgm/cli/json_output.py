"""Answers as JSON."""

import json
import math
from typing import Any


def as_json(data: Any) -> str:
    return json.dumps(_without_infinities(data), indent=2)


def _without_infinities(data: Any) -> Any:
    """JSON has none, so they are null."""
    if isinstance(data, dict):
        return {key: _without_infinities(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_without_infinities, data))
    return None if isinstance(data, float) and not math.isfinite(data) else data
