"""Generators of labelled synthetic dialogues."""
