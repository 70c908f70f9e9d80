# Sourced by the scripts that build for other systems. It needs x86-64 Linux and micromamba.
# PYTHON_VERSION names the Python to build for, and JOBS limits the compilers that run at once.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/conda.sh
tag=cp${version/./}
folder=$PWD/build/cross-$version

# GCC 12 is the compiler that the kernels are tuned with. The old sysroot sets the glibc needed.
from_conda_forge tools linux-64 "python=$version" pip patchelf \
    gcc_impl_linux-64=12 sysroot_linux-64=2.28
# These settings would write this folder into each module, as a place to look for libraries.
rm -f "$folder"/tools/lib/gcc/*/*/specs
export PATH=$folder/tools/bin:$PATH PIP_ROOT_USER_ACTION=ignore PYTHONNOUSERSITE=1
unset PYTHONPATH
pip install --quiet --group build --group wheels
zig=$(python -c "import ziglang; print(ziglang.__path__[0])")/zig

# Usage: write_zig_cross_file NAME TARGET SYSTEM CPU
write_zig_cross_file() {
    write_if_changed "$folder/$1.ini" <<EOF
[binaries]
c = ['$zig', 'cc', '-target', '$2']
ar = ['$zig', 'ar']
[properties]
needs_exe_wrapper = true
[host_machine]
system = '$3'
cpu_family = '$4'
cpu = '$4'
endian = 'little'
EOF
}

# A file that is merely touched would make Meson start again.
write_if_changed() {
    cat >"$1.new"
    cmp --silent "$1.new" "$1" || mv "$1.new" "$1"
}

# Usage: build_wheel NAME [PIP_ARGUMENT...] It leaves one wheel in the folder NAME-wheel.
build_wheel() {
    rm -rf "$folder/$1-wheel"
    # With a fixed date, the same code gives the same file.
    SOURCE_DATE_EPOCH=315532800 pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$folder/$1-wheel" \
        -Cbuild-dir="$folder/$1-build" ${JOBS:+"-Ccompile-args=-j$JOBS"} "${@:2}" .
}

build_linux_wheel() {
    CC=x86_64-conda-linux-gnu-gcc LDFLAGS=-s build_wheel linux
    auditwheel repair --plat manylinux_2_28_x86_64 --only-plat \
        --wheel-dir dist "$folder"/linux-wheel/*.whl
}

# Arguments are other packages to install.
install_linux_wheel() {
    local wheel
    wheel=$(ls -t dist/*"$tag"-manylinux*.whl | head -n 1)
    pip install --quiet --only-binary :all: "$wheel" "$@"
    pip install --quiet --no-deps --force-reinstall "$wheel"
}

build_windows_wheel() {
    from_conda_forge windows win-64 "python=$version"
    write_zig_cross_file windows x86_64-windows-gnu windows x86_64
    # Meson cannot run this Python to ask about it, so it is described in the format of PEP 739.
    write_if_changed "$folder/windows.json" <<EOF
{
  "schema_version": "1.0",
  "base_prefix": "$folder/windows",
  "platform": "win-amd64",
  "language": {"version": "$version"},
  "implementation": {"name": "cpython"},
  "abi": {"flags": [], "extension_suffix": ".$tag-win_amd64.pyd", "stable_abi_suffix": ".pyd"},
  "libpython": {"dynamic": "libs/python${version/./}.lib", "link_extensions": true},
  "c_api": {"headers": "include"}
}
EOF
    _PYTHON_HOST_PLATFORM=win-amd64 PKG_CONFIG_LIBDIR=/dev/null build_wheel windows \
        -Csetup-args=--cross-file="$folder/windows.ini" -Csetup-args=-Dc_link_args=-s \
        -Csetup-args=-Dpython.build_config="$folder/windows.json"
    mkdir -p dist
    cp "$folder"/windows-wheel/*.whl dist
}
