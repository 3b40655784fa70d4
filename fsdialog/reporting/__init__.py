"""Presentation of results: reports as JSON and as text tables."""
