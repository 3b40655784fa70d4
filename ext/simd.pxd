"""Declarations of the vectorised primitives in simd.h."""

cdef extern from "simd.h" nogil:
    # A function with this return type is compiled once for each instruction set, with its callees
    # inlined.
    ctypedef void cloned_void "FSD_CLONES void"

    # Pointers that alias no other argument.
    ctypedef float* Row "float *__restrict"
    ctypedef const float* ConstRow "const float *__restrict"

    void prefetch "FSD_PREFETCH"(const void* address)
    unsigned flush_subnormals "fsd_flush_subnormals"()
    void restore_subnormals "fsd_restore_subnormals"(unsigned mode)
    float fast_exp "fsd_exp"(float x)
    float dot "fsd_dot"(const float* a, const float* b, Py_ssize_t n)
    float compute_sum "fsd_sum"(const float* a, Py_ssize_t n)
    float compute_max "fsd_max"(const float* a, Py_ssize_t n)
    void add_scaled "fsd_add_scaled"(float* y, const float* x, float scale, Py_ssize_t n)
    void multiply_add "fsd_multiply_add"(
        Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
        const float* a, Py_ssize_t a_row, Py_ssize_t a_column,
        const float* b, float* c, Py_ssize_t c_row,
    )
