"""Options that several commands share, and how typed text becomes a model's names and states."""

import csv
import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pgm
from pgm.cases.formulas import is_number
from pgm.cases.rows import Reading
from pgm.cli.notation import is_structure, read_structure, split_claim
from pgm.engine.planning.greedy import HEURISTICS
from pgm.errors import Interrupted, InvalidQuestion, extra
from pgm.factors.coding import GAP, USUAL_MARKS
from pgm.factors.spelling import Labels
from pgm.factors.variable import Name, State, unknown_variable
from pgm.io.files import load
from pgm.io.formats.uai import load_evidence
from pgm.limits import MAX_WORK
from pgm.models.dgm import DGM
from pgm.models.model import Model
from pgm.results import GraphExplanation

INTERRUPTED = 130  # the exit status that shells give for Ctrl-C

_METHODS: dict[str, tuple[str, list[str]]] = {
    "exact": (
        "VariableElimination",
        ["order", "max_memory", "max_work", "jobs", "scheduler", "device"],
    ),
    "loopy-bp": ("LoopyBP", ["damping", "max_iterations"]),
    "mini-bucket": ("MiniBucket", ["order", "max_entries", "max_iterations", "max_memory"]),
    "monte-carlo": (
        "MonteCarlo",
        ["time_limit", "samples", "seed", "max_entries", "max_memory", "jobs", "scheduler"],
    ),
}
# An exact argmax takes its time limit itself.
ENGINE_OPTIONS = sorted({name for _, names in _METHODS.values() for name in names} - {"time_limit"})
CASE_OPTIONS = ["missing", "header", "ignore", "weights", "states"]


def given_in(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of these options that were typed. None of them has a default of its own."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def refuse(arguments: Namespace, names: Iterable[str], reason: str) -> None:
    """An option that would have no effect is an error."""
    for name in given_in(arguments, names):
        raise InvalidQuestion(f"--{name.replace('_', '-')} {reason}")


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help='a model file, example:garden, or a structure like "A->C<-B; C->D"',
    )
    parser.add_argument("--encoding", help="of any file that does not say its own (default: utf-8)")
    parser.add_argument("--model-encoding", metavar="ENCODING", help="where the model's is another")


def load_model(arguments: Namespace) -> Any:
    """pgm writes JSON in UTF-8, so beside a file of cases `--encoding` is not for that."""
    has_cases = getattr(arguments, "rows", None) or getattr(arguments, "data", None)
    has_others = any(getattr(arguments, name, None) for name in ("evidence", "query", "claims"))
    if arguments.model_encoding and not (has_cases or has_others):
        refuse(arguments, ["encoding"], "has no file left to read, beside --model-encoding")
    is_json = arguments.model.lower().removesuffix(".gz").endswith(".json")
    shared = None if has_cases and is_json else arguments.encoding
    return load(arguments.model, encoding=arguments.model_encoding or shared)


def add_jobs(parser: ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, metavar="N", help="threads (default: one a core)")


def add_max_memory(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-memory", metavar="SIZE", help="default: 4GB, or half of the memory if that is less"
    )


def add_engine(parser: ArgumentParser) -> None:
    parser.add_argument("--order", help=f"auto (default), {', '.join(HEURISTICS)}, or names: A,B,C")
    add_jobs(parser)
    add_max_memory(parser)
    add_max_work(parser)


def add_max_work(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-work", type=float, metavar="N", help=f"multiply-adds (default: {MAX_WORK:g})"
    )


def add_methods(parser: ArgumentParser) -> None:
    """The ways past a model that is too wide."""
    parser.add_argument(
        "--method", choices=_METHODS, default="exact", type=_method_name, help="default: exact"
    )
    parser.add_argument(
        "--max-entries",
        type=int,
        metavar="N",
        help="of a table that mini-bucket or monte-carlo makes",
    )
    parser.add_argument("--max-iterations", type=int, metavar="N", help="of an approximate method")
    parser.add_argument("--damping", type=float, help="of loopy-bp (default: rises as needed)")
    parser.add_argument(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help="for monte-carlo; or for an argmax, the best found by then",
    )
    parser.add_argument("--samples", type=int, metavar="N", help="for monte-carlo to draw")
    parser.add_argument("--seed", type=int, metavar="N", help="of monte-carlo (default: 0)")
    parser.add_argument("--device", help="for the large steps of exact elimination, such as cuda")
    add_scheduler(parser)


def _method_name(text: str) -> str:
    return text.lower().replace("_", "-")


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="of a Dask cluster, to share the work"
    )


