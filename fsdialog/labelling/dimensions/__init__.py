"""Labelling several dimensions with any method, through dimensionless views of the dialogues."""
