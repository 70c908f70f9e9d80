#!/usr/bin/env bash
# Put a manylinux wheel and a Windows wheel for x86-64 in dist/, and try the Linux one.
# windows.sh tries the other. See cross.sh for what this needs.
source "$(dirname "$0")/cross.sh"

build_linux_wheel
build_windows_wheel
install_linux_wheel
python -I scripts/check_wheel.py
python -I examples/classify_digits.py
ls dist/*"$tag"*.whl
