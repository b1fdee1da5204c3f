"""Pictures of models, verdicts and chains.

Graphviz lays them out, and is imported only when one is drawn.
"""

from typing import Any

from pgm.cases.text import FilePath
from pgm.chains.chain import Chain
from pgm.drawing.graphs import draw_model, draw_structure
from pgm.drawing.picture import Picture
from pgm.drawing.plans import draw_plan
from pgm.drawing.tornado import draw_findings, draw_sensitivity
from pgm.drawing.trellis import draw_trellis
from pgm.errors import InvalidQuestion, MissingExtra, TooLarge
from pgm.inference.explaining import Findings
from pgm.inference.lowering.cliques import INDUCED_GRAPH, JUNCTION_TREE
from pgm.inference.lowering.findings import Given, Likelihood
from pgm.inference.lowering.plan_report import PlanReport
from pgm.inference.questions.independence import Independence
from pgm.inference.questions.sensitivity import Sensitivity
from pgm.models.model import Model
from pgm.models.separation import Separation

__all__ = ["draw"]


def draw(
    subject: Any,
    path: FilePath | None = None,
    *,
    given: Given = None,
    likelihood: Likelihood = None,
    posteriors: bool = False,
    verdict: Separation | Independence | None = None,
    positions: bool = False,
) -> Picture:
    """A picture of a model, a verdict, a chain or a plan, saved to any `path` (.svg or .png).

    In a model, the variables of `given` are shaded, `posteriors` puts bars in the nodes, and a
    `verdict` has its open path marked. Nodes show their titles, and with `positions` stand where
    their descriptions say. A chain is drawn as a trellis with its marginals and its best path, a
    plan as its induced graph and junction tree, and the results of `sensitivity` and `explain` as
    tornado charts.
    """
    if isinstance(subject, Model):
        picture = draw_model(
            subject,
            given,
            likelihood,
            posteriors,
            None if verdict is None else _graph_part(verdict),
            positions,
        )
    elif posteriors or positions or any(each is not None for each in (given, likelihood, verdict)):
        raise InvalidQuestion(
            "given, likelihood, posteriors, verdict and positions are for drawing a model"
        )
    else:
        picture = _picture_of(subject)
    if path is not None:
        picture.save(path)
    return picture


def _picture_of(subject: Any) -> Picture:
    if isinstance(subject, Chain):
        return draw_trellis(subject)
    if isinstance(subject, Separation | Independence):
        return draw_structure(_graph_part(subject).structure, {}, _graph_part(subject))
    if isinstance(subject, PlanReport):
        return draw_plan([subject.induced_graph, subject.junction_tree])
    if isinstance(subject, Sensitivity):
        return draw_sensitivity(subject)
    if isinstance(subject, Findings):
        return draw_findings(subject)
    if hasattr(subject, "edges") and getattr(subject, "name", "") in (INDUCED_GRAPH, JUNCTION_TREE):
        return draw_plan([subject])
    raise InvalidQuestion(
        "draw takes a model, a verdict or a chain; a plan or one of its graphs; or the result of "
        f"sensitivity or explain; not a {type(subject).__name__}"
    )


def _graph_part(verdict: Separation | Independence) -> Separation:
    return verdict.separated if isinstance(verdict, Independence) else verdict


def illustrate(model: Model) -> str:
    """SVG for a notebook, or nothing where that cannot be had."""
    try:
        return draw(model).svg
    except (MissingExtra, TooLarge):
        return ""
