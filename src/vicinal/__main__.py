"""The command line: ``python -m vicinal compare FILE.npy``."""

import argparse
import json
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vicinal.harness import compare
lazy from vicinal.harness import plot

_INTERRUPTED = 130  # the shell's status for a command stopped by Ctrl-C
# The delimiter that each kind of text file is likely to have.
_TEXT_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": None, ".xyz": None}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m vicinal")
    summary = "Race vicinal's structures and every installed peer on an array, and name the best."
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("compare", help=summary, description=summary).add_argument
    add("file", metavar="FILE", help="the points, one per row: X.npy, X.npz or X.npz:NAME")
    add("-k", type=int, default=5, help="neighbours per query (default: 5)")
    add("--queries", metavar="FILE", help="default: each point, among the others")
    add("--json", type=Path, metavar="OUT", help="also write the results as JSON")
    add("--plot", type=Path, metavar="OUT.png", help="also draw them (needs matplotlib)")
    add(
        "--metric",
        default="minkowski",
        help="minkowski (default), euclidean, manhattan, chebyshev, cosine or haversine (radians)",
    )
    add("-p", type=float, default=2, help="the Minkowski power, 1 to inf (default: 2)")
    add("--workers", type=int, metavar="N", help="threads for each contestant (default: all)")
    add("--no-peers", action="store_true", help="race vicinal's structures alone")
    add(
        "--patience",
        type=float,
        default=10,
        metavar="SECONDS",
        help="time a contestant on a sample of the queries if all would take longer (default: 10)",
    )
    return parser


def _read(argument: str) -> NDArray:
    """The array in a .npy file, the only one in a .npz file, or the one named as FILE.npz:NAME."""
    stem, separator, name = argument.partition(".npz:")
    path = Path(f"{stem}.npz" if separator else argument)
    with path.open("rb") as file:
        if path.suffix.lower() in _TEXT_DELIMITERS:
            delimiter = _TEXT_DELIMITERS[path.suffix.lower()]
            raise ValueError(
                f'{path} is text, so convert it first: python -c "import numpy as np; '
                f"np.save('points.npy', np.loadtxt({path.as_posix()!r}, delimiter={delimiter!r}, "
                'ndmin=2))" (add skiprows=1 if it has a header, and usecols to pick columns)'
            )
        try:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            if name in content or (not name and len(content) == 1):
                return content[name or content.files[0]]
        except MemoryError:
            raise
        except Exception as error:  # a damaged header fails in many ways, TokenError among them
            raise ValueError(f"{path} is not a .npy or .npz file of numbers") from error
    raise ValueError(f"name an array as {path}:NAME; the file holds {content.files}")


def _check_outputs(json_path: Path | None, plot_path: Path | None) -> None:
    """Fail before the race, not after it."""
    for path in filter(None, (json_path, plot_path)):
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: name a file in a folder that exists")
    if plot_path:
        plot.check_format(plot_path)


def _compare(arguments: argparse.Namespace) -> None:
    _check_outputs(arguments.json, arguments.plot)
    report = compare(
        _read(arguments.file),
        arguments.k,
        None if arguments.queries is None else _read(arguments.queries),
        metric=arguments.metric,
        p=arguments.p,
        workers=arguments.workers,
        peers=not arguments.no_peers,
        patience=arguments.patience,
        progress=sys.stderr.isatty() and find_spec("tqdm") is not None,
    )
    print(report)
    if arguments.json:
        arguments.json.write_text(json.dumps(report.to_dict(), indent=2) + "\n")
    if report.best is None:
        raise ValueError("no contestant could search this data")
    if arguments.plot:
        plot.save(report.plot(), arguments.plot)


def main(argv: list[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = _parser().parse_args(argv)
    try:
        _compare(arguments)
    except (ImportError, MemoryError, OSError, TypeError, ValueError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main())
