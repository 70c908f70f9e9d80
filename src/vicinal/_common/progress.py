"""Progress bars, which need tqdm only when one is asked for."""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol


class Bar(Protocol):
    def update(self, n: int, /) -> object: ...


class _Hidden:
    def update(self, n: int, /) -> None:
        pass


_HIDDEN = nullcontext(_Hidden())


def progress_bar(total: int, show: bool) -> AbstractContextManager[Bar]:
    if not show:
        return _HIDDEN
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error
    return tqdm(total=total, unit_scale=total >= 10_000)
