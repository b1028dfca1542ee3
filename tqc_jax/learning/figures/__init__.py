"""Figures of runs and of predictions."""
