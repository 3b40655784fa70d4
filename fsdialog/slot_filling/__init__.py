"""Slot filling: tagging the values of cases, lexicons of values, and templates with value gaps."""
