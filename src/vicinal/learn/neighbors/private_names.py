"""The private attributes of scikit-learn's estimators, which its modules and subclasses use."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

# The attribute that holds the values made so far. A pickle leaves it out.
CACHE = "_sklearn_attributes"


class FittedAttribute:
    """One that is made on demand from what `fit` stored, and lasts until the next fit.

    A value assigned to it reads back as it is. `write` puts the value to use, if it is usable.
    """

    def __init__(self, read: Callable[[Any], Any], write: Callable | None = None) -> None:
        self.read, self.write = read, write

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        if self.name in vars(estimator):
            return vars(estimator)[self.name]
        if not estimator.__sklearn_is_fitted__():
            raise AttributeError(
                f"{type(estimator).__name__} has no {self.name} until it is fitted"
            )
        cache = vars(estimator).setdefault(CACHE, {})
        if self.name not in cache:
            cache[self.name] = self.read(estimator)
        return cache[self.name]

    def __set__(self, estimator: Any, value: Any) -> None:
        if self.write and estimator.__sklearn_is_fitted__():
            with suppress(TypeError, ValueError):  # A subclass may keep anything under the name.
                self.write(estimator, value)
        vars(estimator)[self.name] = value


def forget_attributes(estimator: Any) -> None:
    for name in CACHE, "_fit_X", "_y", "_fit_method", "_tree", "_lrd", "_distances_fit_X_":
        vars(estimator).pop(name, None)
