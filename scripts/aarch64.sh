#!/usr/bin/env bash
# Cross-compile for aarch64 and run the core tests under emulation. Needs Debian and
# `apt-get install qemu-user gcc-aarch64-linux-gnu`. Debian's arm64 Python is unpacked under
# build/; nothing is installed on the system.
source "$(dirname "$0")/common.sh"
root=$folder/root

if [ ! -d "$root" ]; then
    mkdir -p "$folder"/apt/{lists,archives}/partial
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$folder/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$folder/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$folder"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
fi

# With -0 this script is sys.executable, so subprocesses are emulated too.
python=$folder/python
cat >"$python" <<EOF
#!/bin/sh
export PYTHONHOME="$root/usr" PYTHONPATH="$folder/site" PYTHONNOUSERSITE=1
exec qemu-aarch64 -L "$root" -0 "$python" "$root/usr/bin/python3" "\$@"
EOF
chmod +x "$python"
version=$("$python" -c "import sysconfig; print(sysconfig.get_python_version())")
pip install --quiet --upgrade --target "$folder/site" --python-version "$version" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --only-binary :all: \
    numpy scipy scikit-learn pandas pytest hypothesis

cat >"$folder/cross.ini" <<EOF
[binaries]
c = 'aarch64-linux-gnu-gcc'
python = '$python'
[built-in options]
c_args = ['-idirafter', '$root/usr/include']
python.platlibdir = '$folder/site'
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
EOF
meson setup --reconfigure --cross-file "$folder/cross.ini" -Dpython.bytecompile=-1 "$folder/meson"
meson install --quiet -C "$folder/meson"
unset OPENBLAS_CORETYPE # It could name an x86 CPU.
# The Cortex-A53 has no dot product.
for cpu in max cortex-a53; do
    QEMU_CPU=$cpu "$python" -c "import vicinal; print(vicinal.simd_level())"
    QEMU_CPU=$cpu "$python" -m pytest -q "${core_tests[@]}" "$@"
done
