"""The metaclass of classes that `vicinal.patch` can put in place of another library's."""

from abc import ABCMeta
from typing import Any

# Each of our classes that is patched in now, and the class whose place it has taken.
REPLACED: dict[type, type] = {}


class DropIn(ABCMeta):
    """While a class is patched in, objects of the class that it replaces pass for its own.

    Those may have been made before the patch or unpickled, and are now checked against our class.
    """

    def __instancecheck__(cls, instance: Any) -> bool:
        return REPLACED.get(cls) in type(instance).__mro__ or super().__instancecheck__(instance)

    def __subclasscheck__(cls, subclass: type) -> bool:
        ancestors = getattr(subclass, "__mro__", ())
        return REPLACED.get(cls) in ancestors or super().__subclasscheck__(subclass)
