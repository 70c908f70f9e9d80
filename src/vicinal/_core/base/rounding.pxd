"""The thread's floating-point state: how it rounds, and whether a number has left the range."""

from vicinal._core.base.job cimport has_default_rounding

cdef extern from "<fenv.h>" nogil:
    enum:
        FE_OVERFLOW
        FE_UNDERFLOW
    ctypedef struct fenv_t:
        pass
    const fenv_t* FE_DFL_ENV
    int fegetenv(fenv_t* state)
    int fesetenv(const fenv_t* state)
    int fetestexcept(int flags)
    int feclearexcept(int flags)


cdef inline bint suspend_rounding(fenv_t* saved) noexcept nogil:
    if has_default_rounding():
        return False
    fegetenv(saved)
    fesetenv(FE_DFL_ENV)
    return True


cdef inline bint has_range_error() noexcept nogil:
    return fetestexcept(FE_OVERFLOW | FE_UNDERFLOW) != 0


cdef inline void clear_range_error() noexcept nogil:
    if has_range_error():
        feclearexcept(FE_OVERFLOW | FE_UNDERFLOW)
