"""How long a piece of a search may go on.

Effort is counted, in units of about a nanosecond, so that a search without a deadline repeats.
"""

import math
import time

EFFORT_SECONDS = 1.5e-9
CALL_EFFORT = 10_000  # of a kernel's call, with the NumPy around it
_LARGEST_PIECE = 2e7


class Allowance:
    def __init__(self, effort: float = math.inf, deadline: float = math.inf) -> None:
        self.effort, self.deadline, self.spent = effort, deadline, 0.0
        self._whole: Allowance | None = None
        self._began = time.monotonic()

    def share(self, effort: float) -> "Allowance":
        """Whatever that spends, this spends too."""
        share = Allowance(effort, self.deadline)
        share._whole = self
        return share

    def spend(self, effort: float) -> None:
        self.spent += effort
        if self._whole is not None:
            self._whole.spend(effort)

    def lasts(self) -> bool:
        if self.deadline == math.inf:
            return self.spent < self.effort
        # The clock keeps threads that share a round equally busy.
        return time.monotonic() < min(self.deadline, self._began + EFFORT_SECONDS * self.effort)

    def is_overdue(self) -> bool:
        return time.monotonic() >= self.deadline

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def effort_until_deadline(self) -> float:
        return self.seconds_left / EFFORT_SECONDS

    @property
    def piece(self) -> float:
        """For one call of a kernel, which heeds neither the clock nor Ctrl-C."""
        return min(max(self.effort - self.spent, CALL_EFFORT * 10), _LARGEST_PIECE)
