#!/usr/bin/env bash
# Run the tests that reach compiled code, or those named as arguments, at each SIMD level under
# AddressSanitizer and UndefinedBehaviorSanitizer, then fuzz `load`. Needs GCC on Linux.
# With LEVEL set, build and test that level alone and skip the fuzz.
source "$(dirname "$0")/common.sh"

CC=gcc use_build sanitize \
    -Csetup-args=-Dlevel="${LEVEL:-runnable}" \
    -Csetup-args=-Db_sanitize=address,undefined \
    -Csetup-args=-Db_lundef=false \
    -Csetup-args=-Doptimization=1 \
    -Csetup-args=-Dc_args="-g1 -fsanitize=float-cast-overflow -fno-sanitize-recover=all"

# Python itself is not instrumented. libstdc++ must be there at the start for C++ extensions.
export LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)"
export PYTHONMALLOC=malloc
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0
export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1

compiled_tests=("${core_tests[@]}"
    tests/index/test_{queries,pairs,routes,float_range,properties,lifecycle,storage,load_fuzz}.py
    tests/index/test_{hard_inputs,bad_input}.py tests/spatial
    tests/learn/toolkit/test_{category_boxes,feature_weighting,prototypes,samplers}.py
    tests/learn/neighbors/test_nearest_neighbors.py)
# These measure memory or time, which the sanitizers change.
unsuited="leak_no_memory or lack_of_memory or ctrl_c"
for level in ${LEVEL:-$(python -c "from vicinal import _core; print(*_core.available_levels())")}; do
    echo "== $level"
    VICINAL_SIMD=$level python "${pytest[@]}" --capture=sys -k "not ($unsuited)" "${@:-${compiled_tests[@]}}"
done
[ -n "${LEVEL:-}" ] || VICINAL_TEST_EFFORT=10 python "${pytest[@]}" --capture=sys tests/index/test_load_fuzz.py
