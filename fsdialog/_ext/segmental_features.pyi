from collections.abc import Sequence

from fsdialog.arrays import Bytes, Ints, Keys

def extract_keys(
    spelling_keys: Keys,
    spelling_ids: Ints,
    is_word: Bytes,
    categories: Ints,
    token_offsets: Ints,
    breaks: Bytes,
    roles: Ints,
) -> Keys: ...
def qualify_keys(template: int, keys: Keys) -> Keys: ...
def look_up_rows(
    table_arrays: tuple[Ints, Keys], columns: Sequence[Keys], templates: Sequence[int]
) -> Ints: ...
