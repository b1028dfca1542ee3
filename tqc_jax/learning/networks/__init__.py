"""Training any network: the loop, its devices and its checkpoints."""
