"""Tunings that send small models down the paths that only large ones take by themselves."""

from pgm.engine.planning.methods import DIRECT, TILED

THREADED = {"cycles_worth_threads": 0, "cycles_per_call": 60}

# Every argmax is searched, and in rounds so short that each of the search's moves has its turn.
SEARCHED = {
    "narrowness": 0.0,
    "first_round_effort": 3e4,
    "most_search_effort": 1e7,
    "least_sweeps": 1,
    "effort_worth_improving": 0.0,
    "states_worth_thinning": 0,
    "sweep_effort_worth_threads": 0.0,
}
BRANCHING = {"narrowness": 0.0, "least_sweeps": 1, "largest_cheap_bucket": 0}
BRANCHING |= {"eliminates_parts": False, "cuts_graphs": False, "most_search_effort": 1e7}


def on_tensors(least_cycles):
    """Steps of this many cycles run on PyTorch, in small pieces. The least takes 102."""
    import torch

    return {
        "device": torch.device("cuda" if torch.cuda.is_available() else "cpu"),
        "cycles_worth_threads": least_cycles,
        "most_device_axes": 2,
        "device_terms_at_once": 8,
        "least_matrix_side": 2 if least_cycles else 1,
    }


PATHS = {
    "as_is": dict,
    "uncompiled": lambda: {"compiles": False},
    "direct, threaded": lambda: {"contraction_method": DIRECT, **THREADED},
    "tiled, annealed": lambda: {"contraction_method": TILED, "shaking": 5.0},
    "sliced, recomputed": lambda: {"least_sliced": 2, "checkpoint_entries": 12},
    "simplified": lambda: {"work_worth_simplifying": 0},
    "searched": lambda: SEARCHED,
    "partly on tensors": lambda: on_tensors(108),
}
