"""Class labels of any type, as small integer codes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.learn.growing import GrowingArray

SAMPLED_LABELS = 256


def encode_labels(y: NDArray) -> tuple[NDArray, NDArray]:
    """Return the sorted classes of a checked, one-dimensional y, and each row's place among them.

    Codes have the narrowest type that holds them, so that looking them up stays in cache.
    """
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() < len(y):
        values = y.astype(np.intp, copy=False)
        present = np.bincount(values) > 0
        classes = np.flatnonzero(present).astype(y.dtype)
        return classes, (np.cumsum(present) - 1).astype(_code_type(classes)).take(values)
    if y.dtype.kind == "O":
        return _encode_objects(y)
    # A sample usually shows every class, and looking labels up is far quicker than sorting them.
    classes = np.unique(y[:: len(y) // SAMPLED_LABELS + 1])
    codes = np.searchsorted(classes, y)
    unseen = y[classes.take(codes, mode="clip") != y]
    if len(unseen):
        classes = np.union1d(classes, unseen)
        codes = np.searchsorted(classes, y)
    if y.dtype.kind == "f":
        _refuse_fractions(classes)
    return classes, codes.astype(_code_type(classes))


def _encode_objects(y: NDArray) -> tuple[NDArray, NDArray]:
    """Hash the labels: sorting them all would compare Python objects n log n times."""
    try:
        classes = np.fromiter(sorted(set(y)), dtype=object)
    except TypeError as error:
        raise TypeError(f"the labels in y must be of one sortable type: {error}") from error
    _refuse_fractions(np.array([label for label in classes if isinstance(label, float)]))
    code_of = {label: code for code, label in enumerate(classes)}
    return classes, np.fromiter(map(code_of.get, y), _code_type(classes), len(y))


def _refuse_fractions(classes: NDArray) -> None:
    if (classes != np.floor(classes)).any():
        raise ValueError(
            "Unknown label type: y is continuous. Give class labels, or use a regressor."
        )


def _code_type(classes: NDArray) -> np.dtype:
    return np.min_scalar_type(len(classes) - 1)


@dataclass(frozen=True)
class Labels:
    """The labels of one output: its classes, each row's code and each class's number of rows."""

    classes: NDArray
    codes: GrowingArray
    sizes: NDArray

    @classmethod
    def encode(cls, y: NDArray) -> Self:
        return cls.from_codes(*encode_labels(y))

    def to_record(self) -> dict[str, NDArray]:
        return {"classes": self.classes, "codes": self.codes.values}

    @classmethod
    def from_codes(cls, classes: NDArray, codes: NDArray) -> Self:
        return cls(classes, GrowingArray(codes), np.bincount(codes, minlength=len(classes)))

    def including(self, classes: NDArray) -> Self:
        """Return the same rows, coded among the union of the present classes and `classes`."""
        if _is_text(classes) != _is_text(self.classes):
            raise TypeError(f"labels such as {classes[0]!r} cannot join {self.classes[0]!r}")
        union = np.union1d(self.classes, classes)
        if len(union) == len(self.classes):
            return self
        places = np.searchsorted(union, self.classes)
        codes = places.astype(_code_type(union)).take(self.codes.values)
        return self.from_codes(union, codes)

    def extended(self, more: Self) -> Self:
        """Return these rows followed by those of `more`."""
        old = self.including(more.classes)
        new = more.including(old.classes)
        return type(self)(old.classes, old.codes.extended(new.codes.values), old.sizes + new.sizes)


def _is_text(classes: NDArray) -> bool:
    return isinstance(classes[0], str)
