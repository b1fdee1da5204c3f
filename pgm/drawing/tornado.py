"""Bars on either side of a posterior: how far each entry or finding moves it."""

from typing import NamedTuple

from pgm.drawing.picture import BAR, INK, MARK, Picture, text
from pgm.inference.explaining import Findings
from pgm.inference.questions.sensitivity import Sensitivity

_WIDTH, _HEIGHT, _MOST_BARS = 300, 12, 20  # points, and rows
_LONGEST_LABEL = 120


class _Bar(NamedTuple):
    label: str
    ends: list[tuple[float, str]]  # posteriors, each with its colour
    note: str


def draw_sensitivity(found: Sensitivity) -> Picture:
    entries = sorted(found.ranked(12), key=lambda each: -abs(each.high - each.low))
    bars = [
        _Bar(
            f"{each.label}: {each.span[0]:.3g} to {each.span[1]:.3g}",
            [(each.low, MARK), (each.high, BAR)],
            f"{each.low:.3g} to {each.high:.3g}",
        )
        for each in entries
    ]
    return _tornado(
        found.heading, found.posterior, bars, "red: the entry is lower; blue: it is higher"
    )


def draw_findings(found: Findings) -> Picture:
    conflicting = set(found.conflicting)
    bars = [
        _Bar(
            each.label + " (conflicts)" * (name in conflicting),
            [(each.without, BAR if each.weight > 0 else MARK)],
            f"{each.without:.3g} without it",
        )
        for name, each in list(found.items())[:_MOST_BARS]
    ]
    key = "blue: the finding raises it; red: it lowers it"
    return _tornado(found.heading, found.posterior, bars, key)


def _tornado(heading: str, centre: float, bars: list[_Bar], key: str) -> Picture:
    ends = [centre, *(end for bar in bars for end, _ in bar.ends)]
    scale = _WIDTH / (max(ends) - min(ends) or 1.0)
    left, right = (round(scale * each) + 2 for each in (centre - min(ends), max(ends) - centre))
    rows = [f'<TD COLSPAN="5"><B>{text(heading, _LONGEST_LABEL)}</B></TD>']
    for label, own, note in bars:
        (low, low_colour), (high, high_colour) = min(own), max(own)
        cells = [
            f'<TD ALIGN="RIGHT">{text(label, _LONGEST_LABEL)}  </TD>',
            _side(left, round(scale * max(centre - low, 0.0)), low_colour, is_left=True),
            f'<TD WIDTH="1" BGCOLOR="{INK}"></TD>',
            _side(right, round(scale * max(high - centre, 0.0)), high_colour, is_left=False),
            f'<TD ALIGN="LEFT">  {text(note)}</TD>',
        ]
        rows.append("".join(cells))
    rows.append(
        f'<TD COLSPAN="5"><FONT POINT-SIZE="10">{key if bars else "nothing moves it"}</FONT></TD>'
    )
    table = "</TR><TR>".join(row.replace("<TD ALIGN", '<TD CELLPADDING="3" ALIGN') for row in rows)
    picture = Picture("dot", False)
    picture.add_node("chart", f'<TABLE BORDER="0" {_TIGHT}><TR>{table}</TR></TABLE>', shape="plain")
    return picture


_TIGHT = 'CELLSPACING="0" CELLPADDING="0"'


def _side(room: int, length: int, colour: str, is_left: bool) -> str:
    parts = [(length, colour), (room - length, "white")][:: -1 if is_left else 1]
    cells = "".join(
        f'<TD WIDTH="{width}" HEIGHT="{_HEIGHT}" BGCOLOR="{own}"></TD>'
        for width, own in parts
        if width
    )
    size = f'FIXEDSIZE="TRUE" WIDTH="{room}" HEIGHT="{_HEIGHT}"'
    return f'<TD><TABLE BORDER="0" {_TIGHT} {size}><TR>{cells}</TR></TABLE></TD>'
