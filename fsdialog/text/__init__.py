"""Tokens and word categories."""
