"""Learn a network, its graph too, from a CSV file of cases."""

import csv
from argparse import ArgumentParser, Namespace
from typing import Any

import pgm
from pgm.cases.formulas import is_number
from pgm.cli import options
from pgm.cli.notation import read_structure
from pgm.errors import InvalidQuestion
from pgm.io.files import check_destination, save
from pgm.learn.structure.learning import learn_network
from pgm.models.dgm import DGM


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="CASES", help="a CSV file with a header")
    add("-o", "--output", required=True, metavar="FILE", help="for the network")
    add(
        "--require",
        action="append",
        default=[],
        metavar="A->B",
        help="arcs that it must have; repeatable",
    )
    add(
        "--forbid",
        action="append",
        default=[],
        metavar="A->B",
        help="arcs that it must not have; repeatable",
    )
    add(
        "--tier",
        action="append",
        default=[],
        metavar="A,B,...",
        help="no arc leads to an earlier tier; repeatable",
    )
    add("--max-parents", type=int, metavar="N")
    add("--score", type=str.lower, choices=["bic", "bdeu"], help="default: bic")
    add("--equivalent-sample-size", type=float, metavar="N", help="of bdeu (default: 1)")
    add("--effort", type=float, help="of the search, from 0 (default: 1)")
    add(
        "--bins",
        action="append",
        default=[],
        metavar="N | NAME=N | NAME=EDGE,EDGE,... | NAME=none",
        help="repeatable",
    )
    add("--bootstrap", type=int, metavar="N", help="resamples, for each arc's confidence")
    add("--pseudocount", type=float, help="joins each count (default: 1)")
    add("--seed", type=int, help="default: 0")
    add("--picture", metavar="FILE", help="to draw the network in")
    add("--encoding", help="of a file that does not say its own (default: utf-8)")
    options.add_cases(parser)
    options.add_jobs(parser)


def run(arguments: Namespace) -> None:
    check_destination(DGM(), arguments.output)
    names = [
        "max_parents",
        "score",
        "equivalent_sample_size",
        "effort",
        "bootstrap",
        "pseudocount",
        "seed",
    ]
    settings = options.given_in(arguments, [*names, "encoding", *options.CASE_OPTIONS])
    settings["states"] = _by_name(arguments.states or [], "--states")
    net = learn_network(
        arguments.data,
        _arcs(arguments.require),
        _arcs(arguments.forbid),
        list(map(_words, arguments.tier)),
        bins=_bins(arguments.bins),
        n_jobs=arguments.jobs,
        **settings,
    )
    save(net, arguments.output)
    print(repr(net.report).strip("<>"))
    reversible, confidence = set(net.report.reversible), net.report.confidence
    for arc in net.structure.edges():
        notes = [f"in {confidence[arc]:.0%} of resamples"] if confidence else []
        notes += ["reversible"] * (arc in reversible)
        print(f"{arc[0]} -> {arc[1]}" + (f"  ({', '.join(notes)})" if notes else ""))
    if arguments.picture:
        pgm.draw(net).save(arguments.picture)


def _words(text: str) -> list[str]:
    return [each.strip() for each in next(csv.reader([text], skipinitialspace=True), [])]


def _arcs(texts: list[str]) -> list[tuple[str, str]]:
    arcs: list[tuple[str, str]] = []
    for text in texts:
        structure = read_structure(text).structure
        if not structure.is_directed or not all(map(structure.adjacent, structure.names)):
            raise InvalidQuestion(f"expected arcs such as A->B, not {text!r}")
        arcs += structure.edges()
    return arcs


def _by_name(texts: list[str], option: str) -> dict[str, list[str]]:
    found = {}
    for text in texts:
        name, sign, values = text.partition("=")
        if not sign or name.strip() in found:
            raise InvalidQuestion(f"{option} takes NAME=VALUES, once for each name, not {text!r}")
        found[name.strip()] = _words(values)
    return found


def _bins(texts: list[str]) -> Any:
    if len(texts) == 1 and texts[0].isdecimal():
        return int(texts[0])
    bins: dict[str, Any] = {}
    for name, words in _by_name(texts, "--bins").items():
        if [each.lower() for each in words] == ["none"]:
            bins[name] = None
        elif len(words) == 1 and words[0].isdecimal():
            bins[name] = int(words[0])
        elif all(is_number(each) or each.lstrip("+-") == "inf" for each in words):
            bins[name] = list(map(float, words))
        else:
            raise InvalidQuestion(
                f"the bins of {name} are a count, edges or none, not {','.join(words)!r}"
            )
    return bins
