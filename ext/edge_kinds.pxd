cdef enum:  # The constraint on a segment boundary between two tokens.
    FREE  # Optional.
    BOUNDARY  # Required.
    JOINED  # Forbidden.
