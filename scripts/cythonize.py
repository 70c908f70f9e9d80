#!/usr/bin/env python3
"""Translate several modules to C in one process, since starting Cython takes longer than most do.

Usage: cythonize.py FOLDER CYTHON_ARGUMENT...

This file must not be executable. Meson then runs it with its own Python, which has Cython.
"""

import filecmp
import gc
import sys
from pathlib import Path

from Cython.Build.Dependencies import DependencyTree
from Cython.Compiler import Main
from Cython.Compiler.CmdLine import parse_command_line
from Cython.Utils import write_depfile


def translate(folder: Path, arguments: list[str]) -> None:
    options, sources = parse_command_line(arguments)
    tree = DependencyTree(Main.Context.from_options(options), quiet=True)
    targets = [folder / f"{Path(source).stem}.c" for source in sources]
    for source, target in zip(sources, targets, strict=True):
        new = target.with_suffix(".new.c")
        options.output_file = str(new)
        if Main.compile(source, options).num_errors:
            sys.exit(1)
        # A file that keeps its date is not compiled again.
        if target.exists() and filecmp.cmp(new, target, shallow=False):
            new.unlink()
        else:
            new.replace(target)
        gc.collect()
    needed = set().union(*map(tree.all_dependencies, sources))
    write_depfile(str(targets[0]), sources[0], needed)


if __name__ == "__main__":
    gc.disable()  # Collecting within a module takes much time and frees little.
    translate(Path(sys.argv[1]), sys.argv[2:])