@contextmanager
def connected(arguments: Namespace) -> Iterator[None]:
    """Give the arguments an `executor` for as long as the command runs."""
    arguments.executor = None
    if not getattr(arguments, "scheduler", None):
        yield
        return
    try:
        arguments.executor = extra("distributed", "--scheduler", "dask").Client(
            arguments.scheduler, timeout=10
        )
    except ValueError as error:
        raise InvalidQuestion(
            f"cannot use the scheduler {arguments.scheduler!r}: {error}"
        ) from None
    with arguments.executor:
        yield


def add_evidence(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--given",
        action="append",
        default=[],
        metavar="NAME=STATE",
        help="an observation, or one of several states: NAME=A,B or NAME!=A; repeatable",
    )
    parser.add_argument(
        "--likelihood",
        action="append",
        default=[],
        metavar="NAME=W,W,...",
        help="soft evidence: a weight a state",
    )
    parser.add_argument("--evidence", metavar="FILE", help="observations in a UAI evidence file")


def add_cases(parser: ArgumentParser) -> None:
    """The options of every command that reads a CSV file."""
    add = parser.add_argument
    add(
        "--missing",
        action="append",
        metavar="MARK",
        help="marks a missing value, in place of NA, ? and the like",
    )
    add("--header", type=int, metavar="LINE", help="the header's line, from 1 (default: found)")
    add("--ignore", action="append", metavar="COLUMN", help="a column to leave out; repeatable")
    add("--weights", metavar="COLUMN", help="has the rows' weights (default: NumCases or _weight)")
    add(
        "--states",
        action="append",
        metavar="NAME=A,B,...",
        help="a variable's states, in order; repeatable",
    )


