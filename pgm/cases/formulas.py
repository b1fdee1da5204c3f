"""The apostrophe that keeps a spreadsheet from running a cell, and that reading takes off again."""

import re

from pgm.factors.coding import USUAL_MARKS

_FORMULA = re.compile(r" *[-=+@\t\r]")


def guarded(text: str) -> str:
    """A state as a cell. One that would be read back as a missing value is marked as text too."""
    return f"'{text}" if _needs_guard(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


def is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not is_number(text)


def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'")
    return is_formula(bare) or bare in USUAL_MARKS


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
