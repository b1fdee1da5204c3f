"""How many cores and how much memory this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

MEMBERSHIPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def n_cores() -> int:
    """The least of the processor's, a container's share, and what OMP_NUM_THREADS allows."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if allowed.isdecimal() and int(allowed):
        own = min(own, int(allowed))
    return math.ceil(min(own, share_of_cores()))


@cache
def share_of_cores() -> float:
    shares = [math.inf]
    for group in _control_groups("cpu"):
        words = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(
            group / "cpu.cfs_period_us"
        )
        if len(words) == 2 and words[0].isdecimal():
            shares.append(int(words[0]) / int(words[1]))
    return min(shares)


def memory_bytes() -> float:
    sizes = [math.inf]
    with suppress(AttributeError, ValueError):  # Windows does not say
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for group in _control_groups("memory"):
        words = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        sizes += [int(word) for word in words if word.isdecimal()]
    return min(sizes)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control group and those above it, in versions 1 and 2."""
    for membership in _words(MEMBERSHIPS):
        controllers, _, path = membership.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (GROUPS / controllers / each for each in (own, *own.parents))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []
