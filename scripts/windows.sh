#!/usr/bin/env bash
# Install the Windows wheel under Wine, compare its answers at each SIMD level with the Linux
# wheel's, and run the tests. Arguments go to pytest. Needs Debian's wine; see also cross.sh.
source "$(dirname "$0")/cross.sh"

export WINEPREFIX=$folder/wine WINEDEBUG=-all
# Wine's own C runtime lacks functions that NumPy calls, so Microsoft's is preferred.
# Without the debugger, a crash ends its process instead of waiting.
# Wine 8 crashes in the WMI query of the platform module, which does without it if it is missing.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,wbemprox,winedbg.exe="
export MPLBACKEND=agg # Tk crashes Wine where there is no display.

# Under Wine, Python fails to start if its output goes straight to a file.
windows_python() {
    wine "$folder/windows/python.exe" "$@" </dev/null 2>&1 | cat
}

build_windows_wheel
wheel=$(echo "$folder"/windows-wheel/*.whl)

if ! cmp --silent pyproject.toml "$folder/windows/installed.toml"; then
    winecfg -v win10
    # pip reads markers for this system, so the last three, which only Windows needs, are named.
    pip install --quiet --upgrade --no-compile --target "$folder/windows/Lib/site-packages" \
        --platform win_amd64 --only-binary :all: "${wheel}[test]" pip cffi colorama tzdata
    cp pyproject.toml "$folder/windows/installed.toml"
fi

if ! cmp --silent "$wheel" "$folder/windows/compared.whl"; then
    windows_python -m pip install --quiet --no-index --no-deps --force-reinstall "$wheel"
    windows_python scripts/check_wheel.py
    windows_python examples/classify_digits.py

    build_linux_wheel
    install_linux_wheel pytest
    mkdir -p "$folder/answers"
    PYTHONPATH=tests/support:tests/index python scripts/same_answers.py write "$folder/answers"
    for level in $(python -c "from vicinal import _core; print(*_core.available_levels())"); do
        VICINAL_SIMD=$level PYTHONPATH="tests/support;tests/index" \
            windows_python scripts/same_answers.py check "$folder/answers"
    done
    cp "$wheel" "$folder/windows/compared.whl"
fi

windows_python -m pytest -q "$@"
