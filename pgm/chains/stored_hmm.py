"""An HMM as a document of pgm's own format, and the way back."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pgm.chains.emissions import Categorical, Emissions, Gaussian
from pgm.chains.emissions.kind import from_kind_document, kind_document
from pgm.chains.moves import Moves, hmm_table
from pgm.documents import HEADING, Document, Reader, Spelling, check_keys, headed, labels_in
from pgm.factors.variable import Variable

if TYPE_CHECKING:
    from pgm.chains.hmm import HMM

_KEYS = [*HEADING, "states", "start", "transitions", "edges", "stop", "missing", "durations"]


def hmm_document(hmm: "HMM", spell: Spelling, with_emissions: bool = True) -> Document:
    document: Document = {"kind": "hmm", "states": spell(hmm.states), "start": hmm.start}
    if (moves := hmm.moves).is_shown_sparse:
        ends = {"sources": moves.edges.sources, "targets": moves.edges.targets}
        document["edges"] = ends | {"probabilities": moves.probabilities}
    else:
        document["transitions"] = hmm.transitions
    optional = {"stop": hmm.stop, "durations": hmm.durations, "missing": spell(hmm.missing) or None}
    document |= {key: value for key, value in optional.items() if value is not None}
    if hmm.n_fitted is not None:
        document["n_parameters"] = hmm.n_fitted
    if with_emissions and type(hmm.emitter) in (Categorical, Gaussian):
        document |= hmm.emitter.as_document(spell)
    elif with_emissions:
        document["emitter"] = kind_document(hmm.emitter, spell)
    return headed(document)


def read_hmm(
    hmm: "HMM", document: Document, reader: Reader, emissions: Emissions | None = None
) -> "HMM":
    """Into one that is not set up yet. `emissions` stands for any that the document leaves out."""
    hidden = Variable("state", labels_in(document["states"]))
    others = {key: each for key, each in document.items() if key not in (*_KEYS, "n_parameters")}
    if "emitter" in others:
        check_keys(others, ["emitter"])
        emissions = from_kind_document(others["emitter"], reader, hidden)
    elif emissions is None:
        kind = Gaussian if "means" in others else Categorical
        emissions = kind.from_document(others, reader, hidden)
    stop, durations = (
        reader.array(document[key]) if key in document else None for key in ("stop", "durations")
    )
    transitions: Any
    if (edges := document.get("edges")) is None or "transitions" in document:
        check_keys({key: None for key in document if key == "edges"}, ["transitions"])
        transitions = reader.array(document["transitions"])
    else:
        ends = reader.array(edges["sources"], np.int64), reader.array(edges["targets"], np.int64)
        stop = None if stop is None else hmm_table([hidden], stop, "stop")
        transitions = Moves.of_entries(hidden, *ends, reader.array(edges["probabilities"]), stop)
    missing, start = labels_in(document.get("missing", [])), reader.array(document["start"])
    hmm.set_up(hidden, start, transitions, emissions, stop, None, durations)
    hmm.missing = tuple(missing)
    hmm.n_fitted = None if "n_parameters" not in document else int(document["n_parameters"])
    return hmm
