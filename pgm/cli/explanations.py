"""An argmax as text and as data for JSON."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from pgm.errors import TooLarge
from pgm.factors.display import columns, number_text
from pgm.results import GraphExplanation, SearchReport


def shown(
    found: list[GraphExplanation], log_partition: Callable[[], float] | None
) -> list[tuple[dict[str, Any], str]]:
    """After a search, a probability is given only if `log_partition` can tell it."""
    log_z = None
    if found and isinstance(found[0].report, SearchReport) and log_partition:
        with suppress(TooLarge):
            log_z = log_partition()
    return [_one(best, log_z) for best in found]


def _one(best: GraphExplanation, log_z: float | None) -> tuple[dict[str, Any], str]:
    assignment = {str(name): state for name, state in best.assignment.items()}
    data: dict[str, Any] = {"assignment": assignment, "log_score": best.log_score}
    lines = [columns([[name, str(state)] for name, state in assignment.items()])]
    if best.report is None or log_z is not None:
        log_probability = (
            best.log_probability if log_z is None else min(best.log_score - log_z, 0.0)
        )
        data["log_probability"] = log_probability
        lines += [
            f"probability {number_text(log_probability, True)}, log score {best.log_score:.6g}"
        ]
    else:  # from an approximate engine, a probability would be a second approximation
        lines += [scores_text(best)]
    data |= {"upper_bound": best.upper_bound, "gap": best.gap}
    if isinstance(best.report, SearchReport):
        data = {"log_probability": None} | data | {"report": asdict(best.report)}
        lines += [f"search: {repr(best.report).strip('<>')}"]
    return data, "\n".join(lines).lstrip()


def scores_text(best: GraphExplanation) -> str:
    return f"log score {best.log_score:.6g}, upper bound {best.upper_bound:.6g}, gap {best.gap:.6g}"
