"""What the readers of CRFsuite's and CRF++'s models share."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from pgm.cases.text import decoded
from pgm.documents import Document, Reader
from pgm.errors import FormatError, PGMError
from pgm.factors.variable import Variable
from pgm.runtime.ragged import Floats, Ints
from pgm.taggers.attributes.features import COLUMNS, LISTED
from pgm.taggers.attributes.templates import Template
from pgm.taggers.groups import GROUPS
from pgm.taggers.loglinear import CRF
from pgm.taggers.weights import Weights


@contextmanager
def reading(name: str, tool: str) -> Iterator[None]:
    try:
        yield
    except (PGMError, ValueError, IndexError, OverflowError, struct.error) as error:
        if isinstance(error, FormatError) and str(error).startswith(name):
            raise
        cause = error if isinstance(error, PGMError) else "it is cut short, or damaged"
        raise FormatError(f"{name} starts as a model of {tool}'s, but {cause}") from None


def decoded_names(file: str, names: list[bytes], encoding: str | None) -> list[str]:
    return "".join(decoded(file, [b"\0".join([b"-", *names])], encoding or "utf-8")).split("\0")[1:]


def tagger_of(
    labels: list[str],
    attributes: list[str],
    template: Template | None,
    groups: dict[int, tuple[Ints, Floats]],
) -> CRF:
    """By way of our own document, whose reader checks it. `groups` has keys and their weights."""
    n_weights = sum(len(keys) for keys, _ in groups.values())
    document: Document = {
        "markov_order": 1,
        "tokens": COLUMNS if template else LISTED,
        "template": template and template.text,
        "training": {"n_weights": n_weights, "history": [], "converged": True},
        "attributes": attributes,
        **{name: {"keys": [], "weights": []} for name in GROUPS},
    }
    for group, (keys, weights) in groups.items():
        order = keys.argsort(kind="stable")
        document[GROUPS[group]] = {"keys": keys[order], "weights": weights[order]}
    tagger = CRF(template=template.text if template else None)
    tagger.learnt = Weights.from_document(
        document, Reader("its weights"), Variable("label", labels)
    ).without_zeros()
    return tagger
