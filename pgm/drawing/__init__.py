"""Pictures of models, verdicts and chains.

Graphviz lays them out, and is imported only when one is drawn.
"""

from pgm.cases.text import FilePath
from pgm.chains.chain import Chain
from pgm.drawing.graphs import draw_model, draw_structure
from pgm.drawing.picture import Picture
from pgm.drawing.trellis import draw_trellis
from pgm.errors import InvalidQuestion, MissingExtra, TooLarge
from pgm.inference.lowering.findings import Given, Likelihood
from pgm.inference.questions.independence import Independence
from pgm.models.model import Model
from pgm.models.separation import Separation

__all__ = ["draw"]


def draw(
    subject: Model | Chain | Separation | Independence,
    path: FilePath | None = None,
    *,
    given: Given = None,
    likelihood: Likelihood = None,
    posteriors: bool = False,
    verdict: Separation | Independence | None = None,
) -> Picture:
    """A picture of a model, a verdict or a chain, saved to `path` (.svg or .png) if one is given.

    In a model, the variables of `given` are shaded, `posteriors` puts bars in the nodes, and a
    `verdict` has its open path marked. A chain is drawn as a trellis with its marginals and its
    best path.
    """
    if isinstance(subject, Model):
        picture = draw_model(
            subject,
            given,
            likelihood,
            posteriors,
            None if verdict is None else _graph_part(verdict),
        )
    elif not isinstance(subject, Chain | Separation | Independence):
        raise InvalidQuestion(
            f"draw takes a model, a verdict or a chain, not a {type(subject).__name__}"
        )
    elif posteriors or any(each is not None for each in (given, likelihood, verdict)):
        raise InvalidQuestion("given, likelihood, posteriors and verdict are for drawing a model")
    elif isinstance(subject, Chain):
        picture = draw_trellis(subject)
    else:
        picture = draw_structure(_graph_part(subject).structure, {}, _graph_part(subject))
    if path is not None:
        picture.save(path)
    return picture


def _graph_part(verdict: Separation | Independence) -> Separation:
    return verdict.separated if isinstance(verdict, Independence) else verdict


def illustrate(model: Model) -> str:
    """SVG for a notebook, or nothing where that cannot be had."""
    try:
        return draw(model).svg
    except (MissingExtra, TooLarge):
        return ""
