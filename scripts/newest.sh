#!/usr/bin/env bash
# Run the tests with the newest release of each dependency, as a plain install would have them.
# The test extra gets older ones, because numba and imbalanced-learn hold them back.
source "$(dirname "$0")/common.sh"

use_build native -Csetup-args=-Dlevel=runnable
rm -rf "$folder/site"
install_requirements --no-warn-conflicts --target "$folder/site"
pip list --path "$folder/site"
PYTHONPATH+=:$folder/site
# These import numba, which refuses a NumPy newer than it knows.
python "${pytest[@]}" --ignore tests/jobs/test_api.py --ignore tests/test_docs.py "$@"
