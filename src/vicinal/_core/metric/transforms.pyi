from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

class Transform(Job):
    def __init__(self, source: NDArray[Any], target: NDArray[Any]) -> None: ...

class ToUnitLength(Transform): ...
class ToSphere(Transform): ...

class Whiten(Transform):
    def __init__(
        self, source: NDArray[Any], target: NDArray[Any], centre: NDArray[Any], matrix: NDArray[Any]
    ) -> None: ...
