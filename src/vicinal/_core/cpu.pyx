"""Which SIMD levels this CPU and its operating system can run."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #define cpu_has(feature) __builtin_cpu_supports(feature)
    #else
    #define cpu_has(feature) 0
    #endif
    """
    bint has_avx2 'cpu_has("avx2")'
    bint has_fma 'cpu_has("fma")'
    bint has_bmi 'cpu_has("bmi")'
    bint has_bmi2 'cpu_has("bmi2")'
    bint has_avx512f 'cpu_has("avx512f")'
    bint has_avx512bw 'cpu_has("avx512bw")'
    bint has_avx512dq 'cpu_has("avx512dq")'
    bint has_avx512vl 'cpu_has("avx512vl")'
    bint has_vnni 'cpu_has("avx512vnni")'


def supported_levels():
    """The levels in rising order. Each asks for the features that meson.build compiles it with."""
    levels = ["baseline"]
    if has_avx2 and has_fma and has_bmi and has_bmi2:
        levels.append("avx2")
        if has_avx512f and has_avx512bw and has_avx512dq and has_avx512vl:
            levels.append("avx512")
            if has_vnni:
                levels.append("avx512vnni")
    return levels
