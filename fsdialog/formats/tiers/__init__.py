"""Readers and writers for time-aligned annotation tiers (ELAN and Praat)."""
