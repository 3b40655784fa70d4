"""Formats for multidimensional annotation: DiAML XML, DialogBank's tables and BIO token tables.

Bunt et al. (2012), ISO 24617-2: A Semantically-Based Standard for Dialogue Annotation.
"""

import lazy_loader

# The table reader imports `sheets` for every table, so the lxml modules load lazily.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"reading": ["read"], "writing": ["write"]}
)
