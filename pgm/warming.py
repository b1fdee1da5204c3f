"""Making every kernel ready before it is needed."""

import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from importlib import import_module
from itertools import groupby
from typing import Any

from pgm.arguments import checked_jobs
from pgm.errors import InvalidQuestion, listing
from pgm.runtime.jit import IS_DISABLED, KERNELS, Kernel
from pgm.runtime.kernel_cache import can_be_written
from pgm.runtime.machine import n_cores
from pgm.runtime.progress import Progress

_EXACT, _CHAINS = (
    ["engine.planning", "engine.running"],
    ["engine.chain", "engine.segments", "chains"],
)
_SEARCH = ["wide.search", "wide.bounding", "wide.splitting"]

# For each kind of work, a module that imports all its kernels, and the folders that hold them.
WORK = {
    "exact": (
        "inference.variable_elimination engine.running.repeating",
        [*_EXACT, *_SEARCH, "models"],
    ),
    "approximate": ("inference.loopy_bp inference.monte_carlo", [*_EXACT, "wide"]),
    "learning": ("learn.structure.learning", [*_EXACT, "learn.structure"]),
    "chains": ("chains.hmm", _CHAINS),
    "taggers": ("chains.hmm taggers.loglinear", [*_CHAINS, "taggers"]),
}
_WORTH_A_PROCESS = 4.0  # seconds of compiling


def warm(work: str | Iterable[str] | None = None, *, n_jobs: int | None = None) -> None:
    """Compile and load every kernel now, so that no later call waits for one.

    `work` narrows that to one or more of "exact" (questions, batches and fitting of graphs),
    "approximate", "learning" (of graphs), "chains" (HMMs and `pgm.nn` too) and "taggers". What the
    cache lacks is compiled by up to `n_jobs` processes, by default one a core, all of which end
    before this returns.
    """
    kernels, n_processes = kernels_for(work), checked_jobs(n_jobs) or n_cores()
    if IS_DISABLED:
        return
    for each in kernels:
        each.load(may_compile=False)
    lacking = [each for each in kernels if not each.compiled]
    own, *others = _shares(lacking, n_processes)
    with ExitStack() as stack:
        progress = stack.enter_context(Progress(_seconds(own), "is compiling", patience=0.0))
        processes = [_start(share, stack) for share in others]
        for each in own:
            progress.advance(0.0)
            each.load()
            progress.advance(each.compile_seconds)
        for process in filter(None, processes):
            process.wait()
    for each in kernels:  # and whatever another process failed at is compiled here
        each.load()


def kernels_for(work: str | Iterable[str] | None) -> list[Kernel[..., Any]]:
    is_several = isinstance(work, Iterable) and not isinstance(work, str)
    names: list[Any] = list(WORK) if work is None else [*work] if is_several else [work]
    folders: list[str] = []
    for name in names:
        if not isinstance(name, str) or name not in WORK:
            raise InvalidQuestion(f"the kinds of work are {listing(WORK)}, and not {name!r}")
        modules, own = WORK[name]
        for module in modules.split():
            import_module(f"pgm.{module}")
        folders += (f"{folder}." for folder in own)
    return [each for each in KERNELS if each.source.name.startswith(tuple(folders))]


def _seconds(kernels: Iterable[Kernel[..., Any]]) -> float:
    return sum(each.compile_seconds for each in kernels)


def _shares(kernels: list[Kernel[..., Any]], n_jobs: int) -> list[list[Kernel[..., Any]]]:
    """Even shares. A module's kernels stay together, since they call the same helpers."""
    n_shares = min(n_jobs, int(_seconds(kernels) / _WORTH_A_PROCESS)) if can_be_written() else 1
    shares: list[list[Kernel[..., Any]]] = [[] for _ in range(max(n_shares, 1))]
    by_module = groupby(kernels, lambda each: each.source.function.__module__)
    for group in sorted((list(each) for _, each in by_module), key=_seconds, reverse=True):
        min(shares, key=_seconds).extend(group)
    return shares


def _start(share: list[Kernel[..., Any]], stack: ExitStack) -> "subprocess.Popen[bytes] | None":
    """A process that compiles into the cache, and that ends when the stack does."""
    if not sys.executable or getattr(sys, "frozen", False):
        return None
    program = "import sys; from pgm.warming import load_named; load_named(sys.argv[1:])"
    command = [sys.executable, "-P", "-c", program, *(each.source.name for each in share)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    quiet: Any = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with suppress(OSError):
        process = stack.enter_context(subprocess.Popen(command, env=environment, **quiet))
        stack.callback(process.kill)
        return process
    return None


def load_named(names: list[str]) -> None:
    for each in kernels_for(None):
        if each.source.name in names:
            each.load()
