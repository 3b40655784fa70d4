"""Structural analyses of labelled dialogues: act patterns, games and multifunctionality."""
