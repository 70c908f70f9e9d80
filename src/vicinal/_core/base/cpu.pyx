"""Which SIMD levels this CPU and its operating system can run.

This asks the CPU itself. `__builtin_cpu_supports` relies on the compiler's runtime library, and
with Zig's it reports no features at all.
"""

cdef extern from *:
    """
    #ifdef __x86_64__
    #include <cpuid.h>
    static unsigned saved_registers(void) {
        unsigned low, high;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        return low;
    }
    #else
    #define __get_cpuid_count(...) 0
    #define saved_registers() 0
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
    int read_cpuid "__get_cpuid_count"(
        unsigned leaf, unsigned subleaf, unsigned* eax, unsigned* ebx, unsigned* ecx, unsigned* edx
    )
    unsigned saved_registers()
    bint has_dotprod "cpu_has_dotprod"

cdef enum:
    # In ecx of leaf 1.
    FMA = 12
    OSXSAVE = 27
    AVX = 28
    # In ebx of leaf 7.
    BMI = 3
    AVX2 = 5
    BMI2 = 8
    AVX512F = 16
    AVX512DQ = 17
    AVX512BW = 30
    AVX512VL = 31
    # In ecx of leaf 7.
    AVX512VNNI = 11
    # In eax of leaf 7, subleaf 1.
    AVXVNNI = 4
    # Masks of the registers that the operating system must save when it switches threads.
    AVX_REGISTERS = 0x06
    AVX512_REGISTERS = 0xe6


cdef struct Leaf:
    unsigned eax, ebx, ecx, edx


cdef Leaf cpuid(unsigned number, unsigned subleaf) noexcept:
    """All zeros if the CPU has no such leaf."""
    cdef Leaf leaf = Leaf(0, 0, 0, 0)
    read_cpuid(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx)
    return leaf


cdef bint has(unsigned flags, list bits):
    for bit in bits:
        if not flags >> <int>bit & 1:
            return False
    return True


def supported_levels():
    """The levels in rising order. Each asks for the features that meson.build compiles it with."""
    cdef Leaf basic = cpuid(1, 0), extended = cpuid(7, 0)
    levels = ["baseline"]
    if has_dotprod:
        levels.append("dotprod")
    if not (has(basic.ecx, [FMA, OSXSAVE, AVX]) and has(extended.ebx, [BMI, AVX2, BMI2])):
        return levels
    cdef unsigned saved = saved_registers()
    if saved & AVX_REGISTERS == AVX_REGISTERS:
        levels.append("avx2")
        if extended.eax >= 1 and has(cpuid(7, 1).eax, [AVXVNNI]):
            levels.append("avx2vnni")
    if saved & AVX512_REGISTERS == AVX512_REGISTERS:
        if has(extended.ebx, [AVX512F, AVX512DQ, AVX512BW, AVX512VL]):
            levels.append("avx512")
            if has(extended.ecx, [AVX512VNNI]):
                levels.append("avx512vnni")
    return levels
