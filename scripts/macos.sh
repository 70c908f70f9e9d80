#!/usr/bin/env bash
# Compile and link the core for macOS on arm64, as a check. Nothing is run. See cross.sh.
source "$(dirname "$0")/cross.sh"

CONDA_OVERRIDE_OSX=11.0 from_conda_forge macos osx-arm64 --no-deps "python=$version"
write_zig_cross_file macos aarch64-macos.11.0 darwin aarch64
# Meson cannot run that Python, so this one answers for it, with that one's settings and headers.
mkdir -p "$folder/macos/settings"
cp "$folder/macos/lib/python$version/_sysconfigdata__darwin_darwin.py" "$folder/macos/settings"
export PYTHONPATH=$folder/macos/settings _PYTHON_SYSCONFIGDATA_NAME=_sysconfigdata__darwin_darwin
export _PYTHON_HOST_PLATFORM=macosx-11.0-arm64
checkout=$PWD
cd "$folder" # Meson's probe of the linker leaves a file in the current folder.
[ -e macos-build/build.ninja ] || meson setup --cross-file macos.ini macos-build "$checkout"
ninja --quiet -C macos-build ${JOBS:+"-j$JOBS"}
echo "Linked $(find macos-build -name '*-darwin.so' | wc -l) modules for macOS on arm64."
