"""Calibration: from measured tests to a study's numbers, with their errors."""
