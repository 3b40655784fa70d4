"""The compiled kernels of ext/, with their type stubs."""
