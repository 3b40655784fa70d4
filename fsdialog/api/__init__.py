"""The public Python functions. The command line only parses options and calls them."""
