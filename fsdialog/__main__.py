"""The entry point of `python -m fsdialog`."""

from fsdialog.cli.main import main

main()