class Typed:
    """A loaded model, addressed by the text of its names and states."""

    def __init__(self, arguments: Namespace, intervenes: bool = True) -> None:
        self._arguments = arguments
        is_typed = is_structure(arguments.model) and not os.path.exists(arguments.model)
        looks_like_edges = re.fullmatch(r"\w+( ?- ?\w+)+", arguments.model)
        if not is_typed and looks_like_edges and not os.path.exists(arguments.model):
            raise InvalidQuestion(
                f"there is no file {arguments.model}; in a typed structure, an edge is ->, <- or --"
            )
        if is_typed:
            refuse(arguments, ["model_encoding"], "is for a file, and not for a typed structure")
        model = read_structure(arguments.model) if is_typed else load_model(arguments)
        if not isinstance(model, Model):
            raise InvalidQuestion(
                f"{arguments.model} holds a {type(model).__name__}, but this command takes a graph"
            )
        self.model: Model = model
        self._names = {str(name): name for name in self.model.structure.names}
        if intervenes and getattr(arguments, "do", None):
            if not isinstance(model, DGM):
                raise InvalidQuestion("--do needs a DGM, since only arrows tell of causes")
            self.model = model.do(self.findings(arguments.do))

    def name(self, text: str) -> Name:
        if text not in self._names and (text := text.strip()) not in self._names:
            raise unknown_variable(text, self._names.values())
        return self._names[text]

    def names(self, texts: Iterable[str]) -> list[Name]:
        return [self.name(text) for text in texts]

    def engine(self, most_work: float | None = None) -> Any:
        method = getattr(self._arguments, "method", "exact")
        kind, own = _METHODS[method]
        if hasattr(self._arguments, "method"):  # or the options are the command's own
            others = [each for each in ENGINE_OPTIONS if each not in own]
            refuse(self._arguments, others, f"does not go with --method {method}")
        settings = given_in(self._arguments, own)
        if most_work is not None:
            settings["max_work"] = min(most_work, settings.get("max_work", most_work))
        if "order" in settings:
            settings["order"] = self._order(settings["order"])
        for name in settings.keys() & {"jobs", "samples"}:
            settings[f"n_{name}"] = settings.pop(name)
        if settings.pop("scheduler", None):
            settings["executor"] = self._arguments.executor
        return getattr(pgm, kind)(self.model, **settings)

    def argmax(self, engine: Any, *question: Any, **evidence: Any) -> tuple[GraphExplanation, int]:
        """With the exit status. After Ctrl-C, it is the best so far."""
        if self._arguments.method == "monte-carlo":
            raise InvalidQuestion("an argmax goes with --time-limit alone, and not with sampling")
        if self._arguments.method != "exact":
            refuse(
                self._arguments,
                ["time_limit"],
                f"does not go with --method {self._arguments.method}",
            )
        try:
            return engine.argmax(
                *question, **evidence, **given_in(self._arguments, ["time_limit"])
            ), 0
        except Interrupted as interruption:
            return interruption.best, INTERRUPTED

    def _order(self, text: str) -> str | list[Name]:
        if text in ("auto", *HEURISTICS) or not ("," in text or " " in text or text in self._names):
            return text
        return self.names(text.split(",") if "," in text or text in self._names else text.split())

    def reading(self) -> Reading:
        given = given_in(self._arguments, ["encoding", *CASE_OPTIONS])
        states: dict[Name, list[State]] = {}
        for name, text in map(self._setting, given.pop("states", [])):
            if name in states:
                raise InvalidQuestion(
                    f"{name} needs one --states, with all its states: {name}=low,mid,high"
                )
            states[name] = [
                self._state(name, each)
                for each in next(csv.reader([text], skipinitialspace=True), [])
            ]
        return Reading(**given, states=states)

    def findings(self, texts: list[str], known: dict[Name, State] | None = None) -> dict[Name, Any]:
        given = dict(known or {})
        for name, state in map(self._finding, texts):
            if isinstance(state, set) and isinstance(given.get(name), set):
                given[name] &= state
            elif state is not GAP and given.setdefault(name, state) != state:
                raise InvalidQuestion(f"{name} is given as both {given[name]} and {state}")
        return given

    def evidence(self) -> dict[str, Any]:
        """The `given` and `likelihood` arguments of a question."""
        given = self.findings(self._arguments.given, self.observations_in(self._arguments.evidence))
        likelihood = {}
        for name, text in map(self._setting, self._arguments.likelihood):
            if name in likelihood or not all(map(is_number, text.split(","))):
                raise InvalidQuestion(
                    f"{name} needs one --likelihood, with a number for each state: {name}=0.8,0.2"
                )
            likelihood[name] = [float(word) for word in text.split(",")]
        return {"given": given, "likelihood": likelihood}

    def observations_in(self, path: str | None) -> dict[Name, State]:
        """A UAI evidence file counts variables and states by position, in any model format."""
        variables, given = list(self.model.variables.values()), {}
        positions = load_evidence(path, encoding=self._arguments.encoding) if path else {}
        for number, position in positions.items():
            if number >= len(variables) or position >= variables[number].size:
                raise InvalidQuestion(
                    f"{path}: the model has no variable {number} with a state {position}"
                )
            given[variables[number].name] = variables[number].states[position]
        return given

    def claim(self, text: str) -> tuple[list[Name], list[Name], list[Name], dict[Name, State]]:
        """Both sides of a claim, the names that it is given, and the states that it fixes."""
        x, y, given = split_claim(text)
        settings = [
            self._setting(each) for each in given if each not in self._names and "=" in each
        ]
        varied = self.names(each for each in given if each in self._names or "=" not in each)
        self.model.claim(self.names(x), self.names(y), [*varied, *(name for name, _ in settings)])
        fixed = {name: self._state(name, state) for name, state in settings}
        return self.names(x), self.names(y), varied, fixed

    def _finding(self, text: str) -> tuple[Name, State | set[State]]:
        """From NAME=STATE, NAME=A,B or NAME!=A,B. A name or state that fits whole wins."""
        before, sign, after = text.partition("!=")
        is_negated = (
            bool(sign) and before.strip() in self._names and f"{before}!" not in self._names
        )
        name, text = (self.name(before), after) if is_negated else self._setting(text)
        if (variable := self.model.variables.get(name)) is None:
            return name, {text} if is_negated or "," in text else text.strip()
        is_whole = "," not in text or Labels(variable.states).find(text) is not None
        if is_whole and not is_negated:
            return name, self._state(name, text)
        words = [text] if is_whole else next(csv.reader([text], skipinitialspace=True))
        states = {
            variable.states[variable.index(Labels(variable.states).find(each, each))]
            for each in words
        }
        return name, set(variable.states) - states if is_negated else states

    def _setting(self, text: str) -> tuple[Name, str]:
        """Split NAME=VALUE, either side of which may hold an equals sign."""
        cuts = [position for position, character in enumerate(text) if character == "="]
        if not cuts:
            raise InvalidQuestion(f"expected NAME=VALUE, not {text!r}")
        cut = next((cut for cut in cuts if text[:cut].strip() in self._names), cuts[0])
        return self.name(text[:cut]), text[cut + 1 :]

    def _state(self, name: Name, text: str) -> State:
        if (variable := self.model.variables.get(name)) is None:
            return text.strip()
        if text.strip() in USUAL_MARKS and Labels(variable.states).find(text) is None:
            return GAP
        return variable.states[variable.index(Labels(variable.states).find(text, text))]
