# Sourced by each check. It gives the check a folder and a virtual environment under build/.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$PWD/build/$(basename "$0" .sh)
python3 -m venv "$folder/venv"
source "$folder/venv/bin/activate"
pip install --quiet --upgrade pip
pip install --quiet --group build

# The tests that reach every compiled kernel.
core_tests=(tests/test_{exactness,screens,queries,metrics,properties,lifecycle,load_fuzz}.py)

# Arguments go to pip. The build folder is kept, so a second run compiles only what has changed.
install_package() {
    pip install --quiet --no-build-isolation -Cbuild-dir="$folder/meson" "$@" ".[test]"
}
