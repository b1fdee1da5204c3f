"""How every benchmark times a call and reports ratios."""

import statistics
import time
import tracemalloc
from itertools import count


def seconds(call, warm_up=3, budget=0.5, fewest=3):
    """The median time of `call(turn)`, over as many turns as fit the budget."""
    for turn in range(warm_up):
        if _once(call, turn) > budget:
            break
    times = []
    for turn in count(warm_up):
        times.append(_once(call, turn))
        if len(times) >= fewest and (sum(times) > budget or len(times) >= 2000):
            return statistics.median(times)


def _once(call, turn):
    start = time.perf_counter()
    call(turn)
    return time.perf_counter() - start


def peak_growth(call):
    """The most bytes that Python and NumPy held during a call, beyond what they held before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(value):
    for unit, scale in (("s", 1), ("ms", 1e-3)):
        if value >= scale:
            return f"{value / scale:.3g} {unit}"
    return f"{value / 1e-6:.3g} µs"


class Ratios:
    """A Markdown table of our time, the peer's and their ratio, printed a row at a time."""

    def __init__(self, title, peer):
        self.ratios = []
        print(f"\n{title}\n\n| case | pgm | {peer} | ratio |\n|---|---|---|---|")

    def add(self, case, ours, theirs=None, note=""):
        if theirs is not None:
            self.ratios.append(theirs / ours)
        peer = f"{duration(theirs)} | {theirs / ours:.1f}x" if theirs else "- | -"
        print(f"| {case} | {duration(ours)} | {peer} | {note}", flush=True)

    def close(self):
        if self.ratios:
            print(
                f"\ngeometric mean {statistics.geometric_mean(self.ratios):.1f}x, "
                f"least {min(self.ratios):.1f}x"
            )
