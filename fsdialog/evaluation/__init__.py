"""Evaluation of models and annotations against gold labels, with one module for each task."""
