#!/usr/bin/env bash
# Cross-compile for aarch64 and run the core tests under emulation. Needs micromamba and
# `apt-get install qemu-user gcc-aarch64-linux-gnu`.
source "$(dirname "$0")/common.sh"
source scripts/conda.sh

from_conda_forge root linux-aarch64 "python=$version"
# With -0 this script is sys.executable, so subprocesses are emulated too.
python=$folder/python
cat >"$python" <<EOF
#!/bin/sh
export PYTHONHOME="$folder/root" PYTHONPATH="$folder/site:\$PYTHONPATH" PYTHONNOUSERSITE=1
exec qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$python" "$folder/root/bin/python3" "\$@"
EOF
chmod +x "$python"
[ -e "$folder/site" ] || install_requirements --target "$folder/site" --python-version "$version" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --only-binary :all: \
    --no-warn-conflicts pandas pytest pytest-xdist hypothesis

[ -e "$folder/cross.ini" ] || cat >"$folder/cross.ini" <<EOF
[binaries]
c = 'aarch64-linux-gnu-gcc'
python = '$python'
[built-in options]
python.platlibdir = '$folder/site'
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
EOF
unset OPENBLAS_CORETYPE # It could name an x86 CPU.
meson setup --reconfigure --cross-file "$folder/cross.ini" -Dpython.bytecompile=-1 "$folder/meson"
ninja --quiet -C "$folder/meson" "-j$jobs"
rm -rf "$folder/site/vicinal"
meson install --quiet --no-rebuild -C "$folder/meson"

# Usage: test_on CPU LEVEL PYTEST_ARGUMENT...
test_on() {
    echo "== $1"
    QEMU_CPU=$1 "$python" -c "import vicinal; assert vicinal.simd_level() == '$2'"
    QEMU_CPU=$1 "$python" "${pytest[@]}" "${@:3}"
}
test_on neoverse-n1 dotprod "${core_tests[@]}" "$@"
# Without the dot product, only the screens run other code.
test_on cortex-a53 baseline tests/index/test_screens.py "$@"
