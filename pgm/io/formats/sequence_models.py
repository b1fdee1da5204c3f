"""HMMs and taggers as files of pgm's own format. `docs/json.md` describes them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pgm.chains import constraints
from pgm.chains.hmm import HMM
from pgm.chains.stored_hmm import hmm_document, read_hmm
from pgm.documents import Document, Reader, check_keys, labels_in, plain
from pgm.errors import FormatError, InvalidModel
from pgm.taggers.hmm_tagger import HMMTagger
from pgm.taggers.loglinear import CRF
from pgm.taggers.memm import MEMM
from pgm.taggers.tagger import Tagger

TAGGERS: dict[str, type[Tagger]] = {each.kind: each for each in (CRF, MEMM, HMMTagger)}
SequenceModel = HMM | Tagger

# Parameters that a file does not carry: those of the machine, and one that is saved as text.
_NOT_SAVED = ("max_memory", "n_jobs", "executor", "verbose", "template")


def as_document(model: HMM | Tagger) -> Document:
    if isinstance(model, HMM):
        return hmm_document(model, plain)
    parameters = {name: _parameter(getattr(model, name)) for name in _saved(TAGGERS[model.kind])}
    return model.learnt_document(plain, column=model.column, parameters=parameters)


def _saved(kind: type[Tagger]) -> list[str]:
    return [name for name in kind.defaults() if name not in _NOT_SAVED]


def _parameter(value: Any) -> Any:
    if callable(value):
        raise FormatError(
            "segment_features is a function, and a model file holds no code; pickle the tagger"
        )
    if isinstance(value, Mapping):
        return {str(name): _parameter(each) for name, each in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, Iterable) and not isinstance(value, str | os.PathLike):
        return list(map(_parameter, value))
    return plain(value)


def read_sequence_model(document: Document, reader: Reader) -> HMM | Tagger:
    with reader.at(f"in the {document['kind']}"):
        if document["kind"] == "hmm":
            return read_hmm(object.__new__(HMM), document, reader)
        kind = TAGGERS[document["kind"]]
        tagger = kind(**_parameters_in(document, kind))
        tagger.learn_from(document, reader)
        constraints.read(tagger.learnt.labels, tagger.constraints)
        if not isinstance(document["column"], str | int | None):
            raise InvalidModel("the column must be text, a number or null")
        tagger.column = document["column"]
    if template := document.get("template"):
        tagger.set_params(template=template.rstrip("\n") + "\n")
    return tagger


def _parameters_in(document: Document, kind: type[Tagger]) -> dict[str, Any]:
    parameters = dict(document["parameters"])
    check_keys(parameters, _saved(kind))
    if isinstance(pairs := parameters.get("constraints"), list) and np.array(pairs, object).size:
        is_mask = all(isinstance(entry, bool) for row in pairs for entry in row)
        parameters["constraints"] = pairs if is_mask else labels_in(pairs)
    if isinstance(parameters.get("transition_attributes"), list):
        parameters["transition_attributes"] = tuple(parameters["transition_attributes"])
    return parameters
