"""A progress bar for long runs. It appears only on a terminal, and only after a second."""

import sys
from typing import Any, Self

_WORTH_SHOWING = 1e9  # processor cycles


class Progress:
    """A job inside another shows no bar of its own."""

    _is_showing = False

    def __init__(self, cycles: float) -> None:
        self._bar: Any = None
        if cycles > _WORTH_SHOWING and not Progress._is_showing and is_watched():
            from tqdm import tqdm

            layout = "pgm {l_bar}{bar}| {remaining} left"
            self._bar = tqdm(total=1.001 * cycles, delay=1.0, leave=False, bar_format=layout)
            Progress._is_showing = True

    def advance(self, cycles: float) -> None:
        if self._bar is not None:
            self._bar.update(cycles)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            Progress._is_showing = False
            self._bar.close()


def is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
