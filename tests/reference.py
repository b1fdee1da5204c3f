"""Writes docs/api.md from the docstrings: python -m tests.reference"""

import inspect
from functools import cached_property
from pathlib import Path

import numpy as np

import pgm
import pgm.nn

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
RESULTS = [
    *(pgm.Explanation, pgm.Marginals, pgm.BatchMarginals, pgm.Convergence, pgm.Tightening),
    *(pgm.SearchReport, pgm.Precision, pgm.FactorMarginals),
    *(pgm.FitReport, pgm.PlanReport, pgm.Separation, pgm.Independence, pgm.Counterexample),
    *(pgm.Trace, pgm.Step, pgm.Choice, pgm.Iteration, pgm.Sensitivity, pgm.Entry, pgm.Change),
    *(pgm.Findings, pgm.Finding, pgm.Adjustment, pgm.Effect),
    *(
        pgm.DynamicTracker,
        pgm.Description,
        pgm.Segment,
        pgm.Strategy,
        pgm.Policy,
        pgm.StructureReport,
        pgm.Difference,
        pgm.GTest,
        pgm.Tracker,
        pgm.Picture,
        pgm.Evaluation,
    ),
]
# What the layers of the package need of each other, and users do not.
INNER = {
    *(
        "as_declared",
        "at_random",
        "check_decisions",
        "check_order",
        "informed",
        "with_tables",
        "descriptions",
        "keep_descriptions",
        "parts",
        "without_state",
        "check_tables",
        "declarations",
        "template",
        "estimand",
        "intervals",
        "place_of",
        "heading",
        "rows",
        "add_frame",
    ),
    *("as_document", "from_document", "guesses", "learn_from", "learnt_document"),
    *(
        "add_edge",
        "add_node",
        "answers",
        *(
            "around",
            "by_state",
            "chain_over",
            "expected_uses",
            "forward_scores",
            "n_free",
            "plain_chain",
        ),
        *(
            "set_up",
            "unary",
            "with_parameters",
            "fill",
            "refitted",
            "obeying",
            "of_states",
            "takes",
        ),
        *("is_numbers_alone", "is_fitted_by_counting", "width"),
        "check_complete",
        "check_known",
        "claim",
        "counts_from_zero",
    ),
    *(
        "defaults",
        "derived",
        "extra_repr",
        "learnt",
        "log_prior",
    ),
    *("positions_in", "read", "scores", "structure", "rule_for", "tables"),
    *(
        "declared",
        "in_order_of",
        "moves",
        "links",
        "narrowed",
        "tree_for",
        "observed",
        "rules",
        "with_options",
    ),
}


def signature(name, function):
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
    ]
    text = str(inspect.Signature([each for each in parameters if each.name not in ("self", "cls")]))
    return name + text.replace(repr(pgm.SUM_PRODUCT), "SUM_PRODUCT").replace(
        repr(np.asarray), "np.asarray"
    )


def members(kind):
    """Each public method and property, and the class that defines it."""
    found = {}
    for owner in (each for each in kind.__mro__ if each.__module__.startswith("pgm.")):
        for name, member in vars(owner).items():
            is_code = inspect.isfunction(member) or isinstance(
                member, property | cached_property | classmethod | staticmethod
            )
            if is_code and not name.startswith("_") and name not in INNER:
                found.setdefault(name, owner)
    return found


def section(name, subject, first_seen):
    is_error = inspect.isclass(subject) and issubclass(subject, Exception)
    lines = [f"### {name}", ""]
    if not is_error and subject not in RESULTS:
        lines += [f"`{signature(name, subject)}`", ""]
    lines += [text_of(subject), ""]
    shared, own = {}, []
    for member, owner in members(subject).items() if inspect.isclass(subject) else ():
        if first_seen.setdefault((owner, member), name) != name:
            shared.setdefault(first_seen[owner, member], []).append(f"`{member}`")
            continue
        value = getattr(subject, member)
        text = " ".join(text_of(value, f"{name}.{member}").split())
        own.append(f"- `{signature(member, value) if callable(value) else member}`: {text}")
    own += [f"- {', '.join(names)}: as in `{other}`." for other, names in shared.items()]
    return lines + own + [""] * bool(own)


def text_of(subject, name=None):
    text = inspect.getdoc(subject)
    assert text, f"{name or subject} has no docstring"
    return text


def functions_of(module, *inner):
    names = [
        name
        for name, each in vars(module).items()
        if inspect.isfunction(each) and each.__module__ == module.__name__
    ]
    return [name for name in names if not name.startswith(("_", *inner))]


def page():
    constants = {"MAX_PRODUCT", "SUM_PRODUCT", "metrics", *(each.__name__ for each in RESULTS)}
    groups = [
        ("pgm", pgm, sorted(set(pgm.__all__) - constants)),
        ("pgm.metrics", pgm.metrics, pgm.metrics.__all__),
        ("pgm.nn", pgm.nn, ["CRF", "SemiCRF", "log_partition"]),
        ("pgm.nn.functional", pgm.nn.functional, functions_of(pgm.nn.functional, "checked")),
    ]
    lines, first_seen = (
        [
            "# API reference",
            "",
            "`python -m tests.reference` writes this page from the docstrings.",
            "",
        ],
        {},
    )
    for title, module, names in groups:
        lines += [f"## {title}", "", inspect.getdoc(module), ""]
        for name in names:
            lines += section(f"{title}.{name}", getattr(module, name), first_seen)
    lines += ["## Results", "", "Questions return these.", ""]
    for kind in RESULTS:
        lines += section(f"pgm.{kind.__name__}", kind, first_seen)
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
