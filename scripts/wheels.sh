#!/usr/bin/env bash
# Put a manylinux wheel and a Windows wheel for x86-64 in dist/, and try the Linux one.
# windows.sh tries the other. Give `linux` or `windows` to build that alone. See also cross.sh.
source "$(dirname "$0")/cross.sh"

if [ "${1:-}" != windows ]; then
    build_linux_wheel
    install_linux_wheel
    python -I scripts/check_wheel.py
    python -I examples/classify_digits.py
fi
[ "${1:-}" = linux ] || build_windows_wheel
ls dist/*"$tag"*.whl
