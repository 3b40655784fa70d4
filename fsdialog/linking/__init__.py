"""Linking of each response to the segment that it answers."""
