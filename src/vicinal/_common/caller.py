"""Warnings that name the caller's line, however deep in vicinal they arise."""

import os
import warnings
from pathlib import Path

_OWN_FILES = (f"{Path(__file__).parents[1]}{os.sep}",)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(message, category, skip_file_prefixes=_OWN_FILES)
