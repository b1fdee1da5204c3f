"""scikit-learn's conventions for parameters, kept without importing it."""

import inspect
from typing import Any, Self

from pgm.errors import InvalidQuestion, listing


class Estimator:
    """Its constructor stores each argument unchanged, under the argument's name."""

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {name: each.default for name, each in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in self.defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        if unknown := params.keys() - (known := self.defaults()).keys():
            raise InvalidQuestion(
                f"{type(self).__name__} has no parameter {min(unknown)!r}, but {listing(known, 30)}"
            )
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False))

    def __repr__(self) -> str:
        given = {name: repr(value) for name, value in self.get_params().items()}
        changed = [
            f"{name}={given[name]:.60}"
            for name, value in self.defaults().items()
            if given[name] != repr(value)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"
