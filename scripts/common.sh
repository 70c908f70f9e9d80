# Sourced by each check. It gives the check a folder and a virtual environment under build/.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$PWD/build/$(basename "$0" .sh)
python3 -m venv "$folder/venv"
source "$folder/venv/bin/activate"
pip install --quiet --upgrade pip
pip install --quiet --group build

# These compare each kernel with the oracle, and are quick enough to emulate.
core_tests=(tests/index/test_{exactness,screens,bits,metrics}.py)

# Arguments go to pip. The build folder is kept, so a second run compiles only what has changed.
install_package() {
    pip install --quiet --no-build-isolation -Cbuild-dir="$folder/meson" "$@" ".[test]"
}

requirements() {
    python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['$1'], sep='\n')"
}
