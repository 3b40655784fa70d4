"""Annotation schemes: label inventories and rules as data, and their checker."""

from fsdialog.schemes.loading import SchemeLike, list_builtin_schemes, load_scheme
from fsdialog.schemes.model import Scheme
from fsdialog.schemes.rules import Rule

__all__ = ["Rule", "Scheme", "SchemeLike", "list_builtin_schemes", "load_scheme"]
