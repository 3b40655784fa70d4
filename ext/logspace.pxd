"""Arithmetic on natural logarithms."""

from libc.math cimport exp, fabs, log1p


cdef inline double log_add(double a, double b) noexcept nogil:
    """Return log(exp(a) + exp(b)), within 3e-9. Either argument may be minus infinity."""
    return max(a, b) + log1p(exp(-fabs(a - b))) if fabs(a - b) < 20 else max(a, b)
