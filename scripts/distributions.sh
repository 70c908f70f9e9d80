#!/usr/bin/env bash
# Install the last commit as an sdist, as a wheel built from that sdist, and by a git URL, each
# into a clean environment outside the checkout, and classify the digits with it.
source "$(dirname "$0")/common.sh"

pip install --quiet build
rm -rf "$folder/dist"
python -m build --outdir "$folder/dist" # This builds the wheel from the sdist.

checkout=$PWD
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
for source in "$folder"/dist/*.whl "$folder"/dist/*.tar.gz "git+file://$checkout"; do
    echo "== $source"
    python3 -m venv --clear venv
    venv/bin/pip install --quiet --no-cache-dir "$source"
    venv/bin/python -I "$checkout/examples/classify_digits.py"
done
