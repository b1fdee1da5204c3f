"""Taggers beside python-crfsuite on CoNLL-2000.

`--accuracy` compares our models and decoders on four corpora.
"""

import argparse
import tempfile
import time
from functools import partial

import pycrfsuite

import pgm
from tests.benchmarks.timing import Ratios, duration, peak_growth, seconds
from tests.data import DATA, corpus, words
from tests.naive import template_features

TEMPLATE = (DATA / "corpora/templates/chunking.template").read_text()
CORPORA = {
    "English EWT, accuracy": (
        "ud_en_ewt/en_ewt-ud-train.conllu.gz",
        "ud_en_ewt/en_ewt-ud-test.conllu.gz",
    ),
    "Vietnamese VTB, accuracy": (
        "ud_vi_vtb/vi_vtb-ud-train.conllu.gz",
        "ud_vi_vtb/vi_vtb-ud-test.conllu.gz",
    ),
    "CoNLL-2000, F1": ("conll2000/train.txt.gz", "conll2000/test.txt.gz"),
    "WNUT-17, F1": ("wnut17/wnut17train.conll.gz", "wnut17/emerging.test.annotated.gz"),
}


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def crfsuite(x, y, path, **settings):
    trainer = pycrfsuite.Trainer(params=settings, verbose=False)
    for sentence, labels in zip(x, y, strict=True):
        trainer.append(sentence, labels)
    trainer.train(path)
    return trainer.logparser.last_iteration["loss"]


def as_lists(x):
    return [template_features(TEMPLATE, sentence) for sentence in x]


def as_dicts(lists):
    return [
        [dict(name.split(":", 1) for name in token) for token in sentence] for sentence in lists
    ]


def speed(folder, with_l1):
    (x, y), (test_x, test_y) = map(corpus, CORPORA["CoNLL-2000, F1"])
    lists, test_lists = as_lists(x), as_lists(test_x)
    pgm.CRF().fit(lists[:300], y[:300]).predict(test_lists)
    print(
        f"training takes {peak_growth(lambda: pgm.CRF().fit(lists, y)) / 1e6:.0f} "
        "MB beyond its input"
    )
    table, notes = Ratios("CoNLL-2000 with the chunking template's features", "python-crfsuite"), []
    joint = [
        [f"{row[1]} {tag}" for row, tag in zip(*each, strict=True)]
        for each in zip(x, y, strict=True)
    ]
    for c1, c2, n, labels in [
        (0.0, 1.0, 500, y),
        (0.0, 0.1, 3000, y),
        (0.1, 0.1, 2000, y),
        (0.0, 1.0, 1200, joint),
        *[(1.0, 0.0, None, y)] * with_l1,
        (0.0, 1.0, None, y),
    ]:
        ours, our_time = timed(pgm.CRF(c1, c2).fit, lists[:n], labels[:n])
        loss, their_time = timed(
            partial(crfsuite, c1=c1, c2=c2), lists[:n], labels[:n], f"{folder}/m"
        )
        table.add(
            case := f"training on {len(y[:n]):,} sentences, {len(ours.classes_)} labels, "
            f"c1={c1:g}, c2={c2:g}",
            our_time,
            their_time,
        )
        f1 = pgm.metrics.entity_f1_score(test_y, ours.predict(test_lists)) if labels is y else 0
        notes.append(
            f"{case}: {ours.n_weights_:,} weights, objective {ours.objective_:.2f} ({loss:.2f}), "
            f"F1 {f1:.4f}"
        )
    theirs = pycrfsuite.Tagger()
    theirs.open(f"{folder}/m")
    by_template, dicts = pgm.CRF(template=TEMPLATE).fit(x, y), as_dicts(test_lists)
    for case, our_call, their_call in [
        (
            "tagging from lists",
            lambda _: ours.predict(test_lists),
            lambda _: list(map(theirs.tag, test_lists)),
        ),
        (
            "tagging from dicts",
            lambda _: ours.predict(dicts),
            lambda _: list(map(theirs.tag, dicts)),
        ),
        (
            "from columns",
            lambda _: by_template.predict(test_x),
            lambda _: list(map(theirs.tag, as_lists(test_x))),
        ),
        (
            "a sentence a call",
            lambda _: list(map(ours.predict_single, test_lists)),
            lambda _: list(map(theirs.tag, test_lists)),
        ),
    ]:
        table.add(case, seconds(our_call, 1, 2), seconds(their_call, 1, 2))
    print("", *notes, sep="\n")


def accuracy():
    (x, y), (test_x, test_y) = map(corpus, CORPORA["CoNLL-2000, F1"])
    everything = {"all_possible_states": True, "all_possible_transitions": True}
    tagger, taken = timed(pgm.CRF(c2=0.5, template=TEMPLATE, min_freq=3, **everything).fit, x, y)
    f1 = pgm.metrics.entity_f1_score(test_y, tagger.predict(test_x))
    print(
        f"as CRF++: {tagger.n_weights_:,} weights, objective {tagger.objective_:.2f}, F1 {f1:.4f}, "
        f"{duration(taken)}"
    )
    print(
        "\n| Viterbi / marginal decoding (training) | HMMTagger | MEMM | CRF |\n|---|---|---|---|"
    )
    for name, files in CORPORA.items():
        (x, y), (test_x, test_y), cells = *map(corpus, files), []
        for model in (pgm.HMMTagger, pgm.MEMM, pgm.CRF):
            tagger, taken = timed(model().fit, words(x), y)
            results = [
                pgm.metrics.evaluate(test_y, tagger.predict(words(test_x), each))
                for each in ("viterbi", "marginal")
            ]
            shares = [each.entities.f1 if "F1" in name else each.accuracy for each in results]
            cells.append(f"{100 * shares[0]:.2f} / {100 * shares[1]:.2f} ({duration(taken)})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    pgm.warm()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true")
    parser.add_argument(
        "--l1", action="store_true", help="also train with L1, which takes the peer some minutes"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        accuracy() if arguments.accuracy else speed(scratch, arguments.l1)
