"""What a surrogate takes: batches of cells, with their parameters and textures."""
