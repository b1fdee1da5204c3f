"""HMMs and taggers as documents of pgm's own format. `docs/json.md` describes them."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from pgm.chains import constraints
from pgm.chains.gaussian import Gaussian
from pgm.chains.hmm import HMM
from pgm.errors import FormatError, InvalidModel, listing
from pgm.factors.variable import Variable
from pgm.io.archive import array_in
from pgm.io.document import Reader, check_keys, labels_in, plain
from pgm.learn.em import Report
from pgm.taggers.features import COLUMNS, LISTED, WORDS, Features
from pgm.taggers.hmm import Counted, HMMTagger
from pgm.taggers.linear import EDGES, GROUPS, N_LABELS_SEEN
from pgm.taggers.loglinear import CRF
from pgm.taggers.memm import MEMM
from pgm.taggers.tagger import Tagger
from pgm.taggers.templates import Template
from pgm.taggers.vocabulary import Names, Vocabulary
from pgm.taggers.weights import Weights

TAGGERS: dict[str, type[Tagger]] = {"crf": CRF, "memm": MEMM, "hmm_tagger": HMMTagger}
_OF_THE_MACHINE = ("max_memory", "n_jobs", "executor", "verbose")  # parameters that a file does not carry
_TOP = ["format", "version", "kind"]
_LARGEST_WEIGHT = 1e100
_MOST_TRANSITIONS = 100_000_000
SequenceModel = HMM | Tagger
ArrayReader = Callable[[Any, type], Any]


def as_document(model: HMM | Tagger) -> dict[str, Any]:
    if isinstance(model, HMM):
        return _of_hmm(model)
    learnt, kind = model.learnt, next(word for word, each in TAGGERS.items() if isinstance(model, each))
    parameters = {name: getattr(model, name) for name in TAGGERS[kind].defaults() if name not in _OF_THE_MACHINE}
    document = {"kind": kind, "labels": plain(learnt.labels.states), "column": model.column, "parameters": parameters}
    if isinstance(learnt, Counted):
        document |= {"words": learnt.words, "emissions": learnt.emissions, "steps": learnt.steps}
    else:
        features = learnt.features
        del parameters["template"]
        document |= {
            "markov_order": learnt.order,
            "tokens": features.kind,
            "template": features.template and features.template.text,
            "training": {
                "n_weights": learnt.n_trained,
                "history": learnt.report.history,
                "converged": learnt.report.converged,
            },
            "attributes": features.attributes,
            **{name: {"keys": learnt.keys[n], "weights": learnt.values[n]} for n, name in enumerate(GROUPS)},
        }
    parameters.update({name: _parameter(value) for name, value in parameters.items()})
    return document


def _parameter(value: Any) -> Any:
    if isinstance(value, Iterable) and not isinstance(value, str | os.PathLike):
        return list(map(_parameter, sorted(value, key=repr) if isinstance(value, set | frozenset) else value))
    return plain(value)


def _of_hmm(hmm: HMM) -> dict[str, Any]:
    document = {"kind": "hmm", "states": plain(hmm.states), "start": hmm.start, "transitions": hmm.transitions}
    if hmm.stop is not None:
        document["stop"] = hmm.stop
    if hmm.missing:
        document["missing"] = plain(hmm.missing)
    if hmm.symbols is not None:
        return document | {"symbols": plain(hmm.symbols), "emissions": hmm.emissions}
    if not isinstance(hmm.emissions, Gaussian):
        raise FormatError("this HMM's emissions are a function, and a model file holds no code")
    if hmm.emissions.coordinates is not None:
        document["coordinates"] = plain(hmm.emissions.coordinates)
    return document | {"means": hmm.emissions.means, "variances": hmm.emissions.variances}


def read_sequence_model(reader: Reader, document: dict[str, Any], members: dict[str, bytes]) -> HMM | Tagger:
    def array(value: Any, dtype: type) -> Any:
        return array_in(value, members, dtype)

    with reader.at(f"in the {document['kind']}"):
        if document["kind"] == "hmm":
            return _read_hmm(document, partial(array, dtype=float))
        labels, kind = Variable("label", labels_in(document["labels"])), TAGGERS[document["kind"]]
        parameters = dict(document["parameters"])
        check_keys(parameters, [name for name in kind.defaults() if name not in (*_OF_THE_MACHINE, "template")])
        if isinstance(pairs := parameters.get("constraints"), list) and np.array(pairs, object).size:
            is_mask = all(isinstance(entry, bool) for row in pairs for entry in row)
            parameters["constraints"] = pairs if is_mask else labels_in(pairs)
        if isinstance(parameters.get("transition_attributes"), list):
            parameters["transition_attributes"] = tuple(parameters["transition_attributes"])
        tagger = kind(**parameters)
        constraints.read(labels, tagger.constraints)
        if not isinstance(document["column"], str | int | None):
            raise InvalidModel("the column must be text, a number or null")
        tagger.column = document["column"]
        if kind is HMMTagger:
            tagger.learnt = _read_counts(document, labels, array)
            return tagger
    tagger.learnt = _read_weights(reader, document, labels, array)
    return tagger.set_params(template=document["template"] and document["template"].rstrip("\n") + "\n")


def _read_hmm(document: dict[str, Any], array: Callable[[Any], Any]) -> HMM:
    emitted = ["symbols", "emissions"] if "emissions" in document else ["means", "variances", "coordinates"]
    check_keys(document, [*_TOP, "states", "start", "transitions", "stop", "missing", *emitted])
    tables = {key: array(document[key]) for key in ("start", "transitions", "stop") if key != "stop" or key in document}
    if "emissions" in document:
        tables |= {"emissions": array(document["emissions"]), "symbols": labels_in(document["symbols"])}
    else:
        coordinates = labels_in(document["coordinates"]) if "coordinates" in document else None
        tables["emissions"] = Gaussian(array(document["means"]), array(document["variances"]), coordinates)
    return HMM(states=labels_in(document["states"]), missing=labels_in(document.get("missing", [])), **tables)


def _read_counts(document: dict[str, Any], labels: Variable, array: ArrayReader) -> Counted:
    check_keys(document, [*_TOP, "labels", "column", "parameters", "words", "emissions", "steps"])
    words, emissions, steps = (
        _vocabulary(document, "words").names.tolist(),
        array(document["emissions"], float),
        array(document["steps"], float),
    )
    if emissions.shape != (len(words), labels.size) or steps.shape not in [(labels.size + 1,) * n for n in (2, 3)]:
        raise InvalidModel("emissions needs a row a word, and each axis of steps one more entry than there are labels")
    if not all(((each >= 0.0) & (each < _LARGEST_WEIGHT)).all() and each.any() for each in (emissions, steps)):
        raise InvalidModel("counts must be finite, not negative, and not all zero")
    return Counted(labels, words, emissions, steps)


def _read_weights(reader: Reader, document: dict[str, Any], labels: Variable, array: ArrayReader) -> Weights:
    with reader.at(f"in the {document['kind']}"):
        own = ["markov_order", "tokens", "template", "training", "attributes", *GROUPS]
        check_keys(document, [*_TOP, "labels", "column", "parameters", *own])
        order, tokens, text = document["markov_order"], document["tokens"], document["template"]
        if type(order) is not int or order not in range(3) or labels.size ** (order + 1) > _MOST_TRANSITIONS:
            raise InvalidModel(f"markov_order is 0, 1 or 2, with at most {_MOST_TRANSITIONS:,} transitions")
        if tokens not in (WORDS, LISTED, COLUMNS) or (tokens == COLUMNS) != isinstance(text, str):
            raise InvalidModel(f"tokens is one of {listing([WORDS, LISTED, COLUMNS])}, and the last has a template")
        features = Features(tokens, None if text is None else Template(text), _vocabulary(document, "attributes"))
        training = document["training"]
        report = Report(tuple(map(float, training["history"])), bool(training["converged"]))
        weights = Weights(labels, order, features, [], [], int(training["n_weights"]), report)
    for group, name in enumerate(GROUPS):
        with reader.at(name):
            keys, values = array(document[name]["keys"], np.int64), array(document[name]["weights"], float)
            n_rows = (len(features.vocabulary) if group <= EDGES else 1) * (N_LABELS_SEEN[group] <= order + 1)
            if keys.ndim != 1 or keys.shape != values.shape or not (abs(values) < _LARGEST_WEIGHT).all():
                raise InvalidModel("each key needs one finite weight")
            bounded = np.concatenate([[-1], keys, [n_rows * weights.width(group)]])
            if not (bounded[1:] > bounded[:-1]).all():
                raise InvalidModel(f"the keys must ascend from 0, and stay below {bounded[-1]:,}")
            weights.keys.append(keys)
            weights.values.append(values)
    return weights


def _vocabulary(document: dict[str, Any], key: str) -> Vocabulary:
    texts = document[key]
    if not isinstance(texts, list) or not set(map(type, texts)) <= {str}:
        raise InvalidModel(f"{key} must be a list of texts")
    if len(vocabulary := Vocabulary(Names.of(texts))) < len(texts):
        raise InvalidModel(f"{key} has a text twice")
    return vocabulary
