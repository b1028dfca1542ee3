"""Materials from users' files: hardening tables, Abaqus cards and tensile tests."""
