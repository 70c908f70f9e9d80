#!/usr/bin/env bash
# Install the last commit as an sdist, as a wheel built from that sdist, and by a git URL, each
# into a clean environment outside the checkout, and classify the digits with it.
source "$(dirname "$0")/common.sh"

# Every level compiles the same files, so one shows whether any is missing.
settings=(-Csetup-args=-Dlevel=baseline -Ccompile-args="-j$jobs")
pip install --quiet build
rm -rf "$folder/dist"
python -m build --outdir "$folder/dist" "${settings[@]}" # This builds the wheel from the sdist.

checkout=$PWD
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
for source in "$folder"/dist/*.whl "$folder"/dist/*.tar.gz "git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"; do
    echo "== $source"
    python -m venv --clear --without-pip venv
    pip --python venv install --quiet --no-cache-dir --no-compile "${settings[@]}" "$source"
    venv/bin/python -I "$checkout/examples/classify_digits.py"
done
