"""Where a plan runs."""

from typing import Any, NamedTuple


class Hardware(NamedTuple):
    n_jobs: int | None = None  # threads
    device: Any = None  # of PyTorch's, for the large steps
    executor: Any = None  # for slices and rows

    @property
    def of_a_worker(self) -> "Hardware":
        """The executor decides how many tasks run at once, so each takes one thread unless told."""
        return Hardware(self.n_jobs or 1, self.device)
