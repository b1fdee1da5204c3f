"""Tables as text, and as HTML for notebooks."""

import html
import math
from collections.abc import Sequence

import numpy as np

from pgm.factors.variable import Variable
from pgm.runtime.ragged import Floats

_MOST_ROWS = 64


def number_text(value: float, in_logs: bool = False) -> str:
    """Six digits, even of a number that no float can hold."""
    if not in_logs:
        return f"{value:.6g}"
    if abs(value) < 700 or value == -math.inf:
        return f"{math.exp(value):.6g}"
    exponent, fraction = divmod(value / math.log(10), 1)
    mantissa, _, carry = f"{10**fraction:.5e}".partition("e")
    return f"{float(mantissa):g}e{int(exponent) + int(carry):+d}"


def rows_of(variables: Sequence[Variable], table: Floats, in_logs: bool) -> list[list[str]]:
    """A header and a row an entry; a long table keeps only its ends."""
    half = _MOST_ROWS // 2
    is_long = table.size > _MOST_ROWS
    shown = [*range(half), *range(table.size - half, table.size)] if is_long else range(table.size)
    rows = [[*(str(variable.name) for variable in variables), "value"]]
    for entry in shown:
        place = np.unravel_index(entry, table.shape)
        states = (
            str(variable.states[position])
            for variable, position in zip(variables, place, strict=True)
        )
        rows.append([*states, number_text(table.flat[entry], in_logs)])
    if is_long:
        rows.insert(1 + half, ["..."] * len(variables) + [f"({table.size - _MOST_ROWS:,} more)"])
    return rows


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells with their columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)


def as_text(variables: Sequence[Variable], table: Floats, in_logs: bool) -> str:
    return columns(rows_of(variables, table, in_logs))


def html_table(rows: Sequence[Sequence[str]], caption: str = "") -> str:
    """With the first row as its header."""
    lines = (
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
        for tag, cells in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    above = f"<caption>{html.escape(caption)}</caption>" if caption else ""
    return f"<table>{above}<tr>{'</tr><tr>'.join(lines)}</tr></table>" if rows else ""


def as_html(text: str, rows: Sequence[Sequence[str]] = (), markup: str = "") -> str:
    """Text, any markup of our own, and a table.

    The classes keep notebooks from reading $ as mathematics.
    """
    heading = f"<pre>{html.escape(text)}</pre>" if text else ""
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{markup}{html_table(rows)}</div>'
