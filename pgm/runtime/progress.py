"""A progress bar for long waits. It shows only in a terminal or a notebook, and after a second."""

import sys
import time
from collections.abc import Iterator
from typing import Any, Self

_PATIENCE = 1.0  # seconds


class Progress:
    """Of a job whose `total` is in any unit. A job inside one that shows a bar shows none."""

    _is_showing = False

    def __init__(
        self, total: float, doing: str = "is working", patience: float = _PATIENCE
    ) -> None:
        self._total, self._doing, self._done = total, doing, 0.0
        self._due = time.monotonic() + patience
        self._bar: Any = None

    def advance(self, amount: float) -> None:
        amount = min(amount, self._total - self._done)
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif time.monotonic() >= self._due and not Progress._is_showing and is_watched():
            self._show()

    def tell(self, news: str) -> None:
        """Beside the bar, if it shows."""
        if self._bar is not None:
            self._bar.set_postfix_str(news)

    def _show(self) -> None:
        import shutil

        from tqdm import tqdm

        Progress._is_showing = True
        size = shutil.get_terminal_size()  # tqdm would show nothing where a terminal tells none
        self._bar = tqdm(
            desc=f"pgm {self._doing}",
            total=1.001 * self._total,  # so that rounding never passes it
            initial=self._done,
            bar_format="{l_bar}{bar}| {remaining} left{postfix}",
            ncols=min(size.columns - 1, 80),
            nrows=size.lines,
            leave=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            Progress._is_showing = False
            self._bar.close()


def is_watched() -> bool:
    if sys.stderr is None:
        return False
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel.")


def counted(n: int, doing: str) -> Iterator[int]:
    """`range(n)`, with a bar."""
    with Progress(n, doing) as progress:
        for number in range(n):
            yield number
            progress.advance(1)
