"""Segmenting and labelling dialogues."""
