"""The stubs in _core agree with the compiled modules."""

import subprocess
import sys
from pathlib import Path

import vicinal


def test_stubs_match_the_compiled_modules(tmp_path):
    src = Path(__file__).resolve().parents[1] / "src"
    modules = [f"vicinal._core.{pyx.parent.name}.{pyx.stem}" for pyx in src.rglob("*.pyx")]
    # mypy cannot follow the import hook of an editable install.
    path = f"mypy_path = {src}" if Path(vicinal.__file__).is_relative_to(src) else ""
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nfollow_imports = silent\n{path}\n")
    (tmp_path / "allowed").write_text(r".*\.__(test|pyx_capi)__")  # Cython adds these.
    options = ["--mypy-config-file=mypy.ini", "--allowlist=allowed", "--ignore-disjoint-bases"]
    command = [sys.executable, "-m", "mypy.stubtest", "--concise", *options, *modules]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert modules
    assert run.returncode == 0, run.stdout + run.stderr
