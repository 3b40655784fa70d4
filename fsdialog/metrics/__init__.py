"""Evaluation metrics and confidence intervals. They depend on dialogues only, not on models."""
