"""What every estimator shares: how its parameters are checked, how a fit fails, and its pickle."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, cast

from sklearn.base import BaseEstimator

from vicinal._common.drop_in import DropIn
from vicinal.learn import old_pickles
from vicinal.learn.sklearn_private import validate_parameter_constraints

# Raise this when a stored attribute changes its name or form, and add a step to old_pickles.py.
RECORD_VERSION = 1
VERSION_KEY = "_vicinal_record"


class StoredForm(NamedTuple):
    """How an attribute of a private type becomes plain data in a pickle, and how it comes back."""

    to_record: Callable[[Any], Any]
    from_record: Callable[[Any], Any]


class Estimator(BaseEstimator, metaclass=DropIn):
    """Pickles as a versioned dict of plain data and indexes, so that it names no private type."""

    _parameter_constraints: ClassVar[dict[str, list]]
    _stored_forms: ClassVar[dict[str, StoredForm]] = {}

    def __getstate__(self) -> dict[str, Any]:
        record = super().__getstate__() | {VERSION_KEY: RECORD_VERSION}
        for name in self._stored_forms.keys() & record.keys():
            record[name] = self._stored_forms[name].to_record(record[name])
        return record

    def __setstate__(self, state: dict[str, Any]) -> None:
        record = dict(state)
        version = record.pop(VERSION_KEY, 0)
        if version > RECORD_VERSION:
            raise ValueError(
                f"this {type(self).__name__} was pickled by a newer vicinal; upgrade to open it"
            )
        if version == 0:
            old_pickles.upgrade(record)
        for name in self._stored_forms.keys() & record.keys():
            record[name] = self._stored_forms[name].from_record(record[name])
        super().__setstate__(record)

    def _validate_params(self) -> None:
        """Check only those that were given, since checking all takes as long as a small fit."""
        given = {
            name: value
            for name, default in _defaults(type(self).__init__).items()
            if (value := getattr(self, name, default)) is not default
        }
        validate_parameter_constraints(self._parameter_constraints, given, type(self).__name__)

    def _forget_fit(self) -> None:
        for name in vars(self).keys() - _defaults(type(self).__init__).keys():
            if name.endswith("_") or name in self._stored_forms:
                delattr(self, name)


@functools.cache
def _defaults(constructor: Any) -> dict[str, Any]:
    _, *parameters = inspect.signature(constructor).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


def public[Class: type](cls: Class) -> Class:
    """Make pickles call the class `vicinal.<its name>`, so that its module is free to move."""
    cls.__module__ = "vicinal"
    return cls


def unfitted_on_failure[Fit: Callable[..., Any]](fit: Fit) -> Fit:
    """Leave the estimator unfitted if `fit` fails, so that it never mixes old and new data."""

    @functools.wraps(fit)
    def guarded(estimator: Estimator, *args: Any, **kwargs: Any) -> Any:
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            estimator._forget_fit()
            raise

    return cast(Fit, guarded)
