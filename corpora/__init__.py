"""The bundled corpora. An editable install finds this folder only if it is a package."""
