"""The command line, which parses options and calls the Python API.

Commands reach the API through the lazy attributes of `fsdialog`, or import it inside their
function, so that `--help` imports no heavy library.
"""
