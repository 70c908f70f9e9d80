#!/usr/bin/env bash
# Compile with Clang, run the core tests, and compare the answers of this CPU's SIMD levels.
source "$(dirname "$0")/common.sh"

CC=clang use_build clang
python "${pytest[@]}" "${core_tests[@]}" tests/index/test_one_answer.py \
    tests/learn/toolkit/test_toolkit_levels.py "$@"
