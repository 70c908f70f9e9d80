#!/usr/bin/env bash
# Run the core tests on an emulated Nehalem, which has no AVX and is the oldest CPU that
# NumPy's wheels allow. Needs x86-64 Linux and `apt-get install qemu-user`.
source "$(dirname "$0")/common.sh"

use_build native -Csetup-args=-Dlevel=runnable
unset OPENBLAS_CORETYPE # It could force kernels that this CPU lacks.
emulated=(qemu-x86_64 -cpu Nehalem "$venv/bin/python")
"${emulated[@]}" -c "import vicinal; assert vicinal.simd_level() == 'baseline'"
# Worker processes would not be emulated.
"${emulated[@]}" -m pytest -q "${core_tests[@]}" "$@"
