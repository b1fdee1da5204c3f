"""What every engine does before it answers a question."""

from pgm.engine.evidence import Evidence
from pgm.errors import InvalidModel
from pgm.factors.variable import Names
from pgm.inference.lowering.findings import Given, Likelihood, read_evidence
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Asked
from pgm.models.model import Model


class Engine:
    """Answers always come from the model as it is when asked."""

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise InvalidModel(
                f"expected a DGM, an MRF or a FactorGraph, not a {type(model).__name__}"
            )
        self._model = model

    @property
    def model(self) -> Model:
        """The model that is asked."""
        return self._model

    def _numbered(
        self, names: Names, given: Given, likelihood: Likelihood
    ) -> tuple[Network, Asked, Evidence]:
        network = self._model.derived("network", lambda: Network(self._model))
        asked = None if names is None else network.numbered(names)
        return network, asked, read_evidence(network, given, likelihood)
