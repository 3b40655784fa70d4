"""The feature templates of a unit (a word with its punctuation), shared by batch and streaming.

The keys follow the order of labelling.crf.features.FeatureTemplate. Model files store them.
"""

from libc.stdint cimport int32_t, uint64_t

from hashing cimport mix_bits, hash_pair

cdef enum:
    TEMPLATE_COUNT = 9
    CONTEXT_RADIUS = 3  # A unit's keys depend on this many units on each side.
    TURN_START_KEY = 1  # Pads n-grams at the start of a turn.

cdef enum:  # The type of break at a gap. Each implies the previous ones.
    NO_BREAK
    NEW_TURN
    NEW_SPEAKER
    NEW_DIALOGUE


cdef struct Unit:
    uint64_t word, suffix, prefix  # Of the word, or else of the first punctuation mark.
    uint64_t opener, closer, last_closer  # Punctuation marks around the word, or 0.
    int32_t category  # The category index plus 1, or 0 for none.
    int32_t token_count, role, break_before
    Py_ssize_t position  # The index of the unit in its turn.


cdef struct HashTable:
    # A hash table built by keys.pyx, from a qualified key to its embedding row.
    const int32_t* buckets
    const uint64_t* keys
    uint64_t mask


cdef inline HashTable view_hash_table(table_arrays, list buffers):
    """Return pointers into (buckets, keys), valid while `buffers` is referenced."""
    cdef const int32_t[::1] buckets
    cdef const uint64_t[::1] keys
    buckets, keys = table_arrays
    buffers.extend((buckets, keys))
    return HashTable(&buckets[0], &keys[0], buckets.shape[0] - 1)


cdef inline uint64_t qualify_key(Py_ssize_t template, uint64_t key) noexcept nogil:
    """Return `key` offset by its `template`. Keys are small integers or hashes, so none collide."""
    return key + (<uint64_t>template << 48)


cdef inline uint64_t get_initial_bucket(const HashTable* table, uint64_t key) noexcept nogil:
    return mix_bits(key) & table.mask


cdef inline int32_t find_row(const HashTable* table, uint64_t key, uint64_t bucket) noexcept nogil:
    """Return the row of a qualified `key`, or -1, by linear probing from `bucket`."""
    while table.buckets[bucket] >= 0 and table.keys[table.buckets[bucket]] != key:
        bucket = (bucket + 1) & table.mask
    return table.buckets[bucket]


cdef inline void start_unit(Unit* unit, int32_t role, int32_t break_before) noexcept nogil:
    """Initialise `unit`. If `break_before` is NO_BREAK, `unit[-1]` must be the previous unit."""
    unit.token_count, unit.role, unit.break_before = 0, role, break_before
    unit.position = 0 if break_before else (unit - 1).position + 1


cdef inline void add_token(
    Unit* unit, const uint64_t* spelling_keys, bint is_word, int32_t category
) noexcept nogil:
    """Add a token to `unit`. `spelling_keys` has the hashes of its text, suffix and prefix."""
    if is_word or not unit.token_count:
        unit.opener = unit.word if unit.token_count else 0
        unit.word, unit.suffix, unit.prefix = spelling_keys[0], spelling_keys[1], spelling_keys[2]
        unit.closer, unit.last_closer, unit.category = 0, 0, category + 1
    else:
        unit.closer, unit.last_closer = unit.closer or spelling_keys[0], spelling_keys[0]
    unit.token_count += 1


cdef inline bint is_punctuated(Py_ssize_t punctuated_count, Py_ssize_t unit_count) noexcept nogil:
    """Return whether over 2% of the units have punctuation, so that its absence is informative."""
    return 50 * punctuated_count > unit_count


cdef inline uint64_t get_delexicalised_key(const Unit* unit, Py_ssize_t distance) noexcept nogil:
    """Return the key of the category, or else of the word, `distance` units before `unit`."""
    if unit.position < distance:
        return TURN_START_KEY
    unit -= distance
    return hash_pair(2, unit.category) if unit.category else unit.word


cdef inline uint64_t get_log_bucket(Py_ssize_t n) noexcept nogil:
    """Return min(floor(log2(n + 1)), 7)."""
    return (n > 0) + (n > 2) + (n > 6) + (n > 14) + (n > 30) + (n > 62) + (n > 126)


cdef inline void fill_keys(
    const Unit* unit, Py_ssize_t remaining, bint punctuated, uint64_t* keys
) noexcept nogil:
    """Write one key per template to `keys`. `remaining` units follow `unit` in its turn.

    `unit[1].break_before` is read even if `unit` is the last one.
    """
    cdef uint64_t repetitions = 0, ends_turn = unit[1].break_before != NO_BREAK
    cdef Py_ssize_t distance
    for distance in range(1, CONTEXT_RADIUS + 1):
        if distance <= unit.position and unit[-distance].word == unit.word:
            repetitions |= 1 << (2 * distance - 2)
        if distance <= remaining and unit[distance].word == unit.word:
            repetitions |= 1 << (2 * distance - 1)
    keys[0] = unit.word
    keys[1] = hash_pair(get_delexicalised_key(unit, 1), get_delexicalised_key(unit, 0))
    keys[2] = hash_pair(get_delexicalised_key(unit, 2), keys[1])
    keys[3], keys[4] = unit.suffix, unit.prefix
    keys[5] = ends_turn + 2 * punctuated
    if unit.token_count > 1:
        keys[5] = hash_pair(
            hash_pair(hash_pair(unit.opener, unit.closer), unit.last_closer), ends_turn
        )
    keys[6] = 16 * unit.role + 4 * unit.break_before + unit[1].break_before
    keys[7] = 64 * unit.category + repetitions
    keys[8] = 32 * get_log_bucket(unit.position) + get_log_bucket(remaining)
