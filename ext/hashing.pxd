"""64-bit hashing and pseudorandom numbers.

Steele, Lea and Flood (2014), "Fast splittable pseudorandom number generators" (SplitMix64).
"""

from libc.stdint cimport uint64_t


cdef inline uint64_t mix_bits(uint64_t x) noexcept nogil:
    """Apply the SplitMix64 finaliser, a bijection in which each input bit affects all outputs."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline uint64_t hash_pair(uint64_t first, uint64_t second) noexcept nogil:
    """Return the hash of an ordered pair. Model files store these keys, so the formula is fixed."""
    return mix_bits(first * 0x9E3779B97F4A7C15ULL + second + 1)


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """Advance the SplitMix64 `state` and return 64 random bits."""
    state[0] += 0x9E3779B97F4A7C15ULL
    return mix_bits(state[0])


cdef inline double next_uniform(uint64_t* state) noexcept nogil:
    """Advance `state` and return a uniform sample from [0, 1)."""
    return (next_random(state) >> 11) * (1.0 / 9007199254740992.0)
