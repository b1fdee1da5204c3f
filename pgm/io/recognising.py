"""Which format a corpus is in, judged from its first lines.

Where that is in doubt, the user is asked.
"""

import os
import re
from itertools import zip_longest

from pgm.chains.entities import OUTSIDE, tags_of
from pgm.errors import FormatError

_LINES_JUDGED = 2000
_MANY_LABELS = 50
# Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words.
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
_SHORTEST_SENTENCE, _LONGEST_WORD = 4, 20  # in such characters


def format_of(name: str, lines: list[str]) -> str:
    lines, file_name = lines[:_LINES_JUDGED], os.path.basename(name).lower()
    rows = [line.strip(" \t").split("\t") for line in lines if not line.startswith("#")]
    is_numbered = bool(rows) and len(rows[0]) == 10 and re.fullmatch(r"1|1-[0-9]+|0\.1", rows[0][0])
    if is_numbered or ".conllu" in file_name or lines[0].startswith(("# sent_id", "# newdoc")):
        return "conllu"
    if "crfsuite" in file_name or any(re.fullmatch(r"@weight:\S+\s*", line) for line in lines):
        return "crfsuite"
    rows = [row for row in rows if len(row) > 1]
    is_label_first = _is_label_first(rows) if rows else False
    if is_label_first is None:
        raise FormatError(
            f"{name} could have a word first and its label last, "
            "or CRFsuite's label first and then attributes; "
            'say which with format="columns" or format="crfsuite" (--format)'
        )
    return "crfsuite" if is_label_first else "columns"


def _is_label_first(rows: list[list[str]]) -> bool | None:
    """Labels repeat, and often look like B-NP.

    Attributes often look like name=value, and vary in number.
    """
    firsts, lasts = {row[0] for row in rows}, {row[-1] for row in rows}
    cells = [cell for row in rows for cell in row[1:]]
    share_of_attributes = sum(bool(re.search(".[:=]", cell)) for cell in cells) / len(cells)
    has_attributes = share_of_attributes > 0.25
    is_ragged = len(set(map(len, rows))) > 1
    if _are_tags(lasts):
        return None if _are_tags(firsts) and has_attributes else False
    if _are_tags(firsts) and (has_attributes or is_ragged or len(firsts) < len(lasts)):
        return True
    if not has_attributes:
        return (
            None
            if len(lasts) > max(_MANY_LABELS, 4 * len(firsts)) and len(firsts) < _MANY_LABELS / 2
            else False
        )
    most_varied = max(len(set(column) - {None}) for column in list(zip_longest(*rows))[1:])
    if len(firsts) < most_varied or (is_ragged and len(firsts) == most_varied):
        return True
    if len(firsts) > len(lasts) and len(firsts) > most_varied and not is_ragged:
        return False
    return True if share_of_attributes == 1.0 and len(cells) > len(rows) else None


def _are_tags(cells: set[str]) -> bool:
    tags = tags_of(cells).values()
    return (
        all(tags)
        and set(tags) != {OUTSIDE}
        and all(cell[0].isupper() or len(cell) > 2 for cell in cells)
    )


def check_spaced(name: str, lines: list[str]) -> None:
    """Plain text must have spaces between its words."""
    lines = lines[:_LINES_JUDGED]
    n_whole = sum(
        len(line.split()) == 1 and len(re.findall(_UNSPACED, line)) >= _SHORTEST_SENTENCE
        for line in lines
    )
    long_word = f"{_UNSPACED}{{{_LONGEST_WORD}}}"
    if 2 * n_whole > len(lines) or any(re.search(long_word, line) for line in lines):
        raise FormatError(
            f"{name} has no spaces between its words; "
            "put them in, or tag each character with --format characters"
        )
