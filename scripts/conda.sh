# Sourced by the scripts that need another system's Python. PYTHON_VERSION names its version.
version=${PYTHON_VERSION:-$(cat .python-version)}

# Usage: from_conda_forge NAME PLATFORM PACKAGE... It makes the folder NAME, unless that exists.
from_conda_forge() {
    [ -e "$folder/$1/complete" ] && return
    rm -rf "${folder:?}/$1"
    micromamba create --yes --prefix "$folder/$1" --platform "$2" \
        --override-channels --channel conda-forge "${@:3}"
    touch "$folder/$1/complete"
}
