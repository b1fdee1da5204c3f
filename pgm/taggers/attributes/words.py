"""The built-in features of bare words: a template over views of each word, none tied to a language.

A saved tagger names its attributes, so a view keeps its meaning for good. A new meaning needs a new
name.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter

import numpy as np

from pgm.runtime.ragged import Ints
from pgm.taggers.attributes.occurrences import Numbering, Occurrences
from pgm.taggers.attributes.templates import CodedTexts, Line, expanded

VALUE = (
    2.0  # of every attribute: on development sets, this suits the default penalty better than one
)
_REPEATS = re.compile(r"(.)\1+")
_CLASSES = {
    "Lu": "X",
    "Lt": "X",
    "Ll": "x",
    "Lo": "o",
    "Lm": "o",
    "Nd": "d",
    "Mn": "",
    "Mc": "",
    "So": "*",
}


@lru_cache(maxsize=2**14)
def _class_of(character: str) -> str:
    return _CLASSES.get(unicodedata.category(character), character)


def shape(word: str) -> str:
    """ "McCain-2" has the shape "XxXx-d"."""
    return _REPEATS.sub(itemgetter(1), "".join(map(_class_of, word)))


_OF_LOWER_CASE: dict[str, Callable[[str], str]] = {
    **{f"suffix{n}": itemgetter(slice(-n, None)) for n in range(1, 6)},
    **{f"prefix{n}": itemgetter(slice(n)) for n in range(1, 5)},
}
_ATTRIBUTES = """
    word lower shape suffix1 suffix2 suffix3 suffix4 suffix5 prefix1 prefix2 prefix3 prefix4
    lower[-2] lower[-1] lower[+1] lower[+2] shape[-1] shape[+1]
    suffix2[-1] suffix2[+1] suffix3[-1] suffix3[+1]
    lower[-1]|lower lower|lower[+1] shape[-1]|shape shape|shape[+1]
"""


def _line(name: str) -> Line:
    views = [part.removesuffix("]").partition("[") for part in name.split("|")]
    return Line(
        [f"{name}=", *["|"] * (len(views) - 1), ""],
        [(int(offset or 0), view) for view, _, offset in views],
    )


_LINES = [Line(["bias"], []), *map(_line, _ATTRIBUTES.split())]


def of_words(words: list[str], starts: Ints, number: Numbering) -> Occurrences:
    codes, texts = CodedTexts.of(words)
    lower = [text.lower() for text in texts]
    views = {"word": texts, "lower": lower, "shape": list(map(shape, texts))}
    views |= {name: list(map(view, lower)) for name, view in _OF_LOWER_CASE.items()}
    found = expanded(
        _LINES, {name: CodedTexts(codes, each) for name, each in views.items()}, starts, number
    )
    return found._replace(values=np.full(len(found.attributes), VALUE))
