"""Which SIMD levels this CPU and its operating system can run."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #include <cpuid.h>
    #define cpu_has(feature) __builtin_cpu_supports(feature)
    static int cpu_has_avxvnni(void) {  /* which few compilers' builtin knows */
        unsigned a, b, c, d;
        return __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1
            && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1;
    }
    #else
    #define cpu_has(feature) 0
    #define cpu_has_avxvnni() 0
    #endif
    #if defined(__ARM_FEATURE_DOTPROD)
    #define cpu_has_dotprod 1
    #elif defined(__aarch64__) && defined(__linux__)
    #include <sys/auxv.h>
    #define cpu_has_dotprod (!!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP))
    #else
    #define cpu_has_dotprod 0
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
    bint has_avx512vnni 'cpu_has("avx512vnni")'
    bint has_avxvnni "cpu_has_avxvnni()"
    bint has_dotprod "cpu_has_dotprod"


def supported_levels():
    """The levels in rising order. Each asks for the features that meson.build compiles it with."""
    levels = ["baseline"]
    if has_dotprod:
        levels.append("dotprod")
    if has_avx2 and has_fma and has_bmi and has_bmi2:
        levels.append("avx2")
        if has_avxvnni:
            levels.append("avx2vnni")
        if has_avx512f and has_avx512bw and has_avx512dq and has_avx512vl:
            levels.append("avx512")
            if has_avx512vnni:
                levels.append("avx512vnni")
    return levels
