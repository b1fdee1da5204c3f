"""Ask a model for marginals, a joint, the argmax or the probability of the evidence."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import asdict
from itertools import chain
from typing import Any

from pgm.cli import options
from pgm.cli.csv_output import answer_rows
from pgm.cli.explanations import shown
from pgm.cli.json_output import as_json
from pgm.errors import InvalidQuestion
from pgm.factors.display import columns, number_text
from pgm.factors.factor import Factor, stored_form
from pgm.results import Marginals

_CHEAP_WORK = 1e9  # multiply-adds


def configure(parser: ArgumentParser) -> None:
    add_questions(parser).add_argument(
        "--rank", action="store_true", help="what to observe next to learn about NAME"
    )
    parser.add_argument(
        "--rows", metavar="CASES", help="answer for each row of a CSV file, and write CSV"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="for the answers to --rows (default: standard output)",
    )
    parser.add_argument(
        "--hidden",
        action="append",
        metavar="NAME",
        help="with --do: answer from the other variables' distribution alone; repeatable",
    )
    options.add_cases(parser)
    options.add_methods(parser)


def add_questions(parser: ArgumentParser) -> Any:
    """Add all that `plan` shares, and return the group of options that choose the question."""
    options.add_model(parser)
    parser.add_argument(
        "names",
        nargs="*",
        default=[],
        metavar="NAME",
        help="the variables asked about (default: all)",
    )
    options.add_evidence(parser)
    parser.add_argument(
        "--do",
        action="append",
        default=[],
        metavar="NAME=STATE",
        help="an intervention; repeatable",
    )
    parser.set_defaults(question="marginals")
    choice = parser.add_mutually_exclusive_group()
    for flag, question, meaning in [
        ("--joint", "marginal", "one joint table in place of a marginal for each name"),
        (
            "--count-solutions",
            "count_solutions",
            "the exact number of assignments that have any weight",
        ),
        ("--entropy", "entropy", "of all the variables together, in nats"),
        ("--argmax", "argmax", "the most probable states, with any other variables summed out"),
        (
            "--log-partition",
            "log_partition",
            "the natural log of the evidence's probability, or of Z",
        ),
    ]:
        choice.add_argument(
            flag, dest="question", action="store_const", const=question, help=meaning
        )
    choice.add_argument("--top", type=int, metavar="K", help="the K most probable assignments")
    options.add_engine(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, at full precision")
    return choice


def run(arguments: Namespace) -> int:
    if arguments.hidden:
        return _effect(arguments)
    if (arguments.question != "argmax" or arguments.rows) and arguments.method != "monte-carlo":
        options.refuse(
            arguments,
            ["time_limit"],
            "goes with --argmax, for one case; or with --method monte-carlo",
        )
    is_exact_only = arguments.rank or arguments.top is not None
    is_exact_only |= arguments.question in ("marginal", "count_solutions")
    if arguments.method != "exact" and (is_exact_only or arguments.rows):
        raise InvalidQuestion(
            f"--method {arguments.method} answers marginals, --argmax and --log-partition, "
            "for one case; and --entropy"
        )
    if arguments.question in ("log_partition", "count_solutions", "entropy") and arguments.names:
        flag = arguments.question.replace("_", "-")
        raise InvalidQuestion(f"--{flag} is about all the variables, so it takes no names")
    if arguments.rows:
        if arguments.json or is_exact_only or arguments.question == "entropy":
            raise InvalidQuestion(
                "--rows goes with marginals, --argmax or --log-partition, and writes CSV"
            )
        answer_rows(arguments)
        return 0
    options.refuse(arguments, ["output", *options.CASE_OPTIONS], "goes with --rows")
    typed = options.Typed(arguments)
    engine = typed.engine()
    evidence = typed.evidence()
    names = typed.names(arguments.names) or None
    data: dict[str, Any]
    status = 0
    if arguments.top is not None:
        best = engine.top_k(arguments.top, names, **evidence)
        each = shown(best, _cheap_log_partition(typed, evidence))
        data, text = {"top": [own for own, _ in each]}, "\n\n".join(own for _, own in each)
    elif arguments.rank:
        if names is None:
            raise InvalidQuestion("--rank needs the name of what you want to learn about")
        gains = {
            str(name): gain for name, gain in engine.rank_observations(names, **evidence).items()
        }
        data = {"information": gains}
        text = columns([[name, f"{gain:.6f} nats"] for name, gain in gains.items()])
    elif arguments.question == "argmax":
        explanation, status = typed.argmax(engine, names, **evidence)
        data, text = shown(
            [explanation],
            None if arguments.time_limit or status else _cheap_log_partition(typed, evidence),
        )[0]
    elif arguments.question == "log_partition":
        log_z = engine.log_partition(**evidence)
        data, text = {"log_partition": log_z}, f"{log_z:.10g}"
        if arguments.method == "monte-carlo":
            text += f" ± {engine.report.log_partition_error:.2g}"
    elif arguments.question == "count_solutions":
        count = engine.count_solutions(**evidence)
        sys.set_int_max_str_digits(0)
        data, text = {"count": count}, str(count)
    elif arguments.question == "entropy":
        entropy = engine.entropy(**evidence)
        data, text = {"entropy": entropy}, f"{entropy:.10g}"
    elif arguments.question == "marginal":
        data, text = _joint(engine.marginal(names or list(typed.model.variables), **evidence))
    else:
        data, text = _marginals(engine.marginals(names, **evidence))
    if arguments.method != "exact":
        data |= {"method": arguments.method, "report": asdict(engine.report)}
        text += f"\n{arguments.method}: {repr(engine.report).strip('<>')}"
    print(as_json(data) if arguments.json else text)
    return status


def _effect(arguments: Namespace) -> int:
    others = ["rows", "output", "top", "time_limit", "evidence", *options.CASE_OPTIONS]
    options.refuse(arguments, others, "does not go with --hidden")
    is_plain = arguments.method == "exact" and not (arguments.rank or arguments.likelihood)
    is_joint = arguments.question == "marginal" or (
        arguments.question == "marginals" and len(arguments.names) == 1
    )
    if not (is_plain and is_joint and arguments.do and arguments.names):
        raise InvalidQuestion(
            "--hidden goes with --do, any --given, and one name or --joint, by the exact method"
        )
    typed = options.Typed(arguments, intervenes=False)
    effect = typed.engine().effect(
        typed.names(arguments.names),
        typed.findings(arguments.do),
        typed.findings(arguments.given),
        hidden=typed.names(arguments.hidden),
    )
    data, text = _joint(effect)
    print(
        as_json({**data, "formula": effect.formula})
        if arguments.json
        else f"{effect.formula}\n{text}"
    )
    return 0


def _entries(factor: Factor) -> list[str]:
    table, in_logs = stored_form(factor)
    return [number_text(entry, in_logs) for entry in table.ravel().tolist()]


def _marginals(marginals: Marginals) -> tuple[dict[str, Any], str]:
    rows = [
        ["" if position else str(name), str(state), entry]
        for name, factor in marginals.items()
        for position, (state, entry) in enumerate(
            zip(factor.variables[0].states, _entries(factor), strict=True)
        )
    ]
    data = {"marginals": {str(name): factor.to_dict() for name, factor in marginals.items()}}
    if errors := marginals.errors:
        for row, error in zip(rows, chain.from_iterable(errors.values()), strict=True):
            row.append(f"± {error:.2g}")
        data["errors"] = {
            str(name): Factor(marginals[name].variables, own).to_dict()
            for name, own in errors.items()
        }
    return data, columns(rows)


def _joint(factor: Factor) -> tuple[dict[str, Any], str]:
    keys = [key if len(factor.variables) != 1 else (key,) for key in factor.to_dict()]
    rows = [[*map(str, key), entry] for key, entry in zip(keys, _entries(factor), strict=True)]
    data = {
        "variables": factor.names,
        "states": [variable.states for variable in factor.variables],
        "joint": factor.values.tolist(),
    }
    return data, columns([[*map(str, factor.names), "probability"], *rows])


def _cheap_log_partition(typed: options.Typed, evidence: dict[str, Any]) -> Callable[[], float]:
    """A search can take far less than log Z does, and its answer should not wait long for that."""
    return lambda: float(typed.engine(most_work=_CHEAP_WORK).log_partition(**evidence))
