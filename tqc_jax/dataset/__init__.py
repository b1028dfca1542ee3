"""Datasets of solved microstructures: making, storing, reading and verifying them."""
