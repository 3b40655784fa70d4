"""Deduplication of dialogue ids, column names and file names."""

from collections import Counter


def make_unique_name(name: str, used_names: Counter[str]) -> str:
    """Return the first of `name`, `name (2)`, `name (3)`, ... not in `used_names`, and add it."""
    candidate = name
    while candidate in used_names:
        used_names[name] += 1
        candidate = f"{name} ({used_names[name]})"
    used_names[candidate] = 1
    return candidate
