# Sourced by each check that runs on this system. The checks share one virtual environment, which
# VENV may name, and each has a folder under build/. JOBS limits the processes that run at once.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$PWD/build/$(basename "$0" .sh)
jobs=${JOBS:-$(nproc)}
venv=${VENV:-$PWD/build/venv}
mkdir -p "$folder"
unset PYTHONPATH # It could put another build first.

# Usage: install_requirements [--extra NAME] [PIP_ARGUMENT...] It leaves out vicinal itself.
install_requirements() {
    local key="['dependencies']"
    if [ "${1:-}" = --extra ]; then
        key="['optional-dependencies']['$2']"
        shift 2
    fi
    python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']$key, sep='\n')" |
        pip install --quiet --requirement /dev/stdin "$@"
}

# Usage: use_build NAME [PIP_ARGUMENT...] It builds the package and puts it first on Python's path.
# The build folder is kept, so a second run compiles only what has changed.
use_build() {
    local build=$PWD/build/$1
    rm -rf "$build/site"
    pip install --quiet --no-deps --no-build-isolation --target "$build/site" \
        -Cbuild-dir="$build/meson" -Ccompile-args="-j$jobs" "${@:2}" .
    export PYTHONPATH=$build/site
}

[ -e "$venv" ] || python3 -m venv "$venv"
source "$venv/bin/activate"
pip install --quiet --group build
install_requirements --extra test
install_requirements

# These compare each kernel with the oracle, and are quick enough to emulate.
core_tests=(tests/index/test_{exactness,packets,screens,gaps,bits,metrics}.py)
pytest=(-m pytest -q --numprocesses $((jobs > 1 ? jobs : 0)))
