"""The review interface: a local HTTP server for editing one corpus file, with a journal."""
