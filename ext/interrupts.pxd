"""Handling of Ctrl-C and of thread cancellation in loops that have released the GIL."""

from cpython.time cimport monotonic

cdef enum:
    POLL_STEPS = 256  # A loop with short iterations polls once in this many.
    POLL_MILLISECONDS = 100  # Acquiring the GIL more often would contend with other threads.


cdef inline int check_interrupt() except -1 with gil:
    """Raise if this thread is cancelled. On the main thread, also run pending signal handlers."""
    from fsdialog.threads import raise_if_cancelled
    raise_if_cancelled()
    return 0


cdef inline int poll_interrupt(double* deadline) except -1 nogil:
    """Call `check_interrupt` every POLL_MILLISECONDS. `deadline` starts at 0."""
    cdef double now = monotonic()
    if now >= deadline[0]:
        if deadline[0]:
            check_interrupt()
        deadline[0] = now + POLL_MILLISECONDS / 1000.0
    return 0
