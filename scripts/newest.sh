#!/usr/bin/env bash
# Run the tests with the newest release of each dependency, as a plain install would have them.
# The test extra gets older ones, because numba and imbalanced-learn hold them back.
source "$(dirname "$0")/common.sh"

install_package
requirements dependencies |
    pip install --quiet --upgrade --no-warn-conflicts --requirement /dev/stdin
pip list 2>/dev/null | grep -E '^(numpy|scipy|scikit-learn) '
# These import numba, which refuses a NumPy newer than it knows.
pytest -q --ignore tests/jobs/test_api.py --ignore tests/test_docs.py "$@"
