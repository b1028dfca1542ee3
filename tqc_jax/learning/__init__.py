"""Surrogates: the models, their training, and the run folders that hold them."""
