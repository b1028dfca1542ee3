"""The paper's analysis of trained runs: one HTML page, its figures and its numbers."""
