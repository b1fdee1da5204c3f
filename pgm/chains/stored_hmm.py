"""An HMM as a document of pgm's own format, and the way back."""

from typing import TYPE_CHECKING, Any

from pgm.chains.emissions import KINDS
from pgm.chains.emissions.categorical import Categorical
from pgm.chains.emissions.kind import Emissions, Parametric
from pgm.documents import HEADING, Document, Reader, Spelling, check_keys, headed, labels_in
from pgm.factors.variable import Variable

if TYPE_CHECKING:
    from pgm.chains.hmm import HMM


def hmm_document(hmm: "HMM", spell: Spelling) -> Document:
    """Emissions that are code, and not numbers, are left out."""
    document = {"kind": "hmm", "states": spell(hmm.states)}
    document |= {"start": hmm.start, "transitions": hmm.transitions}
    if hmm.stop is not None:
        document["stop"] = hmm.stop
    if hmm.missing:
        document["missing"] = spell(hmm.missing)
    if isinstance(hmm.emitter, Parametric) and type(hmm.emitter) in KINDS.values():
        document |= hmm.emitter.as_document(spell)
    return headed(document)


def hmm_arguments(
    document: Document, reader: Reader, emissions: Emissions | None = None
) -> dict[str, Any]:
    """Those of the constructor. `emissions` stands for any that the document leaves out."""
    keys = [*HEADING, "states", "start", "transitions", "stop", "missing"]
    hidden = Variable("state", labels_in(document["states"]))
    if emissions is None:
        kinds = (kind for kind in KINDS.values() if kind.document_keys[0] in document)
        kind = next(kinds, Categorical)
        check_keys(document, [*keys, *kind.document_keys])
        emissions = kind.from_document(document, reader, hidden)
    return {
        "start": reader.array(document["start"]),
        "transitions": reader.array(document["transitions"]),
        "emissions": emissions,
        "stop": reader.array(document["stop"]) if "stop" in document else None,
        "states": hidden.states,
        "missing": labels_in(document.get("missing", [])),
    }
