"""Microstructure design: the search, and its result."""
