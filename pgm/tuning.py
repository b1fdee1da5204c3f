"""The sizes at which pgm changes how it works. None of them changes an answer but by rounding.

They stand together so that a test can send a small model down a path that only large ones take:

    with tuned(cycles_worth_threads=0):
        ...

This is for pgm's own tests and benchmarks, and may change in any release.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Tuning:
    compiles: bool | None = None  # always, never, or when it pays

    most_entries_in_full = 32  # of a constraint that is used as one table

    # Planning
    shaking = 0.0  # a temperature at which to scramble every searched plan
    work_worth_simplifying = 3e9  # multiply-adds: about a second
    least_sliced = 0  # variables to slice even in a plan that fits
    checkpoint_entries = 0.0  # to recompute subtrees of this size even in a plan that fits

    # Searching for an argmax
    narrowness = 1.0  # scales the work of a plan that is run without a search
    most_search_effort = 4e9  # without a time limit: about six seconds
    largest_cheap_bucket = 8  # entries; those of up to this size are eliminated before any bound
    eliminates_parts = True  # by the engine, when they are narrow
    cuts_graphs = True
    first_round_effort = 1e6
    least_sweeps = 4  # in a round
    effort_worth_improving = 3e7
    sweep_effort_worth_threads = 3e6
    states_worth_thinning = 50_000

    # Approximating
    propagates_in_lanes = True
    prior_entries_at_once = 2**22  # in a thread's part of a batch, times its rows
    samples_narrow_models = False  # which MonteCarlo could eliminate

    # Running
    contraction_method: int | None = None  # for every step that it can run, or else the quickest
    cycles_worth_threads = 6e5
    cycles_per_call = 3e8  # after which a kernel returns to Python, to heed Ctrl-C
    spare_workspaces = 8  # that outlive their runs, since fresh memory costs page faults
    device: Any = None  # for an engine that is given none
    most_device_axes = 16  # that one copy reorders; CUDA's kernels take 25
    device_terms_at_once = 2**24
    least_matrix_side = 8  # of a step that a device runs as a matrix product
    terms_per_gpu_thread = 32  # that the chain's kernels hold in registers
    chains_on_tensors = False  # as on a GPU without Triton
    triton_without_gpu = False  # for its interpreter

    # Files and cases
    bytes_unzipped_unmeasured = 32_000_000
    bytes_per_read = 2**16
    rows_at_once = 256
    most_row_work = 3e8  # past this, planning each row's own gaps costs less than it saves
    small_joint = 2**16  # entries; past this, a test of independence prunes its context

    # Chains
    work_per_piece = 2_000_000  # of a thread: about a third of a millisecond
    chain_entries_at_once = 2**19  # of scores or windows, where a question need not hold them all
    chain_bytes_in_one_piece = 5e8  # past this, messages are made again from checkpoints
    chain_entries_per_block = 2**20
    unrolls = True  # kernels for small numbers of labels
    goes_side_by_side = True  # when uncompiled

    # Taggers
    corpus_bytes_per_read = 2**20
    tokens_per_shard = (5_000, 64_000)  # the usual least, and the most
    tokens_at_once = 50_000  # whose features are expanded
    cached_entries = 2**16  # of a batch of sentences, which should stay in a core's cache
    training_batch_factor = 4  # since every batch also costs some Python at every iteration


TUNING = Tuning()


@contextmanager
def tuned(**changes: Any) -> Iterator[None]:
    """Change some of the sizes for a while, in every thread."""
    before = {name: getattr(TUNING, name) for name in changes}
    vars(TUNING).update(changes)
    try:
        yield
    finally:
        vars(TUNING).update(before)
